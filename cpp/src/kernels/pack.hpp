#pragma once

#include <algorithm>
#include <vector>

#include "anchorpca/detail/table.hpp"
#include "kernels/simd.hpp"

namespace anchorpca {

// Returns a view of `count` columns from `first` on.
Table slice_columns(const Table& table, Index first, Index count);

// Calls `body` with a value of the C++ type that corresponds to `type`.
template <class Body>
auto dispatch_value_type(ValueType type, const Body& body) {
  switch (type) {
    case ValueType::kFloat32:
      return body(float{});
    case ValueType::kInt8:
      return body(std::int8_t{});
    case ValueType::kInt16:
      return body(std::int16_t{});
    case ValueType::kInt32:
      return body(std::int32_t{});
    case ValueType::kInt64:
      return body(std::int64_t{});
    case ValueType::kUInt8:
      return body(std::uint8_t{});
    case ValueType::kUInt16:
      return body(std::uint16_t{});
    case ValueType::kUInt32:
      return body(std::uint32_t{});
    case ValueType::kUInt64:
      return body(std::uint64_t{});
    default:
      return body(double{});
  }
}

inline Index get_value_size(const ColumnBlock& block) {
  return dispatch_value_type(block.type, [](auto value) { return Index{sizeof(value)}; });
}

inline double read_value(const ColumnBlock& block, Index row, Index col) {
  const std::byte* address = block.data + (row * block.row_stride) + (col * block.col_stride);
  return dispatch_value_type(block.type, [&]<class Scalar>(Scalar) {
    return static_cast<double>(*reinterpret_cast<const Scalar*>(address));
  });
}

// Returns whether the first `column_count` columns have types that float32 represents exactly.
bool has_float32_values(const Table& table, Index column_count);

// The destination of packed rows. A micropanel holds one SIMD vector of columns.
template <class Scalar>
struct BasicPanel {
  Scalar* data;
  Index micropanel_stride;
  Index row_stride;

  Scalar* get_address(Index row, Index col) const {
    constexpr auto kWidth = static_cast<std::size_t>(kSimdWidthOf<Scalar>);
    const auto index = static_cast<std::size_t>(col);
    return data + (static_cast<Index>(index / kWidth) * micropanel_stride) + (row * row_stride) +
           static_cast<Index>(index % kWidth);
  }
};
using Panel = BasicPanel<double>;

// Owns micropanels of `k` rows for `column_count` columns.
template <class Scalar>
class PanelBuffer {
 public:
  PanelBuffer(Index k, Index column_count)
      // Two rows of padding avoid cache-set conflicts between micropanels.
      : storage_((k + 2) * kSimdWidth, ceil_div(column_count, kSimdWidthOf<Scalar>)),
        panel_{reinterpret_cast<Scalar*>(storage_.mutable_view().data()),
               (k + 2) * kSimdWidthOf<Scalar>, kSimdWidthOf<Scalar>} {
    // pack_rows pads only to a multiple of kSimdWidth.
    if (round_up(column_count, kSimdWidth) % kSimdWidthOf<Scalar> != 0)
      std::fill_n(panel_.get_address(0, (storage_.cols() - 1) * kSimdWidthOf<Scalar>),
                  panel_.micropanel_stride, Scalar{0});
  }
  const BasicPanel<Scalar>& get_panel() const { return panel_; }

 private:
  SharedMatrix storage_;
  BasicPanel<Scalar> panel_;
};

// The shift that packing subtracts from each column, and statistics of the shifted values.
class ColumnShiftStatistics {
 public:
  explicit ColumnShiftStatistics(Index cols)
      : cols_(cols), storage_(Matrix::Zero(round_up(cols, kSimdWidth), 4)) {}

  auto shift() { return storage_.col(0).head(cols_); }
  auto sums() { return storage_.col(1).head(cols_); }
  auto max_abs() { return storage_.col(2).head(cols_); }
  // Accumulated only by packing to float32, from the values before rounding.
  auto sums_of_squares() { return storage_.col(3).head(cols_); }

  // False if a value that was packed may be NaN or exceed kMaxAbsValue in magnitude.
  bool are_values_in_range() const;
  // False if float32 sums of products of the shifted values may overflow or underflow.
  bool are_values_in_float32_range() const;

 private:
  Index cols_;
  Matrix storage_;
};

// Returns whether `magnitude` is 0, or a sum of kGemmKC of its squares is far from float32's
// limits.
inline bool is_in_float32_range(double magnitude) {
  return magnitude == 0 || (magnitude >= 1e-15 && magnitude <= 1e17);
}

inline constexpr Index kAllMicropanels = std::numeric_limits<Index>::max() / (4 * kSimdWidth);

// Copies rows of any layout and type into `panel`, minus the shift unless `statistics` is null.
// Columns are counted in groups of kSimdWidth, the last padded with zeros. Only `group_count`
// groups from `first_group` on are packed, and the first is stored at column `first_group *
// kSimdWidth`. The table's weights are not read. If `root_weights` and `statistics` are both set,
// shifted row i is multiplied by root_weights[i], and the statistics are the weighted sums and the
// largest packed magnitudes.
template <class Scalar = double>
void pack_rows(const Table& table, RowSet rows, BasicPanel<Scalar> panel,
               ColumnShiftStatistics* statistics, Index first_group = 0,
               Index group_count = kAllMicropanels, const double* root_weights = nullptr);

// Cache-line addresses of the next row block. The microkernel prefetches one per iteration of its
// k loop, which overlaps memory latency with FMA execution.
class PrefetchQueue {
 public:
  void enqueue_rows(const Table& table, RowSet rows);

  const std::uintptr_t* next = nullptr;
  const std::uintptr_t* end = nullptr;

 private:
  std::vector<std::uintptr_t> lines_;
};

}  // namespace anchorpca
