#pragma once

#include <optional>
#include <span>
#include <vector>

#include "anchorpca/anchor.hpp"
#include "methods/domain_eigenpairs.hpp"
#include "methods/domains.hpp"
#include "methods/precision/rounding_check.hpp"

namespace anchorpca {

// The domains' projector factors, with their errors if the moments are in single precision.
struct RoundedProjectors {
  std::vector<Matrix> factors;
  std::vector<std::optional<EigenpairErrors>> errors{};  // Empty if no probes are needed.
  double relative_error = 0;
};

// Throws InsufficientPrecision if a domain's top subspace is not resolved.
RoundedProjectors compute_rounded_projectors(std::span<const Moments> moments,
                                             const Domains& domains, DomainEigenpairs& eigenpairs,
                                             const AnchorOptions& options);

using SolveAnchor = FunctionRef<AnchorFit(SymmetricOperator pooled, std::span<const Matrix>)>;

// Throws InsufficientPrecision unless `solve` reproduces `fit` from perturbed projectors and a
// perturbed pooled covariance. An agreement of at least `min_invariant_agreement` is invariant.
void check_anchor_rounding(const AnchorFit& fit, const RoundedProjectors& projectors,
                           const Domains& domains, double min_invariant_agreement,
                           SolveAnchor solve);

// A fit with soft projectors, and the one with exact projectors that gives its invariant subspace.
struct SoftAnchorFit {
  AnchorFit soft;
  AnchorFit exact;
};

// Throws InsufficientPrecision if an eigenvalue that is mostly rounding error could get a
// significant soft weight.
void require_resolved_spectra(std::span<const Moments> moments, const Domains& domains,
                              std::span<const Eigenpairs> spectra, const AnchorOptions& options);

// Throws InsufficientPrecision unless `solve` reproduces `fit` from perturbed moments. Soft weights
// depend on every eigenpair, so the domains' errors have no cheaper estimate.
void check_soft_anchor_rounding(const SoftAnchorFit& fit, std::span<const Moments> moments,
                                Precision precision, double min_invariant_agreement,
                                FunctionRef<SoftAnchorFit(std::span<const Moments>)> solve);

}  // namespace anchorpca
