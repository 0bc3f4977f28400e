#include <algorithm>

#include "kernels/product.hpp"
#include "linalg/eigensolvers/eigensolver.hpp"
#include "linalg/orthogonalization.hpp"
#include "methods/principal/solvers.hpp"
#include "moments/scatter.hpp"
#include "runtime/tuning.hpp"

namespace anchorpca {
namespace {

// Each level is solved to at least this fraction of the accuracy of the one before.
constexpr double kLevelNormRatio = 1e-8;

// Appends the eigenpairs of the deflated scatter level by level, as refinement.hpp describes, until
// `accepted` has `count` or only noise remains.
void extend_eigenpairs(ScatterEigenpairs& accepted, const SymmetricOperator& scatter,
                       const AxesProblem& problem, Index count) {
  const Eigen::ArrayXd column_squares = problem.column_squares;
  const Vector noise_floors =
      problem.noise_floors + compute_scatter_noise_floors(problem.column_squares);
  double norm = accepted.size() > 0 ? kLevelNormRatio * accepted.values[accepted.size() - 1] : 0;
  while (accepted.size() < count) {
    const Index remaining_count = count - accepted.size();
    const SymmetricOperator deflated = scatter.deflate(accepted.vectors);
    Eigenpairs pairs =
        compute_top_eigenpairs(deflated, {.count = remaining_count, .source_norm = norm});
    // `norm` only stops the iteration on noise. It must not limit the accuracy of real variance.
    if (pairs.size() > 0 && pairs.values[0] < norm &&
        pairs.values[0] > noise_floors.dot(pairs.vectors.col(0).cwiseAbs2())) {
      pairs = compute_top_eigenpairs(deflated, {.count = remaining_count});
    }
    const Index level_count =
        std::min(remaining_count, count_resolved_eigenvalues(pairs.values, 0));
    Matrix vectors(scatter.dim(), accepted.size() + level_count);
    vectors.leftCols(accepted.size()) = accepted.vectors;
    vectors.rightCols(level_count) = canonicalize_eigenvectors(pairs, level_count);
    // The next level magnifies the error of these vectors. One power step reduces that error by the
    // ratio of the levels' eigenvalues.
    const bool needs_power_step = level_count > 0 && level_count < remaining_count;
    if (needs_power_step) {
      vectors.rightCols(level_count) = deflated.multiply(vectors.rightCols(level_count)) *
                                       pairs.values.head(level_count).cwiseInverse().asDiagonal();
    }
    const Index previous_size = accepted.size();
    // The eigensolver's own vectors are already orthonormal.
    if (needs_power_step || previous_size > 0) {
      orthonormalize(vectors, previous_size);
      vectors = vectors.rightCols(level_count).eval();
    }
    ScatterEigenpairs level{std::move(vectors), pairs.values.head(level_count),
                            Matrix(level_count, 0)};
    Index kept_count = 0;
    for (Index j = 0; j < level_count; ++j) {
      if (level.values[j] <= noise_floors.dot(level.vectors.col(j).cwiseAbs2())) continue;
      level.vectors.col(kept_count) = level.vectors.col(j);
      level.values[kept_count++] = level.values[j];
    }
    level.resize(kept_count);
    accepted.append(level);
    const bool has_unresolved_columns =
        (column_squares > 0 && column_squares <= pairs.eigenvalue_tolerance).any();
    if (accepted.size() == previous_size && !has_unresolved_columns) break;
    norm = kLevelNormRatio * (kept_count > 0 ? pairs.values[0] : norm);
    if (norm == 0) break;
  }
}

}  // namespace

AxesSolution solve_by_implicit_scatter(const AxesProblem& problem) {
  const Moments& moments = problem.moments;
  const AxesOptions& options = problem.options;
  const SymmetricOperator scatter = make_scatter_operator(select_features(moments), options.center);
  ScatterEigenpairs pairs{Matrix(scatter.dim(), 0), Vector(), Matrix()};
  Index count = options.n_components;
  if (options.variance_fraction > 0) {
    // The limit doubles until the eigenvalues reach the fraction or the rank is exhausted.
    for (Index limit = kInitialFractionCount;; limit = std::min(2 * limit, scatter.dim())) {
      extend_eigenpairs(pairs, scatter, problem, limit);
      count = count_components_for_fraction(pairs.values, problem.column_squares.sum(), options);
      if (count < limit || limit == scatter.dim()) break;
    }
    pairs.resize(std::min(count, pairs.size()));
  } else {
    extend_eigenpairs(pairs, scatter, problem, count);
  }
  if (moments.response_count > 0) {
    Matrix unit_vectors = Matrix::Zero(moments.dim(), moments.response_count);
    unit_vectors.bottomRows(moments.response_count).setIdentity();
    const Matrix products = make_scatter_operator(moments, options.center).multiply(unit_vectors);
    pairs.score_response_products =
        multiply(pairs.vectors.transpose(), products.topRows(scatter.dim()));
  }
  return {std::move(pairs), count};
}

}  // namespace anchorpca
