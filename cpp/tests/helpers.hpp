#pragma once

// Random inputs, comparisons, and naive implementations that share no code with the core.

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>

#include "anchorpca/detail/types.hpp"
#include "runtime/random.hpp"

namespace anchorpca::tests {

inline Matrix make_normal_matrix(Random& random, Index rows, Index cols) {
  Matrix result(rows, cols);
  for (Index i = 0; i < result.size(); ++i) result(i) = random.draw_normal();
  return result;
}

// The criterion of numpy.testing.assert_allclose. False for NaN and for different shapes.
inline bool is_close(const Matrix& actual, const Matrix& expected, double atol, double rtol = 0) {
  if (actual.rows() != expected.rows() || actual.cols() != expected.cols()) return false;
  for (Index i = 0; i < actual.size(); ++i) {
    if (std::abs(actual(i) - expected(i)) <= atol + (rtol * std::abs(expected(i)))) continue;
    MESSAGE("Entry ", i, " is ", actual(i), " and differs by ", actual(i) - expected(i));
    return false;
  }
  return true;
}

inline Matrix multiply_naively(const Matrix& left, const Matrix& right) {
  Matrix result = Matrix::Zero(left.rows(), right.cols());
  for (Index j = 0; j < right.cols(); ++j) {
    for (Index k = 0; k < left.cols(); ++k) result.col(j) += right(k, j) * left.col(k);
  }
  return result;
}

// Gauss-Jordan elimination, which needs no pivoting for a positive definite `matrix`.
inline Matrix solve_naively(Matrix matrix, Matrix values) {
  for (Index pivot = 0; pivot < matrix.rows(); ++pivot) {
    values.row(pivot) /= matrix(pivot, pivot);
    matrix.row(pivot) /= double{matrix(pivot, pivot)};
    for (Index i = 0; i < matrix.rows(); ++i) {
      if (i == pivot) continue;
      const double factor = matrix(i, pivot);
      values.row(i) -= factor * values.row(pivot);
      matrix.row(i) -= factor * matrix.row(pivot);
    }
  }
  return values;
}

inline Matrix center_columns(Matrix matrix) {
  for (Index j = 0; j < matrix.cols(); ++j) matrix.col(j).array() -= matrix.col(j).mean();
  return matrix;
}

}  // namespace anchorpca::tests
