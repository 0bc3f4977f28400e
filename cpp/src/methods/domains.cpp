#include "methods/domains.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>

#include "linalg/orthogonalization.hpp"
#include "methods/checks.hpp"
#include "moments/scaling.hpp"
#include "moments/scatter.hpp"
#include "runtime/memory.hpp"

namespace anchorpca {

SymmetricOperator compute_scaled_covariance(const Moments& moments, ConstVectorRef scale,
                                            bool center) {
  return make_covariance_operator(scale.size() > 0 ? rescale_moments(moments, scale) : moments,
                                  center);
}

SymmetricOperator Domains::compute_pooled_covariance() const {
  SymmetricOperator sum(dim());
  for (Index e = 0; e < size(); ++e) sum.add(weights[e], covariances[e]);
  return sum.densify_if_full_rank();
}

Domains prepare_domains(std::span<const Moments> moments, const DomainOptions& options) {
  if (moments.empty()) throw std::invalid_argument("moments must hold at least one domain.");
  const Index size = std::ssize(moments);
  const Moments& first = moments.front();
  if (options.weigh_by_count && !first.is_count_known) {
    throw std::invalid_argument(
        "weighting='observations' requires the row count of each domain, but the moments have no "
        "counts.");
  }
  Domains domains{std::vector<SymmetricOperator>(size),
                  Vector(size),
                  Vector::Ones(size),
                  Vector::Zero(first.dim()),
                  Vector(),
                  std::nullopt};
  double value_count = 0;
  for (Index e = 0; e < size; ++e) {
    const Moments& part = moments[e];
    check_sample_count(part, e);
    if (part.dim() != first.dim()) {
      throw InputFault("has " + std::to_string(part.dim()) + " features, but " +
                           std::to_string(first.dim()) + " are expected",
                       {.group = e});
    }
    if (options.weigh_by_count) domains.weights[e] = part.get_weight();
    if (options.scale || part.is_factored()) value_count += to_double(part.storage.view().size());
  }
  if (std::ranges::all_of(moments, &Moments::is_count_known))
    domains.min_count = std::ranges::min_element(moments, {}, &Moments::get_weight)->get_weight();
  domains.weights /= domains.weights.sum();
  if (options.scale) {
    require_memory(value_count, "the scaled moments");
    domains.scale = compute_feature_statistics(moments).compute_scales();
  }
  parallel_for(size, 16 * value_count, [&](Index e) {
    domains.covariances[e] = compute_scaled_covariance(moments[e], domains.scale, options.center);
    domains.traces[e] = domains.covariances[e].trace();
    check_variance_range(domains.traces[e], {.group = e});
  });
  if (options.center) {
    for (Index e = 1; e < size; ++e)
      domains.mean += domains.weights[e] * moments[e].subtract_mean(first);
    domains.mean = first.mean() + (first.mean_error() + domains.mean);
  }
  return domains;
}

LinearFit make_linear_fit(Matrix basis, const Domains& domains,
                          const SymmetricOperator& pooled_covariance) {
  fix_signs(basis);
  Vector variances = pooled_covariance.compute_quadratic_forms(basis);
  return {std::move(basis), domains.mean, domains.scale, std::move(variances),
          domains.weights.dot(domains.traces)};
}

void check_has_variance(const Moments& moments, double variance, Index group) {
  check_sample_count(moments, group);
  check_variance_range(variance, {.group = group});
  if (variance == 0) {
    throw InputFault("has no variance, so its explained-variance ratio is undefined",
                     {.group = group});
  }
}

HeldOutDomain::HeldOutDomain(const Moments& moments, ConstVectorRef scale, bool center, Index group)
    : covariance(compute_scaled_covariance(moments, scale, center)), trace(covariance.trace()) {
  check_has_variance(moments, trace, group);
}

double HeldOutDomain::compute_explained_ratio(ConstMatrixRef basis) const {
  return std::min(1.0, covariance.compute_quadratic_forms(basis).sum() / trace);
}

}  // namespace anchorpca
