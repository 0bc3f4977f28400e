#include "methods/invariance/wald.hpp"

#include <algorithm>

#include "anchorpca/detail/errors.hpp"
#include "kernels/product.hpp"
#include "linalg/cholesky.hpp"
#include "linalg/eigensolvers/eigensolver.hpp"
#include "linalg/orthogonalization.hpp"
#include "linalg/symmetric_operator.hpp"
#include "runtime/memory.hpp"

namespace anchorpca {
namespace {

// A batch of small symmetric matrices, one packed triangle per row, vectorized across the batch.
class BatchedSymmetricMatrices {
 public:
  BatchedSymmetricMatrices(Index batch_size, Index dim)
      : dim_(dim), entries_(batch_size, dim * (dim + 1) / 2) {}

  static Index get_packed_index(Index i, Index j) {
    if (i < j) std::swap(i, j);
    return (i * (i + 1) / 2) + j;
  }
  Matrix& get_entries() { return entries_; }

  // Inverts in place by Gauss-Jordan sweeps. Returns false unless every matrix is positive
  // definite.
  bool invert() {
    Eigen::ArrayXd factor(entries_.rows());
    for (Index pivot = 0; pivot < dim_; ++pivot) {
      if (!(get_entry(pivot, pivot) > 0).all()) return false;
      const Eigen::ArrayXd inverse = get_entry(pivot, pivot).inverse();
      for (Index i = dim_ - 1; i >= 0; --i) {
        if (i == pivot) continue;
        factor = get_entry(i, pivot) * inverse;
        for (Index j = 0; j <= i; ++j) {
          if (j != pivot) get_entry(i, j) -= factor * get_entry(j, pivot);
        }
        get_entry(i, pivot) = factor;
      }
      get_entry(pivot, pivot) = -inverse;
    }
    entries_ *= -1;
    return true;
  }

  // Multiplies matrix i by row i of `vectors`.
  Matrix multiply_vectors(const Matrix& vectors) const {
    Matrix result = Matrix::Zero(vectors.rows(), dim_);
    for (Index i = 0; i < dim_; ++i) {
      for (Index j = 0; j < dim_; ++j)
        result.col(i) += entries_.col(get_packed_index(i, j)).cwiseProduct(vectors.col(j));
    }
    return result;
  }

  Matrix compute_weighted_sum(const Vector& weights) const {
    Matrix sum(dim_, dim_);
    for (Index i = 0; i < dim_; ++i) {
      for (Index j = 0; j <= i; ++j)
        sum(i, j) = sum(j, i) = entries_.col(get_packed_index(i, j)).dot(weights);
    }
    return sum;
  }

  Vector compute_inner_products(const Matrix& matrix) const {
    Vector result = Vector::Zero(entries_.rows());
    for (Index i = 0; i < dim_; ++i) {
      for (Index j = 0; j <= i; ++j)
        result += (i == j ? 1 : 2) * matrix(i, j) * entries_.col(get_packed_index(i, j));
    }
    return result;
  }

 private:
  Eigen::Map<Eigen::ArrayXd> get_entry(Index i, Index j) {
    return {entries_.col(get_packed_index(i, j)).data(), entries_.rows()};
  }

