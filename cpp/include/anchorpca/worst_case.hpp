#pragma once

#include <cstdint>
#include <span>

#include "anchorpca/detail/linear_fit.hpp"
#include "anchorpca/detail/precision_error.hpp"
#include "anchorpca/moments.hpp"

namespace anchorpca {

enum class Objective : std::uint8_t { kVariance, kReconstruction, kRegret };

struct WorstCaseOptions {
  Index n_components = 2;
  Objective objective = Objective::kRegret;
  bool normalize = true;
  DomainOptions domains{};
  Precision precision = Precision::kAuto;  // As in AnchorOptions.
  double variance_fraction = 0;            // As in AnchorOptions.
};

struct WorstCaseFit {
  LinearFit linear;
  double loss = 0;
  double lower_bound = 0;  // The dual value at domain_weights. No basis has a lower loss.
  Vector domain_weights;
  bool has_converged = true;
};

// Worst-case PCA (Fries, Reichstein, Blei and Peters, arXiv 2603.11304).
WorstCaseFit fit_worst_case_pca(std::span<const Moments> moments, const WorstCaseOptions& options);

}  // namespace anchorpca
