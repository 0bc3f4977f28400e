#include "methods/precision/rounding_check.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/product.hpp"
#include "linalg/eigensolvers/eigensolver.hpp"
#include "linalg/orthogonalization.hpp"
#include "runtime/tuning.hpp"

namespace anchorpca {
namespace {

// A sum over many errors needs a smaller margin.
constexpr double kAverageErrorRatio = kTypicalErrorRatio / 2;
// The fraction of the time for a double-precision scatter that single precision saves.
constexpr double kSingleTimeSaving = 0.4;

// Never near 0, so that a result that depends on one error alone is always perturbed.
double draw_error_factor(Random& random) {
  const double offset = random.uniform() - 0.5;
  return offset + std::copysign(0.75, offset);
}

}  // namespace

Precision select_precision(const GroupedRows& rows, Precision precision, Index n_components,
                           double check_solve_count) {
  if (precision != Precision::kAuto) return precision;
  const Index dim = rows.cols();
  const double saved_cycles =
      kSingleTimeSaving * multiply_as_double(rows.rows(), dim, dim) * kMultiplyAddCycles / 2;
  const double solve_cycles = estimate_dense_eigensolver_cycles(dim + 32, n_components);
  return saved_cycles > check_solve_count * solve_cycles ? precision : Precision::kDouble;
}

double get_max_relative_error(std::span<const Moments> moments) {
  double error = 0;
  for (const Moments& part : moments) error = std::max(error, part.relative_error);
  return error;
}

// For independent errors E(l, m) of size e * sqrt(d[l] * d[m]), u' * E * v has the size
// e * sqrt(w(u) * w(v)), with w(u) = sum of d[l] * u[l]^2. Errors that are proportional to the
// matrix give the eigenvalue in place of w(u).
EigenpairErrors::EigenpairErrors(const Eigenpairs& pairs, Index count, ConstVectorRef diagonal,
                                 double relative_error, double tolerance)
    : vectors_(pairs.vectors) {
  require_precision(pairs.size() >= count);
  Vector weights(pairs.size());
  Vector remaining_ratios = Vector::Ones(diagonal.size());
  Vector remaining_variances = diagonal;
  for (Index j = 0; j < pairs.size(); ++j) {
    weights[j] = std::max(pairs.values[j], diagonal.dot(vectors_.col(j).cwiseAbs2()));
    remaining_ratios -= vectors_.col(j).cwiseAbs2();
    remaining_variances -= pairs.values[j] * vectors_.col(j).cwiseAbs2();
    require_precision(j >= count || relative_error * weights[j] <= tolerance * pairs.values[j]);
  }
  const Vector errors = (kTypicalErrorRatio * relative_error * weights).cwiseSqrt();
  const Vector remaining_weights = diagonal.cwiseProduct(remaining_ratios.cwiseMax(0));
  feature_errors_ =
      kAverageErrorRatio * (relative_error * remaining_weights / kTypicalErrorRatio).cwiseSqrt();
  const Index extra_count = pairs.size() - count;
  // The other eigenvalues lie between 0 and the last one that is known. Given their weighted mean,
  // the error is largest if the fraction `near_ratio` of them equals that one and the rest are 0.
  const double last_value = pairs.values[pairs.size() - 1];
  const double near_ratio =
      extra_count == 0 || remaining_weights.sum() == 0
          ? 0
          : std::min(1.0, (remaining_variances.cwiseMax(0) / last_value).dot(diagonal) /
                              remaining_weights.sum());
  extra_rotations_.resize(extra_count, count);
  far_factors_.resize(count);
  for (Index j = 0; j < count; ++j) {
    extra_rotations_.col(j) = errors[j] * errors.tail(extra_count).array() /
                              (pairs.values[j] - pairs.values.tail(extra_count).array());
    const double near_term =
        near_ratio > 0 ? std::sqrt(near_ratio) / (pairs.values[j] - last_value) : 0;
    far_factors_[j] = errors[j] * std::hypot(1 / pairs.values[j], near_term);
  }
}

double EigenpairErrors::estimate_sine() const {
  return std::hypot(extra_rotations_.norm(), feature_errors_.norm() * far_factors_.norm());
}

Matrix EigenpairErrors::draw_perturbed_vectors(Random& random) const {
  const Index count = far_factors_.size();
  Matrix result = vectors_.leftCols(count);
  Matrix rotations = extra_rotations_;
  for (Index j = 0; j < count; ++j) {
    for (Index i = 0; i < rotations.rows(); ++i) rotations(i, j) *= draw_error_factor(random);
    for (Index i = 0; i < result.rows(); ++i)
      result(i, j) += feature_errors_[i] * far_factors_[j] * draw_error_factor(random);
  }
  if (rotations.rows() > 0) multiply_add(result, vectors_.rightCols(rotations.rows()), rotations);
  orthonormalize(result);
  return result;
}

void add_rounding_errors(MatrixRef matrix, double relative_error, Random& random) {
  const Vector errors =
      (kTypicalErrorRatio * relative_error * matrix.diagonal().cwiseMax(0)).cwiseSqrt();
  const std::uint64_t seed = random.bits();
  parallel_for(matrix.cols(), multiply_as_double(matrix.size(), 16), [&](Index j) {
    Random column_random(seed + static_cast<std::uint64_t>(j));
    for (Index i = j; i < matrix.rows(); ++i)
      matrix(i, j) += errors[i] * errors[j] * draw_error_factor(column_random);
  });
  copy_lower_to_upper(matrix);
}

std::vector<Moments> perturb_moments(std::span<const Moments> moments, Random& random) {
  std::vector<Moments> results(moments.begin(), moments.end());
  for (Moments& part : results) {
    if (part.relative_error == 0) continue;
    part.storage = SharedMatrix(part.storage.view());
    add_rounding_errors(part.get_scatter_block().mutable_view(), part.relative_error, random);
  }
  return results;
}

bool are_subspaces_close(ConstMatrixRef basis, ConstMatrixRef other) {
  if (basis.cols() != other.cols() || basis.cols() == 0) return basis.cols() == other.cols();
  Matrix residuals = other;
  multiply_add(residuals, basis, multiply(basis.transpose(), other), -1);
  return residuals.norm() <= kAutoPrecisionTolerance;
}

bool are_variances_close(ConstVectorRef variances, ConstVectorRef other) {
  return variances.size() == other.size() &&
         ((variances - other).array().abs() <= kAutoPrecisionTolerance * variances.array()).all();
}

bool are_fits_close(const LinearFit& fit, const LinearFit& other) {
  return are_variances_close(fit.explained_variance, other.explained_variance) &&
         are_subspaces_close(fit.components, other.components);
}

}  // namespace anchorpca
