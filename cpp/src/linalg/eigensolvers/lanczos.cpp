#include "linalg/eigensolvers/lanczos.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/panel_projection.hpp"
#include "kernels/product.hpp"
#include "linalg/eigensolvers/direct.hpp"
#include "linalg/orthogonalization.hpp"
#include "runtime/random.hpp"

namespace anchorpca {
namespace {

// The error of an eigenvector is at most its residual over its gap.
constexpr double kEigenvectorTolerance = 1e-11;

// Returns the largest ratio of a residual to its tolerance, among the first count + 1 pairs.
double compute_max_residual_ratio(const Eigenpairs& pairs, const Vector& residuals, Index count) {
  const Vector& values = pairs.values;
  double max_ratio = 0;
  for (Index i = 0; i < std::min(count + 1, pairs.size()); ++i) {
    const double gap_above = i > 0 ? values[i - 1] - values[i] : kInfinity;
    const double gap_below = values[i] - (i + 1 < pairs.size() ? values[i + 1] : 0);
    // The extra pair only has to be separated from the others.
    const double tolerance =
        i < count ? kEigenvectorTolerance * std::min(gap_above, gap_below) : 0.1 * gap_above;
    max_ratio =
        std::max(max_ratio, residuals[i] / std::max(tolerance, pairs.eigenvalue_tolerance / 256));
  }
  return max_ratio;
}

bool has_cluster_of_size(const Eigenpairs& pairs, Index size) {
  for (Index i = 0; i + size <= pairs.size(); ++i) {
    if (pairs.values[i] - pairs.values[i + size - 1] <= 100 * pairs.eigenvalue_tolerance)
      return true;
  }
  return false;
}

// Schedules the convergence checks of a restarted iteration from the decay of its residuals.
class ConvergenceForecast {
 public:
  // Records a check, and returns the number of products that can precede the next one.
  double update(Index product_count, double residual_ratio) {
    const double log_ratio = std::log(residual_ratio);
    const double decay = std::exchange(log_ratio_, log_ratio) - log_ratio;
    const double step = to_double(product_count - std::exchange(product_count_, product_count));
    // The decay accelerates, so a linear extrapolation overestimates the remaining products.
    return decay > 0 && decay < kInfinity ? 0.7 * step * log_ratio / decay
                                          : kProductsPerLogRatio * log_ratio;
  }

 private:
  static constexpr double kProductsPerLogRatio = 2;  // Assumed until a decay is observed.
  Index product_count_ = 0;
  double log_ratio_ = 0;
};

// The decomposition A * basis = basis * rayleigh_quotient + [0, residual_block].
class LanczosDecomposition {
 public:
  LanczosDecomposition(Index dim, Index block_size, Index capacity)
      : basis_(dim, capacity),
        rayleigh_quotient_(capacity, capacity),
        residual_block_(dim, block_size) {
    Random(2).fill(residual_block_);
  }

  Index size() const { return size_; }

  void extend(FunctionRef<Matrix(ConstMatrixRef)> multiply_vectors) {
    const Index block_size = residual_block_.cols();
    const Index start = std::exchange(size_, size_ + block_size);
    auto basis = basis_.mutable_view().leftCols(size_);
    basis.rightCols(block_size) =
        residual_block_ * (1 / std::max(residual_block_.cwiseAbs().maxCoeff(), 1e-300));
    orthonormalize(basis, start);
    residual_block_ = multiply_vectors(basis.rightCols(block_size));
    const auto coupled = basis.rightCols(size_ - std::exchange(first_coupled_column_, start));
    const Matrix coefficients = subtract_projection(residual_block_, coupled);
    auto quotient = rayleigh_quotient_.mutable_view().topLeftCorner(size_, size_);
    quotient.bottomRows(block_size).setZero();
    quotient.bottomRightCorner(block_size, coupled.cols()) = coefficients;
    for (Index j = start; j < size_; ++j) quotient.col(j).head(j) = quotient.row(j).head(j);
  }

