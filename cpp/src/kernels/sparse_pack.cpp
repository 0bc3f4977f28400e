#include "kernels/sparse_pack.hpp"

#include <algorithm>
#include <array>

#include "kernels/pack.hpp"
#include "kernels/sparse_rows.hpp"

namespace anchorpca {
namespace {

// Calls write(column, value) for the columns that follow the sparse ones.
template <class Write>
void read_trailing_columns(const Table& table, Index row, const Write& write) {
  for (Index column = table.sparse->cols; const ColumnBlock& block : table.blocks) {
    for (Index j = 0; j < block.cols; ++j) write(column++, read_value(block, row, j));
  }
}

}  // namespace

SparseCentering::SparseCentering(ConstVectorRef center, ConstVectorRef stored_counts,
                                 Index row_count)
    : is_dense(center.size()), shift(Vector::Zero(center.size())), offset(center) {
  for (Index j = 0; j < center.size(); ++j) {
    if (j < stored_counts.size() && 2 * stored_counts[j] <= to_double(row_count)) continue;
    dense_columns.push_back(static_cast<std::int32_t>(j));
    is_dense[j] = 1;
    std::swap(shift[j], offset[j]);
  }
}

Index count_sparse_entries(const Table& table, RowSet rows) {
  const SparseRows& sparse = *table.sparse;
  if (rows.row_offsets == nullptr)
    return sparse.row_starts[rows.start + rows.count] - sparse.row_starts[rows.start];
  Index count = 0;
  for (Index i = 0; i < rows.count; ++i) count += sparse.count_entries(rows[i]);
  return count;
}

std::vector<RowSet> split_sparse_rows(const Table& table, RowSet rows, Index entry_count) {
  std::vector<RowSet> blocks;
  for (Index first = 0, end = 0; first < rows.count; first = end) {
    // Each row counts as one more entry, which bounds the number of empty rows in a block.
    for (Index size = 0; end < rows.count && size < entry_count; ++end)
      size += table.sparse->count_entries(rows[end]) + 1;
    blocks.push_back(rows.slice(first, end - first));
  }
  return blocks;
}

void pack_sparse_rows(const Table& table, RowSet rows, const SparseCentering& centering,
                      PackedSparseRows& packed) {
  const SparseRows& sparse = *table.sparse;
  const Index dense_count = std::ssize(centering.dense_columns);
  packed.reserve(count_sparse_entries(table, rows) + (rows.count * dense_count) + 1);
  packed.row_starts.resize(rows.count + 1);
  std::int32_t* const packed_indices = packed.indices.data();
  double* const packed_values = packed.values.data();
  const auto copy_entries = [=](Index target, const auto* values, const auto* indices,
                                Index count) {
    for (Index t = 0; t < count; ++t) {
      packed_indices[target + t] = static_cast<std::int32_t>(indices[t]);
      packed_values[target + t] = values[t];
    }
  };
  if (dense_count == 0 && rows.row_offsets == nullptr && !sparse.load_block) {
    const Index* const starts = sparse.row_starts.data() + rows.start;
    for (Index i = 0; i <= rows.count; ++i) packed.row_starts[i] = starts[i] - starts[0];
    return sparse.visit([&](const auto* values, const auto* indices) {
      copy_entries(0, values + starts[0], indices + starts[0], packed.row_starts.back());
    });
  }

  const std::uint8_t* const is_dense = centering.is_dense.data();
  // The current row. Only the entries of dense columns are read, and those are then reset to zero.
  thread_local std::vector<double> row_buffer;
  if (dense_count > 0 && std::ssize(row_buffer) < table.cols) row_buffer.resize(table.cols);
  double* const row_values = row_buffer.data();
  for (const std::int32_t column : centering.dense_columns) row_values[column] = 0;

  packed.row_starts[0] = 0;
  sparse.visit_rows(rows, [&](Index i, const auto* values, const auto* indices, Index count) {
    Index size = packed.row_starts[i];
    if (dense_count == 0) {
      copy_entries(size, values, indices, count);
      packed.row_starts[i + 1] = size + count;
      return;
    }
    for (Index t = 0; t < count; ++t) {
      const auto column = static_cast<std::int32_t>(indices[t]);
      packed_indices[size] = column;
      packed_values[size] = row_values[column] = values[t];
      size += 1 - is_dense[column];
    }
    read_trailing_columns(table, rows[i], [&](Index j, double value) { row_values[j] = value; });
    for (const std::int32_t column : centering.dense_columns) {
      packed_indices[size] = column;
      packed_values[size++] = std::exchange(row_values[column], 0) - centering.shift[column];
    }
    packed.row_starts[i + 1] = size;
  });
}

Table expand_sparse_rows(const Table& table, RowSet rows, Index first_column, Index end_column,
                         Matrix& buffer) {
  const SparseRows& sparse = *table.sparse;
  const Index width = end_column - first_column;
  const Index source_column = table.sparse_column_offset + first_column;
  // The extra entry of each row receives the values of the columns outside the range.
  buffer.setZero(width + 1, rows.count);
  const bool has_all_columns = source_column == 0 && width >= sparse.cols;
  sparse.visit_rows(rows, [&](Index i, const auto* values, const auto* indices, Index count) {
    double* const row = buffer.col(i).data();
    const auto write = [=](Index column, double value) {
      row[std::min<std::size_t>(column - source_column, width)] = value;
    };
    if (has_all_columns) {
      Index t = 0;
      for (; t + 4 <= count; t += 4) {
        std::array<std::pair<Index, double>, 4> entries;
        unroll<4>([&](Index s)
                      ANCHORPCA_INLINE_LAMBDA { entries[s] = {indices[t + s], values[t + s]}; });
        unroll<4>([&](Index s)
                      ANCHORPCA_INLINE_LAMBDA { row[entries[s].first] = entries[s].second; });
      }
      for (; t < count; ++t) row[indices[t]] = values[t];
    } else {
      const auto [begin, end] =
          sparse.find_column_range(indices, count, source_column, source_column + width);
      for (Index t = begin; t < end; ++t) write(indices[t], values[t]);
    }
    read_trailing_columns(table, rows[i], write);
  });
  Table expanded{rows.count, 0, {}};
  expanded.append(ColumnBlock{nullptr, first_column, 0, 0});
  expanded.append(table_of(buffer.topRows(width).transpose()));
  expanded.append(ColumnBlock{nullptr, table.cols - end_column, 0, 0});
  return expanded;
}

}  // namespace anchorpca
