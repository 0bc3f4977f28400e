#include "anchorpca/worst_case.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/product.hpp"
#include "linalg/eigensolvers/eigensolver.hpp"
#include "linalg/orthogonalization.hpp"
#include "methods/checks.hpp"
#include "methods/domain_eigenpairs.hpp"
#include "methods/domains.hpp"
#include "methods/precision/rounding_check.hpp"
#include "methods/variance_fraction.hpp"
#include "methods/worst_case/minimax_problem.hpp"
#include "runtime/random.hpp"

namespace anchorpca {
namespace {

Vector compute_loss_offsets(const Domains& domains, DomainEigenpairs& eigenpairs,
                            const WorstCaseOptions& options) {
  if (options.objective == Objective::kReconstruction) return domains.traces;
  Vector offsets = Vector::Zero(domains.size());
  if (options.objective == Objective::kVariance) return offsets;
  for (Index e = 0; const Eigenpairs& pairs : eigenpairs.compute_top(options.n_components)) {
    offsets[e++] = pairs.values.head(std::min(options.n_components, pairs.size())).sum();
  }
  return offsets;
}

MinimaxProblem make_minimax_problem(const Domains& domains, DomainEigenpairs& eigenpairs,
                                    const WorstCaseOptions& options, double loss_unit) {
  Vector offsets = compute_loss_offsets(domains, eigenpairs, options);
  std::vector<SymmetricOperator> matrices(domains.size(), SymmetricOperator(domains.dim()));
  for (Index e = 0; e < domains.size(); ++e) {
    const double divisor = options.normalize ? domains.traces[e] : loss_unit;
    if (divisor == 0)
      throw InputFault("has no variance, but normalize=True divides its loss by its total variance",
                       {.group = e});
    matrices[e].add(1 / divisor, domains.covariances[e]);
    offsets[e] /= divisor;
  }
  return {std::move(matrices), std::move(offsets), options.n_components};
}

// Randomized rounding: returns a basis that nearly contains the eigenvectors of occupancy 1, and
// random combinations of the tied ones.
Matrix round_relaxation(const Relaxation& relaxation, Index n_components, Random& random) {
  Matrix noise(relaxation.vectors.rows(), n_components);
  random.fill(noise);
  const auto occupancy = relaxation.occupancy.array();
  const Vector sampling_weights = ((occupancy + 1e-3) / (1 + 1e-4 - occupancy)).sqrt();
  const Matrix coefficients =
      sampling_weights.asDiagonal() * multiply(relaxation.vectors.transpose(), noise);
  Matrix basis = multiply(relaxation.vectors, coefficients);
  orthonormalize(basis);
  return basis;
}

// Adds noise in all directions. A basis that is orthogonal to a domain's variance is a stationary
// point of that domain's loss, and the eigenvectors of the relaxation need not span that variance.
void perturb_basis(Matrix& basis, Random& random) {
  Matrix noise(basis.rows(), basis.cols());
  random.fill(noise);
  basis += noise / std::sqrt(to_double(basis.rows()));
  orthonormalize(basis);
}

WorstCaseFit solve_worst_case(const Domains& domains, DomainEigenpairs& eigenpairs,
                              double relative_error, const WorstCaseOptions& options) {
  constexpr int kMaxStarts = 8;
  const Index n_components = options.n_components;
  check_component_count(n_components, domains.dim());
  const double max_trace = domains.traces.maxCoeff();
  const double loss_unit = options.normalize || max_trace == 0 ? 1 : max_trace;
  MinimaxProblem problem = make_minimax_problem(domains, eigenpairs, options, loss_unit);

  const Relaxation relaxation = maximize_dual(problem);
  bool has_primal_converged = true;
  Random random(7);
  for (int start = 0; start < kMaxStarts && !problem.is_solved(); ++start) {
    const double previous_loss = problem.best_loss;
    Matrix basis =
        start == 0 ? problem.best_basis : round_relaxation(relaxation, n_components, random);
    if (start > 0 && start % 2 == 0) perturb_basis(basis, random);
    const bool has_converged = minimize_primal(problem, basis, relaxation);
    if (problem.best_loss < previous_loss) has_primal_converged = has_converged;
  }
  const SymmetricOperator pooled = domains.compute_pooled_covariance();
  LinearFit linear = make_linear_fit(
      compute_top_eigenvectors(pooled, problem.best_basis, n_components), domains, pooled);
  if (relative_error > 0) {
    const Vector diagonal = pooled.diagonal();
    for (Index j = 0; j < n_components; ++j) {
      require_precision(relative_error * diagonal.dot(linear.components.col(j).cwiseAbs2()) <=
                        kSinglePrecisionTolerance * linear.explained_variance[j]);
    }
  }
  return {std::move(linear), problem.best_loss * loss_unit,
          std::min(problem.best_bound, problem.best_loss) * loss_unit, problem.best_weights,
          problem.is_solved() || (relaxation.has_converged && has_primal_converged)};
}

// Fits options.n_components, and checks the effect of single-precision moments.
WorstCaseFit fit_worst_case_count(std::span<const Moments> moments, const Domains& domains,
                                  DomainEigenpairs& eigenpairs, const WorstCaseOptions& options) {
  const double relative_error = get_max_relative_error(moments);
  WorstCaseFit fit = solve_worst_case(domains, eigenpairs, relative_error, options);
  if (options.precision == Precision::kSingle || relative_error == 0) return fit;
  Random random(1);
  for (int i = 0; i < kRoundingProbeCount; ++i) {
    const Domains perturbed = prepare_domains(perturb_moments(moments, random), options.domains);
    DomainEigenpairs perturbed_eigenpairs(perturbed.covariances);
    const WorstCaseFit probe =
        solve_worst_case(perturbed, perturbed_eigenpairs, relative_error, options);
    require_precision(are_fits_close(fit.linear, probe.linear));
  }
  return fit;
}

}  // namespace

WorstCaseFit fit_worst_case_pca(std::span<const Moments> moments, const WorstCaseOptions& options) {
  const Domains domains = prepare_domains(moments, options.domains);
  DomainEigenpairs eigenpairs(domains.covariances);
  if (options.variance_fraction == 0)
    return fit_worst_case_count(moments, domains, eigenpairs, options);
  WorstCaseFit fit;
  const auto fit_count = [&](Index count) -> const LinearFit& {
    WorstCaseOptions count_options = options;
    count_options.n_components = count;
    fit = fit_worst_case_count(moments, domains, eigenpairs, count_options);
    return fit.linear;
  };
  search_component_count(domains.compute_pooled_covariance(), options.variance_fraction, moments,
                         options.precision, fit_count);
  return fit;
}

}  // namespace anchorpca
