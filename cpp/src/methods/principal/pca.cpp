#include "anchorpca/pca.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>

#include "methods/checks.hpp"
#include "methods/outliers/distances.hpp"
#include "methods/precision/rounding_check.hpp"
#include "methods/principal/axes.hpp"
#include "methods/principal/dimension.hpp"
#include "runtime/tuning.hpp"

namespace anchorpca {
namespace {

// Returns the smaller of n_features and Moments::get_expanded_count(), from the first weights.
Index count_samples_up_to_features(const GroupedRows& rows) {
  const double limit = to_double(rows.cols());
  double positive_count = 0;
  double weight_sum = 0;
  for (const Table& table : rows.tables) {
    for (Index row = 0; row < table.rows && std::max(positive_count, weight_sum) < limit; ++row) {
      positive_count += table.get_weight(row) > 0 ? 1 : 0;
      weight_sum += table.get_weight(row);
    }
  }
  return static_cast<Index>(std::min(std::max(positive_count, weight_sum), limit));
}

Index resolve_pca_component_count(const PcaOptions& options, Index n_samples, Index n_features) {
  if (options.select_by_evidence && n_samples < n_features) {
    throw std::invalid_argument(
        "n_components='mle' requires n_samples >= n_features, got n_samples=" +
        std::to_string(n_samples) + " and n_features=" + std::to_string(n_features) + ".");
  }
  if (options.select_by_evidence || options.n_components == 0)
    return std::min(n_samples, n_features);
  check_component_count(options.n_components, n_features);
  if (n_samples > 1 && options.n_components > n_samples) {
    throw std::invalid_argument("n_components=" + std::to_string(options.n_components) +
                                " must not exceed n_samples=" + std::to_string(n_samples) + ".");
  }
  return options.n_components;
}

// Moments without counts stand for at least as many rows as features.
Index get_sample_count(const Moments& moments) {
  return moments.is_count_known ? moments.get_expanded_count() : moments.dim();
}

PcaFit fit_pooled_pca(const Moments& pooled, Index n_components, const PcaOptions& options,
                      const GroupedRows& rows) {
  const AxesOptions axes_options{.n_components = n_components,
                                 .variance_fraction = options.variance_share,
                                 .center = options.center,
                                 .scale = options.scale,
                                 .precision = options.precision,
                                 .needs_residual = true};
  PrincipalAxes axes = compute_principal_axes(pooled, axes_options, [&] { return rows; });
  if (options.select_by_evidence) {
    Vector variances = Vector::Zero(pooled.dim());
    variances.head(axes.pairs.size()) = axes.pairs.values;
    axes.n_components = select_dimension_by_evidence(variances, pooled.get_weight());
    axes.residual_squares = variances.tail(pooled.dim() - axes.n_components).sum();
    axes.pairs.resize(std::min(axes.n_components, axes.pairs.size()));
  }
  PcaFit fit{axes.to_linear_fit(axes.n_components), Vector::Zero(axes.n_components),
             axes.has_converged, get_used_precision(pooled)};
  fit.singular_values.head(axes.pairs.size()) = axes.pairs.values.cwiseSqrt();
  const Index noise_count = std::min(get_sample_count(pooled), pooled.dim()) - axes.n_components;
  if (noise_count > 0)
    fit.noise_variance = axes.residual_squares / axes.divisor / to_double(noise_count);
  if (pooled.is_count_known) fit.n_samples = pooled.get_weight();
  fit.may_have_dominant_row =
      may_have_dominant_row(pooled, axes.scale, options.center, axes.column_squares.sum());
  return fit;
}

}  // namespace

PcaFit fit_pca(const GroupedRows& rows, const PcaOptions& options) {
  const Index n_components =
      resolve_pca_component_count(options, count_samples_up_to_features(rows), rows.cols());
  if (options.alternating && options.variance_share > 0) {
    throw std::invalid_argument(
        "solver='alternating' needs a count of components, got the variance fraction "
        "n_components=" +
        std::to_string(options.variance_share) + ".");
  }
  if (options.alternating && options.select_by_evidence)
    throw std::invalid_argument(
        "solver='alternating' needs a count of components, got n_components='mle'.");
  // A fraction of the variance can need many components, and each doubling solves again.
  const EigenWorkload workload{
      .n_components = options.variance_share > 0 ? 4 * kInitialFractionCount : n_components,
      .group_solve_count = 0,
      .pooled_solve_count = 1};
  const auto fit = [&](Precision precision) {
    std::vector<Moments> parts =
        options.alternating ? accumulate(rows, {.has_scatter = false})
                            : accumulate_for_eigensolver(rows, workload, {.precision = precision});
    return fit_pooled_pca(combine(std::move(parts)), n_components, options, rows);
  };
  // The evidence depends on every eigenvalue gap.
  if (options.select_by_evidence && options.precision == Precision::kAuto)
    return fit(Precision::kDouble);
  return fit_with_double_fallback(select_axes_precision(rows, options.precision, n_components),
                                  fit);
}

PcaFit fit_pca(std::span<const Moments> moments, const PcaOptions& options) {
  if (options.alternating)
    throw std::invalid_argument("solver='alternating' needs rows in memory, got moments.");
  const Moments pooled = combine({moments.begin(), moments.end()});
  if (options.select_by_evidence && !pooled.is_count_known)
    throw std::invalid_argument(
        "n_components='mle' requires the row counts, but the moments have none.");
  const Index n_samples = get_sample_count(pooled);
  return fit_pooled_pca(pooled, resolve_pca_component_count(options, n_samples, pooled.dim()),
                        options, {});
}

}  // namespace anchorpca
