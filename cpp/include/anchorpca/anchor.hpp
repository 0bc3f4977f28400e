#pragma once

#include <optional>
#include <span>
#include <vector>

#include "anchorpca/detail/linear_fit.hpp"
#include "anchorpca/detail/precision_error.hpp"
#include "anchorpca/moments.hpp"

namespace anchorpca {

struct AnchorOptions {
  Index n_components = 2;
  double penalty = kInfinity;
  std::optional<double> block_tolerance{};  // By default, from the smallest count and softness.
  DomainOptions domains{};
  // For single-precision moments: kSingle requires only that the variances are resolved, and the
  // others that the result is within 1e-4 of the exact one. Else InsufficientPrecision is thrown.
  Precision precision = Precision::kAuto;
  // If positive, each domain's projector gets weights that fall smoothly from 1 to 0 around
  // eigenvalue n_components. The moments must not be implicit.
  double softness = 0;
  // If positive, it replaces n_components by the smallest count whose fit explains this fraction of
  // the pooled variance. cross_validate_anchor requires 0.
  double variance_fraction = 0;
};

struct AnchorFit {
  LinearFit linear;
  Vector agreement;           // Of each component.
  Vector agreement_spectrum;  // The mean projector's leading eigenvalues.
  std::vector<Index> block_sizes;
  double block_tolerance = 0;
  Matrix invariant_components;
  std::vector<Index> local_ranks;  // Of each domain, up to n_components.
};

// Anchor PCA (Seiter, Fries, von Kügelgen and Peters, arXiv 2606.06233).
AnchorFit fit_anchor_pca(std::span<const Moments> moments, const AnchorOptions& options);

}  // namespace anchorpca
