#include "convert.hpp"
#include "methods/projection/whitening.hpp"
#include "precision.hpp"

namespace anchorpca::bindings {
namespace {

py::array project_rows(const Table& rows, const DoubleArray& components, const DoubleArray& mean,
                       const DoubleArray& scale, bool as_float32,
                       const std::string& precision_name) {
  const Precision precision = parse_precision(precision_name);
  const Projection projection = view_projection(components, mean, scale, rows.cols);
  return make_result_array(rows.rows, projection.components.cols(), as_float32,
                           [&](auto* scores) { project(rows, projection, scores, precision); });
}

py::array reconstruct_rows(const Table& scores, const DoubleArray& components,
                           const DoubleArray& mean, const DoubleArray& scale, bool as_float32,
                           const std::string& precision_name) {
  const Precision precision = parse_precision(precision_name);
  const Projection projection = view_projection(components, mean, scale, mean.size());
  if (scores.cols != projection.components.cols())
    throw py::value_error("scores must have one column per component.");
  return make_result_array(scores.rows, mean.size(), as_float32,
                           [&](auto* rows) { reconstruct(scores, projection, rows, precision); });
}

py::array compute_row_errors(const Table& rows, const DoubleArray& components,
                             const DoubleArray& mean, const DoubleArray& scale) {
  const Projection projection = view_projection(components, mean, scale, rows.cols);
  return to_array(call_without_gil([&] { return reconstruction_errors(rows, projection); }));
}

py::tuple run_whitening(const std::vector<Moments>& moments, const DoubleArray& components,
                        const DoubleArray& mean, const DoubleArray& scale, bool center) {
  const Projection projection = view_projection(components, mean, scale, moments.at(0).dim());
  const WhitenedComponents result =
      call_without_gil([&] { return whiten_components(moments, projection, center); });
  return py::make_tuple(to_transposed_array(result.forward), to_transposed_array(result.inverse));
}

}  // namespace

void bind_projection(py::module_& module) {
  module.def("project", project_rows, "rows"_a, "components"_a, "mean"_a, "scale"_a, "as_float32"_a,
             "precision"_a = "double");
  module.def("reconstruct", reconstruct_rows, "scores"_a, "components"_a, "mean"_a, "scale"_a,
             "as_float32"_a, "precision"_a = "double");
  module.def("whiten_components", run_whitening, "moments"_a, "components"_a, "mean"_a, "scale"_a,
             py::kw_only(), "center"_a);
  module.def("compute_reconstruction_errors", compute_row_errors, "rows"_a, "components"_a,
             "mean"_a, "scale"_a);
}

}  // namespace anchorpca::bindings
