#include "anchorpca/regression.hpp"

#include "convert.hpp"
#include "data/row_blocks.hpp"
#include "methods/principal/pcr_model.hpp"
#include "precision.hpp"
#include "runtime/memory.hpp"

namespace anchorpca::bindings {
namespace {

py::dict to_pcr_fields(const PcrFit& fit) {
  const Matrix coefficients = fit.compute_coefficients();
  const py::dict fields = to_dict(fit.linear);
  fields["coef"] = to_transposed_array(coefficients);
  fields["intercept"] = to_array(fit.compute_intercepts(coefficients));
  fields["response_mean"] = to_array(fit.response_mean);
  fields["gains"] = to_transposed_array(fit.gains.transpose());
  fields["precision"] = get_precision_name(fit.precision);
  return fields;
}

py::dict run_pcr(const Table& table, Index n_features, Index n_components, double alpha,
                 bool center, bool scale, const std::string& precision) {
  const PcrOptions options{n_components, alpha, center, scale, parse_precision(precision)};
  const PcrFit fit = call_without_gil([&] { return fit_pcr(table, n_features, options); });
  return to_pcr_fields(fit);
}

PcrFit make_pcr_fit(const DoubleArray& components, const DoubleArray& mean,
                    const DoubleArray& scale, const DoubleArray& gains,
                    const DoubleArray& response_mean) {
  const Projection projection = view_projection(components, mean, scale, mean.size());
  PcrFit fit{{projection.components, projection.mean, view_vector(scale), Vector()},
             view_vector(response_mean),
             view_transposed(gains).transpose()};
  if (fit.gains.rows() != projection.components.cols())
    throw py::value_error("gains must have one row per component.");
  return fit;
}

py::tuple compute_pcr_path(const DoubleArray& components, const DoubleArray& mean,
                           const DoubleArray& scale, const DoubleArray& gains,
                           const DoubleArray& response_mean) {
  const Index n_features = mean.size();
  const PcrFit fit = make_pcr_fit(components, mean, scale, gains, response_mean);
  require_memory(multiply_as_double(fit.gains.size(), n_features), "the path of coefficients");
  DoubleArray coefficients({fit.gains.rows(), fit.gains.cols(), n_features});
  DoubleArray intercepts({fit.gains.rows(), fit.gains.cols()});
  Eigen::Map<Matrix> coefficient_view(coefficients.mutable_data(), n_features, fit.gains.size());
  Eigen::Map<Vector> intercept_view(intercepts.mutable_data(), fit.gains.size());
  call_without_gil([&] { fit.write_path(coefficient_view, intercept_view); });
  return py::make_tuple(coefficients, intercepts);
}

// Each item of `sets` is a range, or an array of ascending 32-bit row indices.
std::vector<RowSet> view_row_sets(const py::list& sets) {
  std::vector<RowSet> result;
  for (const py::handle rows : sets) {
    const auto count = static_cast<Index>(py::len(rows));
    if (py::isinstance<py::array_t<std::uint32_t>>(rows)) {
      result.push_back(
          {0, count, static_cast<const std::uint32_t*>(rows.cast<py::array>().data())});
    } else {
      result.push_back({rows.attr("start").cast<Index>(), count});
    }
  }
  return result;
}

py::array run_pcr_cross_validation(const Table& table, Index n_features, const py::list& held_out,
                                   const py::list& training, Index n_components, double alpha,
                                   bool center, bool scale, const std::string& precision) {
  const std::vector<RowSet> held_out_rows = view_row_sets(held_out);
  const std::vector<RowSet> training_rows = view_row_sets(training);
  const PcrOptions options{n_components, alpha, center, scale, parse_precision(precision)};
  return to_transposed_array(call_without_gil([&] {
    return cross_validate_pcr(table, n_features, held_out_rows, training_rows, options);
  }));
}

// The steps of a fit on blocks of rows that other processes hold.

std::vector<Moments> accumulate_row_sets(const Table& table, const py::list& row_sets,
                                         Index n_features) {
  const std::vector<RowSet> subsets = view_row_sets(row_sets);
  return call_without_gil([&] { return accumulate_subsets(table, n_features, subsets); });
}

Moments restore_moments(Index count, const DoubleArray& storage, bool is_factored,
                        Index n_features) {
  const auto values = view_transposed(storage);
  const ScatterForm unfactored_form =
      values.cols() > Moments::kMeanColumns ? ScatterForm::kDense : ScatterForm::kAbsent;
  return {.count = count,
          .storage = SharedMatrix(values),
          .form = is_factored ? ScatterForm::kFactor : unfactored_form,
          .response_count = values.rows() - n_features};
}

py::tuple compute_block_products(const Table& table, const py::list& row_sets,
                                 const DoubleArray& mean, const DoubleArray& mean_error,
                                 const DoubleArray& inverse_scale, const DoubleArray& basis) {
  const StandardizedRows rows{{.tables = {table}, .subsets = view_row_sets(row_sets)},
                              view_vector(mean),
                              view_vector(mean_error),
                              view_vector(inverse_scale)};
  const auto basis_view = view_transposed(basis);
  const ScoreProducts products =
      call_without_gil([&] { return rows.compute_products(basis_view); });
  return py::make_tuple(to_transposed_array(products.cross_products),
                        to_transposed_array(products.score_gram));
}

// `sum_products` takes the last four arguments of compute_block_products, and sums its results.
RemoteProducts wrap_remote_products(const py::function& sum_products) {
  return [&sum_products](const StandardizedRows& rows, ConstMatrixRef basis) {
    const ScopedGilAcquire guard;
    const auto [cross_products, score_gram] =
        sum_products(to_array(rows.mean), to_array(rows.mean_error), to_array(rows.inverse_scale),
                     to_transposed_array(basis))
            .cast<std::pair<DoubleArray, DoubleArray>>();
    return ScoreProducts{view_transposed(cross_products), view_transposed(score_gram)};
  };
}

PcrModel run_pcr_on_moments(const Moments& moments, const DoubleArray& column_epsilons,
                            const py::function& sum_products, Index n_components, double alpha,
                            bool center, bool scale) {
  const PcrOptions options{n_components, alpha, center, scale};
  const Vector epsilons = view_vector(column_epsilons);
  return call_without_gil([&] {
    return fit_pcr_model(moments, options, epsilons, wrap_remote_products(sum_products));
  });
}

py::array run_component_matching(const PcrModel& full, const PcrModel& fold,
                                 const Moments& training_moments, const py::list& training_rows,
                                 const py::function& sum_products, bool center) {
  const TrainingRows rows{.remote_products = wrap_remote_products(sum_products),
                          .distinct_count = count_distinct_rows(view_row_sets(training_rows))};
  return to_array(call_without_gil(
      [&] { return match_component_counts(full, fold, training_moments, rows, center); }));
}

py::array run_held_out_errors(const Table& table, const py::object& row_set,
                              const DoubleArray& components, const DoubleArray& mean,
                              const DoubleArray& scale, const DoubleArray& gains,
                              const DoubleArray& response_mean) {
  const PcrFit fit = make_pcr_fit(components, mean, scale, gains, response_mean);
  const RowSet rows = view_row_sets(py::list(py::make_tuple(row_set)))[0];
  return to_array(call_without_gil([&] { return compute_held_out_errors(table, rows, fit); }));
}

// Validates every row of `table`, and returns a dense copy of the rows in `row_set`.
py::array gather_rows(const Table& table, const py::object& row_set) {
  const RowSet rows = view_row_sets(py::list(py::make_tuple(row_set)))[0];
  require_memory(multiply_as_double(rows.count, table.cols), "a sample of rows");
  DoubleArray result({rows.count, table.cols});
  Eigen::Map<Matrix> output(result.mutable_data(), table.cols, rows.count);
  call_without_gil([&] {
    visit_blocks_in_parallel(table, Vector(), 8, [](Index, const MatrixRef&) {});
    if (rows.count == 0) return;
    visit_blocks(table, rows, Vector(), [&](Index first, const MatrixRef& block) {
      output.middleCols(first, block.cols()) = block;
    });
  });
  return result;
}

py::dict run_excess_risk(const Table& design, const DoubleArray& coefficients,
                         double noise_variance) {
  const ExcessRisk risk = call_without_gil(
      [&] { return pcr_excess_risk(design, view_vector(coefficients), noise_variance); });
  py::dict fields;
  fields["bias"] = to_array(risk.bias);
  fields["variance"] = to_array(risk.variance);
  fields["bound"] = to_array(risk.bound);
  fields["ridge_penalty"] = to_array(risk.ridge_penalty);
  fields["ridge_bias"] = to_array(risk.ridge_bias);
  fields["ridge_variance"] = to_array(risk.ridge_variance);
  return fields;
}

}  // namespace

void bind_regression(py::module_& module) {
  module.def("fit_pcr", run_pcr, "table"_a, py::kw_only(), "n_features"_a, "n_components"_a,
             "alpha"_a, "center"_a, "scale"_a, "precision"_a = "auto");
  module.def("compute_pcr_path", compute_pcr_path, "components"_a, "mean"_a, "scale"_a, "gains"_a,
             "response_mean"_a);
  module.def("cross_validate_pcr", run_pcr_cross_validation, "table"_a, py::kw_only(),
             "n_features"_a, "held_out"_a, "training"_a, "n_components"_a, "alpha"_a, "center"_a,
             "scale"_a, "precision"_a = "auto");
  py::class_<PcrModel>(module, "PcrModel", py::module_local())
      .def("get_fields", [](const PcrModel& self) { return to_pcr_fields(self.fit); });
  module.def(
      "get_column_epsilons",
      [](const Table& table) { return to_array(table.get_column_epsilons()); }, "table"_a);
  module.def("accumulate_row_sets", accumulate_row_sets, "table"_a, "row_sets"_a, py::kw_only(),
             "n_features"_a);
  module.def("restore_moments", restore_moments, "count"_a, "storage"_a, "is_factored"_a,
             py::kw_only(), "n_features"_a);
  module.def("compute_block_products", compute_block_products, "table"_a, "row_sets"_a, "mean"_a,
             "mean_error"_a, "inverse_scale"_a, "basis"_a);
  module.def("fit_pcr_moments", run_pcr_on_moments, "moments"_a, "column_epsilons"_a,
             "sum_products"_a, py::kw_only(), "n_components"_a, "alpha"_a, "center"_a, "scale"_a);
  module.def("match_component_counts", run_component_matching, "full"_a, "fold"_a,
             "training_moments"_a, "training_rows"_a, "sum_products"_a, py::kw_only(), "center"_a);
  module.def("compute_held_out_errors", run_held_out_errors, "table"_a, "row_set"_a, "components"_a,
             "mean"_a, "scale"_a, "gains"_a, "response_mean"_a);
  module.def("gather_rows", gather_rows, "table"_a, "row_set"_a);
  module.def("pcr_excess_risk", run_excess_risk, "design"_a, "coefficients"_a, py::kw_only(),
             "noise_variance"_a);
}

}  // namespace anchorpca::bindings
