#include "methods/anchor/problem.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>

#include "kernels/product.hpp"
#include "linalg/eigensolvers/eigensolver.hpp"
#include "linalg/eigensolvers/lanczos.hpp"
#include "linalg/orthogonalization.hpp"
#include "runtime/tuning.hpp"

namespace anchorpca {
namespace {

double resolve_block_tolerance(const Domains& domains, const AnchorOptions& options) {
  if (options.block_tolerance) return *options.block_tolerance;
  if (options.softness > 0) return kExactAgreement;
  return std::clamp(0.5 * compute_sampling_tolerance(domains), kExactAgreement, 0.05);
}

bool is_stored_at_full_rank(const SymmetricOperator& matrix) {
  return matrix.rank_bound() == matrix.dim() && !matrix.has_implicit_term();
}

// In the joint span, the few directions that domains share usually stand far above the others, so
// Lanczos with a narrow block is faster than tridiagonal reduction below kMinLanczosSize too.
Eigenpairs solve_in_joint_span(ConstMatrixRef matrix, const EigenOptions& options) {
  constexpr Index kBlockSize = 4;
  constexpr Index kMinDim = 128;
  const Index dim = matrix.rows();
  if (dim < kMinLanczosSize && dim >= kMinDim + (kMinLanczosSizePerEigenpair * options.count)) {
    const auto multiply_vectors = [&](ConstMatrixRef vectors) -> Matrix {
      return multiply(vectors.transpose(), matrix).transpose();
    };
    auto result = solve_by_lanczos(dim, multiply_vectors, options, {kBlockSize, dim / 3, dim / 3});
    if (result && !result->is_tied_at_end && !result->may_underestimate_multiplicity)
      return std::move(result->pairs);
  }
  return compute_top_eigenpairs(matrix, options);
}

}  // namespace

double compute_sampling_tolerance(const Domains& domains) {
  return domains.min_count ? std::pow(to_double(*domains.min_count), -0.4) : kExactAgreement;
}

AnchorProblem::AnchorProblem(const Domains& domains, SymmetricOperator pooled_covariance,
                             std::span<const Matrix> projectors, const AnchorOptions& options)
    : pooled(std::move(pooled_covariance)),
      projector(projectors, domains.weights),
      block_tolerance(resolve_block_tolerance(domains, options)),
      agreement(projector, options.n_components, block_tolerance, domains.dim()),
      penalty_term_(projector.matrix()),
      n_components_(options.n_components),
      n_features_(domains.dim()),
      domain_count_(domains.size()),
      total_variance_(domains.weights.dot(domains.traces)) {}

Matrix AnchorProblem::compute_basis(double penalty) const {
  if (penalty == kInfinity) return compute_agreement_basis(pooled, agreement, n_components_);
  const double projector_weight = compute_projector_weight(penalty);
  if (penalty_exceeds_precision(projector_weight))
    return compute_agreement_basis(pooled, group_exact_agreements(), n_components_);
  const Eigenpairs pairs =
      compute_top_eigenpairs(make_objective(projector_weight), {n_components_});
  return complete_basis(canonicalize_eigenvectors(pairs, n_components_), n_components_);
}

std::optional<Matrix> AnchorProblem::find_unique_subspace(double penalty) const {
  if (penalty == kInfinity)
    return find_unique_agreement_subspace(pooled, agreement, n_components_, n_features_);
  const double projector_weight = compute_projector_weight(penalty);
  if (penalty_exceeds_precision(projector_weight)) {
    return find_unique_agreement_subspace(pooled, group_exact_agreements(), n_components_,
                                          n_features_);
  }
  Eigenpairs pairs = solve_in_joint_span(make_objective(projector_weight).to_dense().view(),
                                         {.count = n_components_, .source_dim = n_features_});
  if (pairs.size() != n_components_) return std::nullopt;
  return std::move(pairs.vectors);
}

void AnchorProblem::restrict_to_agreement_blocks() {
  const Block& last = agreement.blocks.back();
  if (is_stored_at_full_rank(pooled) || agreement.includes_null_space(last)) return;
  pooled = project_onto_subspace(pooled, agreement.pairs.vectors.leftCols(last.start + last.size));
}

void AnchorProblem::densify_penalty_term() {
  if (!is_stored_at_full_rank(pooled) || is_stored_at_full_rank(penalty_term_)) return;
  penalty_term_ = SymmetricOperator(pooled.dim());
  penalty_term_.add_dense(1, projector.matrix().to_dense());
}

double AnchorProblem::compute_projector_weight(double penalty) const {
  if (!(penalty >= 0))
    throw std::invalid_argument("penalty must be >= 0, got " + std::to_string(penalty) + ".");
  return 2 * to_double(domain_count_) * penalty;
}

// The trace bounds the top eigenvalue on both sides, so most fits need no eigensolver call.
bool AnchorProblem::penalty_exceeds_precision(double projector_weight) const {
  const double rounding_error = projector_weight * 1e-8;
  if (rounding_error <= total_variance_ / to_double(pooled.dim())) return false;
  return rounding_error > total_variance_ ||
         rounding_error > compute_top_eigenpairs(pooled, {1}).values[0];
}

AgreementBlocks AnchorProblem::group_exact_agreements() const {
  return {projector, n_components_, kExactAgreement, n_features_};
}

SymmetricOperator AnchorProblem::make_objective(double projector_weight) const {
  SymmetricOperator objective = pooled;
  objective.add(projector_weight, penalty_term_);
  return objective;
}

}  // namespace anchorpca
