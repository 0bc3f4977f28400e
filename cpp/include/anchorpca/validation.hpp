#pragma once

#include <span>
#include <vector>

#include "anchorpca/anchor.hpp"
#include "anchorpca/detail/groups.hpp"
#include "anchorpca/projection.hpp"

namespace anchorpca {

// Returns the fraction of each domain's variance that a fitted subspace explains.
Vector compute_explained_variance_ratios(std::span<const Moments> moments,
                                         const Projection& projection, bool center);
Vector compute_explained_variance_ratios(const GroupedRows& data, const Projection& projection,
                                         bool center);

// The fit of a subspace to each domain. Lengths are in the scaled space.
struct DomainReport {
  Vector explained_variance_ratio;
  Vector best_ratio;  // Of any subspace of equal dimension.
  Vector agreement;   // With that best subspace, from 0 to 1.
  Vector shift_inside;
  Vector shift_outside;
};

DomainReport evaluate(std::span<const Moments> moments, const Projection& projection, bool center);

// Returns 0, infinity, and nine penalties from far below to far above the pooled top variance.
Vector compute_default_penalties(std::span<const Moments> moments, const DomainOptions& options);

// Returns held-out explained-variance ratios, penalties by folds. Each domain is held out in turn;
// if `forward`, each from the third on, after a fit on those before it.
Matrix cross_validate_anchor(std::span<const Moments> moments, const AnchorOptions& options,
                             ConstVectorRef penalties, bool forward);

}  // namespace anchorpca
