#pragma once

#include <cstdint>
#include <vector>

#include "anchorpca/detail/table.hpp"

namespace anchorpca {

// The centering of a sparse table, in two parts. `shift` is subtracted from the columns in
// `dense_columns` while they are packed. Kernels subtract `offset` from their results, which is
// accurate for a column that is at most half nonzero, because its variance is at least its squared
// mean.
struct SparseCentering {
  std::vector<std::int32_t> dense_columns;  // Includes every column of y.
  std::vector<std::uint8_t> is_dense;
  Vector shift;   // Zero in the other columns.
  Vector offset;  // The center minus `shift`.

  // `stored_counts` holds the number of entries of each column of X in `row_count` rows. A count of
  // zero selects `offset`.
  SparseCentering(ConstVectorRef center, ConstVectorRef stored_counts, Index row_count);
};

// A block of shifted rows in CSR form, with the types that the sparse kernels read.
struct PackedSparseRows {
  std::vector<Index> row_starts;
  Eigen::VectorX<std::int32_t> indices;  // These two may be longer than the number of entries.
  Vector values;

  Index rows() const { return std::ssize(row_starts) - 1; }
  // Discards the entries if the arrays must grow.
  void reserve(Index entry_count) {
    if (values.size() >= entry_count) return;
    values.resize(entry_count + (entry_count / 4));
    indices.resize(values.size());
  }
};

// Returns the number of stored entries in `rows`.
Index count_sparse_entries(const Table& table, RowSet rows);

// Cuts `rows` into consecutive blocks of about `entry_count` stored entries.
std::vector<RowSet> split_sparse_rows(const Table& table, RowSet rows, Index entry_count);

// Overwrites `packed` with `rows` minus centering.shift.
void pack_sparse_rows(const Table& table, RowSet rows, const SparseCentering& centering,
                      PackedSparseRows& packed);

// Returns a dense table of `rows`, stored in `buffer`. Only its columns from `first_column` to
// `end_column` may be read.
Table expand_sparse_rows(const Table& table, RowSet rows, Index first_column, Index end_column,
                         Matrix& buffer);

}  // namespace anchorpca
