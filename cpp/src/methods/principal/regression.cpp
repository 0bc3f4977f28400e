#include "anchorpca/regression.hpp"

#include "kernels/product.hpp"
#include "methods/checks.hpp"
#include "methods/precision/rounding_check.hpp"
#include "methods/principal/axes.hpp"
#include "methods/principal/pcr_model.hpp"

namespace anchorpca {
namespace {

PcrModel solve_pcr(const Moments& moments, const PcrOptions& options, const Vector& column_epsilons,
                   FunctionRef<GroupedRows()> get_rows, const RemoteProducts& remote_products) {
  const Index n_features = moments.feature_count();
  const AxesOptions axes_options{.n_components = options.n_components,
                                 .center = options.center,
                                 .scale = options.scale,
                                 .column_epsilons = column_epsilons,
                                 .remote_products = remote_products,
                                 .precision = options.precision};
  const PrincipalAxes axes = compute_principal_axes(moments, axes_options, get_rows);
  const Vector inverses = (axes.pairs.values.array() + options.alpha).inverse();
  return {{axes.to_linear_fit(axes.pairs.size()), axes.mean.tail(axes.mean.size() - n_features),
           inverses.asDiagonal() * axes.pairs.score_response_products, get_used_precision(moments)},
          axes.column_squares};
}

}  // namespace

PcrModel fit_pcr_model(const Table& table, const Moments& moments, const PcrOptions& options,
                       FunctionRef<GroupedRows()> get_rows) {
  return solve_pcr(moments, options, table.get_column_epsilons().head(moments.feature_count()),
                   get_rows, {});
}

PcrModel fit_pcr_model(const Moments& moments, const PcrOptions& options,
                       const Vector& column_epsilons, const RemoteProducts& remote_products) {
  if (options.n_components != 0)
    check_component_count(options.n_components, moments.feature_count());
  // One empty table, because no tables would mean that passes over the rows are unavailable.
  const auto get_rows = [] { return GroupedRows{std::vector<Table>(1)}; };
  return solve_pcr(moments, options, column_epsilons, get_rows, remote_products);
}

Matrix PcrFit::compute_coefficients() const {
  return linear.scale.cwiseInverse().asDiagonal() * multiply(linear.components, gains);
}

Vector PcrFit::compute_intercepts(ConstMatrixRef coefficients) const {
  return response_mean - multiply(coefficients.transpose(), linear.mean).col(0);
}

void PcrFit::write_path(MatrixRef coefficients, Eigen::Ref<Vector> intercepts) const {
  const Index n_responses = gains.cols();
  for (Index j = 0; j < gains.rows(); ++j) {
    const Vector direction = linear.components.col(j).cwiseQuotient(linear.scale);
    for (Index response = 0; response < n_responses; ++response) {
      const Index index = (j * n_responses) + response;
      coefficients.col(index) = gains(j, response) * direction;
      if (j > 0) coefficients.col(index) += coefficients.col(index - n_responses);
      intercepts[index] = response_mean[response] - coefficients.col(index).dot(linear.mean);
    }
  }
}

PcrFit fit_pcr(const Table& table, Index n_features, const PcrOptions& options) {
  if (options.n_components != 0) check_component_count(options.n_components, n_features);
  const auto get_rows = [&] { return GroupedRows{{table}}; };
  const EigenWorkload workload{.n_components = options.n_components};
  const auto fit = [&](Precision precision) {
    const Moments moments = attribute_faults_to_group(-1, [&] {
      return accumulate_for_eigensolver(
          get_rows(), workload,
          {.response_count = table.cols - n_features, .precision = precision})[0];
    });
    return fit_pcr_model(table, moments, options, get_rows).fit;
  };
  return fit_with_double_fallback(
      select_axes_precision(get_rows(), options.precision, options.n_components), fit);
}

}  // namespace anchorpca
