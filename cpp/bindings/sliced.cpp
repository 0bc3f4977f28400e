#include "anchorpca/sliced.hpp"

#include <string_view>

#include "convert.hpp"
#include "precision.hpp"

namespace anchorpca::bindings {
namespace {

SlicedMethod parse_sliced_method(std::string_view name) {
  if (name == "sir") return SlicedMethod::kSir;
  return name == "save" ? SlicedMethod::kSave : SlicedMethod::kDirectionalRegression;
}

py::tuple run_slicing(const DoubleArray& responses, Index n_slices) {
  const Slices slices =
      call_without_gil([&] { return slice_responses(view_vector(responses), n_slices); });
  return py::make_tuple(to_array(slices.codes, responses.size()), slices.count);
}

py::dict to_sliced_fields(const SlicedFit& fit) {
  py::dict fields;
  fields["components"] = to_transposed_array(fit.components);
  fields["mean"] = to_array(fit.mean);
  fields["eigenvalues"] = to_array(fit.eigenvalues);
  fields["slice_counts"] = to_array(fit.slice_counts);
  fields["ridge"] = fit.ridge;
  fields["test_statistics"] = to_array(fit.test_statistics);
  fields["test_degrees"] = to_array(fit.test_degrees);
  fields["precision"] = get_precision_name(fit.precision);
  return fields;
}

py::dict run_sliced(const GroupedRows& slices, std::string_view method, Index n_components,
                    std::optional<double> ridge, const std::string& precision) {
  const SlicedOptions options{parse_sliced_method(method), n_components, ridge,
                              parse_precision(precision)};
  return to_sliced_fields(call_without_gil([&] { return fit_sliced(slices, options); }));
}

py::dict run_sliced_on_moments(const std::vector<Moments>& slices, const Moments& total,
                               const DoubleArray& column_epsilons, std::string_view method,
                               Index n_components, std::optional<double> ridge) {
  const SlicedOptions options{parse_sliced_method(method), n_components, ridge};
  const Vector epsilons = view_vector(column_epsilons);
  return to_sliced_fields(
      call_without_gil([&] { return fit_sliced(slices, total, epsilons, options); }));
}

std::vector<Moments> accumulate_means(const GroupedRows& rows) {
  return call_without_gil([&] { return accumulate(rows, {.has_scatter = false}); });
}

}  // namespace

void bind_sliced(py::module_& module) {
  module.def("slice_responses", run_slicing, "responses"_a, py::kw_only(), "n_slices"_a);
  module.def("fit_sliced", run_sliced, "slices"_a, py::kw_only(), "method"_a, "n_components"_a,
             "ridge"_a, "precision"_a = "auto");
  module.def("fit_sliced_moments", run_sliced_on_moments, "slices"_a, "total"_a,
             "column_epsilons"_a, py::kw_only(), "method"_a, "n_components"_a, "ridge"_a);
  module.def("accumulate_means", accumulate_means, "rows"_a);
}

}  // namespace anchorpca::bindings
