#pragma once

#include <span>
#include <vector>

#include "anchorpca/detail/splines.hpp"
#include "anchorpca/detail/table.hpp"
#include "kernels/simd.hpp"

namespace anchorpca::additive {

// Returns the element count of a row block that stays in the L2 cache during the loop over curves.
inline Index compute_block_size(Index rows, Index cols) {
  const Index max_rows = std::clamp<Index>(65536 / compute_leading_dimension(cols), 32, 512);
  const Index blocks = std::max<Index>(1, ceil_div(rows, max_rows));
  return ceil_div(rows, blocks) *
         compute_leading_dimension(cols);  // Equal blocks; a short one is slow.
}

// Equal row ranges for a parallel loop. The boundaries do not depend on the thread count.
struct RowPartition {
  RowPartition(const Table& table, Index min_rows) : rows(table.rows), count(1) {
    while (count < 64 && rows >= 2 * count * min_rows) count *= 2;
  }
  RowSet operator[](Index i) const {
    return {i * rows / count, ((i + 1) * rows / count) - (i * rows / count)};
  }

  Index rows;
  Index count;
};

// A kernel holds 4 x kRegisterBlockSize accumulators in registers.
inline constexpr Index kRegisterBlockSize = kSimdWidth >= 8 ? 4 : 2;

// A block's rows, grouped by the knot interval of one latent. The rows of a group use the same four
// coefficient vectors, so a kernel loads those once.
class IntervalGroups {
 public:
  // `get_interval` is called twice per row, so it should be cheap.
  template <class IntervalOf>
  void assign(Index rows, Index intervals, const IntervalOf& get_interval) {
    starts_.assign(intervals + 2, 0);
    rows_.resize(rows);
    for (Index i = 0; i < rows; ++i) ++starts_[get_interval(i) + 2];
    for (Index i = 2; i < intervals + 2; ++i) starts_[i] += starts_[i - 1];
    for (Index i = 0; i < rows; ++i) rows_[starts_[get_interval(i) + 1]++] = i;
  }

  std::span<const Index> get_rows(Index interval) const {
    return {rows_.data() + starts_[interval], rows_.data() + starts_[interval + 1]};
  }

 private:
  std::vector<Index> starts_;
  std::vector<Index> rows_;
};

}  // namespace anchorpca::additive
