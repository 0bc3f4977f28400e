#include <algorithm>
#include <cmath>

#include "kernels/product.hpp"
#include "linalg/cholesky.hpp"
#include "linalg/eigensolvers/eigensolver.hpp"
#include "linalg/orthogonalization.hpp"
#include "methods/principal/solvers.hpp"
#include "runtime/random.hpp"

namespace anchorpca {
namespace {

// One level of the problem: the residuals of X after regression on the accepted scores, with the
// columns whose residual is noise set to zero.
struct MaskedLevel {
  Matrix loadings;  // The regression coefficients, one row per column of X.
  Vector mask;
  double noise_floor;         // The largest among the unmasked columns.
  double max_column_squares;  // Among the unmasked columns, before the regression.
};

// Regression removes the accepted scores exactly, whereas projecting out their eigenvectors would
// leave the error of those vectors behind as spurious variance.
MaskedLevel make_masked_level(const ScatterEigenpairs& accepted, const StandardizedRows& rows,
                              const AxesProblem& problem) {
  Matrix loadings = accepted.vectors;
  Vector squares = problem.column_squares;
  if (accepted.size() > 0) {
    auto [coefficients, score_gram] = rows.compute_products(accepted.vectors);
    if (cholesky_in_place(score_gram)) {
      solve_lower(score_gram, coefficients);
      solve_lower_transposed(score_gram, coefficients);
      loadings = coefficients.transpose();
    }
    squares = rows.compute_residual_squares(accepted.vectors, loadings);
  }
  const Vector noise_floors = propagate_noise_floors(problem.noise_floors, accepted.vectors);
  const Vector mask = (squares.array() > noise_floors.array()).cast<double>();
  return {std::move(loadings), mask, mask.cwiseProduct(noise_floors).maxCoeff(),
          mask.cwiseProduct(problem.column_squares).maxCoeff()};
}

// Appends to `accepted` the eigenpairs that `level` resolves, up to `count` in total. Returns
// whether they converged.
bool run_subspace_iteration(ScatterEigenpairs& accepted, const StandardizedRows& rows,
                            const MaskedLevel& level, Index count) {
  constexpr int kMaxIterations = 1000;
  constexpr double kResidualTolerance = 1e-10;
  const Index n_features = level.mask.size();
  const Index remaining_count = count - accepted.size();
  // Oversampling widens the spectral gap that determines the convergence rate.
  Matrix basis(n_features,
               std::min(n_features, round_up(remaining_count + (remaining_count / 4) + 6, 8)));
  Random(5).fill(basis);
  Eigenpairs ritz_pairs;
  Matrix images;
  Index resolved_count = 0;
  bool has_converged = false;
  for (int iteration = 0; iteration < kMaxIterations && !has_converged; ++iteration) {
    orthonormalize(basis);
    Matrix weights = level.mask.asDiagonal() * basis;
    multiply_add(weights, accepted.vectors, multiply(level.loadings.transpose(), weights), -1);
    const auto [cross_products, score_gram] = rows.compute_products(weights);
    ritz_pairs =
        compute_top_eigenpairs(score_gram, {.count = basis.cols(), .source_dim = n_features});
    images = multiply(ritz_pairs.vectors.transpose(), cross_products).transpose() *
             ritz_pairs.values.cwiseInverse().asDiagonal();
    multiply_add(images, level.loadings, multiply(accepted.vectors.transpose(), images), -1);
    images.array().colwise() *= level.mask.array();

    resolved_count = count_resolved_eigenvalues(ritz_pairs.values, level.noise_floor);
    Matrix residuals = images.leftCols(std::min(resolved_count, remaining_count));
    multiply_add(residuals, basis, multiply(basis.transpose(), residuals), -1);
    // The Ritz values of the random initial basis say nothing about the spectrum.
    has_converged = iteration > 0;
    for (Index j = 0; j < residuals.cols(); ++j) {
      const double norm = std::max(ritz_pairs.values[0], level.max_column_squares);
      const double rounding_error =
          multiply_as_double(4, n_features) * kEpsilon * std::sqrt(norm / ritz_pairs.values[j]);
      has_converged =
          has_converged && residuals.col(j).norm() <= kResidualTolerance + rounding_error;
    }
    basis.leftCols(images.cols()) = images;
  }

  Matrix vectors(n_features, std::min(n_features, accepted.size() + resolved_count));
  resolved_count = vectors.cols() - accepted.size();
  vectors.leftCols(accepted.size()) = accepted.vectors;
  vectors.rightCols(resolved_count) = images.leftCols(resolved_count);
  orthonormalize(vectors, accepted.size());
  ScatterEigenpairs next{vectors.rightCols(resolved_count), ritz_pairs.values.head(resolved_count),
                         Matrix(resolved_count, 0)};
  canonicalize_ties(next, ritz_pairs.eigenvalue_tolerance);
  next.resize(std::min(resolved_count, remaining_count));
  accepted.append(next);
  return has_converged;
}

}  // namespace

// Alternating least squares for the scores and the components is subspace iteration.
AxesSolution solve_by_subspace_iteration(const AxesProblem& problem) {
  const Index count = problem.options.n_components;
  const StandardizedRows rows = problem.get_rows();
  AxesSolution solution{{Matrix(problem.moments.feature_count(), 0), Vector(), Matrix()}, count};
  ScatterEigenpairs& accepted = solution.pairs;
  for (Index previous_size = -1; accepted.size() > previous_size && accepted.size() < count;) {
    previous_size = accepted.size();
    const MaskedLevel level = make_masked_level(accepted, rows, problem);
    if (level.mask.isZero(0)) break;
    if (!run_subspace_iteration(accepted, rows, level, count)) solution.has_converged = false;
  }
  return solution;
}

}  // namespace anchorpca
