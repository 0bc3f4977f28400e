#pragma once

#include <span>

#include "anchorpca/detail/types.hpp"

namespace anchorpca {

// For each group: median + cutoff * 1.4826 * MAD of its distances.
struct TrimThresholds {
  Vector values;
  // 1 if the MAD is zero within rounding. The threshold is then just above the median.
  Vector is_degenerate;
};

// Row i is in group groups[i]. `weights` is empty or has one frequency per row, and each group has
// a positive one.
TrimThresholds compute_trim_thresholds(ConstVectorRef distances, std::span<const Index> groups,
                                       ConstVectorRef weights, Index group_count, double cutoff);

}  // namespace anchorpca
