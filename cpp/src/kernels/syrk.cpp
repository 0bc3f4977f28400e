#include "kernels/syrk.hpp"

#include <algorithm>
#include <functional>
#include <optional>
#include <queue>

#include "anchorpca/parallel.hpp"
#include "kernels/weights.hpp"
#include "runtime/tuning.hpp"

namespace anchorpca {
namespace {

// A narrow panel fits the L1 cache. A wide one needs a large KC to amortize the update of C.
template <class Scalar>
Index select_syrk_kc(Index dim, bool has_products) {
  constexpr Index kSize = sizeof(Scalar);
  if (dim <= kMaxL1SyrkColumns)
    return std::min(kGemmKC, kL1PanelBytes / kSize / round_up(dim, 8) / 8 * 8);
  if (!has_products) return 32;
  return dim <= kMaxNarrowSyrkColumns && std::is_same_v<Scalar, double> ? kNarrowSyrkKC : kGemmKC;
}

std::vector<SyrkBlock> list_syrk_blocks(Index dim, Index size) {
  std::vector<SyrkBlock> blocks;
  for (Index row = size; row < dim; row += size) {
    for (Index col = 0; col < row; col += size) blocks.push_back({row, col, size});
  }
  for (Index row = 0; row < dim; row += size) blocks.push_back({row, row, size});
  return blocks;
}

// Returns the multiply-adds of the busiest worker under list scheduling.
double estimate_syrk_makespan(Index dim, std::span<const SyrkBlock> blocks,
                              std::span<const Index> row_counts, Index worker_count) {
  std::priority_queue<double, std::vector<double>, std::greater<>> loads;
  for (Index i = 0; i < worker_count; ++i) loads.push(0);
  double makespan = 0;
  for (const SyrkBlock& block : blocks) {
    const Index m = std::min(block.size, dim - block.row);
    const Index cost_per_row = block.row == block.col
                                   ? m * ((m / 2) + kSyrkPackingCost)
                                   : (m * block.size) + ((m + block.size) * kSyrkPackingCost);
    for (const Index row_count : row_counts) {
      const double load = loads.top() + multiply_as_double(row_count, cost_per_row);
      loads.pop();
      loads.push(load);
      makespan = std::max(makespan, load);
    }
  }
  return makespan;
}

// The packed row blocks of a range of columns.
template <class Scalar>
class SyrkOperand {
 public:
  SyrkOperand(const Table& table, Index first, Index count, Index kc, ColumnShiftStatistics* source)
      : columns(slice_columns(table, first, count)), buffer_(kc, count) {
    if (source != nullptr)
      statistics.emplace(count).shift() = source->shift().segment(first, count);
  }

  BasicPanel<Scalar> pack(RowSet rows, const double* root_weights) {
    pack_rows(columns, rows, buffer_.get_panel(), statistics ? &*statistics : nullptr, 0,
              kAllMicropanels, root_weights);
    return buffer_.get_panel();
  }

  Table columns;
  std::optional<ColumnShiftStatistics> statistics;

