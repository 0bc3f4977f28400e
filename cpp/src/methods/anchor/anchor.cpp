#include "anchorpca/anchor.hpp"

#include <algorithm>

#include "linalg/eigensolvers/eigensolver.hpp"
#include "linalg/orthogonalization.hpp"
#include "methods/anchor/problem.hpp"
#include "methods/anchor/projectors.hpp"
#include "methods/anchor/rounding.hpp"
#include "methods/checks.hpp"
#include "methods/variance_fraction.hpp"

namespace anchorpca {
namespace {

Matrix compute_invariant_basis(const AnchorProblem& problem, double tolerance) {
  const Eigenpairs& pairs = problem.agreement.pairs;
  const Index first_block_size = std::min(problem.agreement.blocks[0].size, pairs.size());
  const Index candidate_count =
      (pairs.values.head(first_block_size).array() >= 1 - tolerance).count();
  const Matrix span =
      problem.projector.filter_invariant_directions(pairs.vectors.leftCols(candidate_count));
  Matrix basis = compute_top_eigenvectors(problem.pooled, span, span.cols());
  fix_signs(basis);
  return basis;
}

Vector get_agreement_spectrum(const Eigenpairs& pairs, Index min_count) {
  Vector spectrum = Vector::Zero(std::max(min_count, pairs.size()));
  const Index next_count = std::min(pairs.next_values.size(), spectrum.size() - pairs.size());
  spectrum.head(pairs.size()) = pairs.values.cwiseMin(1);
  spectrum.segment(pairs.size(), next_count) = pairs.next_values.head(next_count);
  return spectrum;
}

AnchorFit solve_anchor(const Domains& domains, SymmetricOperator pooled,
                       std::span<const Matrix> projectors, const AnchorOptions& options) {
  const Index count = options.n_components;
  AnchorProblem problem(domains, std::move(pooled), projectors, options);
  // With soft projectors the pooled covariance is used once, so there is nothing to save.
  if (options.penalty == kInfinity && options.softness == 0) problem.restrict_to_agreement_blocks();

  AnchorFit fit;
  fit.linear = make_linear_fit(problem.compute_basis(options.penalty), domains, problem.pooled);
  fit.agreement =
      problem.projector.matrix().compute_quadratic_forms(fit.linear.components).cwiseMin(1);
  fit.agreement_spectrum =
      get_agreement_spectrum(problem.agreement.pairs, std::min(2 * count, domains.dim()));
  for (const Block& block : problem.agreement.blocks) fit.block_sizes.push_back(block.size);
  fit.block_tolerance = problem.block_tolerance;
  if (options.softness == 0) {
    fit.invariant_components =
        compute_invariant_basis(problem, compute_sampling_tolerance(domains));
  }
  for (const Matrix& projector : projectors)
    fit.local_ranks.push_back(std::min(count, projector.cols()));
  return fit;
}

SoftAnchorFit solve_soft_anchor(const Domains& domains, const SymmetricOperator& pooled,
                                std::span<const Eigenpairs> spectra, const AnchorOptions& options) {
  // A larger problem is parallel inside.
  constexpr Index kMaxConcurrentDim = 256;
  AnchorOptions exact_options = options;
  exact_options.softness = 0;
  exact_options.penalty = kInfinity;
  SoftAnchorFit result;
  const Index dim = domains.dim();
  parallel_for(2, dim <= kMaxConcurrentDim ? multiply_as_double(8, dim, dim, dim) : 0,
               [&](Index i) {
                 const AnchorOptions& task_options = i == 0 ? options : exact_options;
                 (i == 0 ? result.soft : result.exact) = solve_anchor(
                     domains, pooled,
                     compute_local_projectors(spectra, options.n_components, task_options.softness),
                     task_options);
               });
  result.soft.invariant_components = result.exact.invariant_components;
  return result;
}

// Fits options.n_components, and checks the effect of single-precision moments.
AnchorFit fit_anchor_count(std::span<const Moments> moments, const Domains& domains,
                           const SymmetricOperator& pooled, DomainEigenpairs& eigenpairs,
                           const AnchorOptions& options) {
  check_component_count(options.n_components, domains.dim());
  const double min_invariant_agreement = 1 - compute_sampling_tolerance(domains);
  if (options.softness > 0) {
    require_resolved_spectra(moments, domains, eigenpairs.compute_all(), options);
    SoftAnchorFit fit = solve_soft_anchor(domains, pooled, eigenpairs.compute_all(), options);
    const auto solve = [&](std::span<const Moments> perturbed_moments) {
      const Domains perturbed = prepare_domains(perturbed_moments, options.domains);
      DomainEigenpairs perturbed_eigenpairs(perturbed.covariances);
      return solve_soft_anchor(perturbed, perturbed.compute_pooled_covariance(),
                               perturbed_eigenpairs.compute_all(), options);
    };
    check_soft_anchor_rounding(fit, moments, options.precision, min_invariant_agreement, solve);
    return std::move(fit.soft);
  }
  const RoundedProjectors projectors =
      compute_rounded_projectors(moments, domains, eigenpairs, options);
  if (options.variance_fraction == 0) eigenpairs.clear();  // No other count needs them.
  const auto solve = [&](SymmetricOperator covariance, std::span<const Matrix> factors) {
    return solve_anchor(domains, std::move(covariance), factors, options);
  };
  AnchorFit fit = solve(pooled, projectors.factors);
  check_anchor_rounding(fit, projectors, domains, min_invariant_agreement, solve);
  return fit;
}

}  // namespace

AnchorFit fit_anchor_pca(std::span<const Moments> moments, const AnchorOptions& options) {
  const Domains domains = prepare_domains(moments, options.domains);
  check_softness(options.softness, domains);
  const SymmetricOperator pooled = domains.compute_pooled_covariance();
  DomainEigenpairs eigenpairs(domains.covariances);
  if (options.variance_fraction == 0)
    return fit_anchor_count(moments, domains, pooled, eigenpairs, options);
  AnchorFit fit;
  const auto fit_count = [&](Index count) -> const LinearFit& {
    AnchorOptions count_options = options;
    count_options.n_components = count;
    fit = fit_anchor_count(moments, domains, pooled, eigenpairs, count_options);
    return fit.linear;
  };
  search_component_count(pooled, options.variance_fraction, moments, options.precision, fit_count);
  return fit;
}

}  // namespace anchorpca
