#include <algorithm>
#include <cmath>

#include "kernels/product.hpp"
#include "linalg/eigensolvers/eigensolver.hpp"
#include "linalg/orthogonalization.hpp"
#include "methods/principal/solvers.hpp"
#include "runtime/random.hpp"

namespace anchorpca {
namespace {

void truncate_eigenpairs(Eigenpairs& pairs, Index count) {
  pairs.values.conservativeResize(count);
  pairs.vectors.conservativeResize(Eigen::NoChange, count);
}

// Appends the eigenpairs of X' * X that correspond to `gram_pairs`. `factor` is F with
// [X, y]' * [X, y] = F * F', after `accepted` is projected out.
void append_gram_eigenpairs(ScatterEigenpairs& accepted, const Eigenpairs& gram_pairs,
                            ConstMatrixRef factor) {
  const Index n_features = accepted.vectors.rows();
  const Vector singular_values = gram_pairs.values.cwiseSqrt();
  const Matrix weights = gram_pairs.vectors * singular_values.cwiseInverse().asDiagonal();
  Matrix vectors(n_features, accepted.size() + gram_pairs.size());
  vectors.leftCols(accepted.size()) = accepted.vectors;
  vectors.rightCols(gram_pairs.size()) =
      multiply(weights.transpose(), factor.topRows(n_features).transpose()).transpose();
  orthonormalize(vectors, accepted.size());
  ScatterEigenpairs next{
      vectors.rightCols(gram_pairs.size()), gram_pairs.values,
      singular_values.asDiagonal() *
          multiply(factor.bottomRows(factor.rows() - n_features), gram_pairs.vectors).transpose()};
  // The canonical basis is defined by the features, so ties cannot be resolved in the Gram matrix.
  canonicalize_ties(next, gram_pairs.eigenvalue_tolerance);
  accepted.append(next);
}

Eigenpairs solve_gram_level(ConstMatrixRef residuals, double noise_floor, Index count) {
  Eigenpairs pairs = compute_top_eigenpairs(
      compute_gram(table_of(residuals)),
      {.count = std::min(count, residuals.cols()), .source_dim = residuals.rows()});
  truncate_eigenpairs(pairs, count_resolved_eigenvalues(pairs.values, noise_floor));
  return pairs;
}

// Estimates, with random probes, the sum over the features of residual variance over noise floor.
bool is_gram_residual_noise(const ScatterEigenpairs& accepted, const Matrix& gram_vectors,
                            ConstMatrixRef features, ConstVectorRef noise_floors) {
  Matrix probes(features.cols(), kNoiseProbeCount);
  Random(8).fill(probes);
  const double mean_square = probes.squaredNorm() / to_double(probes.size());
  multiply_add(probes, gram_vectors, multiply(gram_vectors.transpose(), probes), -1);
  Matrix residuals = multiply(features, probes);
  multiply_add(residuals, accepted.vectors, multiply(accepted.vectors.transpose(), residuals), -1);
  for (Index i = 0; i < residuals.rows(); ++i)
    residuals.row(i) *= noise_floors[i] > 0 ? 1 / std::sqrt(noise_floors[i]) : 0;
  return (residuals.colwise().squaredNorm().array() <= mean_square).all();
}

// Adds levels until `accepted` has `count` eigenpairs or only noise remains. `gram_pairs` are those
// of the first level. Deflation multiplies `factor` from the right, which keeps the rounding error
// of each feature proportional to its own norm.
void refine_gram_eigenpairs(ScatterEigenpairs& accepted, Eigenpairs gram_pairs,
                            ConstMatrixRef factor, ConstVectorRef noise_floors, Index count) {
  const Index n_features = accepted.vectors.rows();
  if (factor.cols() - accepted.size() > 4 * kNoiseProbeCount &&
      is_gram_residual_noise(accepted, gram_pairs.vectors, factor.topRows(n_features),
                             noise_floors))
    return;
  Matrix deflated = multiply(factor, compute_orthogonal_complement(gram_pairs.vectors));
  while (deflated.cols() > 0) {
    auto residuals = deflated.topRows(n_features);
    multiply_add(residuals, accepted.vectors, multiply(accepted.vectors.transpose(), residuals),
                 -1);
    Vector level_floors = propagate_noise_floors(noise_floors, accepted.vectors);
    Vector squares = Vector::Zero(n_features);
    for (Index j = 0; j < residuals.cols(); ++j) squares += residuals.col(j).cwiseAbs2();
    gram_pairs = squares.sum() > level_floors.maxCoeff()
                     ? solve_gram_level(residuals, level_floors.maxCoeff(), count - accepted.size())
                     : Eigenpairs();
    if (gram_pairs.size() == 0) {
      // The noise of high-variance features can exceed the variance of other features.
      const Vector mask = (squares.array() > level_floors.array()).cast<double>();
      if (mask.isZero(0)) return;
      residuals.array().colwise() *= mask.array();
      level_floors.array() *= mask.array();
      gram_pairs = solve_gram_level(residuals, level_floors.maxCoeff(), count - accepted.size());
      if (gram_pairs.size() == 0) return;
    }
    append_gram_eigenpairs(accepted, gram_pairs, deflated);
    if (accepted.size() >= count) return;
    deflated = multiply(deflated, compute_orthogonal_complement(gram_pairs.vectors));
  }
}

}  // namespace

AxesSolution solve_by_gram_matrix(const AxesProblem& problem) {
  const Moments& moments = problem.moments;
  const Index n_features = problem.moments.feature_count();
  SharedMatrix storage = moments.get_scatter_block();
  if (!problem.options.center) {
    storage = SharedMatrix(moments.dim(), storage.cols() + 1);
    storage.mutable_view() << moments.get_scatter_block().view(),
        std::sqrt(moments.get_weight()) * moments.mean();
  }
  const auto factor = storage.view();
  const Matrix gram_matrix = compute_gram(table_of(factor.topRows(n_features)));
  const Index n_components = select_component_count(gram_matrix, problem);
  const Index count = std::min(n_components, factor.cols());
  Eigenpairs gram_pairs =
      compute_top_eigenpairs(gram_matrix, {.count = count, .source_dim = n_features});
  const bool is_accurate = are_eigenpairs_accurate(gram_pairs, count, problem);
  if (!is_accurate) {
    truncate_eigenpairs(
        gram_pairs, count_resolved_eigenvalues(gram_pairs.values, problem.noise_floors.maxCoeff()));
  }
  ScatterEigenpairs accepted{Matrix(n_features, 0), Vector(),
                             Matrix(0, moments.dim() - n_features)};
  append_gram_eigenpairs(accepted, gram_pairs, factor);
  if (!is_accurate && accepted.size() < count)
    refine_gram_eigenpairs(accepted, std::move(gram_pairs), factor, problem.noise_floors, count);
  accepted.resize(std::min(count, accepted.size()));
  return {std::move(accepted), n_components};
}

}  // namespace anchorpca
