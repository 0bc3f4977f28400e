#pragma once

#include <sstream>
#include <stdexcept>
#include <string>

#include "anchorpca/moments.hpp"

namespace anchorpca {

// Throws InputFault, naming `group`, if the moments have weights whose sum is below `min_sum`.
inline void check_weight_sum(const Moments& moments, Index min_sum, const char* purpose,
                             Index group) {
  // The tolerance covers the rounding of the sum.
  if (!moments.weight_sum || *moments.weight_sum >= to_double(min_sum) * (1 - 1e-12)) return;
  std::ostringstream cause;
  cause << "has weights that sum to " << *moments.weight_sum << ", and " << purpose << " needs "
        << min_sum << ". Weights are frequencies; rescale sample_weight to mean 1";
  throw InputFault(cause.str(), {.group = group});
}

// Throws InputFault, naming `group`, unless the moments determine a covariance.
inline void check_sample_count(const Moments& moments, Index group) {
  if (moments.is_empty()) throw InputFault("has no rows", {.group = group});
  if (moments.is_count_known && moments.count == 1 && moments.get_weight() <= 1)
    throw InputFault("has only 1 sample, and a covariance needs 2", {.group = group});
  check_weight_sum(moments, 2, "a covariance", group);
}

inline void check_component_count(Index n_components, Index n_features) {
  if (n_components >= 1 && n_components <= n_features) return;
  throw std::invalid_argument("n_components=" + std::to_string(n_components) +
                              " must be between 1 and n_features=" + std::to_string(n_features) +
                              ".");
}

}  // namespace anchorpca
