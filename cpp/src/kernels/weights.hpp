#pragma once

#include <optional>

#include "anchorpca/detail/table.hpp"

namespace anchorpca {

// The weights of a set of rows. Every row of a table without weights has weight 1.
struct WeightSummary {
  Index positive_count = 0;
  std::optional<double> sum{};  // Unset if the table has no weights.
  Index heaviest_index = 0;     // Into the set: a row of the largest weight.

  double get_weight() const { return sum.value_or(to_double(positive_count)); }
};

WeightSummary summarize_weights(const Table& table, RowSet rows);

// Returns the weights of `rows`, or an empty vector if the table has none.
Vector gather_weights(const Table& table, RowSet rows);

// Stores the square roots of the weights of `rows` in `buffer`, and returns their address. Returns
// null if the table has no weights.
const double* compute_root_weights(const Table& table, RowSet rows, Vector& buffer);

}  // namespace anchorpca
