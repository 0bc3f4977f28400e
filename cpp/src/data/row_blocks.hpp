#pragma once

#include "anchorpca/detail/errors.hpp"
#include "anchorpca/detail/table.hpp"
#include "anchorpca/parallel.hpp"

namespace anchorpca {

class ColumnShiftStatistics;
class PrefetchQueue;

// Passes `visit` the rows minus `center` (or unchanged, if it is empty) in cache-sized blocks of
// doubles with one observation per *column*, and the index in `rows` of the block's first. `visit`
// may overwrite the block. Throws InputFault like check_values.
void visit_blocks(const Table& table, RowSet rows, ConstVectorRef center,
                  FunctionRef<void(Index, MatrixRef)> visit);

// The same with blocks of about `block_value_count` values. Before each visit, the next block is
// enqueued in `prefetch_queue`, unless that is null.
void visit_blocks(const Table& table, RowSet rows, ConstVectorRef center, Index block_value_count,
                  PrefetchQueue* prefetch_queue, FunctionRef<void(Index, MatrixRef)> visit);

// Like visit_blocks, which ignores the table's weights, but multiplies each centered row by the
// square root of its weight. Sums of products of the blocks are then weighted sums.
void visit_weighted_blocks(const Table& table, RowSet rows, ConstVectorRef center,
                           FunctionRef<void(Index, MatrixRef)> visit);

// Calls visit_blocks over all rows, in parallel, with row indices.
void visit_blocks_in_parallel(const Table& table, ConstVectorRef center, double flops_per_value,
                              FunctionRef<void(Index, MatrixRef)> visit);

// Visits consecutive ranges of the rows in parallel.
void for_each_row_range(const Table& table, double flops_per_value,
                        FunctionRef<void(RowSet)> visit);

// Throws InputFault if `value` is NaN or exceeds kMaxAbsValue in magnitude.
void check_value(double value, Place place);

// Throws InputFault at the first value in `rows` that is NaN or exceeds kMaxAbsValue in magnitude.
void check_values(const Table& table, RowSet rows);

// The same for rows that were packed with `statistics`, which usually avoids the search.
void check_packed_values(const Table& table, RowSet rows, const ColumnShiftStatistics& statistics);

}  // namespace anchorpca
