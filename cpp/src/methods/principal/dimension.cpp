#include "methods/principal/dimension.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "anchorpca/parallel.hpp"

namespace anchorpca {
namespace {

// The logarithm of larger - smaller. A tie counts as a difference of one rounding error.
double compute_log_gap(double larger, double smaller) {
  return std::log(std::max(larger - smaller, kEpsilon * larger));
}

}  // namespace

// The Laplace approximation. Each sum over the kept components is extended by one term per count.
Index select_dimension_by_evidence(ConstVectorRef variances, double n_samples) {
  const Index dim = variances.size();
  const Index rank = (variances.array() > 0).count();
  if (rank < dim || dim == 1) return std::max<Index>(rank, 1);
  const double log_pi = std::log(std::numbers::pi);
  // log(gamma(m / 2)) for m = 0 ... dim, by its recurrence, because std::lgamma writes a global.
  Vector log_gammas = Vector::Zero(dim + 1);
  log_gammas[1] = log_pi / 2;
  for (Index m = 3; m <= dim; ++m)
    log_gammas[m] = log_gammas[m - 2] + std::log(to_double(m - 2) / 2);
  double log_prior = 0;
  double log_kept_variances = 0;
  double log_kept_curvature = 0;
  double best_evidence = -kInfinity;
  Index best_count = 1;
  for (Index count = 1; count < dim; ++count) {
    check_interrupt();
    const Index last = count - 1;
    const double noise_count = to_double(dim - count);
    const double noise_variance = variances.tail(dim - count).sum() / noise_count;
    log_prior += log_gammas[dim - last] - (log_pi * to_double(dim - last) / 2) - std::numbers::ln2;
    log_kept_variances += std::log(variances[last]);
    for (Index j = count; j < dim; ++j)
      log_kept_curvature += compute_log_gap(variances[last], variances[j]);
    for (Index i = 0; i < last; ++i)
      log_kept_curvature += compute_log_gap(1 / variances[last], 1 / variances[i]);
    double log_curvature = log_kept_curvature;
    for (Index i = 0; i < count; ++i)
      log_curvature += noise_count * compute_log_gap(1 / noise_variance, 1 / variances[i]);
    const double parameter_count = multiply_as_double(dim, count) -
                                   (multiply_as_double(count, count + 1) / 2) + to_double(count);
    const double evidence =
        log_prior -
        (n_samples / 2 * (log_kept_variances + (noise_count * std::log(noise_variance)))) +
        (parameter_count / 2 * std::log(2 * std::numbers::pi / n_samples)) - (log_curvature / 2);
    if (evidence <= best_evidence) continue;
    best_evidence = evidence;
    best_count = count;
  }
  return best_count;
}

}  // namespace anchorpca
