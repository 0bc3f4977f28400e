#include <algorithm>
#include <cmath>

#include "anchorpca/parallel.hpp"
#include "kernels/panel_projection.hpp"
#include "linalg/eigenpairs.hpp"
#include "linalg/orthogonalization.hpp"
#include "runtime/random.hpp"

namespace anchorpca {
namespace {

// One projection gives orthogonality to working precision if the norm ratio exceeds this value.
constexpr double kReorthogonalizationThreshold = 0.5;

// Modified Gram-Schmidt. Returns the minimum ratio of a projected norm to its entry in `norms`.
double orthonormalize_panel(MatrixRef panel, const Vector& norms, Random& random) {
  double min_norm_ratio = 1;
  for (Index j = 0; j < panel.cols(); ++j) {
    auto column = panel.col(j);
    double previous_norm = norms[j];
    double norm = 0;
    for (bool is_done = false; !is_done; previous_norm = norm) {
      for (Index i = 0; i < j; ++i) column -= panel.col(i).dot(column) * panel.col(i);
      norm = column.norm();
      is_done = norm > kReorthogonalizationThreshold * previous_norm && norm < kInfinity;
      if (norm > 1e-14 * previous_norm && norm < kInfinity) continue;
      random.fill(column);
      norm = column.norm();
      min_norm_ratio = 0;
    }
    min_norm_ratio = std::min(min_norm_ratio, norm / norms[j]);
    column *= 1 / norm;
  }
  return min_norm_ratio;
}

Index find_first_max_abs_index(ConstVectorRef values) {
  const double threshold = values.cwiseAbs().maxCoeff() - 1e-8;
  Index i = 0;
  while (std::abs(values[i]) < threshold) ++i;
  return i;
}

// Fills the columns from index `first` on. Each is the largest projection of a coordinate axis onto
// the complement of the earlier columns within `span`, or within the whole space if that is null.
void fill_from_axes(MatrixRef columns, Index first, const ConstMatrixRef* span) {
  if (first == columns.cols()) return;
  const Index dim = columns.rows();
  Vector leverages = Vector::Ones(dim);
  if (span != nullptr) leverages = span->rowwise().squaredNorm();
  leverages -= columns.leftCols(first).rowwise().squaredNorm();
  for (Index j = first; j < columns.cols(); ++j) {
    check_interrupt();
    const Index axis = find_first_max_abs_index(leverages);
    auto column = columns.col(j);
    column.setZero();
    if (span == nullptr) column[axis] = 1;
    for (Index i = 0; span != nullptr && i < span->cols(); ++i)
      column += (*span)(axis, i) * span->col(i);
    for (Index i = 0; i < j; ++i) column -= columns(axis, i) * columns.col(i);
    column.normalize();
    leverages -= column.cwiseAbs2();
  }
}

}  // namespace

void orthonormalize(MatrixRef columns, Index first) {
  Random random(3 + first);
  const Index panel_width = columns.cols() - first > 128 ? 48 : 24;
  for (Index start = first; start < columns.cols(); start += panel_width) {
    auto panel = columns.middleCols(start, std::min(panel_width, columns.cols() - start));
    const auto previous_columns = columns.leftCols(start);
    for (bool is_done = false; !is_done;) {
      const Vector norms = panel.colwise().norm();
      if (start > 0) subtract_projection(panel, previous_columns, kEpsilon * norms.minCoeff());
      is_done =
          orthonormalize_panel(panel, norms, random) > kReorthogonalizationThreshold || start == 0;
    }
  }
}

Matrix canonicalize_eigenvectors(const Eigenpairs& pairs, Index count) {
  Matrix result = pairs.vectors.leftCols(std::min(count, pairs.size()));
  for (Index start = 0, end = 0; start < result.cols(); start = end) {
    while (end < pairs.size() &&
           pairs.values[start] - pairs.values[end] <= pairs.eigenvalue_tolerance)
      ++end;
    if (end - start == 1) continue;
    const ConstMatrixRef eigenspace = pairs.vectors.middleCols(start, end - start);
    fill_from_axes(result.middleCols(start, std::min(end, result.cols()) - start), 0, &eigenspace);
  }
  return result;
}

Matrix complete_basis(Matrix basis, Index count) {
  const Index initial_count = basis.cols();
  if (initial_count == count) return basis;
  basis.conservativeResize(Eigen::NoChange, count);
  fill_from_axes(basis, initial_count, nullptr);
  return basis;
}

Matrix compute_orthogonal_complement(ConstMatrixRef basis) {
  const Index complement_dim = basis.rows() - basis.cols();
  Matrix full_basis(basis.rows(), basis.rows());
  full_basis.leftCols(basis.cols()) = basis;
  Random(4).fill(full_basis.rightCols(complement_dim));
  orthonormalize(full_basis, basis.cols());
  return full_basis.rightCols(complement_dim);
}

void fix_signs(MatrixRef columns) {
  for (Index j = 0; j < columns.cols(); ++j) {
    if (columns(find_first_max_abs_index(columns.col(j)), j) < 0) columns.col(j) *= -1;
  }
}

}  // namespace anchorpca
