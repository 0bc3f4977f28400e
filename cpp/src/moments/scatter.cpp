#include "moments/scatter.hpp"

#include <cmath>

#include "kernels/product.hpp"
#include "linalg/eigensolvers/eigensolver.hpp"
#include "linalg/orthogonalization.hpp"

namespace anchorpca {
namespace {

SymmetricOperator make_weighted_scatter(const Moments& moments, bool center, double weight) {
  SymmetricOperator result(moments.dim());
  if (moments.form == ScatterForm::kFactor) result.add_factor(weight, moments.get_scatter_block());
  if (moments.form == ScatterForm::kDense) result.add_dense(weight, moments.get_scatter_block());
  if (moments.form == ScatterForm::kImplicit) result.add_implicit(weight, moments.implicit_scatter);
  if (!center) {
    result.add_factor(weight * moments.get_weight(), moments.storage.block(0, 0, moments.dim(), 1));
  }
  return result;
}

}  // namespace

SymmetricOperator make_scatter_operator(const Moments& moments, bool center) {
  return make_weighted_scatter(moments, center, 1);
}

SymmetricOperator make_covariance_operator(const Moments& moments, bool center) {
  return make_weighted_scatter(moments, center, 1 / moments.get_divisor());
}

Moments select_features(const Moments& moments) {
  Moments result = moments;
  result.storage = moments.storage.block(0, 0, moments.feature_count(), moments.storage.cols());
  result.response_count = 0;
  if (moments.form != ScatterForm::kImplicit || moments.response_count == 0) return result;
  const auto multiply_vectors = [scatter = moments.implicit_scatter](ConstMatrixRef vectors) {
    Matrix padded = Matrix::Zero(scatter->diagonal.size(), vectors.cols());
    padded.topRows(vectors.rows()) = vectors;
    return Matrix(scatter->multiply(padded).topRows(vectors.rows()));
  };
  const Vector diagonal = moments.implicit_scatter->diagonal.head(result.dim());
  ImplicitMatrix features{multiply_vectors, diagonal, {}, moments.implicit_scatter->is_sparse};
  if (moments.implicit_scatter->make_factor) {
    features.make_factor = [scatter = moments.implicit_scatter](const Vector& weights) {
      Vector padded = Vector::Zero(scatter->diagonal.size());
      padded.head(weights.size()) = weights;
      ImplicitFactor factor = scatter->make_factor(padded);
      factor.multiply = [multiply_all = factor.multiply,
                         dim = weights.size()](ConstMatrixRef vectors) {
        return Matrix(multiply_all(vectors).topRows(dim));
      };
      return factor;
    };
  }
  return attach_implicit_scatter(result, std::move(features));
}

Moments attach_implicit_scatter(Moments means, ImplicitMatrix scatter) {
  means.form = ScatterForm::kImplicit;
  means.implicit_scatter = std::make_shared<ImplicitMatrix>(std::move(scatter));
  return means;
}

Moments reallocate_scatter(const Moments& moments, Index column_count) {
  Moments result = moments;
  result.storage = SharedMatrix(moments.dim(), Moments::kMeanColumns + column_count);
  result.storage.mutable_view().leftCols(Moments::kMeanColumns) =
      moments.storage.view().leftCols(Moments::kMeanColumns);
  return result;
}

// Knuth's two-sum.
void set_mean(Moments& moments, ConstVectorRef base, ConstVectorRef offset) {
  auto storage = moments.storage.mutable_view();
  for (Index i = 0; i < storage.rows(); ++i) {
    const double sum = base[i] + offset[i];
    const double rounded_offset = sum - base[i];
    storage(i, 1) = (base[i] - (sum - rounded_offset)) + (offset[i] - rounded_offset);
    storage(i, 0) = sum;
  }
}

void set_bounds(Moments& moments, ConstVectorRef max_abs, ConstVectorRef offset) {
  moments.bounds = SharedMatrix(moments.dim(), 2);
  auto bounds = moments.bounds.mutable_view();
  for (Index i = 0; i < bounds.rows(); ++i) {
    const double radius = max_abs[i] + std::abs(offset[i]);
    bounds(i, 0) = moments.mean()[i] - radius;
    bounds(i, 1) = moments.mean()[i] + radius;
  }
}

Moments canonicalize_factor(const Moments& moments) {
  if (!moments.is_factored()) return moments;
  const auto factor = moments.get_scatter_block().view();
  // A full rotation keeps features of every scale, which dropping small eigenvalues would not.
  const Eigenpairs pairs = compute_top_eigenpairs(compute_gram(table_of(factor)), {factor.cols()});
  Moments result = reallocate_scatter(moments, factor.cols());
  auto rotated = result.storage.mutable_view().rightCols(factor.cols());
  multiply_into(rotated, factor, complete_basis(pairs.vectors, factor.cols()));
  // The signs that the eigensolver returns depend on the rows too.
  for (Index j = 0; j < rotated.cols(); ++j) {
    Index max_index = 0;
    rotated.col(j).cwiseAbs().maxCoeff(&max_index);
    if (rotated(max_index, j) < 0) rotated.col(j) *= -1;
  }
  return result;
}

}  // namespace anchorpca
