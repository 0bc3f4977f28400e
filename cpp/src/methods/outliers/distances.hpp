#pragma once

// Distances of rows from the center of their group. `centers` has one column per group, and `scale`
// may be empty. Rows are numbered through all tables in order, unless stated otherwise.

#include <span>
#include <vector>

#include "anchorpca/moments.hpp"

namespace anchorpca {

// Returns each row's distance to the power 2/3, which is nearly Gaussian for Gaussian rows.
Vector compute_transformed_distances(const GroupedRows& data, ConstMatrixRef centers,
                                     ConstVectorRef scale);

// Returns each feature's weighted sum of squares about `center`, over all groups.
Vector sum_squared_deviations(const GroupedRows& data, ConstVectorRef center);

// For each group, the row with the largest weighted squared distance. A weight above 1 stands for
// several rows, so it counts as 1 there, but not in `totals`.
struct DominantRows {
  Vector max_squares;
  Vector totals;
  std::vector<Index> rows;  // In the group's own table.
};

DominantRows find_dominant_rows(const GroupedRows& data, ConstMatrixRef centers,
                                ConstVectorRef scale);

// A row is dominant if it holds over this fraction of the variance of a group of this many rows.
inline constexpr double kDominantRowFraction = 0.5;
inline constexpr double kMinDominanceRowCount = 30;

// Decides from Moments::bounds, without reading rows. `total` is the trace of the scaled scatter.
bool may_have_dominant_row(const Moments& moments, ConstVectorRef scale, bool center, double total);
// The same for any of several groups with a scatter.
bool may_have_dominant_row(std::span<const Moments> moments, ConstVectorRef scale, bool center);

}  // namespace anchorpca
