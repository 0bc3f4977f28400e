#pragma once

#include <span>
#include <vector>

#include "kernels/gemm_kernel.hpp"

namespace anchorpca {

// The block of the output at (row, col), with col <= row, of up to `size` rows and columns.
struct SyrkBlock {
  Index row;
  Index col;
  Index size;
};

// Partitions the lower triangle of a dim x dim output, longest task first, so that one task per
// block and entry of `row_counts` finishes soonest on thread_count() threads. An entry's summation
// order does not depend on its block, so this partition does not affect results.
std::vector<SyrkBlock> partition_syrk_output(Index dim, std::span<const Index> row_counts);

// Sums x * x' over the rows into one block of the lower triangle of `sum`, with products in Scalar.
// Unless `statistics` is null, its shift is subtracted from x, the table's weights apply, and a
// diagonal block stores the statistics of its columns there.
template <class Scalar>
void syrk_centered(MatrixRef sum, const Table& table, RowSet rows, SyrkBlock block,
                   ColumnShiftStatistics* statistics, GemmOptions options);

// Subtracts offset * offset' from the lower triangle, unless `offset` is null, and copies the lower
// triangle to the upper one.
void symmetrize_with_rank1_update(MatrixRef matrix, const double* offset);

}  // namespace anchorpca