 private:
  PanelBuffer<Scalar> buffer_;
};

}  // namespace

std::vector<SyrkBlock> partition_syrk_output(Index dim, std::span<const Index> row_counts) {
  std::vector<SyrkBlock> best_blocks{{0, 0, dim}};
  const Index worker_count = dim < 2 * kMinSyrkBlockSize ? 1 : thread_count();
  if (worker_count == 1 || row_counts.empty()) return best_blocks;
  double best_makespan = estimate_syrk_makespan(dim, best_blocks, row_counts, worker_count);
  for (Index divisor = 2; divisor * kMinSyrkBlockSize <= dim; ++divisor) {
    std::vector<SyrkBlock> blocks =
        list_syrk_blocks(dim, round_up(ceil_div(dim, divisor), kSimdWidthOf<float>));
    if (std::ssize(blocks) * std::ssize(row_counts) > 16 * worker_count) break;
    const double makespan = estimate_syrk_makespan(dim, blocks, row_counts, worker_count);
    // More blocks repeat more packing, so they must save at least 3%.
    if (makespan > 0.97 * best_makespan) continue;
    best_makespan = makespan;
    best_blocks = std::move(blocks);
  }
  return best_blocks;
}

template <class Scalar>
void syrk_centered(MatrixRef sum, const Table& table, RowSet rows, SyrkBlock block,
                   ColumnShiftStatistics* statistics, GemmOptions options) {
  const Index m = std::min(block.size, table.cols - block.row);
  const Index n = std::clamp<Index>(sum.cols() - block.col, 0, block.size);
  const bool is_diagonal = block.row == block.col;
  if (n == 0 && !is_diagonal) return;
  const Index kc = std::min(select_syrk_kc<Scalar>(table.cols, sum.cols() > 0), rows.count);
  const Index mc = m <= kMaxNarrowSyrkColumns ? m : 2 * kMC * kSimdWidthOf<Scalar> / kSimdWidth;
  SyrkOperand<Scalar> left(table, block.row, m, kc, statistics);
  std::optional<SyrkOperand<Scalar>> right;
  if (!is_diagonal) right.emplace(table, block.col, n, kc, statistics);
  Vector root_buffer;
  PrefetchQueue prefetch_queue;
  if (multiply_as_double(table.rows, table.cols) > kMinSyrkPrefetchValues && n > 0)
    options.prefetch_queue = &prefetch_queue;
  for (Index first = 0; first < rows.count; first += kc, options.is_beta_zero = false) {
    if (table.cols > kMaxNarrowSyrkColumns) check_interrupt();
    const RowSet row_block = rows.slice(first, kc);
    const double* const root_weights = compute_root_weights(table, row_block, root_buffer);
    const BasicPanel<Scalar> a = left.pack(row_block, root_weights);
    const BasicPanel<Scalar> b = right ? right->pack(row_block, root_weights) : a;
    if (options.prefetch_queue != nullptr)
      prefetch_queue.enqueue_rows(left.columns, rows.slice(first + kc, kc));
    for (Index row = 0; row < m && n > 0; row += mc) {
      const Index row_count = std::min(mc, m - row);
      options.diagonal_offset = is_diagonal ? row : -1;
      run_gemm_macrokernel<Scalar>(sum.block(block.row + row, block.col, row_count,
                                             is_diagonal ? std::min(n, row + row_count) : n),
                                   {a.get_address(0, row), a.micropanel_stride, row_block.count},
                                   {b.data, b.micropanel_stride}, options);
    }
  }
  if (!is_diagonal || !left.statistics) return;
  statistics->sums().segment(block.row, m) = left.statistics->sums();
  statistics->max_abs().segment(block.row, m) = left.statistics->max_abs();
  statistics->sums_of_squares().segment(block.row, m) = left.statistics->sums_of_squares();
}

template void syrk_centered<float>(MatrixRef, const Table&, RowSet, SyrkBlock,
                                   ColumnShiftStatistics*, GemmOptions);
template void syrk_centered<double>(MatrixRef, const Table&, RowSet, SyrkBlock,
                                    ColumnShiftStatistics*, GemmOptions);

void symmetrize_with_rank1_update(MatrixRef matrix, const double* offset) {
  const Index size = matrix.cols();
  const Index vectorized_size = size / kSimdWidth * kSimdWidth;
  const auto update_tile = [&](Index row, Index col) {
    SimdTile tile;
    unroll<kSimdWidth>([&](Index j) ANCHORPCA_INLINE_LAMBDA {
      tile[j] = SimdVector::load(&matrix(row, col + j));
      if (offset == nullptr) return;
      tile[j] =
          fma(SimdVector::load(offset + row), SimdVector::broadcast(-offset[col + j]), tile[j]);
      tile[j].store(&matrix(row, col + j));
    });
    transpose(tile);
    unroll<kSimdWidth>([&](Index i)
                           ANCHORPCA_INLINE_LAMBDA { tile[i].store(&matrix(col, row + i)); });
  };
  const auto update_entries = [&](Index col, Index first_row, Index end_row) {
    for (Index row = first_row; row < end_row; ++row) {
      if (offset != nullptr) matrix(row, col) -= offset[row] * offset[col];
      if (row < size) matrix(col, row) = matrix(row, col);
    }
  };
  parallel_for(
      ceil_div(size, kSymmetrizeBlockSize), multiply_as_double(size, size, 8), [&](Index block) {
        const Index first = block * kSymmetrizeBlockSize;
        const Index end = std::min(size, first + kSymmetrizeBlockSize);
        for (Index row = first; row < vectorized_size; row += kSimdWidth) {
          for (Index col = first; col < std::min(end, row); col += kSimdWidth)
            update_tile(row, col);
        }
        for (Index col = first; col < end; ++col) {
          update_entries(col, col, std::min(vectorized_size, round_up(col + 1, kSimdWidth)));
          update_entries(col, std::max(col, vectorized_size), matrix.rows());
        }
      });
}

}  // namespace anchorpca
