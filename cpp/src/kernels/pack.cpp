#include "kernels/pack.hpp"

#include <algorithm>
#include <cstdlib>

#include "kernels/sparse_pack.hpp"
#include "kernels/sparse_rows.hpp"
#include "kernels/strided_loader.hpp"
#include "runtime/tuning.hpp"

namespace anchorpca {
namespace {

template <class Scalar>
ANCHORPCA_INLINE const Scalar* cast_address(const std::byte* address) {
  return reinterpret_cast<const Scalar*>(address);
}

// Subtracts the shift from tiles of kSimdWidth rows and columns, and stores them in the panel.
template <class Packed>
struct TileWriter {
  BasicPanel<Packed> panel;
  const double* shift = nullptr;
  double* sums = nullptr;
  double* max_abs = nullptr;
  double* sums_of_squares = nullptr;
  const double* root_weights = nullptr;

  // Returns the writer whose row 0 is row `first` of this one.
  TileWriter skip_rows(Index first) const {
    TileWriter result = *this;
    result.panel.data += first * panel.row_stride;
    if (root_weights != nullptr) result.root_weights += first;
    return result;
  }

  ANCHORPCA_INLINE void write(const SimdTile& tile, Index row, Index count, Index group) const {
    const Index col = group * kSimdWidth;
    Packed* const output = panel.get_address(row, col);
    const Index row_stride = panel.row_stride;
    if (shift == nullptr) {
      unroll<kSimdWidth>([&](Index i) ANCHORPCA_INLINE_LAMBDA {
        if (i < count) tile[i].store(output + (i * row_stride));
      });
      return;
    }
    const SimdVector center = SimdVector::load(shift + col);
    SimdVector total = SimdVector::broadcast(0);
    SimdVector squares = total;
    SimdVector magnitude = total;
    const auto store_row = [&](Index i, SimdVector value) ANCHORPCA_INLINE_LAMBDA {
      value.store(output + (i * row_stride));
      squares = fma(value, value, squares);
      magnitude = i == 0 ? abs(value) : max(magnitude, abs(value));
    };
    if (root_weights == nullptr) {
      unroll<kSimdWidth>([&](Index i) ANCHORPCA_INLINE_LAMBDA {
        if (i >= count) return;
        const SimdVector value = tile[i] - center;
        store_row(i, value);
        total = i == 0 ? value : total + value;
      });
    } else {
      unroll<kSimdWidth>([&](Index i) ANCHORPCA_INLINE_LAMBDA {
        if (i >= count) return;
        const SimdVector root = SimdVector::broadcast(root_weights[row + i]);
        const SimdVector value = (tile[i] - center) * root;
        store_row(i, value);
        total = fma(value, root, total);
      });
    }
    (SimdVector::load(sums + col) + total).store(sums + col);
    max(SimdVector::load(max_abs + col), magnitude).store(max_abs + col);
    if constexpr (std::is_same_v<Packed, float>)
      (SimdVector::load(sums_of_squares + col) + squares).store(sums_of_squares + col);
  }
};

template <class Loader>
Index get_element_stride(const Loader& /*loader*/) {
  return 1;
}
Index get_element_stride(const StridedLoader& loader) { return loader.stride; }

// Packs groups of columns row by row.
template <class Scalar, class Loader, class Packed>
void pack_row_major(const std::byte* origin, Index row_stride, RowSet rows, Index first_group,
                    Index group_count, Loader loader, TileWriter<Packed> writer) {
  const Index group_stride = kSimdWidth * get_element_stride(loader);
  const auto pack_tiles = [&](Index row, Index count) ANCHORPCA_INLINE_LAMBDA {
    std::array<const Scalar*, kSimdWidth> input;
    unroll<kSimdWidth>([&](Index i) ANCHORPCA_INLINE_LAMBDA {
      input[i] = cast_address<Scalar>(origin + (rows[row + std::min(i, count - 1)] * row_stride));
    });
    for (Index group = 0; group < group_count; ++group) {
      SimdTile tile;
      unroll<kSimdWidth>([&](Index i) ANCHORPCA_INLINE_LAMBDA {
        tile[i] = loader.load(input[i] + (group * group_stride));
      });
      writer.write(tile, row, count, first_group + group);
    }
  };
  Index row = 0;
  // The hardware prefetcher covers consecutive rows, but not gathered ones.
  const Index prefetch_bytes = rows.row_offsets != nullptr && group_count <= 64 / kSimdWidth
                                   ? group_count * group_stride * Index{sizeof(Scalar)}
                                   : -1;
  for (; row + kSimdWidth <= rows.count; row += kSimdWidth) {
    for (Index i = row + kSimdWidth;
         prefetch_bytes > 0 && i < std::min(rows.count, row + (2 * kSimdWidth)); ++i) {
      const std::byte* const next = origin + (rows[i] * row_stride);
      for (Index offset = 0; offset <= prefetch_bytes; offset += kCacheLine)
        prefetch<1>(next + offset);
    }
    pack_tiles(row, kSimdWidth);
  }
  if (row < rows.count) pack_tiles(row, rows.count - row);
}

// Up to kSimdWidth columns, each as its own block.
struct ColumnGroup {
  std::array<ColumnBlock, kSimdWidth> columns;
  Index width;

