#include "methods/anchor/projectors.hpp"

#include <algorithm>
#include <cmath>
#include <sstream>
#include <stdexcept>

#include "linalg/eigensolvers/eigensolver.hpp"

namespace anchorpca {
namespace {

// Requires pairs.size() > count. The weights are logistic functions of log(value) / softness minus
// an offset, which Newton's method finds, safeguarded by bisection.
Vector compute_soft_weights(const Eigenpairs& pairs, Index count, double softness) {
  constexpr int kMaxIterations = 200;
  // Beyond a logit gap of this size, the weights are 1 and 0 within rounding.
  constexpr double kMaxLogitGap = 100;
  const double last_value = pairs.values[count - 1];
  Vector logits(pairs.size());
  for (Index j = 0; j < pairs.size(); ++j) {
    // A small softness must not amplify the rounding error of a tie.
    const bool is_tied = std::abs(pairs.values[j] - last_value) <= pairs.eigenvalue_tolerance;
    logits[j] = is_tied ? 0 : std::log(pairs.values[j] / last_value) / softness;
  }
  const double next_logit = std::max(logits[count], -kMaxLogitGap);
  double upper_bound = std::log(to_double(2 * pairs.size()));
  double lower_bound = next_logit - upper_bound;
  double offset = next_logit / 2;
  Vector weights(pairs.size());
  for (int iteration = 0; iteration < kMaxIterations; ++iteration) {
    for (Index j = 0; j < pairs.size(); ++j) weights[j] = 1 / (1 + std::exp(offset - logits[j]));
    const double excess = weights.sum() - to_double(count);
    if (std::abs(excess) <= 16 * kEpsilon * to_double(count)) break;
    (excess > 0 ? lower_bound : upper_bound) = offset;
    offset += excess / (weights.array() * (1 - weights.array())).sum();
    if (!(offset > lower_bound && offset < upper_bound)) offset = (lower_bound + upper_bound) / 2;
  }
  return weights;
}

Matrix compute_soft_projector_factor(const Eigenpairs& pairs, Index count, double softness) {
  if (pairs.size() <= count) return pairs.vectors;
  const Vector weights = compute_soft_weights(pairs, count, softness);
  const Index column_count = (weights.array() > kEpsilon).count();
  return pairs.vectors.leftCols(column_count) * weights.head(column_count).cwiseSqrt().asDiagonal();
}

}  // namespace

Matrix compute_projector_factor(Eigenpairs pairs, Index count) {
  if (pairs.size() > count) {
    const Index untied_count =
        (pairs.values.array() > pairs.values[count - 1] + pairs.eigenvalue_tolerance).count();
    const Index tied_count = pairs.size() - untied_count;
    pairs.vectors.rightCols(tied_count) *=
        std::sqrt(to_double(count - untied_count) / to_double(tied_count));
  }
  return std::move(pairs.vectors);
}

std::vector<Matrix> compute_local_projectors(std::span<const Eigenpairs> spectra, Index count,
                                             double softness) {
  double value_count = 0;
  for (const Eigenpairs& pairs : spectra) value_count += to_double(pairs.vectors.size());
  std::vector<Matrix> factors(spectra.size());
  parallel_for(std::ssize(spectra), softness > 0 ? 16 * value_count : 0, [&](Index e) {
    factors[e] = softness > 0
                     ? compute_soft_projector_factor(spectra[e], count, softness)
                     : compute_projector_factor(truncate_after_tie(spectra[e], count), count);
  });
  return factors;
}

std::vector<Matrix> compute_local_projectors(DomainEigenpairs& eigenpairs, Index count,
                                             double softness) {
  return compute_local_projectors(
      softness > 0 ? eigenpairs.compute_all() : eigenpairs.compute_top(count), count, softness);
}

void check_softness(double softness, const Domains& domains) {
  const bool is_valid = softness >= 0 && softness < kInfinity;
  const bool lacks_spectra =
      softness > 0 &&
      std::ranges::any_of(domains.covariances, &SymmetricOperator::has_implicit_term);
  if (is_valid && !lacks_spectra) return;
  std::ostringstream message;
  if (is_valid) {
    message << "softness=" << softness << " requires all eigenvalues of each domain, but with "
            << "n_features=" << domains.dim() << " the scatter matrices are not stored. "
            << "Set softness=0, or select fewer features so that they fit in memory.";
  } else {
    message << "softness must be finite and >= 0, got " << softness << ".";
  }
  throw std::invalid_argument(message.str());
}

}  // namespace anchorpca