  // Replaces the basis by the first `count` Ritz vectors, which are all coupled to the next block.
  void restart(const Eigenpairs& ritz_pairs, Index count) {
    const Matrix vectors = compute_ritz_vectors(ritz_pairs, count);
    basis_.mutable_view().leftCols(count) = vectors;
    rayleigh_quotient_.mutable_view().topLeftCorner(count, count) =
        ritz_pairs.values.head(count).asDiagonal();
    size_ = count;
    first_coupled_column_ = 0;
  }

  // The vectors are in the coordinates of the basis.
  Eigenpairs compute_ritz_pairs(const EigenOptions& options) const {
    return solve_by_tridiagonalization(rayleigh_quotient_.view().topLeftCorner(size_, size_),
                                       options);
  }

  Vector compute_residual_norms(const Eigenpairs& ritz_pairs) const {
    if (ritz_pairs.size() == 0) return {};
    // Relative to the largest eigenvalue, so that the squares do not overflow.
    const double scale = ritz_pairs.values[0];
    const Matrix weights = ritz_pairs.vectors.bottomRows(residual_block_.cols()) / scale;
    return multiply(residual_block_, weights).colwise().norm() * scale;
  }

  Matrix compute_ritz_vectors(const Eigenpairs& ritz_pairs, Index count) const {
    return multiply(basis_.view().leftCols(size_), ritz_pairs.vectors.leftCols(count));
  }

 private:
  SharedMatrix basis_;
  SharedMatrix rayleigh_quotient_;
  Matrix residual_block_;
  Index size_ = 0;
  Index first_coupled_column_ = 0;  // Earlier columns are orthogonal to A times the next block.
};

}  // namespace

std::optional<LanczosResult> solve_by_lanczos(Index dim,
                                              FunctionRef<Matrix(ConstMatrixRef)> multiply_vectors,
                                              const EigenOptions& options,
                                              const LanczosOptions& limits) {
  const Index count = options.count;
  const Index block_size = limits.block_size;
  const Index capacity = limits.max_basis_size;
  const bool can_restart = limits.max_product_count > capacity;
  EigenOptions ritz_options{.count = count + 1,
                            .source_dim = std::max(dim, options.source_dim),
                            .source_norm = options.source_norm};
  LanczosDecomposition lanczos(dim, block_size, capacity);
  const auto is_full = [&] { return lanczos.size() + block_size > capacity; };
  Index product_count = 0;
  ConvergenceForecast forecast;
  Index target_size = (2 * count) + (4 * block_size);
  while (!is_full() && product_count < limits.max_product_count) {
    for (; lanczos.size() < target_size && !is_full(); product_count += block_size) {
      check_interrupt();
      lanczos.extend(multiply_vectors);
    }
    const bool should_restart = can_restart && is_full();
    ritz_options.count = should_restart ? count + ((capacity - count) / 4) : count + 1;
    const Eigenpairs pairs = lanczos.compute_ritz_pairs(ritz_options);
    const double ratio =
        compute_max_residual_ratio(pairs, lanczos.compute_residual_norms(pairs), count);
    if (ratio <= 1) {
      const Index size = std::min(count, pairs.size());
      const double tolerance = pairs.eigenvalue_tolerance;
      return LanczosResult{
          {pairs.values.head(size), lanczos.compute_ritz_vectors(pairs, size), Vector(), tolerance},
          pairs.size() > count && pairs.values[count - 1] - pairs.values[count] <= 2 * tolerance,
          has_cluster_of_size(pairs, block_size)};
    }
    // Residuals that are still as large as the gaps mean a flat spectrum, which needs several times
    // as many products.
    if (!can_restart && ratio > 5 / kEigenvectorTolerance && 7 * lanczos.size() > 2 * capacity)
      break;
    if (should_restart) lanczos.restart(pairs, std::min(ritz_options.count, pairs.size()));
    const double step =
        can_restart ? std::min(to_double(capacity) / 3, forecast.update(product_count, ratio))
                    : to_double(std::max(2 * block_size, lanczos.size() / 6));
    target_size = lanczos.size() + std::max(block_size, static_cast<Index>(step));
  }
  return std::nullopt;
}

}  // namespace anchorpca
