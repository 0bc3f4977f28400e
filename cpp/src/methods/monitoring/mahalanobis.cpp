#include "methods/monitoring/mahalanobis.hpp"

#include <optional>
#include <stdexcept>

#include "anchorpca/moments.hpp"
#include "data/row_blocks.hpp"
#include "kernels/product.hpp"
#include "linalg/cholesky.hpp"
#include "moments/scatter.hpp"

namespace anchorpca {
namespace {

// Exceeds the relative rounding error of a covariance entry, for columns that are collinear.
constexpr double kRelativeCovarianceJitter = 1e-13;

}  // namespace

MahalanobisMetric fit_mahalanobis_metric(const Table& rows, ConstVectorRef noise_variances) {
  const Moments moments = accumulate(rows);
  const Matrix covariance = make_covariance_operator(moments).to_dense().view();
  const Vector jitter = (kRelativeCovarianceJitter * covariance.diagonal()) + noise_variances;
  const std::optional<Matrix> factor = cholesky_with_jitter(covariance, jitter, 10, 1e6);
  if (!factor)
    throw std::invalid_argument("The covariance of the scores is not positive definite.");
  MahalanobisMetric metric{moments.mean(), Matrix::Identity(rows.cols, rows.cols)};
  solve_lower(*factor, metric.whitening);
  return metric;
}

Vector compute_squared_mahalanobis_distances(const Table& rows, const MahalanobisMetric& metric) {
  Vector distances(rows.rows);
  visit_blocks_in_parallel(rows, metric.mean, to_double(rows.cols + 16),
                           [&](Index first, const MatrixRef& block) {
                             distances.segment(first, block.cols()) =
                                 multiply(metric.whitening, block).colwise().squaredNorm();
                           });
  return distances;
}

}  // namespace anchorpca
