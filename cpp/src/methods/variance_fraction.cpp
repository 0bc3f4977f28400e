#include "methods/variance_fraction.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>

#include "linalg/eigensolvers/eigensolver.hpp"
#include "methods/precision/rounding_check.hpp"
#include "runtime/tuning.hpp"

namespace anchorpca {
namespace {

// Returns the number of top eigenvalues whose sum reaches `min_variance`, at least 1.
Index count_pooled_components(const SymmetricOperator& pooled, double min_variance) {
  const Index dim = pooled.dim();
  const bool is_implicit = pooled.has_implicit_term();
  for (Index limit = is_implicit ? std::min(kInitialFractionCount, dim) : dim;;
       limit = std::min(2 * limit, dim)) {
    const Eigenpairs pairs = compute_top_eigenpairs(
        pooled, {.count = is_implicit ? limit : 1, .value_count = is_implicit ? 0 : dim});
    const Index known_count = pairs.size() + pairs.next_values.size();
    double variance = 0;
    Index count = 0;
    for (; count < known_count && variance < min_variance; ++count)
      variance +=
          count < pairs.size() ? pairs.values[count] : pairs.next_values[count - pairs.size()];
    if (variance >= min_variance || count < limit || limit == dim) return std::max<Index>(count, 1);
  }
}

}  // namespace

void search_component_count(const SymmetricOperator& pooled, double fraction,
                            std::span<const Moments> moments, Precision precision,
                            FunctionRef<const LinearFit&(Index)> fit_count) {
  // As for PCA, a ratio this close to `fraction` reaches it.
  constexpr double kFractionTolerance = 1e-12;
  if (!(fraction > 0 && fraction < 1)) {
    throw std::invalid_argument("variance_fraction must be between 0 and 1, got " +
                                std::to_string(fraction) + ".");
  }
  const double min_variance = (fraction - kFractionTolerance) * pooled.trace();
  const bool is_checked = precision != Precision::kSingle && get_max_relative_error(moments) > 0;
  const double margin = is_checked ? kAutoPrecisionTolerance * std::abs(min_variance) : 0;
  for (Index count = count_pooled_components(pooled, min_variance - margin);; ++count) {
    check_interrupt();
    const double variance = fit_count(count).explained_variance.sum();
    if (count == pooled.dim()) return;
    require_precision(std::abs(variance - min_variance) >= margin);
    if (variance >= min_variance) return;
  }
}

}  // namespace anchorpca
