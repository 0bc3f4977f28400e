#include "data/sparse_blocks.hpp"

#include <bit>

#include "data/sparse_columns.hpp"
#include "kernels/sparse_rows.hpp"
#include "runtime/tuning.hpp"

namespace anchorpca {

Index compute_transposition_entries(Index cols) {
  return std::max(kSparseBlockEntries / 4, kMinTranspositionDepth * cols);
}

void visit_sparse_blocks(const Table& table, RowSet rows, const SparseCentering& centering,
                         FunctionRef<void(Index, const PackedSparseRows&)> visit) {
  // Dense columns add entries to every row, which the stored ones do not show.
  const Index max_rows = ceil_div(kSparsePackEntries, std::ssize(centering.dense_columns) + 8);
  PackedSparseRows packed;
  Index first = 0;
  for (const RowSet& range : split_sparse_rows(table, rows, kSparsePackEntries)) {
    check_interrupt();
    for (Index i = 0; i < range.count; i += max_rows, first += packed.rows()) {
      pack_sparse_rows(table, range.slice(i, max_rows), centering, packed);
      visit(first, packed);
    }
  }
}

SparseCentering make_sparse_centering(const Table& table, RowSet rows, ConstVectorRef center) {
  if (can_read_columns_in_place(table, rows))
    return {center, SparseColumns(table, rows).count_entries(), rows.count};
  const Index sample_count = std::min(rows.count, kSparseSampleRows);
  Vector stored_counts = Vector::Zero(table.sparse->cols);
  const auto count_entries = [&](Index /*i*/, const auto* /*values*/, const auto* indices,
                                 Index count) {
    for (Index t = 0; t < count; ++t) ++stored_counts[indices[t]];
  };
  for (Index i = 0; i < sample_count; ++i)
    table.sparse->visit_rows(rows.slice(i * rows.count / sample_count, 1), count_entries);
  return {center, stored_counts, sample_count};
}

SparseNorms::SparseNorms(const SparseCentering& centering, ConstVectorRef scale)
    : offset_(centering.offset),
      inverse_variances_(scale.size() > 0 ? Vector(scale.cwiseAbs2().cwiseInverse())
                                          : Vector::Ones(offset_.size())),
      offset_squared_norm_(offset_.cwiseAbs2().dot(inverse_variances_)) {}

// (x - o)^2 - o^2 = x * (x - 2 * o).
double SparseNorms::compute_squared_norm(const PackedSparseRows& rows, Index row) const {
  double sum = 0;
  for (Index t = rows.row_starts[row]; t < rows.row_starts[row + 1]; ++t) {
    const Index column = rows.indices[t];
    sum += rows.values[t] * (rows.values[t] - (2 * offset_[column])) * inverse_variances_[column];
  }
  return std::max(0.0, sum + offset_squared_norm_);
}

std::vector<RowSet> split_into_reduction_tasks(const Table& table, RowSet rows) {
  const Index entry_count = table.sparse != nullptr ? count_sparse_entries(table, rows) + rows.count
                                                    : rows.count * table.cols;
  // A task of CSC reads one range of every column, and long ranges amortise their cache misses.
  const bool is_column_major = table.sparse != nullptr && can_read_columns_in_place(table, rows);
  const Index min_task_entries =
      std::max(kSparseBlockEntries / 4, (is_column_major ? 4 : 1) * kMinTaskDepth * table.cols);
  const auto task_count = static_cast<Index>(std::bit_floor(static_cast<std::size_t>(
      std::clamp<Index>(entry_count / min_task_entries, 1, kMaxReductionTasks))));
  if (table.sparse != nullptr)
    return split_sparse_rows(table, rows, ceil_div(entry_count, task_count));
  const Index task_rows = ceil_div(rows.count, task_count);
  std::vector<RowSet> tasks;
  for (Index first = 0; first < rows.count; first += task_rows)
    tasks.push_back(rows.slice(first, task_rows));
  return tasks;
}

}  // namespace anchorpca
