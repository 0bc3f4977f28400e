#pragma once

#include <optional>
#include <span>

#include "anchorpca/detail/groups.hpp"
#include "anchorpca/detail/linear_fit.hpp"
#include "anchorpca/detail/precision_error.hpp"
#include "anchorpca/moments.hpp"

namespace anchorpca {

struct PcaOptions {
  Index n_components = 0;     // Zero for min(n_samples, n_features).
  double variance_share = 0;  // If positive, the minimum fraction of variance to explain.
  bool center = true;
  bool scale = false;
  bool alternating = false;  // Alternating least squares, which forms no p x p matrix.
  Precision precision = Precision::kAuto;
  bool select_by_evidence =
      false;  // Minka's choice of the count. It needs n_samples >= n_features.
};

struct PcaFit {
  LinearFit linear;
  Vector singular_values;
  bool has_converged = true;
  Precision precision = Precision::kDouble;  // The one that was used.
  // The mean variance along the remaining directions, up to min(n_samples, n_features).
  double noise_variance = 0;
  std::optional<double> n_samples{};   // The weight sum, unless the counts are unknown.
  bool may_have_dominant_row = false;  // If false, no row holds over half of the variance.
};

// From rows, small variances keep the accuracy of a singular value decomposition.
PcaFit fit_pca(const GroupedRows& rows, const PcaOptions& options);

// PCA of the pooled rows of all domains.
PcaFit fit_pca(std::span<const Moments> moments, const PcaOptions& options);

}  // namespace anchorpca
