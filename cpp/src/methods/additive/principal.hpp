#pragma once

// PCA as the initialization of additive component analysis, and as the baseline for its error.

#include <cmath>
#include <vector>

#include "anchorpca/additive.hpp"

namespace anchorpca::additive {

inline double compute_standard_deviation(ConstVectorRef values) {
  return std::sqrt((values.array() - values.mean()).square().mean());
}

struct PrincipalComponents {
  Vector mean;
  Matrix axes;    // One per column; zero beyond the rank of the rows.
  Matrix scores;  // One row per input row.
  Vector scales;  // Standard deviations of the scores.
  double total_variance;

  // PCA's mean squared error per row. The rounding error is proportional to total_variance.
  double compute_residual_variance(Index n_components) const {
    return total_variance - scales.head(n_components).squaredNorm();
  }
};

PrincipalComponents compute_principal_components(const Table& rows, Index count);

// Returns layers with linear curves, whose reconstructions are PCA's if the latent penalty is zero.
std::vector<Layer> make_linear_layers(const PrincipalComponents& pca, const Settings& settings);

// Whether the mean reconstruction error of `rows` is at most that of `pca`, which was fitted to
// them.
bool is_error_at_most_pca(const Fit& fit, const Table& rows, const PrincipalComponents& pca,
                          const Settings& settings);

}  // namespace anchorpca::additive