  Index dim_;
  Matrix entries_;
};

// Inverts a semidefinite matrix, adding diagonal jitter until its Cholesky factorization succeeds.
Matrix invert_with_jitter(const Matrix& matrix) {
  const Index dim = matrix.rows();
  const Vector jitter = Vector::Constant(dim, (1e-13 * matrix.trace()) + 1e-300);
  const auto lower = cholesky_with_jitter(matrix, jitter, 100, std::numeric_limits<double>::max());
  // Only a matrix that is not finite has no factor.
  if (!lower) return Matrix::Constant(dim, dim, std::numeric_limits<double>::quiet_NaN());
  Matrix inverse_root = Matrix::Identity(dim, dim);
  solve_lower(*lower, inverse_root);
  return multiply(inverse_root.transpose(), inverse_root);
}

// Minimizes over theta the sum over rows of (v - theta * a)' P (v - theta * a), where v is a row of
// `responses`, a of `predictors` and P of `precisions`. The normal matrix, the sum of P (x) a * a',
// is never formed. A Kronecker-product approximation of it preconditions conjugate gradients.
WaldStatistic solve_generalized_least_squares(const BatchedSymmetricMatrices& precisions,
                                              const Matrix& responses, const Matrix& predictors,
                                              ConstMatrixRef shared_basis) {
  const Index dim = responses.cols();
  Matrix left_preconditioner = Matrix::Identity(dim, dim);
  Vector row_weights = precisions.compute_inner_products(left_preconditioner);
  for (int iteration = 0; iteration < 2; ++iteration) {
    left_preconditioner =
        invert_with_jitter(precisions.compute_weighted_sum(row_weights.cwiseInverse()));
    row_weights =
        precisions.compute_inner_products(left_preconditioner).cwiseAbs() / to_double(dim);
  }
  const Matrix weighted_predictors = row_weights.cwiseSqrt().asDiagonal() * predictors;
  Matrix predictor_gram = compute_gram(table_of(weighted_predictors));
  // The predictors are orthogonal to shared_basis; this term removes that null space.
  multiply_add(predictor_gram, shared_basis, shared_basis.transpose(),
               predictor_gram.trace() / to_double(predictor_gram.rows()));
  const Matrix right_preconditioner = invert_with_jitter(predictor_gram);

  Matrix residuals = responses;
  Matrix weighted_residuals = precisions.multiply_vectors(residuals);
  Matrix direction = Matrix::Zero(dim, predictors.cols());
  double previous_squared_norm = 1;
  const double initial_value = residuals.cwiseProduct(weighted_residuals).sum();
  for (Index iteration = 0; iteration < 1000 + (10 * direction.size()); ++iteration) {
    check_interrupt();
    const double value = residuals.cwiseProduct(weighted_residuals).sum();
    const Matrix gradient = multiply(weighted_residuals.transpose(), predictors);
    const Matrix preconditioned_gradient =
        multiply(multiply(left_preconditioner, gradient), right_preconditioner);
    const double squared_norm = gradient.cwiseProduct(preconditioned_gradient).sum();
    if (!(squared_norm > (1e-14 * value) + (1e-26 * initial_value))) return {std::max(value, 0.0)};
    direction = preconditioned_gradient +
                (squared_norm / std::exchange(previous_squared_norm, squared_norm)) * direction;
    const Matrix residual_change = multiply(direction, predictors.transpose()).transpose();
    const Matrix weighted_change = precisions.multiply_vectors(residual_change);
    const double step_size = gradient.cwiseProduct(direction).sum() /
                             residual_change.cwiseProduct(weighted_change).sum();
    residuals -= step_size * residual_change;
    weighted_residuals -= step_size * weighted_change;
  }
  return {residuals.cwiseProduct(weighted_residuals).sum(), false};
}

}  // namespace

Matrix compute_shared_directions(std::span<const Eigenpairs> spectra, Index n_components,
                                 Index dim) {
  SharedMatrix top_vectors(spectra.front().vectors.rows(), std::ssize(spectra) * n_components);
  for (Index e = 0; e < std::ssize(spectra); ++e)
    top_vectors.mutable_view().middleCols(e * n_components, n_components) =
        spectra[e].vectors.leftCols(n_components);
  SymmetricOperator sum(top_vectors.rows());
  sum.add_factor(1, top_vectors);
  return canonicalize_eigenvectors(compute_top_eigenpairs(sum, {dim}), dim);
}

WaldStatistic compute_wald_statistic(std::span<const Eigenpairs> spectra, Index n_components,
                                     ConstMatrixRef shared_basis, ConstVectorRef variance_factors) {
  const Index n_features = shared_basis.rows();
  const Index dim = shared_basis.cols();
  const Index bottom_count = n_features - n_components;
  const Index term_count = std::ssize(spectra) * bottom_count;
  require_memory(multiply_as_double(term_count, (dim * dim / 2) + (2 * n_features)),
                 "the test statistic");
  BatchedSymmetricMatrices covariances(term_count, dim);
  Matrix responses(term_count, dim);
  Matrix predictors(term_count, n_features);
  for (Index e = 0; e < std::ssize(spectra); ++e) {
    const Eigenpairs& pairs = spectra[e];
    const Matrix overlaps = multiply(pairs.vectors.transpose(), shared_basis);
    const auto top_overlaps = overlaps.topRows(n_components);
    Matrix overlap_gram = multiply(top_overlaps.transpose(), top_overlaps);
    overlap_gram.diagonal().array() -= 1e-14;
    if (!cholesky_in_place(overlap_gram)) return {kInfinity};

    Matrix variances(bottom_count, n_components);
    for (Index l = 0; l < n_components; ++l) {
      const auto ratios = pairs.values.tail(bottom_count).array() / pairs.values[l];
      variances.col(l) = variance_factors[e] * ratios / (1 - ratios).square();
    }
    Matrix products(n_components, covariances.get_entries().cols());
    for (Index i = 0; i < dim; ++i) {
      for (Index j = 0; j <= i; ++j)
        products.col(BatchedSymmetricMatrices::get_packed_index(i, j)) =
            top_overlaps.col(i).cwiseProduct(top_overlaps.col(j));
    }
    multiply_into(covariances.get_entries().middleRows(e * bottom_count, bottom_count), variances,
                  products);
    responses.middleRows(e * bottom_count, bottom_count) = overlaps.bottomRows(bottom_count);
    predictors.middleRows(e * bottom_count, bottom_count) =
        pairs.vectors.rightCols(bottom_count).transpose();
  }
  multiply_add(predictors, responses, shared_basis.transpose(), -1);
  if (!covariances.invert()) return {kInfinity};
  return solve_generalized_least_squares(covariances, responses, predictors, shared_basis);
}

}  // namespace anchorpca
