#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "anchorpca/parallel.hpp"
#include "kernels/sparse_pack.hpp"

namespace anchorpca {

// The functions of this file pack the transpose: each packed row is one column of the table, and
// its indices are positions in a RowSet.
using ColumnList = std::span<const std::int32_t>;

// Whether SparseColumns can read `rows` of this sparse table.
bool can_read_columns_in_place(const Table& table, RowSet rows);

// Returns 0, 1, ..., count - 1.
std::vector<std::int32_t> list_columns(Index count);

// The columns of consecutive rows of a CSC table, read in place.
class SparseColumns {
 public:
  SparseColumns(const Table& table, RowSet rows);

  Index get_row_count() const { return rows_.count; }
  // Returns the number of stored entries in each column of X.
  Vector count_entries() const;

  // Passes `visit` the shifted columns in cache-sized blocks, with the index in `columns` of each
  // first. They are multiplied by their entries in `weights`, unless that is null.
  void visit_blocks(ColumnList columns, const SparseCentering& centering, const double* weights,
                    FunctionRef<void(Index, const PackedSparseRows&)> visit) const;

 private:
  Table table_;
  RowSet rows_;
  std::vector<Index> begins_;
  std::vector<Index> ends_;
};

// Returns the shifted `columns` of any sparse table, multiplied by `weights`. `columns` must hold
// every column with a nonzero count between its minimum and its maximum. `entry_counts` holds the
// number of packed entries of each column in `rows`.
PackedSparseRows transpose_sparse_rows(const Table& table, RowSet rows, ColumnList columns,
                                       const SparseCentering& centering, const Vector& entry_counts,
                                       const Vector& weights);

}  // namespace anchorpca
