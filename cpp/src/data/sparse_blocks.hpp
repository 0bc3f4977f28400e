#pragma once

#include <algorithm>
#include <vector>

#include "anchorpca/parallel.hpp"
#include "kernels/sparse_pack.hpp"

namespace anchorpca {

// Returns the number of stored entries in a block of rows that is transposed as a whole. It repays
// one search or counter per column.
Index compute_transposition_entries(Index cols);

// Passes `visit` the shifted rows in cache-sized blocks, with the index in `rows` of each first.
void visit_sparse_blocks(const Table& table, RowSet rows, const SparseCentering& centering,
                         FunctionRef<void(Index, const PackedSparseRows&)> visit);

// Returns a centering on `center` whose dense columns are those of a sample of `rows`.
SparseCentering make_sparse_centering(const Table& table, RowSet rows, ConstVectorRef center);

// Computes squared distances from a center, in scaled units, from the stored entries alone.
class SparseNorms {
 public:
  // `scale` may be empty.
  SparseNorms(const SparseCentering& centering, ConstVectorRef scale);

  double compute_squared_norm(const PackedSparseRows& rows, Index row) const;
  // That of an empty row. The rounding error of every result is relative to at least this.
  double get_offset_squared_norm() const { return offset_squared_norm_; }

 private:
  Vector offset_;
  Vector inverse_variances_;
  double offset_squared_norm_;
};

// Cuts `rows` into tasks that each repay a result with one entry per column of the table.
std::vector<RowSet> split_into_reduction_tasks(const Table& table, RowSet rows);

// Calls `map` on every task in parallel and `reduce` on each result in order. Only one result per
// thread exists at a time.
template <class Task, class Map, class Reduce>
void map_reduce_tasks(const std::vector<Task>& tasks, double flops, const Map& map,
                      const Reduce& reduce) {
  const Index task_count = std::ssize(tasks);
  const Index batch_size = thread_count();
  for (Index first = 0; first < task_count; first += batch_size) {
    std::vector<decltype(map(tasks[0]))> results(std::min(batch_size, task_count - first));
    parallel_for(std::ssize(results), flops * to_double(results.size()) / to_double(task_count),
                 [&](Index i) { results[i] = map(tasks[first + i]); });
    for (const auto& result : results) reduce(result);
  }
}

}  // namespace anchorpca
