// Validation of a CSR or CSC matrix, and its conversion to SparseRows.

#include <algorithm>
#include <atomic>
#include <cmath>
#include <deque>
#include <mutex>
#include <numeric>
#include <span>
#include <string>

#include "anchorpca/detail/errors.hpp"
#include "anchorpca/parallel.hpp"
#include "data/row_blocks.hpp"
#include "data/sparse_blocks.hpp"
#include "kernels/simd.hpp"
#include "kernels/sparse_rows.hpp"
#include "runtime/memory.hpp"
#include "runtime/tuning.hpp"

namespace anchorpca {
namespace {

// The rows of a CSR matrix or the columns of a CSC matrix, here called slices.
template <class Value, class StoredIndex>
struct Slices {
  CompressedMatrix matrix;
  const Value* values = static_cast<const Value*>(matrix.values);
  const StoredIndex* indices = static_cast<const StoredIndex*>(matrix.indices);
  const StoredIndex* offsets = static_cast<const StoredIndex*>(matrix.offsets);
  Index count = matrix.is_row_major ? matrix.rows : matrix.cols;
  Index length = matrix.is_row_major ? matrix.cols : matrix.rows;

  Index get_begin(Index slice) const { return offsets[slice]; }
  Index get_end(Index slice) const {
    const auto* const sizes = static_cast<const StoredIndex*>(matrix.slice_sizes);
    return sizes != nullptr ? offsets[slice] + Index{sizes[slice]} : offsets[slice + 1];
  }
  Place locate(Index slice, Index index = -1) const {
    return matrix.is_row_major ? Place{.row = slice, .column = index}
                               : Place{.row = index, .column = slice};
  }
};

struct IndexOrder {
  bool is_sorted;
  bool has_duplicates;
};

template <class Value, class StoredIndex>
void check_offsets(const Slices<Value, StoredIndex>& slices) {
  for (Index i = 0; i < slices.count; ++i) {
    const Index begin = slices.get_begin(i);
    const Index end = slices.get_end(i);
    if (begin >= 0 && begin <= end && end <= slices.matrix.capacity) continue;
    throw InputFault("has a malformed indptr: the range from " + std::to_string(begin) + " to " +
                         std::to_string(end) + " is not within its " +
                         std::to_string(slices.matrix.capacity) + " stored values",
                     slices.locate(i));
  }
}

// Throws InputFault at the first invalid index or value of one slice.
template <class Value, class StoredIndex>
void check_slice(const Slices<Value, StoredIndex>& slices, Index slice) {
  for (Index t = slices.get_begin(slice); t < slices.get_end(slice); ++t) {
    const Index index = slices.indices[t];
    if (index < 0 || index >= slices.length) {
      throw InputFault("has malformed indices: indices[" + std::to_string(t) + "] is " +
                           std::to_string(index) + ", but must be from 0 to " +
                           std::to_string(slices.length - 1),
                       slices.locate(slice));
    }
    check_value(slices.values[t], slices.locate(slice, index));
  }
}

template <class Value, class StoredIndex>
IndexOrder check_entries(const Slices<Value, StoredIndex>& slices) {
  constexpr auto kLimit =
      static_cast<Value>(std::min<double>(kMaxAbsValue, std::numeric_limits<Value>::max()));
  const Index task_count =
      std::clamp<Index>(slices.matrix.capacity / kSparseBlockEntries, 1, 4 * Index{thread_count()});
  std::atomic<bool> is_sorted = true;
  std::atomic<bool> has_duplicates = false;
  parallel_for(task_count, multiply_as_double(slices.matrix.capacity, 16), [&](Index task) {
    std::vector<Index> last_slice_of_index;
    const Index end_slice = (task + 1) * slices.count / task_count;
    for (Index slice = task * slices.count / task_count; slice < end_slice; ++slice) {
      const Index size = slices.get_end(slice) - slices.get_begin(slice);
      if (size == 0) continue;
      const StoredIndex* const indices = slices.indices + slices.get_begin(slice);
      const Value* const values = slices.values + slices.get_begin(slice);
      // Without branches, so that the loop is vectorised.
      int is_regular =
          indices[0] >= 0 && indices[size - 1] < slices.length && std::abs(values[0]) <= kLimit;
      for (Index t = 1; t < size; ++t) {
        is_regular &= static_cast<int>(indices[t - 1] < indices[t]) &
                      static_cast<int>(std::abs(values[t]) <= kLimit);
      }
      if (is_regular != 0) continue;
      check_slice(slices, slice);
      if (last_slice_of_index.empty()) is_sorted = false;
      last_slice_of_index.resize(slices.length, -1);
      for (const Index index : std::span(indices, size)) {
        if (std::exchange(last_slice_of_index[index], slice) == slice) has_duplicates = true;
      }
    }
  });
  return {is_sorted, has_duplicates};
}

// The arrays of a converted block of rows.
template <class Value>
struct OwnedEntries {
  Eigen::VectorX<Value> values;
  Eigen::VectorX<std::int32_t> indices;

