#pragma once

#include <optional>
#include <span>

#include "anchorpca/anchor.hpp"
#include "methods/anchor/agreement.hpp"
#include "methods/domains.hpp"

namespace anchorpca {

// Returns the sampling error of an agreement, or its rounding error if the counts are unknown.
double compute_sampling_tolerance(const Domains& domains);

// The parts of the problem that every penalty shares. The pooled covariance and the projector
// factors may be in the coordinates of a subspace that contains all their variance.
class AnchorProblem {
 public:
  AnchorProblem(const Domains& domains, SymmetricOperator pooled_covariance,
                std::span<const Matrix> projectors, const AnchorOptions& options);

  // Returns the components. Ties are broken by the coordinate axes.
  Matrix compute_basis(double penalty) const;
  // Returns an orthonormal basis of their span, or nothing if that depends on the coordinate axes.
  std::optional<Matrix> find_unique_subspace(double penalty) const;

  // Under an infinite penalty only the span of the agreement blocks matters. Projecting onto it
  // reads large factors or implicit terms once instead of in every later step.
  void restrict_to_agreement_blocks();
  // If `pooled` is dense, makes the penalty term dense once instead of for each finite penalty.
  void densify_penalty_term();

  SymmetricOperator pooled;
  const MeanProjector projector;
  const double block_tolerance;
  const AgreementBlocks agreement;

 private:
  double compute_projector_weight(double penalty) const;
  bool penalty_exceeds_precision(double projector_weight) const;
  AgreementBlocks group_exact_agreements() const;
  SymmetricOperator make_objective(double projector_weight) const;

  SymmetricOperator penalty_term_;
  Index n_components_;
  Index n_features_;
  Index domain_count_;
  double total_variance_;
};

}  // namespace anchorpca
