#include "linalg/eigensolvers/refinement.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/product.hpp"
#include "linalg/eigensolvers/eigensolver.hpp"
#include "linalg/orthogonalization.hpp"
#include "runtime/random.hpp"

namespace anchorpca {
namespace {

// A level accepts eigenvalues down to this ratio to its largest one.
constexpr double kMinLevelRatio = 1e-6;

// One step of subspace iteration. It makes the error of each entry proportional to the scale of its
// column, so that low-variance columns get no contribution from high-variance ones on deflation.
Matrix apply_power_step(ConstMatrixRef matrix, ConstMatrixRef vectors, ConstVectorRef values) {
  Matrix images =
      multiply(vectors.transpose(), matrix).transpose() * values.cwiseInverse().asDiagonal();
  orthonormalize(images);
  return images;
}

// Unlike a random basis of the complement, projected coordinate axes do not mix column scales.
Matrix compute_axis_aligned_complement(const Matrix& vectors) {
  return complete_basis(vectors, vectors.rows()).rightCols(vectors.rows() - vectors.cols());
}

// X' * X restricted to `basis`, which is orthogonal to the accepted eigenvectors.
struct DeflatedScatter {
  Matrix basis;
  Matrix coupling;  // basis' * X' * X * accepted.vectors, which is zero in exact arithmetic.
  Matrix schur_complement;
  Matrix score_response_products;
};

DeflatedScatter deflate_scatter(const ScatterEigenpairs& accepted, Matrix basis,
                                FunctionRef<ScoreProducts(ConstMatrixRef)> compute_products) {
  const Index n_features = basis.rows();
  auto [cross_products, score_gram] = compute_products(basis);
  Matrix coupling = multiply(cross_products.leftCols(n_features), accepted.vectors);
  const Matrix multipliers = coupling * accepted.values.cwiseInverse().asDiagonal();
  multiply_add(score_gram, multipliers, coupling.transpose(), -1);
  copy_lower_to_upper(score_gram);
  return {std::move(basis), std::move(coupling), std::move(score_gram),
          cross_products.rightCols(cross_products.cols() - n_features)};
}

// Estimates, with random probes, the sum over the columns of residual variance over noise floor.
bool is_residual_noise(const ScatterEigenpairs& accepted,
                       FunctionRef<ScoreProducts(ConstMatrixRef)> compute_products,
                       ConstVectorRef noise_floors) {
  Matrix probes(noise_floors.size(), kNoiseProbeCount);
  Random(8).fill(probes);
  const double mean_square = probes.squaredNorm() / to_double(probes.size());
  for (Index i = 0; i < probes.rows(); ++i)
    probes.row(i) *= noise_floors[i] > 0 ? 1 / std::sqrt(noise_floors[i]) : 0;
  multiply_add(probes, accepted.vectors, multiply(accepted.vectors.transpose(), probes), -1);
  const DeflatedScatter probed = deflate_scatter(accepted, std::move(probes), compute_products);
  return (probed.schur_complement.diagonal().array() <= mean_square).all();
}

// Removes the basis vectors whose variance is at most their noise floor.
void remove_noise_directions(DeflatedScatter& level, Vector& noise_floors) {
  std::vector<Index> kept;
  for (Index j = 0; j < noise_floors.size(); ++j) {
    if (level.schur_complement(j, j) > noise_floors[j]) kept.push_back(j);
  }
  const auto all = Eigen::seqN(0, level.basis.rows());
  level = {
      level.basis(all, kept), level.coupling(kept, Eigen::seqN(0, level.coupling.cols())),
      level.schur_complement(kept, kept),
      level.score_response_products(kept, Eigen::seqN(0, level.score_response_products.cols()))};
  noise_floors = Vector(noise_floors(kept));
}

// Returns the resolved eigenpairs in the coordinates of `level.basis`.
Eigenpairs solve_level(const DeflatedScatter& level, ConstVectorRef noise_floors, Index count) {
  const Matrix& matrix = level.schur_complement;
  if (matrix.size() == 0 || matrix.trace() <= noise_floors.maxCoeff()) return {};
  Eigenpairs pairs = compute_top_eigenpairs(
      matrix, {.count = std::min(count, matrix.rows()), .source_dim = level.basis.rows()});
  const Index resolved_count = count_resolved_eigenvalues(pairs.values, noise_floors.maxCoeff());
  pairs.values.conservativeResize(resolved_count);
  pairs.vectors = apply_power_step(matrix, pairs.vectors.leftCols(resolved_count), pairs.values);
  return pairs;
}

// Removes `coupling` between the accepted eigenvectors and the next ones, to first order.
void remove_coupling(ScatterEigenpairs& accepted, ScatterEigenpairs& next, const Matrix& coupling) {
  Matrix angles(next.size(), accepted.size());
  for (Index i = 0; i < accepted.size(); ++i) {
    for (Index j = 0; j < next.size(); ++j) {
      const double angle = coupling(j, i) / (accepted.values[i] - next.values[j]);
      // A larger angle means tied eigenvalues, for which every rotation is valid.
      angles(j, i) = std::abs(angle) < 1e-5 ? angle : 0;
    }
  }
  const ScatterEigenpairs original = accepted;
  multiply_add(accepted.vectors, next.vectors, angles);
  multiply_add(accepted.score_response_products, angles.transpose(), next.score_response_products);
  multiply_add(next.vectors, original.vectors, angles.transpose(), -1);
  multiply_add(next.score_response_products, angles, original.score_response_products, -1);
}

}  // namespace

void ScatterEigenpairs::resize(Index count) {
  vectors.conservativeResize(Eigen::NoChange, count);
  values.conservativeResize(count);
  score_response_products.conservativeResize(count, Eigen::NoChange);
}

void ScatterEigenpairs::append(const ScatterEigenpairs& other) {
  resize(size() + other.size());
  vectors.rightCols(other.size()) = other.vectors;
  values.tail(other.size()) = other.values;
  score_response_products.bottomRows(other.size()) = other.score_response_products;
}

Index count_resolved_eigenvalues(ConstVectorRef values, double noise_floor) {
  if (values.size() == 0) return 0;
  return (values.array() > std::max(kMinLevelRatio * values[0], noise_floor)).count();
}

void canonicalize_ties(ScatterEigenpairs& pairs, double tolerance) {
  if (pairs.size() == 0) return;
  // Below this ratio, eigenvalues within `tolerance` can differ in significant digits.
  const Index count = (pairs.values.array() > 1e-4 * pairs.values[0]).count();
  const Eigenpairs leading{pairs.values.head(count), pairs.vectors.leftCols(count), {}, tolerance};
  const Matrix canonical = canonicalize_eigenvectors(leading, count);
  if (canonical == leading.vectors) return;
  auto products = pairs.score_response_products.topRows(count);
  products = multiply(multiply(canonical.transpose(), leading.vectors), products);
  pairs.vectors.leftCols(count) = canonical;
}

ScoreProducts compute_score_products(ConstMatrixRef scatter, ConstMatrixRef basis) {
  Matrix cross_products = multiply(basis.transpose(), scatter.transpose());
  Matrix score_gram = multiply(cross_products.leftCols(basis.rows()), basis);
  return {std::move(cross_products), std::move(score_gram)};
}

Vector compute_scatter_noise_floors(ConstVectorRef diagonal) {
  // The minimum size covers the rounding of the sums over the rows.
  return 4 * to_double(std::max<Index>(diagonal.size(), 32)) * kEpsilon * diagonal.cwiseMax(0);
}

Vector propagate_noise_floors(ConstVectorRef noise_floors, ConstMatrixRef basis) {
  // Each score is rounded separately, so their errors add even where the exact terms cancel.
  const Matrix squared_basis = basis.cwiseAbs2();
  return noise_floors + multiply(squared_basis, multiply(squared_basis.transpose(), noise_floors));
}

ScatterEigenpairs refine_eigenpairs(const Eigenpairs& initial, ConstMatrixRef scatter,
                                    FunctionRef<ScoreProducts(ConstMatrixRef)> compute_products,
                                    ConstVectorRef noise_floors, Index count) {
  const Index n_features = scatter.cols();
  ScatterEigenpairs accepted;
  accepted.values = initial.values.head(
      std::min(count, count_resolved_eigenvalues(initial.values, noise_floors.maxCoeff())));
  accepted.vectors =
      apply_power_step(scatter.topRows(n_features),
                       canonicalize_eigenvectors(initial, accepted.size()), accepted.values);
  accepted.score_response_products =
      multiply(scatter.bottomRows(scatter.rows() - n_features), accepted.vectors).transpose();
  if (accepted.size() == count) return accepted;
  if (n_features - accepted.size() > 4 * kNoiseProbeCount &&
      is_residual_noise(accepted, compute_products, noise_floors))
    return accepted;

  Matrix basis = compute_axis_aligned_complement(accepted.vectors);
  while (basis.cols() > 0) {
    DeflatedScatter level = deflate_scatter(accepted, std::move(basis), compute_products);
    Vector level_floors = multiply(Matrix(level.basis.cwiseAbs2()).transpose(),
                                   propagate_noise_floors(noise_floors, accepted.vectors));
    Eigenpairs pairs = solve_level(level, level_floors, count - accepted.size());
    if (pairs.size() == 0) {
      // The noise of high-variance columns can exceed the variance of other columns.
      remove_noise_directions(level, level_floors);
      pairs = solve_level(level, level_floors, count - accepted.size());
      if (pairs.size() == 0) break;
    }
    ScatterEigenpairs next{multiply(level.basis, pairs.vectors), pairs.values,
                           multiply(pairs.vectors.transpose(), level.score_response_products)};
    remove_coupling(accepted, next, multiply(pairs.vectors.transpose(), level.coupling));
    canonicalize_ties(next, pairs.eigenvalue_tolerance);
    accepted.append(next);
    // The first-order rotation is orthogonal only to second order.
    orthonormalize(accepted.vectors);
    if (accepted.size() >= count) break;
    basis = multiply(level.basis, compute_axis_aligned_complement(pairs.vectors));
  }
  accepted.resize(std::min(count, accepted.size()));
  return accepted;
}

}  // namespace anchorpca
