#include "data/row_blocks.hpp"

#include <algorithm>
#include <cmath>
#include <string>

#include "anchorpca/detail/errors.hpp"
#include "kernels/pack.hpp"
#include "kernels/sparse_rows.hpp"
#include "kernels/weights.hpp"

namespace anchorpca {
namespace {

const char* describe_invalid_value(double value) {
  if (std::isnan(value)) return "contains NaN";
  if (std::isinf(value)) return "contains infinity";
  return "contains a value above 1e150 in magnitude, so sums of squares would overflow";
}

// Enough rows to amortise packing the other operand of a product.
Index select_block_value_count(const Table& table) {
  return std::max<Index>(16384, 32 * table.cols);
}

void pack_and_visit_blocks(const Table& table, RowSet rows, ConstVectorRef center,
                           Index block_value_count, PrefetchQueue* prefetch_queue, bool is_weighted,
                           FunctionRef<void(Index, MatrixRef)> visit) {
  const Index leading_dimension = compute_leading_dimension(table.cols);
  const Index block_rows = std::min(
      rows.count,
      round_up(std::clamp<Index>(block_value_count / leading_dimension, 1, 512), kSimdWidth));
  SharedMatrix buffer(leading_dimension, block_rows);
  Vector root_buffer;
  ColumnShiftStatistics statistics(table.cols);
  if (center.size() > 0) statistics.shift() = center;
  for (Index first = 0; first < rows.count; first += block_rows) {
    const RowSet block = rows.slice(first, block_rows);
    pack_rows(table, block, {buffer.mutable_view().data(), kSimdWidth, leading_dimension},
              &statistics, 0, kAllMicropanels,
              is_weighted ? compute_root_weights(table, block, root_buffer) : nullptr);
    check_packed_values(table, block, statistics);
    if (prefetch_queue != nullptr)
      prefetch_queue->enqueue_rows(table, rows.slice(first + block_rows, block_rows));
    visit(first, buffer.mutable_view().topLeftCorner(table.cols, block.count));
  }
}

}  // namespace

void Table::set_weights(const double* values, Index count) {
  if (count != rows) {
    throw InputFault(
        "has " + std::to_string(count) + " weights for " + std::to_string(rows) + " rows", {});
  }
  for (Index row = 0; row < rows; ++row) {
    if (!(values[row] >= 0 && values[row] <= kMaxAbsValue))
      throw InputFault("has a weight that is negative, NaN or above 1e150", {.row = row});
  }
  weights = values;
}

Vector Table::get_column_epsilons() const {
  Vector result(cols);
  constexpr double kFloat32Epsilon = std::numeric_limits<float>::epsilon();
  if (sparse != nullptr)
    result.head(sparse->cols).setConstant(sparse->is_float32 ? kFloat32Epsilon : 2 * kEpsilon);
  for (Index col = sparse != nullptr ? sparse->cols : 0; const ColumnBlock& block : blocks) {
    const bool is_float32 = block.type == ValueType::kFloat32;
    result.segment(col, block.cols).setConstant(is_float32 ? kFloat32Epsilon : 2 * kEpsilon);
    col += block.cols;
  }
  return result;
}

void check_value(double value, Place place) {
  if (!(std::abs(value) <= kMaxAbsValue)) throw InputFault(describe_invalid_value(value), place);
}

// Sparse values were checked when their table was made.
void check_values(const Table& table, RowSet rows) {
  for (Index i = 0; i < rows.count; ++i) {
    Index column = table.sparse != nullptr ? table.sparse->cols : 0;
    for (const ColumnBlock& block : table.blocks) {
      for (Index j = 0; j < block.cols; ++j, ++column) {
        check_value(read_value(block, rows[i], j), {.row = rows[i], .column = column});
      }
    }
  }
}

void check_packed_values(const Table& table, RowSet rows, const ColumnShiftStatistics& statistics) {
  if (!statistics.are_values_in_range()) check_values(table, rows);
}

void visit_blocks(const Table& table, RowSet rows, ConstVectorRef center, Index block_value_count,
                  PrefetchQueue* prefetch_queue, FunctionRef<void(Index, MatrixRef)> visit) {
  pack_and_visit_blocks(table, rows, center, block_value_count, prefetch_queue, false, visit);
}

void visit_blocks(const Table& table, RowSet rows, ConstVectorRef center,
                  FunctionRef<void(Index, MatrixRef)> visit) {
  visit_blocks(table, rows, center, select_block_value_count(table), nullptr, visit);
}

void visit_weighted_blocks(const Table& table, RowSet rows, ConstVectorRef center,
                           FunctionRef<void(Index, MatrixRef)> visit) {
  pack_and_visit_blocks(table, rows, center, select_block_value_count(table), nullptr, true, visit);
}

void for_each_row_range(const Table& table, double flops_per_value,
                        FunctionRef<void(RowSet)> visit) {
  const double flops = multiply_as_double(table.rows, table.cols) * flops_per_value;
  const auto task_count = static_cast<Index>(std::clamp(flops / 1e6, 1.0, 16.0));
  const Index task_rows =
      round_up(std::clamp<Index>(ceil_div(table.rows, task_count), 32, 8192), 32);
  parallel_for(ceil_div(table.rows, task_rows), flops,
               [&](Index i) { visit(RowSet{0, table.rows}.slice(i * task_rows, task_rows)); });
}

void visit_blocks_in_parallel(const Table& table, ConstVectorRef center, double flops_per_value,
                              FunctionRef<void(Index, MatrixRef)> visit) {
  for_each_row_range(table, flops_per_value, [&](RowSet rows) {
    visit_blocks(table, rows, center,
                 [&](Index first, MatrixRef block) { visit(rows.start + first, block); });
  });
}

}  // namespace anchorpca
