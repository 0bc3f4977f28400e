#pragma once

#include "anchorpca/detail/table.hpp"
#include "anchorpca/detail/types.hpp"

namespace anchorpca {

// A view of any Eigen matrix, vector, block or transpose of doubles. Strides are in elements.
struct Operand {
  const double* data;
  Index rows;
  Index cols;
  Index row_stride;
  Index col_stride;

  template <class Dense>
  Operand(const Dense& matrix)
      : data(matrix.data()),
        rows(matrix.rows()),
        cols(matrix.cols()),
        row_stride(matrix.rowStride()),
        col_stride(matrix.colStride()) {}
};

// Large products are parallel, and bit-identical at any thread count. `right` is read in place and
// `left` is packed, so pass the larger operand as `right`.
Matrix multiply(const Operand& left, const Operand& right);
void multiply_into(MatrixRef result, const Operand& left, const Operand& right);
void multiply_add(MatrixRef result, const Operand& left, const Operand& right, double alpha = 1);

// Adds alpha * rows' * rows to the lower triangle of `sum`, which may have fewer columns than
// rows. Entries just above the diagonal are overwritten; copy_lower_to_upper completes the matrix.
void syrk_lower(MatrixRef sum, const Table& rows, double alpha = 1);
void copy_lower_to_upper(MatrixRef matrix);

// rows' * rows.
Matrix compute_gram(const Table& rows);

}  // namespace anchorpca
