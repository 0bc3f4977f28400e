#include <algorithm>

#include "anchorpca/regression.hpp"
#include "kernels/product.hpp"
#include "methods/principal/axes.hpp"

namespace anchorpca {

ExcessRisk pcr_excess_risk(const Table& design, ConstVectorRef coefficients,
                           double noise_variance) {
  const Index n_features = design.cols;
  const double n_samples = to_double(design.rows);
  const AxesOptions options{
      .n_components = n_features, .center = false, .column_epsilons = design.get_column_epsilons()};
  const auto get_rows = [&] { return GroupedRows{{design}}; };
  const ScatterEigenpairs pairs =
      compute_principal_axes(accumulate(design), options, get_rows).pairs;
  const Eigen::ArrayXd values = pairs.values / n_samples;
  const Eigen::ArrayXd signal =
      values * multiply(pairs.vectors.transpose(), coefficients).col(0).array().square();
  const Vector zero = Vector::Zero(n_features + 1);
  ExcessRisk risk{zero, zero, zero, zero, zero, zero};
  for (Index k = 0; k <= n_features; ++k) {
    const Index used_count = std::min(k, pairs.size());
    const double penalty = k > 0 ? values.sum() / to_double(k) : kInfinity;
    const Eigen::ArrayXd shrinkage = values / (values + penalty);
    risk.bias[k] = signal.tail(pairs.size() - used_count).sum();
    risk.variance[k] = noise_variance * to_double(used_count) / n_samples;
    risk.bound[k] =
        k > 0 ? (noise_variance * to_double(k) / n_samples) + (coefficients.squaredNorm() * penalty)
              : kInfinity;
    risk.ridge_penalty[k] = penalty;
    risk.ridge_bias[k] = ((1 - shrinkage).square() * signal).sum();
    risk.ridge_variance[k] = noise_variance * shrinkage.square().sum() / n_samples;
  }
  return risk;
}

}  // namespace anchorpca