  bool are_columns_contiguous(ValueType type) const {
    const Index size = get_value_size(columns[0]);
    return std::all_of(columns.begin(), columns.begin() + width, [&](const ColumnBlock& column) {
      return column.type == type && column.row_stride == size;
    });
  }
};

// Packs a group of contiguous columns. Returns the number of rows packed.
template <class Scalar, class Packed>
Index pack_column_major(const ColumnGroup& source, RowSet rows, Index group,
                        TileWriter<Packed> writer) {
  std::array<const Scalar*, kSimdWidth> input;
  const Index width = source.width;
  unroll<kSimdWidth>([&](Index j) ANCHORPCA_INLINE_LAMBDA {
    input[j] = cast_address<Scalar>(source.columns[std::min(j, width - 1)].data) + rows.start;
  });
  Index row = 0;
  for (; row + kSimdWidth <= rows.count; row += kSimdWidth) {
    SimdTile tile;
    unroll<kSimdWidth>([&](Index j) ANCHORPCA_INLINE_LAMBDA {
      tile[j] = j < width ? SimdVector::load(input[j] + row) : SimdVector::broadcast(0);
    });
    transpose(tile);
    writer.write(tile, row, kSimdWidth, group);
  }
  return row;
}

template <class Scalar>
void copy_column(const ColumnBlock& column, RowSet rows, double* output, Index output_stride) {
  const std::byte* const input = column.data + (rows.start * column.row_stride);
  const Index stride = column.row_stride;
  if (rows.row_offsets != nullptr) {
    for (Index i = 0; i < rows.count; ++i) {
      output[i * output_stride] =
          static_cast<double>(*cast_address<Scalar>(input + (rows.row_offsets[i] * stride)));
    }
  } else {
    for (Index i = 0; i < rows.count; ++i)
      output[i * output_stride] = static_cast<double>(*cast_address<Scalar>(input + (i * stride)));
  }
}

// Packs a group of any layout and type, from row `first` on, through a buffer of doubles.
template <class Packed>
void pack_strided(const ColumnGroup& source, RowSet rows, Index first, Index group,
                  TileWriter<Packed> writer) {
  constexpr Index kBufferRows = 128;
  alignas(kCacheLine) std::array<double, kBufferRows * kSimdWidth> buffer;
  for (; first < rows.count; first += kBufferRows) {
    const RowSet chunk = rows.slice(first, kBufferRows);
    if (source.width < kSimdWidth) std::fill_n(buffer.begin(), chunk.count * kSimdWidth, 0.0);
    for (Index j = 0; j < source.width; ++j) {
      const ColumnBlock& column = source.columns[j];
      dispatch_value_type(column.type, [&]<class Scalar>(Scalar) {
        copy_column<Scalar>(column, chunk, &buffer[j], kSimdWidth);
      });
    }
    pack_row_major<double>(reinterpret_cast<const std::byte*>(buffer.data()),
                           kSimdWidth * Index{sizeof(double)}, {0, chunk.count}, group, 1,
                           FullMask(), writer.skip_rows(first));
  }
}

// Writes `count` cache-line addresses, rounded up to a multiple of kSimdWidth.
ANCHORPCA_INLINE void write_line_addresses(std::uintptr_t* out, const std::byte* start,
                                           Index count) {
  auto address = reinterpret_cast<std::uintptr_t>(start);
  for (Index i = 0; i < count; i += kSimdWidth, address += kSimdWidth * kCacheLine) {
    for (Index j = 0; j < kSimdWidth; ++j) out[i + j] = address + (j * kCacheLine);
  }
}

// Iterates over the columns of a table across its blocks.
class ColumnCursor {
 public:
  explicit ColumnCursor(const Table& table) : block_(table.blocks.data()) {}

