#include "data/sparse_columns.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/pack.hpp"
#include "kernels/sparse_rows.hpp"
#include "runtime/tuning.hpp"

namespace anchorpca {
namespace {

constexpr Index kMaxColumnPrefetchEntries = 128;

// Packs a column as if it had no stored entries, which is complete for a column of y.
void initialize_dense_column(const Table& table, RowSet rows, Index column, double shift,
                             double weight, std::int32_t* indices, double* values) {
  std::iota(indices, indices + rows.count, 0);
  std::fill_n(values, rows.count, -shift * weight);
  for (Index j = column - table.sparse->cols; const ColumnBlock& block : table.blocks) {
    for (Index i = 0; j >= 0 && j < block.cols && i < rows.count; ++i)
      values[i] = (read_value(block, rows[i], j) - shift) * weight;
    j -= block.cols;
  }
}

}  // namespace

bool can_read_columns_in_place(const Table& table, RowSet rows) {
  return !table.sparse->column_begins.empty() && rows.row_offsets == nullptr;
}

std::vector<std::int32_t> list_columns(Index count) {
  std::vector<std::int32_t> columns(count);
  std::iota(columns.begin(), columns.end(), 0);
  return columns;
}

SparseColumns::SparseColumns(const Table& table, RowSet rows)
    : table_(table),
      rows_(rows),
      begins_(table.sparse->column_begins),
      ends_(table.sparse->column_ends) {
  begins_.resize(table.cols);
  ends_.resize(table.cols);
  if (rows.count == table.rows) return;
  table.sparse->visit([&](const auto* /*values*/, const auto* indices) {
    for (Index j = 0; j < table.sparse->cols; ++j) {
      const auto* const begin =
          std::lower_bound(indices + begins_[j], indices + ends_[j], rows.start);
      ends_[j] = std::lower_bound(begin, indices + ends_[j], rows.start + rows.count) - indices;
      begins_[j] = begin - indices;
    }
  });
}

Vector SparseColumns::count_entries() const {
  Vector counts(table_.sparse->cols);
  for (Index j = 0; j < counts.size(); ++j) counts[j] = to_double(ends_[j] - begins_[j]);
  return counts;
}

void SparseColumns::visit_blocks(ColumnList columns, const SparseCentering& centering,
                                 const double* weights,
                                 FunctionRef<void(Index, const PackedSparseRows&)> visit) const {
  PackedSparseRows packed;
  std::vector<Index>& starts = packed.row_starts;
  const Index first_row = rows_.start;
  for (Index first = 0; first < std::ssize(columns); first += packed.rows()) {
    check_interrupt();
    starts.assign(1, 0);
    for (const std::int32_t column : columns.subspan(first)) {
      const Index size =
          centering.is_dense[column] != 0 ? rows_.count : ends_[column] - begins_[column];
      starts.push_back(starts.back() + size);
      if (starts.back() + packed.rows() >= kSparsePackEntries) break;
    }
    packed.reserve(starts.back());
    table_.sparse->visit([&](const auto* values, const auto* indices) {
      for (Index j = 0; j < packed.rows(); ++j) {
        // The ranges of different columns are not adjacent, so no hardware prefetcher finds them.
        const Index upcoming = columns[std::min(first + j + 3, std::ssize(columns) - 1)];
        const Index prefetch_end =
            std::min(ends_[upcoming], begins_[upcoming] + kMaxColumnPrefetchEntries);
        for (Index t = begins_[upcoming]; t < prefetch_end;
             t += kCacheLine / Index{sizeof(double)}) {
          prefetch(indices + t);
          prefetch(values + t);
        }
        const Index column = columns[first + j];
        const Index begin = begins_[column];
        const Index size = ends_[column] - begin;
        const double weight = weights != nullptr ? weights[column] : 1;
        std::int32_t* const packed_indices = packed.indices.data() + starts[j];
        double* const packed_values = packed.values.data() + starts[j];
        if (centering.is_dense[column] == 0) {
          for (Index t = 0; t < size; ++t) {
            packed_indices[t] = static_cast<std::int32_t>(indices[begin + t] - first_row);
            packed_values[t] = values[begin + t] * weight;
          }
          continue;
        }
        const double shift = centering.shift[column];
        initialize_dense_column(table_, rows_, column, shift, weight, packed_indices,
                                packed_values);
        for (Index t = begin; t < begin + size; ++t)
          packed_values[indices[t] - first_row] = (values[t] - shift) * weight;
      }
    });
    visit(first, packed);
  }
}

PackedSparseRows transpose_sparse_rows(const Table& table, RowSet rows, ColumnList columns,
                                       const SparseCentering& centering, const Vector& entry_counts,
                                       const Vector& weights) {
  PackedSparseRows packed;
  packed.row_starts.push_back(0);
  for (const std::int32_t column : columns)
    packed.row_starts.push_back(packed.row_starts.back() +
                                static_cast<Index>(entry_counts[column]));
  packed.indices.resize(packed.row_starts.back());
  packed.values.resize(packed.row_starts.back());
  std::int32_t* const packed_indices = packed.indices.data();
  double* const packed_values = packed.values.data();

  const Index first_column = std::ranges::min(columns);
  const Index end_column = std::ranges::max(columns) + 1;
  // The next entry of a sparse column, and the first entry of a dense one.
  std::vector<Index> cursors(end_column - first_column);
  for (Index j = 0; j < packed.rows(); ++j) {
    const Index column = columns[j];
    const Index start = cursors[column - first_column] = packed.row_starts[j];
    if (centering.is_dense[column] == 0) continue;
    initialize_dense_column(table, rows, column, centering.shift[column], weights[column],
                            packed_indices + start, packed_values + start);
  }
  const SparseRows& sparse = *table.sparse;
  sparse.visit_rows(rows, [&](Index i, const auto* values, const auto* indices, Index size) {
    const auto [begin, end] = sparse.find_column_range(indices, size, first_column, end_column);
    for (Index t = begin; t < end; ++t) {
      const Index column = indices[t];
      if (column < first_column || column >= end_column) continue;
      Index& cursor = cursors[column - first_column];
      const Index entry = centering.is_dense[column] != 0 ? cursor + i : cursor++;
      packed_indices[entry] = static_cast<std::int32_t>(i);
      packed_values[entry] = (values[t] - centering.shift[column]) * weights[column];
    }
  });
  return packed;
}

}  // namespace anchorpca
