#include <algorithm>
#include <cmath>

#include "kernels/product.hpp"
#include "linalg/cholesky.hpp"

namespace anchorpca {
namespace {

// Eigen selects its faster single-vector solver by the type of the right-hand side.
template <class TriangularView>
void solve_triangular(const TriangularView& triangle, MatrixRef values) {
  if (values.cols() == 1) return triangle.solveInPlace(values.col(0));
  triangle.solveInPlace(values);
}

}  // namespace

// Eigen::LLT takes 1.2 to 1.9 times as long at sizes 66 to 500 (AVX2, one thread).
bool cholesky_in_place(MatrixRef matrix) {
  constexpr Index kLeafSize = 16;
  const Index size = matrix.rows();
  const Index panel_width = size > 256 ? 8 * kLeafSize : kLeafSize;
  for (Index first = 0; first < size; first += panel_width) {
    const Index end = std::min(size, first + panel_width);
    for (Index leaf = first; leaf < end; leaf += kLeafSize) {
      const Index width = std::min(kLeafSize, end - leaf);
      const auto previous_columns = matrix.block(leaf, first, size - leaf, leaf - first);
      multiply_add(matrix.block(leaf, leaf, size - leaf, width), previous_columns,
                   previous_columns.topRows(width).transpose(), -1);
      for (Index j = leaf; j < leaf + width; ++j) {
        auto column = matrix.col(j).tail(size - j);
        for (Index i = leaf; i < j; ++i) column -= matrix(j, i) * matrix.col(i).tail(size - j);
        if (!(column[0] > 0)) return false;
        column /= std::sqrt(column[0]);
      }
    }
    syrk_lower(matrix.bottomRightCorner(size - end, size - end),
               table_of(matrix.block(end, first, size - end, end - first).transpose()), -1);
  }
  return true;
}

std::optional<Matrix> cholesky_with_jitter(const Matrix& matrix, ConstVectorRef jitter,
                                           double growth, double max_multiplier) {
  for (double multiplier = 1; multiplier <= max_multiplier; multiplier *= growth) {
    Matrix lower = matrix;
    lower.diagonal() += multiplier * jitter;
    if (cholesky_in_place(lower)) return lower;
  }
  return std::nullopt;
}

void solve_lower(ConstMatrixRef lower, MatrixRef values) {
  solve_triangular(lower.triangularView<Eigen::Lower>(), values);
}

void solve_lower_transposed(ConstMatrixRef lower, MatrixRef values) {
  solve_triangular(lower.transpose().triangularView<Eigen::Upper>(), values);
}

// Eigen's solves take 1.3 times as long at size 22 (one spline), 1.1 at 66 and 0.9 at 220.
void solve_cholesky_right(const Matrix& lower, MatrixRef values) {
  constexpr Index kPanelWidth = 16;
  const Index size = lower.rows();
  for (Index first = 0; first < size; first += kPanelWidth) {
    const Index end = std::min(size, first + kPanelWidth);
    for (Index j = first; j < end; ++j) {
      for (Index i = first; i < j; ++i) values.col(j) -= lower(j, i) * values.col(i);
      values.col(j) *= 1 / lower(j, j);
    }
    multiply_add(values.rightCols(size - end), values.middleCols(first, end - first),
                 lower.block(end, first, size - end, end - first).transpose(), -1);
  }
  for (Index end = size; end > 0; end -= kPanelWidth) {
    const Index first = std::max<Index>(0, end - kPanelWidth);
    for (Index j = end - 1; j >= first; --j) {
      for (Index i = j + 1; i < end; ++i) values.col(j) -= lower(i, j) * values.col(i);
      values.col(j) *= 1 / lower(j, j);
    }
    multiply_add(values.leftCols(first), values.middleCols(first, end - first),
                 lower.block(first, 0, end - first, first), -1);
  }
}

}  // namespace anchorpca