  // Returns the columns from `col` to the end of its block. `col` must not decrease between calls.
  ColumnBlock seek_column(Index col) {
    while (col >= start_ + block_->cols) start_ += (block_++)->cols;
    const Index offset = col - start_;
    return {block_->data + (offset * block_->col_stride), block_->cols - offset, block_->row_stride,
            block_->col_stride, block_->type};
  }

 private:
  const ColumnBlock* block_;
  Index start_ = 0;
};

template <class Scalar>
void pack_column_groups(const Table& table, RowSet rows, Index first_group, Index group_count,
                        const TileWriter<Scalar>& writer) {
  const Index end = std::min(first_group + group_count, ceil_div(table.cols, kSimdWidth));
  ColumnCursor cursor(table);
  for (Index group = first_group; group < end;) {
    const ColumnBlock block = cursor.seek_column(group * kSimdWidth);
    const bool is_float32 = block.type == ValueType::kFloat32;
    const bool is_floating = is_float32 || block.type == ValueType::kFloat64;
    const bool is_last = (group * kSimdWidth) + block.cols == table.cols;
    const Index size = get_value_size(block);
    const bool is_contiguous = block.col_stride == size;
    const bool is_strided_row_major =
        block.col_stride % size == 0 && std::abs(block.col_stride) < std::abs(block.row_stride);
    if (is_floating && (block.cols >= kSimdWidth ? is_contiguous || is_strided_row_major
                                                 : is_contiguous && is_last)) {
      const Index run_length = std::clamp<Index>(block.cols / kSimdWidth, 1, end - group);
      const auto pack = [&]<class Loader>(Loader loader) {
        (is_float32 ? pack_row_major<float, Loader, Scalar>
                    : pack_row_major<double, Loader, Scalar>)(block.data, block.row_stride, rows,
                                                              group, run_length, loader, writer);
      };
      if (!is_contiguous) {
        pack(StridedLoader{block.col_stride / size});
      } else if (block.cols >= kSimdWidth) {
        pack(FullMask());
      } else {
        pack(TailMask(block.cols));
      }
      group += run_length;
      continue;
    }
    ColumnGroup source;
    source.width = std::min(kSimdWidth, table.cols - (group * kSimdWidth));
    for (Index j = 0; j < source.width; ++j)
      source.columns[j] = cursor.seek_column((group * kSimdWidth) + j);
    Index packed_row_count = 0;
    if (is_floating && rows.row_offsets == nullptr && source.are_columns_contiguous(block.type)) {
      packed_row_count =
          (is_float32 ? pack_column_major<float, Scalar>
                      : pack_column_major<double, Scalar>)(source, rows, group, writer);
    }
    pack_strided(source, rows, packed_row_count, group, writer);
    ++group;
  }
}

}  // namespace

Table slice_columns(const Table& table, Index first, Index count) {
  if (table.sparse != nullptr)
    return {table.rows, count, table.blocks, table.sparse, table.sparse_column_offset + first};
  Table result{table.rows, 0, {}};
  ColumnCursor cursor(table);
  while (result.cols < count) {
    ColumnBlock block = cursor.seek_column(first + result.cols);
    block.cols = std::min(block.cols, count - result.cols);
    result.append(block);
  }
  return result;
}

bool has_float32_values(const Table& table, Index column_count) {
  if (table.sparse != nullptr) return table.sparse->is_float32;
  return std::ranges::all_of(
      slice_columns(table, 0, column_count).blocks, [](const ColumnBlock& block) {
        return block.type == ValueType::kFloat32 || get_value_size(block) <= 2;
      });
}

template <class Scalar>
void pack_rows(const Table& table, RowSet rows, BasicPanel<Scalar> panel,
               ColumnShiftStatistics* statistics, Index first_group, Index group_count,
               const double* root_weights) {
  TileWriter<Scalar> writer{panel};
  if (statistics != nullptr) {
    writer = {panel,
              statistics->shift().data(),
              statistics->sums().data(),
              statistics->max_abs().data(),
              statistics->sums_of_squares().data(),
              root_weights};
  }
  if (table.sparse == nullptr)
    return pack_column_groups(table, rows, first_group, group_count, writer);
  const Index first_column = first_group * kSimdWidth;
  const Index end_column = std::min(table.cols, first_column + (group_count * kSimdWidth));
  const Index step = round_up(ceil_div(2048, end_column - first_column), kSimdWidth);
  Matrix buffer;
  for (Index first = 0; first < rows.count; first += step) {
    const Table expanded =
        expand_sparse_rows(table, rows.slice(first, step), first_column, end_column, buffer);
    pack_column_groups(expanded, {0, expanded.rows}, first_group, group_count,
                       writer.skip_rows(first));
  }
}

template void pack_rows(const Table&, RowSet, BasicPanel<float>, ColumnShiftStatistics*, Index,
                        Index, const double*);
template void pack_rows(const Table&, RowSet, BasicPanel<double>, ColumnShiftStatistics*, Index,
                        Index, const double*);

bool ColumnShiftStatistics::are_values_in_float32_range() const {
  return std::ranges::all_of(storage_.col(2), is_in_float32_range);
}

bool ColumnShiftStatistics::are_values_in_range() const {
  SimdVector magnitude = SimdVector::broadcast(0);
  SimdVector nan_if_not_finite = magnitude;
  for (Index i = 0; i < storage_.rows(); i += kSimdWidth) {
    magnitude =
        max(magnitude, abs(SimdVector::load(&storage_(i, 0))) + SimdVector::load(&storage_(i, 2)));
    nan_if_not_finite =
        fma(SimdVector::load(&storage_(i, 1)), SimdVector::broadcast(0), nan_if_not_finite);
  }
  return sum(magnitude + nan_if_not_finite) <= kMaxAbsValue;
}

void PrefetchQueue::enqueue_rows(const Table& table, RowSet rows) {
  const Index capacity = std::min(kMaxPrefetchLines, rows.count * ((table.cols / 4) + 2));
  if (std::ssize(lines_) < capacity + kSimdWidth) lines_.resize(capacity + kSimdWidth);
  std::uintptr_t* out = lines_.data();
  const std::uintptr_t* const buffer_end = out + capacity;
  const auto add_range = [&](const std::byte* start, Index bytes) {
    const auto misalignment =
        static_cast<Index>(reinterpret_cast<std::uintptr_t>(start) % kCacheLine);
    const Index count =
        std::min<Index>(ceil_div(bytes + misalignment, kCacheLine), buffer_end - out);
    write_line_addresses(out, start, count);
    out += count;
  };
  for (const ColumnBlock& block : table.blocks) {
    if (out == buffer_end) break;  // Also when there are no rows.
    const Index size = get_value_size(block);
    const Index row_bytes = block.cols * size;
    const std::byte* const first = block.data + (rows[0] * block.row_stride);
    if (block.row_stride == size) {
      const Index span = rows[rows.count - 1] - rows[0] + 1;
      for (Index j = 0; j < block.cols; ++j) add_range(first + (j * block.col_stride), span * size);
    } else if (block.col_stride != size) {
      continue;
    } else if (rows.row_offsets == nullptr && block.row_stride == row_bytes) {
      add_range(first, rows.count * row_bytes);
    } else {
      // This line count covers a row at any alignment.
      const Index line_count = ceil_div(row_bytes, kCacheLine) + 1;
      const Index count = std::min(rows.count, (buffer_end - out) / line_count);
      for (Index i = 0; i < count; ++i, out += line_count) {
        const std::byte* const start = block.data + (rows[i] * block.row_stride);
        write_line_addresses(out, start, line_count);
        out[line_count - 1] = reinterpret_cast<std::uintptr_t>(start) + row_bytes - 1;
      }
    }
  }
  next = lines_.data();
  end = out;
}

}  // namespace anchorpca
