#include "methods/anchor/rounding.hpp"

#include <algorithm>
#include <cmath>

#include "linalg/eigensolvers/eigensolver.hpp"
#include "methods/anchor/projectors.hpp"

namespace anchorpca {
namespace {

// Beyond this sine, a first-order estimate of a domain's error is not reliable.
constexpr double kMaxLinearSine = 0.02;

// A probe can move an agreement away from a threshold that the true error would cross, so the
// distance must exceed the change in either direction. Only the blocks in `block_sizes` are
// checked.
bool are_agreement_thresholds_clear(const AnchorFit& fit, const AnchorFit& probe,
                                    std::span<const Index> block_sizes,
                                    double min_invariant_agreement) {
  const Vector& spectrum = fit.agreement_spectrum;
  if (spectrum.size() != probe.agreement_spectrum.size()) return false;
  const double margin = 2 * (spectrum - probe.agreement_spectrum).cwiseAbs().maxCoeff();
  const auto is_clear = [&](Index first, double threshold) {
    return ((spectrum.tail(spectrum.size() - first).array() - threshold).abs() >= margin).all();
  };
  for (Index start = 0; const Index size : block_sizes) {
    if (!is_clear(start + 1, spectrum[start] - fit.block_tolerance)) return false;
    start += size;
  }
  return is_clear(0, min_invariant_agreement);
}

}  // namespace

RoundedProjectors compute_rounded_projectors(std::span<const Moments> moments,
                                             const Domains& domains, DomainEigenpairs& eigenpairs,
                                             const AnchorOptions& options) {
  const Index count = options.n_components;
  RoundedProjectors result{.factors = {}, .relative_error = get_max_relative_error(moments)};
  if (result.relative_error == 0) return {compute_local_projectors(eigenpairs, count, 0)};
  const bool needs_probes = options.precision != Precision::kSingle;
  const Index extra_count = needs_probes ? kExtraEigenpairCount : 0;
  for (Index e = 0; const Eigenpairs& cached : eigenpairs.compute_top(count + extra_count)) {
    Eigenpairs pairs = truncate_after_tie(cached, count + extra_count);
    std::optional<EigenpairErrors> errors;
    if (moments[e].relative_error > 0) {
      errors.emplace(pairs, count, domains.covariances[e].diagonal(), moments[e].relative_error,
                     kSinglePrecisionTolerance);
      require_precision(!needs_probes || errors->estimate_sine() <= kMaxLinearSine);
    }
    if (needs_probes) result.errors.push_back(std::move(errors));
    result.factors.push_back(
        compute_projector_factor(truncate_after_tie(std::move(pairs), count), count));
    ++e;
  }
  return result;
}

void check_anchor_rounding(const AnchorFit& fit, const RoundedProjectors& projectors,
                           const Domains& domains, double min_invariant_agreement,
                           SolveAnchor solve) {
  if (projectors.errors.empty()) return;
  const SharedMatrix pooled = domains.compute_pooled_covariance().to_dense();
  const Index count = fit.linear.components.cols();
  const auto run_probe = [&](Index probe_index) {
    Random random(static_cast<std::uint64_t>(probe_index));
    std::vector<Matrix> factors(domains.size());
    const std::uint64_t seed = random.bits();
    parallel_for(
        domains.size(), multiply_as_double(domains.size(), domains.dim(), count, 64), [&](Index e) {
          Random domain_random(seed + static_cast<std::uint64_t>(e));
          const std::optional<EigenpairErrors>& errors = projectors.errors[e];
          factors[e] =
              errors ? errors->draw_perturbed_vectors(domain_random) : projectors.factors[e];
        });
    SharedMatrix perturbed(pooled.view());
    add_rounding_errors(perturbed.mutable_view(), projectors.relative_error, random);
    SymmetricOperator perturbed_pooled(domains.dim());
    perturbed_pooled.add_dense(1, std::move(perturbed));
    const AnchorFit probe = solve(std::move(perturbed_pooled), factors);
    require_precision(
        probe.block_sizes == fit.block_sizes && are_fits_close(fit.linear, probe.linear) &&
        are_subspaces_close(fit.invariant_components, probe.invariant_components) &&
        are_agreement_thresholds_clear(fit, probe, fit.block_sizes, min_invariant_agreement));
  };
  parallel_for(kRoundingProbeCount, multiply_as_double(domains.dim(), domains.dim(), count, 64),
               run_probe);
}

void require_resolved_spectra(std::span<const Moments> moments, const Domains& domains,
                              std::span<const Eigenpairs> spectra, const AnchorOptions& options) {
  // Up to softness 1, the weights decay at least as fast as the eigenvalues.
  const Index count = options.softness > 1 ? domains.dim() : options.n_components;
  for (Index e = 0; e < domains.size(); ++e) {
    if (moments[e].relative_error == 0) continue;
    [[maybe_unused]] const EigenpairErrors errors(
        truncate_after_tie(spectra[e], count), count, domains.covariances[e].diagonal(),
        moments[e].relative_error, kSinglePrecisionTolerance);
  }
}

void check_soft_anchor_rounding(const SoftAnchorFit& fit, std::span<const Moments> moments,
                                Precision precision, double min_invariant_agreement,
                                FunctionRef<SoftAnchorFit(std::span<const Moments>)> solve) {
  if (precision == Precision::kSingle || get_max_relative_error(moments) == 0) return;
  const auto& [soft, exact] = fit;
  Random random(1);
  for (int i = 0; i < kRoundingProbeCount; ++i) {
    const SoftAnchorFit probe = solve(perturb_moments(moments, random));
    require_precision(
        probe.soft.block_sizes == soft.block_sizes &&
        are_fits_close(soft.linear, probe.soft.linear) &&
        are_subspaces_close(soft.invariant_components, probe.soft.invariant_components) &&
        are_agreement_thresholds_clear(soft, probe.soft, soft.block_sizes, kInfinity) &&
        are_agreement_thresholds_clear(exact, probe.exact, std::span(exact.block_sizes).first(1),
                                       min_invariant_agreement));
  }
}

}  // namespace anchorpca
