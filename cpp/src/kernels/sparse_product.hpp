#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/sparse_pack.hpp"

namespace anchorpca {

// The dense operands of the sparse products have one column per feature, so that a stored entry
// reads adjacent values, and a row count from this function.
template <class Scalar>
constexpr Index pad_sparse_operand_rows(Index count) {
  // At most 32 bytes, which is one block of the Lanczos iteration.
  return round_up(
      count, std::min<Index>(Eigen::internal::packet_traits<Scalar>::size, 32 / sizeof(Scalar)));
}

// Sets column i of `scores` to weights * (row i) - offset.
template <class Scalar>
void multiply_sparse_rows(const PackedSparseRows& rows, const Eigen::MatrixX<Scalar>& weights,
                          const Eigen::VectorX<Scalar>& offset, Eigen::MatrixX<Scalar>& scores);

// Returns zeros with the shape that multiply_sparse_normal needs for `weights`.
Matrix make_zero_products(const Matrix& weights);

// For each row x, with z = weights * x - offset, adds z * [x', 1] to `products`.
void multiply_sparse_normal(const PackedSparseRows& rows, const Matrix& weights,
                            const Vector& offset, Matrix& products);

// For each row x, with z the corresponding column of `scores`, adds z * x' to `products`.
void add_sparse_outer_products(const PackedSparseRows& rows, ConstMatrixRef scores,
                               Matrix& products);

// A block of rows with sorted indices, and for each column the positions of its entries.
class IndexedSparseRows {
 public:
  void assign(const Table& table, RowSet rows, const SparseCentering& centering);

  // Adds column `column` of the lower triangle of X' * X to `sum`.
  void add_scatter_column(Index column, double* sum) const;

 private:
  struct Position {
    std::uint32_t entry;
    std::uint32_t row_end;
  };

  PackedSparseRows rows_;
  std::vector<std::uint32_t> column_starts_;
  std::vector<Position> positions_;
  std::vector<double> column_values_;
};

}  // namespace anchorpca