  explicit OwnedEntries(Index size) : values(size), indices(size) {}
};

// Returns the cumulative numbers of stored entries in the rows.
template <class Value, class StoredIndex>
std::vector<Index> count_row_entries(const Slices<Value, StoredIndex>& slices) {
  const Index row_count = slices.matrix.rows;
  std::vector<Index> starts(row_count + 1);
  if (slices.matrix.is_row_major) {
    for (Index row = 0; row < row_count; ++row)
      starts[row + 1] = starts[row] + slices.get_end(row) - slices.get_begin(row);
    return starts;
  }
  const Index size = slices.matrix.capacity;
  const Index task_count = std::clamp<Index>(size / (16 * (row_count + 1)), 1, thread_count());
  std::vector<std::vector<Index>> counts(task_count);
  parallel_for(task_count, multiply_as_double(size, 16), [&](Index task) {
    counts[task].resize(row_count);
    Index* const task_counts = counts[task].data();
    const Index end_column = (task + 1) * slices.count / task_count;
    for (Index column = task * slices.count / task_count; column < end_column; ++column) {
      const Index end = slices.get_end(column);
      for (Index t = slices.get_begin(column); t < end; ++t) ++task_counts[slices.indices[t]];
    }
  });
  for (Index row = 0; row < row_count; ++row) {
    starts[row + 1] = starts[row];
    for (const std::vector<Index>& task_counts : counts) starts[row + 1] += task_counts[row];
  }
  return starts;
}

// Sorted columns locate the block's rows by binary search. Other columns are scanned completely.
template <class Value, class StoredIndex>
void transpose_entries(const Slices<Value, StoredIndex>& columns, bool is_sorted,
                       const SparseRowBlock& block, OwnedEntries<Value>& target) {
  std::vector<Index> next_entries = block.row_starts;
  const Index first_row = block.first_row;
  const Index end_row = first_row + std::ssize(next_entries) - 1;
  Index* const cursors = next_entries.data();
  std::int32_t* const target_indices = target.indices.data();
  Value* const target_values = target.values.data();
  const StoredIndex* const indices = columns.indices;
  const Value* const values = columns.values;
  // The searches have no branches and precede the copies, so their cache misses overlap. Each may
  // stop one entry before the block.
  std::vector<Index> begins(columns.count);
  for (Index column = 0; column < columns.count; ++column) {
    Index begin = columns.get_begin(column);
    Index size = is_sorted ? columns.get_end(column) - begin : 0;
    for (; size > 1; size -= size / 2)
      begin += indices[begin + (size / 2)] < first_row ? size / 2 : 0;
    begins[column] = begin;
  }
  for (Index column = 0; column < columns.count; ++column) {
    const Index upcoming = begins[std::min(column + 4, columns.count - 1)];
    prefetch(indices + upcoming);
    prefetch(values + upcoming);
    const Index end = columns.get_end(column);
    for (Index t = begins[column]; t < end; ++t) {
      const Index row = indices[t];
      if (is_sorted && row >= end_row) break;
      if (row < first_row || row >= end_row) continue;
      const Index entry = cursors[row - first_row]++;
      target_values[entry] = values[t];
      target_indices[entry] = static_cast<std::int32_t>(column);
    }
  }
}

template <class Value, class StoredIndex>
void copy_entries(const Slices<Value, StoredIndex>& rows, const SparseRowBlock& block,
                  OwnedEntries<Value>& target) {
  for (Index row = block.first_row, size = 0; size < block.row_starts.back(); ++row) {
    for (Index t = rows.get_begin(row); t < rows.get_end(row); ++t, ++size) {
      target.indices[size] = static_cast<std::int32_t>(rows.indices[t]);
      target.values[size] = rows.values[t];
    }
  }
}

template <class Value>
void sum_duplicates(Index cols, std::vector<Index>& row_starts, OwnedEntries<Value>& entries) {
  std::vector<Index> entry_of_column(cols, -1);
  Index size = 0;
  for (Index row = 0, t = 0; row + 1 < std::ssize(row_starts); row_starts[++row] = size) {
    for (; t < row_starts[row + 1]; ++t) {
      Index& entry = entry_of_column[entries.indices[t]];
      if (entry >= row_starts[row]) {
        entries.values[entry] += entries.values[t];
        continue;
      }
      entry = size++;
      entries.indices[entry] = entries.indices[t];
      entries.values[entry] = entries.values[t];
    }
  }
}

// `row_starts` holds the cumulative entry counts of all rows.
template <class Value, class StoredIndex>
SparseRowBlock convert_rows(const Slices<Value, StoredIndex>& slices, IndexOrder order,
                            const Index* row_starts, RowSet rows) {
  SparseRowBlock block;
  block.first_row = rows.start;
  block.row_starts.assign(row_starts + rows.start, row_starts + rows.start + rows.count + 1);
  for (Index& start : block.row_starts) start -= row_starts[rows.start];
  const auto entries = std::make_shared<OwnedEntries<Value>>(block.row_starts.back());
  if (slices.matrix.is_row_major) {
    copy_entries(slices, block, *entries);
  } else {
    transpose_entries(slices, order.is_sorted, block, *entries);
  }
  if (order.has_duplicates) sum_duplicates(slices.matrix.cols, block.row_starts, *entries);
  block.values = entries->values.data();
  block.indices = entries->indices.data();
  block.is_float32 = std::is_same_v<Value, float>;
  block.owner = entries;
  return block;
}

// Converts blocks of rows on demand and keeps the most recent ones, so one pass over the rows needs
// bounded memory. A block that is converted kMaxBlockConversions times is kept permanently, which
// bounds the time of repeated passes. The contents of the cache affect no result.
class RowBlockCache {
 public:
  using Block = std::shared_ptr<const SparseRowBlock>;

