#include "methods/anchor/agreement.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/product.hpp"
#include "linalg/eigensolvers/eigensolver.hpp"
#include "linalg/orthogonalization.hpp"

namespace anchorpca {

MeanProjector::MeanProjector(std::span<const Matrix> projectors, ConstVectorRef weights)
    : weights_(weights), matrix_(projectors.front().rows()) {
  Index column_count = 0;
  for (const Matrix& projector : projectors) ends_.push_back(column_count += projector.cols());
  factor_ = SharedMatrix(matrix_.dim(), column_count);
  for (Index e = 0; const Matrix& projector : projectors) {
    factor_.mutable_view().middleCols(ends_[e] - projector.cols(), projector.cols()) =
        std::sqrt(weights[e]) * projector;
    ++e;
  }
  matrix_.add_factor(1, factor_);
  matrix_ = matrix_.densify_if_full_rank();
}

Matrix MeanProjector::filter_invariant_directions(Matrix span) const {
  while (span.cols() > 0) {
    const Index dim = span.cols();
    const Matrix overlaps = multiply(span.transpose(), factor_.view());
    double max_outside_ratio = 0.5 + kExactAgreement;
    Matrix removed_direction;
    for (Index e = 0, start = 0; e < weights_.size(); start = ends_[e++]) {
      const auto domain_overlaps = overlaps.middleCols(start, ends_[e] - start);
      // No eigenvalue exceeds the trace, so most domains need no eigensolver call.
      if (to_double(dim) - (domain_overlaps.squaredNorm() / weights_[e]) <= max_outside_ratio)
        continue;
      check_interrupt();
      Matrix outside_gram = Matrix::Identity(dim, dim);
      multiply_add(outside_gram, domain_overlaps, domain_overlaps.transpose(), -1 / weights_[e]);
      const Eigenpairs pairs = compute_top_eigenpairs(outside_gram, {1});
      if (pairs.values[0] <= max_outside_ratio) continue;
      max_outside_ratio = pairs.values[0];
      removed_direction = pairs.vectors.leftCols(1);
    }
    if (removed_direction.size() == 0) break;
    span = multiply(span, compute_orthogonal_complement(removed_direction));
  }
  return span;
}

AgreementBlocks::AgreementBlocks(const MeanProjector& projector, Index count, double tolerance,
                                 Index n_features)
    : pairs(compute_top_eigenpairs(projector.matrix(), {count, tolerance, 2 * count, n_features})) {
  const double block_tolerance = std::max(tolerance, pairs.eigenvalue_tolerance);
  const Index dim = projector.matrix().dim();
  for (Index start = 0, end = 0; start < count; start = end) {
    const double min_value = start < pairs.size() ? pairs.values[start] - block_tolerance : 0;
    while (end < pairs.size() && pairs.values[end] >= min_value) ++end;
    if (min_value <= pairs.eigenvalue_tolerance) end = dim;
    blocks.push_back({start, end - start});
  }
}

Matrix compute_agreement_basis(const SymmetricOperator& pooled, const AgreementBlocks& agreement,
                               Index count) {
  Matrix basis(pooled.dim(), count);
  for (const Block& block : agreement.blocks) {
    const Index selected_count = std::min(block.size, count - block.start);
    if (!agreement.includes_null_space(block)) {
      const auto span = agreement.pairs.vectors.middleCols(block.start, block.size);
      basis.middleCols(block.start, selected_count) =
          compute_top_eigenvectors(pooled, span, selected_count);
      continue;
    }
    const SymmetricOperator deflated = pooled.deflate(basis.leftCols(block.start));
    const EigenOptions options{.count = selected_count,
                               .source_norm = block.start > 0 ? pooled.trace() : 0};
    const Matrix vectors =
        canonicalize_eigenvectors(compute_top_eigenpairs(deflated, options), selected_count);
    basis.conservativeResize(Eigen::NoChange, block.start + vectors.cols());
    basis.rightCols(vectors.cols()) = vectors;
    orthonormalize(basis, block.start);
  }
  return complete_basis(std::move(basis), count);
}

std::optional<Matrix> find_unique_agreement_subspace(const SymmetricOperator& pooled,
                                                     const AgreementBlocks& agreement, Index count,
                                                     Index n_features) {
  const Block& last = agreement.blocks.back();
  const Matrix& vectors = agreement.pairs.vectors;
  const bool is_bounded = !agreement.includes_null_space(last);
  if (is_bounded && last.start + last.size == count) return Matrix(vectors.leftCols(count));

  const EigenOptions options{
      .count = count - last.start, .source_dim = n_features, .source_norm = pooled.trace()};
  Eigenpairs pairs;
  if (is_bounded) {
    const auto span = vectors.middleCols(last.start, last.size);
    pairs = compute_top_eigenpairs(pooled.compute_rayleigh_quotient(span), options);
    if (pairs.size() > 0) pairs.vectors = multiply(span, pairs.vectors);
  } else {
    pairs = compute_top_eigenpairs(pooled.deflate(vectors.leftCols(last.start)), options);
  }
  if (pairs.size() != options.count) return std::nullopt;
  Matrix basis(pooled.dim(), count);
  basis.leftCols(last.start) = vectors.leftCols(last.start);
  basis.rightCols(options.count) = pairs.vectors;
  orthonormalize(basis, last.start);
  return basis;
}

}  // namespace anchorpca
