#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "anchorpca/detail/table.hpp"

namespace anchorpca {

// The value and index arrays of a CSR or CSC matrix.
struct SparseEntries {
  const void* values = nullptr;
  const void* indices = nullptr;
  bool is_float32 = false;
  bool has_int64_indices = false;

  // Calls visitor(values, indices) with pointers of the stored types.
  template <class Visitor>
  void visit(const Visitor& visitor) const {
    const auto visit_indices = [&](const auto* typed_values) {
      if (has_int64_indices) {
        visitor(typed_values, static_cast<const std::int64_t*>(indices));
      } else {
        visitor(typed_values, static_cast<const std::int32_t*>(indices));
      }
    };
    if (is_float32) {
      visit_indices(static_cast<const float*>(values));
    } else {
      visit_indices(static_cast<const double*>(values));
    }
  }
};

// Consecutive rows in CSR form, without duplicate entries. A row's indices may be in any order.
struct SparseRowBlock : SparseEntries {
  Index first_row = 0;
  std::vector<Index> row_starts;  // One more than there are rows.
  std::shared_ptr<void> owner;    // Null if the arrays are the caller's.
};

// A validated sparse matrix. Its base views the caller's arrays.
struct SparseRows : SparseRowBlock {
  Index cols = 0;
  bool has_sorted_rows = false;
  // Set unless the caller's arrays are a valid SparseRowBlock. Returns the converted block that
  // contains a row. If it is set, `row_starts` holds only the cumulative counts of stored entries.
  std::function<std::shared_ptr<const SparseRowBlock>(Index)> load_block;
  // The entries of each column. Empty unless the caller's arrays are CSC with strictly increasing
  // indices.
  std::vector<Index> column_begins;
  std::vector<Index> column_ends;

  Index count_entries(Index row) const { return row_starts[row + 1] - row_starts[row]; }

  // Returns a range of a row's entries that includes those from `first_column` to `end_column`.
  template <class StoredIndex>
  std::pair<Index, Index> find_column_range(const StoredIndex* row_indices, Index size,
                                            Index first_column, Index end_column) const {
    if (!has_sorted_rows) return {0, size};
    const auto find_entry = [&](Index column) -> Index {
      return std::lower_bound(row_indices, row_indices + size, column) - row_indices;
    };
    return {first_column > 0 ? find_entry(first_column) : 0,
            end_column < cols ? find_entry(end_column) : size};
  }

  // Calls visitor(i, values, indices, entry count) for each row rows[i], in order.
  template <class Visitor>
  void visit_rows(RowSet rows, const Visitor& visitor) const {
    for (Index first = 0; first < rows.count;) {
      const auto loaded = load_block ? load_block(rows[first]) : nullptr;
      const SparseRowBlock& block = loaded ? *loaded : *this;
      block.visit([&](const auto* values, const auto* indices) {
        const Index* const starts = block.row_starts.data();
        const Index row_count = std::ssize(block.row_starts) - 1;
        Index i = first;
        for (; i < rows.count; ++i) {
          const Index row = rows[i] - block.first_row;
          if (row < 0 || row >= row_count) break;
          visitor(i, values + starts[row], indices + starts[row], starts[row + 1] - starts[row]);
        }
        first = i;
      });
    }
  }
};

}  // namespace anchorpca
