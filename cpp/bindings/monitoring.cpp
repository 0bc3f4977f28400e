#include "convert.hpp"
#include "methods/monitoring/decomposition.hpp"
#include "methods/monitoring/mahalanobis.hpp"

namespace anchorpca::bindings {
namespace {

py::tuple project_rows_with_errors(const Table& rows, const DoubleArray& components,
                                   const DoubleArray& mean, const DoubleArray& scale) {
  const Projection projection = view_projection(components, mean, scale, rows.cols);
  require_memory(multiply_as_double(rows.rows, projection.components.cols() + 2), "the scores");
  DoubleArray scores({rows.rows, projection.components.cols()});
  const Vector errors = call_without_gil(
      [&, data = scores.mutable_data()] { return project_with_errors(rows, projection, data); });
  return py::make_tuple(scores, to_array(errors));
}

py::tuple fit_metric(const Table& rows, const DoubleArray& noise_variances) {
  if (rows.rows < 2) throw py::value_error("A covariance requires at least 2 rows.");
  const MahalanobisMetric metric =
      call_without_gil([&] { return fit_mahalanobis_metric(rows, view_vector(noise_variances)); });
  return py::make_tuple(to_array(metric.mean), to_transposed_array(metric.whitening));
}

py::array compute_metric_distances(const Table& rows, const DoubleArray& mean,
                                   const DoubleArray& whitening) {
  const MahalanobisMetric metric{view_vector(mean), view_transposed(whitening)};
  if (metric.mean.size() != rows.cols || metric.whitening.cols() != rows.cols)
    throw py::value_error("mean and whitening must have one entry per column of rows.");
  return to_array(
      call_without_gil([&] { return compute_squared_mahalanobis_distances(rows, metric); }));
}

}  // namespace

void bind_monitoring(py::module_& module) {
  module.def("project_with_errors", project_rows_with_errors, "rows"_a, "components"_a, "mean"_a,
             "scale"_a);
  module.def("fit_mahalanobis_metric", fit_metric, "rows"_a, py::kw_only(), "noise_variances"_a);
  module.def("compute_squared_mahalanobis_distances", compute_metric_distances, "rows"_a, "mean"_a,
             "whitening"_a);
}

}  // namespace anchorpca::bindings
