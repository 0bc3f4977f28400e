#pragma once

#include <optional>
#include <span>
#include <vector>

#include "anchorpca/detail/linear_fit.hpp"
#include "anchorpca/moments.hpp"
#include "linalg/symmetric_operator.hpp"

namespace anchorpca {

// The input of the multi-domain methods: each domain's covariance in the scaled space.
struct Domains {
  std::vector<SymmetricOperator> covariances;
  Vector traces;
  Vector weights;
  Vector mean;
  Vector scale;                     // Empty unless options.scale.
  std::optional<double> min_count;  // The smallest weight sum, if the counts are known.

  Index size() const { return std::ssize(covariances); }
  Index dim() const { return mean.size(); }
  // Returns the weighted mean of the covariances.
  SymmetricOperator compute_pooled_covariance() const;
};

Domains prepare_domains(std::span<const Moments> moments, const DomainOptions& options);

// Returns one domain's covariance after scaling. `scale` may be empty.
SymmetricOperator compute_scaled_covariance(const Moments& moments, ConstVectorRef scale,
                                            bool center);

// Fixes the signs of `basis` and computes its variances under `pooled_covariance`.
LinearFit make_linear_fit(Matrix basis, const Domains& domains,
                          const SymmetricOperator& pooled_covariance);

// A domain on which subspaces are evaluated, in the scaled space of their fit.
struct HeldOutDomain {
  SymmetricOperator covariance;
  double trace;

  HeldOutDomain(const Moments& moments, ConstVectorRef scale, bool center, Index group);

  double compute_explained_ratio(ConstMatrixRef basis) const;
};

// Throws InputFault, naming `group`, unless a ratio to `variance` is defined.
void check_has_variance(const Moments& moments, double variance, Index group);

}  // namespace anchorpca
