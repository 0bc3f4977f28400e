#include "anchorpca/validation.hpp"
#include "convert.hpp"

namespace anchorpca::bindings {
namespace {

Index get_feature_count(const std::vector<Moments>& moments) { return moments.at(0).dim(); }
Index get_feature_count(const GroupedRows& rows) { return rows.cols(); }

template <class Source>
void bind_explained_variance_ratios(py::module_& module) {
  module.def(
      "compute_explained_variance_ratios",
      [](const Source& source, const DoubleArray& components, const DoubleArray& mean,
         const DoubleArray& scale, bool center) {
        const Projection projection =
            view_projection(components, mean, scale, get_feature_count(source));
        return to_array(call_without_gil(
            [&] { return compute_explained_variance_ratios(source, projection, center); }));
      },
      "source"_a, "components"_a, "mean"_a, "scale"_a, py::kw_only(), "center"_a);
}

py::dict run_evaluation(const std::vector<Moments>& moments, const DoubleArray& components,
                        const DoubleArray& mean, const DoubleArray& scale, bool center) {
  const Projection projection =
      view_projection(components, mean, scale, get_feature_count(moments));
  const DomainReport report =
      call_without_gil([&] { return evaluate(moments, projection, center); });
  py::dict fields;
  fields["explained_variance_ratio"] = to_array(report.explained_variance_ratio);
  fields["best_ratio"] = to_array(report.best_ratio);
  fields["agreement"] = to_array(report.agreement);
  fields["shift_inside"] = to_array(report.shift_inside);
  fields["shift_outside"] = to_array(report.shift_outside);
  return fields;
}

}  // namespace

void bind_evaluation(py::module_& module) {
  bind_explained_variance_ratios<GroupedRows>(module);
  bind_explained_variance_ratios<std::vector<Moments>>(module);
  module.def("evaluate", run_evaluation, "moments"_a, "components"_a, "mean"_a, "scale"_a,
             py::kw_only(), "center"_a);
}

}  // namespace anchorpca::bindings