  RowBlockCache(std::vector<RowSet> ranges, std::function<SparseRowBlock(RowSet)> convert,
                double double_count)
      : ranges_(std::move(ranges)),
        convert_(std::move(convert)),
        double_count_(double_count),
        slots_(ranges_.size()) {}

  Block load_block(Index row) {
    const Index index =
        std::ranges::upper_bound(ranges_, row, {}, &RowSet::start) - ranges_.begin() - 1;
    Slot& slot = slots_[index];
    const std::scoped_lock slot_lock(slot.mutex);
    Block block = slot.cached.lock();
    if (block != nullptr) return block;
    if (slot.conversion_count + 1 >= kMaxBlockConversions) return retain_block(index);
    slot.cached = block = std::make_shared<SparseRowBlock>(convert_(ranges_[index]));
    ++slot.conversion_count;
    const std::scoped_lock lock(mutex_);
    recent_blocks_.push_back(block);
    if (std::ssize(recent_blocks_) > recent_capacity_) recent_blocks_.pop_front();
    return block;
  }

  // Must not run concurrently with load_block.
  void retain_all_blocks() {
    parallel_for(std::ssize(slots_), 32 * double_count_, [&](Index i) { retain_block(i); });
  }

 private:
  struct Slot {
    std::mutex mutex;
    std::weak_ptr<const SparseRowBlock> cached;
    Block retained;
    Index conversion_count = 0;
  };

