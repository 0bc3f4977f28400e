#pragma once

#include "anchorpca/detail/types.hpp"
#include "kernels/simd.hpp"

namespace anchorpca {

// A symmetric tridiagonal matrix whose largest entries are of order one.
struct Tridiagonal {
  Vector diagonal;
  Vector subdiagonal;  // Entry i is at row i + 1 and column i; the last is zero.
  double norm;         // An upper bound on the spectral norm.

  Index size() const { return diagonal.size(); }
};

// matrix / scale = Q * tridiagonal * Q', where Q is a product of reflectors I - tau * u * u'.
struct TridiagonalReduction {
  Tridiagonal tridiagonal;
  SharedMatrix reflectors;
  Vector taus;

  // Overwrites `vectors` with Q * vectors.
  void apply_q(MatrixRef vectors) const;
};

TridiagonalReduction tridiagonalize(ConstMatrixRef matrix, double scale);

// Fills `values` with the eigenvalues in descending order, starting at index `first`.
void bisect_eigenvalues(const Tridiagonal& matrix, Index first, Eigen::Ref<Vector> values);

// Returns orthonormal eigenvectors for `values`, which must be the largest eigenvalues.
Matrix compute_tridiagonal_eigenvectors(const Tridiagonal& matrix, ConstVectorRef values);

// A row-major copy of `columns`, for SIMD across columns. The destructor writes it back.
class InterleavedColumns {
 public:
  explicit InterleavedColumns(MatrixRef columns)
      : columns_(columns),
        rows_(Matrix::Zero(round_up(columns.cols(), kSimdWidth), columns.rows())) {
    rows_.topRows(columns.cols()) = columns.transpose();
  }
  ~InterleavedColumns() { columns_ = rows_.topRows(columns_.cols()).transpose(); }
  InterleavedColumns(const InterleavedColumns&) = delete;
  InterleavedColumns& operator=(const InterleavedColumns&) = delete;

  double* data() { return rows_.data(); }
  Index get_vector_count() const { return rows_.rows() / kSimdWidth; }

 private:
  MatrixRef columns_;
  Matrix rows_;
};

}  // namespace anchorpca
