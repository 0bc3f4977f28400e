#pragma once

#include <optional>
#include <vector>

#include "anchorpca/moments.hpp"
#include "data/group_rows.hpp"
#include "kernels/sparse_pack.hpp"

namespace anchorpca {

// The first moments and the diagonal of the scatter of one group of sparse rows.
struct SparseStatistics {
  Moments means;  // Without a scatter.
  SparseCentering centering;
  Vector centered_squares;
  Vector entry_counts;  // The packed entries of each column.
};

SparseStatistics compute_sparse_statistics(const GroupRows& group);

// Returns the estimated cycles of the cheapest kernel for the group's dense scatter matrix.
double estimate_scatter_cycles(const GroupRows& group);

// Implements `accumulate` with the sparse kernels. Returns nothing if no group gains from them.
std::optional<std::vector<Moments>> try_accumulate_sparse(const GroupedRows& data,
                                                          const MomentsOptions& options);

}  // namespace anchorpca