  Block retain_block(Index index) {
    {
      const std::scoped_lock lock(mutex_);
      if (!has_checked_memory_) require_memory(double_count_, "the rows of the sparse matrix");
      has_checked_memory_ = true;
    }
    Slot& slot = slots_[index];
    slot.cached = slot.retained = std::make_shared<SparseRowBlock>(convert_(ranges_[index]));
    return slot.retained;
  }

  std::vector<RowSet> ranges_;
  std::function<SparseRowBlock(RowSet)> convert_;
  double double_count_;  // The size of all blocks.
  std::vector<Slot> slots_;
  Index recent_capacity_ = Index{2} * thread_count();
  std::mutex mutex_;  // Guards the members below.
  std::deque<Block> recent_blocks_;
  bool has_checked_memory_ = false;
};

template <class Value, class StoredIndex>
Table make_typed_sparse_table(const CompressedMatrix& matrix) {
  const Slices<Value, StoredIndex> slices{matrix};
  check_offsets(slices);
  const IndexOrder order = check_entries(slices);
  const auto sparse = std::make_shared<SparseRows>();
  Table table{matrix.rows, matrix.cols, {}, sparse};
  sparse->values = matrix.values;
  sparse->indices = matrix.indices;
  sparse->is_float32 = matrix.is_float32;
  sparse->has_int64_indices = matrix.has_int64_indices;
  sparse->cols = matrix.cols;
  sparse->has_sorted_rows = order.is_sorted || !matrix.is_row_major;
  if (matrix.is_row_major && matrix.slice_sizes == nullptr && !order.has_duplicates) {
    sparse->row_starts.assign(slices.offsets, slices.offsets + matrix.rows + 1);
    return table;
  }
  sparse->row_starts = count_row_entries(slices);
  const Index size = sparse->row_starts.back();
  // Every block of unsorted CSC scans all entries, so there is only one per thread.
  const Index block_entries = matrix.is_row_major || order.is_sorted
                                  ? compute_transposition_entries(matrix.cols)
                                  : ceil_div(size + matrix.rows, thread_count());
  const auto cache = std::make_shared<RowBlockCache>(
      split_sparse_rows(table, {0, matrix.rows}, block_entries),
      [slices, order, row_starts = sparse->row_starts.data()](RowSet rows) {
        return convert_rows(slices, order, row_starts, rows);
      },
      to_double(size) * (sizeof(Value) + 4) / 8);
  sparse->load_block = [cache](Index row) { return cache->load_block(row); };
  if (matrix.is_row_major || !order.is_sorted) {
    cache->retain_all_blocks();
    return table;
  }
  for (Index column = 0; column < matrix.cols; ++column) {
    sparse->column_begins.push_back(slices.get_begin(column));
    sparse->column_ends.push_back(slices.get_end(column));
  }
  return table;
}

template <class Value>
Table make_typed_sparse_table(const CompressedMatrix& matrix) {
  return matrix.has_int64_indices ? make_typed_sparse_table<Value, std::int64_t>(matrix)
                                  : make_typed_sparse_table<Value, std::int32_t>(matrix);
}

}  // namespace

Table make_sparse_table(const CompressedMatrix& matrix) {
  if (std::max(matrix.rows, matrix.cols) >= std::numeric_limits<std::int32_t>::max()) {
    throw std::invalid_argument(
        "A sparse matrix must have fewer than 2**31 - 1 rows and columns, got " +
        std::to_string(matrix.rows) + " x " + std::to_string(matrix.cols) + ".");
  }
  return matrix.is_float32 ? make_typed_sparse_table<float>(matrix)
                           : make_typed_sparse_table<double>(matrix);
}

}  // namespace anchorpca
