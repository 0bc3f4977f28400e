#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <vector>

#include "anchorpca/detail/types.hpp"

namespace anchorpca {

// Floating-point values are read fastest; the others are converted one by one.
enum class ValueType : std::uint8_t {
  kFloat64,
  kFloat32,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kUInt8,
  kUInt16,
  kUInt32,
  kUInt64
};

// Adjacent columns that share one buffer. Strides are in bytes.
struct ColumnBlock {
  const std::byte* data;
  Index cols;
  Index row_stride;
  Index col_stride;
  ValueType type = ValueType::kFloat64;
};

struct SparseRows;

// A view of the caller's rows in any layout: one dense or sparse matrix, the columns of a data
// frame, or X followed by y.
struct Table {
  Index rows = 0;
  Index cols = 0;
  std::vector<ColumnBlock> blocks;
  std::shared_ptr<const SparseRows> sparse{};  // If set, its columns precede those of `blocks`.
  Index sparse_column_offset = 0;              // The columns that a slice of a sparse table skips.
  // Null, or the frequency of each row: 2 equals a repeated row and 0 a removed one.
  const double* weights = nullptr;

  double get_weight(Index row) const { return weights != nullptr ? weights[row] : 1; }
  double get_root_weight(Index row) const {
    return weights != nullptr ? std::sqrt(weights[row]) : 1;
  }
  // Views `count` weights. Throws InputFault unless there is one per row, from 0 to kMaxAbsValue.
  void set_weights(const double* values, Index count);
  // The same for an Eigen vector or map, which must outlive the table.
  template <class Dense>
  void set_weights(const Dense& vector) {
    static_assert(Dense::IsVectorAtCompileTime && Dense::InnerStrideAtCompileTime == 1);
    set_weights(vector.data(), vector.size());
  }

  void append(const ColumnBlock& block) {
    if (block.cols == 0) return;
    blocks.push_back(block);
    cols += block.cols;
  }
  // `right` must be dense.
  void append(const Table& right) {
    for (const ColumnBlock& block : right.blocks) append(block);
  }
  // Returns an upper bound on the relative rounding error of each column's type.
  Vector get_column_epsilons() const;
};

// The arrays of a CSR or CSC matrix of float or double values and 32-bit or 64-bit indices.
struct CompressedMatrix {
  Index rows;
  Index cols;
  bool is_row_major;
  bool is_float32;
  bool has_int64_indices;
  const void* values;
  const void* indices;
  const void* offsets;                // The first entry of each row of CSR or column of CSC.
  Index capacity;                     // The length of `values` and of `indices`.
  const void* slice_sizes = nullptr;  // If null, each row or column ends where the next begins.
};

// Throws InputFault at an invalid offset, index or value. The table views the arrays, which must
// outlive it.
Table make_sparse_table(const CompressedMatrix& matrix);

// Views a float or double Eigen sparse matrix or map, one observation per row.
template <class Sparse>
  requires requires(const Sparse& matrix) { matrix.outerIndexPtr(); }
Table table_of(const Sparse& matrix) {
  using Scalar = typename Sparse::Scalar;
  constexpr std::size_t kIndexSize = sizeof(typename Sparse::StorageIndex);
  static_assert(std::is_same_v<Scalar, double> || std::is_same_v<Scalar, float>);
  static_assert(kIndexSize == 4 || kIndexSize == 8);
  return make_sparse_table({matrix.rows(), matrix.cols(), Sparse::IsRowMajor,
                            std::is_same_v<Scalar, float>, kIndexSize == 8, matrix.valuePtr(),
                            matrix.innerIndexPtr(), matrix.outerIndexPtr(),
                            matrix.outerIndexPtr()[matrix.outerSize()], matrix.innerNonZeroPtr()});
}

// Views a float or double Eigen matrix, block or transpose, one observation per row.
template <class Dense>
Table table_of(const Dense& matrix) {
  using Scalar = typename Dense::Scalar;
  static_assert(std::is_same_v<Scalar, double> || std::is_same_v<Scalar, float>);
  constexpr Index kSize = sizeof(Scalar);
  Table table{matrix.rows(), 0, {}};
  table.append({reinterpret_cast<const std::byte*>(matrix.data()), matrix.cols(),
                matrix.rowStride() * kSize, matrix.colStride() * kSize,
                std::is_same_v<Scalar, float> ? ValueType::kFloat32 : ValueType::kFloat64});
  return table;
}

// `count` rows from `start`: consecutive ones, or those at the ascending offsets in `row_offsets`.
struct RowSet {
  Index start = 0;
  Index count = 0;
  const std::uint32_t* row_offsets = nullptr;

  Index operator[](Index i) const { return start + (row_offsets != nullptr ? row_offsets[i] : i); }
  // Returns up to `max_count` rows, from index `first` of this set on.
  RowSet slice(Index first, Index max_count) const {
    const Index size = std::max<Index>(0, std::min(max_count, count - first));
    if (size == 0) return {};
    return row_offsets != nullptr ? RowSet{start, size, row_offsets + first}
                                  : RowSet{start + first, size};
  }
};

// Larger magnitudes are invalid, because sums of their squares would overflow.
inline constexpr double kMaxAbsValue = 1e150;

}  // namespace anchorpca
