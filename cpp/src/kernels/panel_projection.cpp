#include "kernels/panel_projection.hpp"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "anchorpca/parallel.hpp"
#include "kernels/product.hpp"
#include "kernels/simd.hpp"
#include "runtime/tuning.hpp"

namespace anchorpca {
namespace {

// A panel of this width fills too few accumulators of the GEMM microkernel, so the kernels below
// vectorise along its rows instead.
constexpr Index kNarrowPanelWidth = 4;
constexpr Index kDotKernelColumns = 3;
constexpr Index kUpdateKernelColumns = 6;
constexpr Index kUpdateKernelRows = 2 * kSimdWidth;

// Sets `dots` to panel' * (Count columns of the basis), over `row_count` rows.
template <Index Count>
void compute_panel_dots(const double* panel, Index panel_stride, const double* basis,
                        Index basis_stride, Index row_count, double* dots) {
  std::array<SimdVector, kNarrowPanelWidth * Count> sums;
  unroll<kNarrowPanelWidth * Count>(
      [&](Index s) ANCHORPCA_INLINE_LAMBDA { sums[s] = SimdVector::broadcast(0); });
  for (Index i = 0; i < row_count; i += kSimdWidth) {
    std::array<SimdVector, Count> columns;
    unroll<Count>([&](Index j) ANCHORPCA_INLINE_LAMBDA {
      columns[j] = SimdVector::load(basis + (j * basis_stride) + i);
    });
    unroll<kNarrowPanelWidth>([&](Index k) ANCHORPCA_INLINE_LAMBDA {
      const SimdVector values = SimdVector::load(panel + (k * panel_stride) + i);
      unroll<Count>([&](Index j) ANCHORPCA_INLINE_LAMBDA {
        SimdVector& total = sums[(j * kNarrowPanelWidth) + k];
        total = fma(values, columns[j], total);
      });
    });
  }
  unroll<kNarrowPanelWidth * Count>([&](Index s)
                                        ANCHORPCA_INLINE_LAMBDA { dots[s] = sum(sums[s]); });
}

// Adds (`count` columns of the basis) * coefficients' to `row_count` rows of the panel.
void update_panel_rows(double* panel, Index panel_stride, const double* basis, Index basis_stride,
                       Index row_count, const double* coefficients, Index count) {
  for (Index i = 0; i < row_count; i += kUpdateKernelRows) {
    std::array<SimdVector, 2 * kNarrowPanelWidth> sums;
    const auto get_address = [&](Index s) ANCHORPCA_INLINE_LAMBDA {
      return panel + (s / 2 * panel_stride) + i + (s % 2 * kSimdWidth);
    };
    unroll<2 * kNarrowPanelWidth>(
        [&](Index s) ANCHORPCA_INLINE_LAMBDA { sums[s] = SimdVector::load(get_address(s)); });
    for (Index j = 0; j < count; ++j) {
      const SimdVector upper = SimdVector::load(basis + (j * basis_stride) + i);
      const SimdVector lower = SimdVector::load(basis + (j * basis_stride) + i + kSimdWidth);
      unroll<kNarrowPanelWidth>([&](Index k) ANCHORPCA_INLINE_LAMBDA {
        const SimdVector factor = SimdVector::broadcast(coefficients[(j * kNarrowPanelWidth) + k]);
        sums[2 * k] = fma(upper, factor, sums[2 * k]);
        sums[(2 * k) + 1] = fma(lower, factor, sums[(2 * k) + 1]);
      });
    }
    unroll<2 * kNarrowPanelWidth>([&](Index s)
                                      ANCHORPCA_INLINE_LAMBDA { sums[s].store(get_address(s)); });
  }
}

Matrix subtract_narrow_projection(MatrixRef panel, ConstMatrixRef basis, double tolerance) {
  const Index vectorized_rows = panel.rows() / kUpdateKernelRows * kUpdateKernelRows;
  const Index task_count = ceil_div(vectorized_rows, kPanelProjectionTaskRows);
  const auto for_each_task = [&](const auto& visit) {
    parallel_for(task_count, multiply_as_double(basis.size(), 2 * kNarrowPanelWidth),
                 [&](Index task) {
                   const Index first = task * kPanelProjectionTaskRows;
                   visit(task, first, std::min(kPanelProjectionTaskRows, vectorized_rows - first));
                 });
  };
  Matrix task_dots(kNarrowPanelWidth * basis.cols(), task_count);
  for_each_task([&](Index task, Index first, Index row_count) {
    for (Index j = 0; j < basis.cols(); j += kDotKernelColumns) {
      dispatch_constant<kDotKernelColumns>(basis.cols() - j, [&]<Index Count>() {
        compute_panel_dots<Count>(panel.data() + first, panel.outerStride(),
                                  basis.col(j).data() + first, basis.outerStride(), row_count,
                                  &task_dots(kNarrowPanelWidth * j, task));
      });
    }
  });
  Matrix coefficients = Matrix::Zero(kNarrowPanelWidth, basis.cols());
  for (Index task = 0; task < task_count; ++task)
    Eigen::Map<Vector>(coefficients.data(), coefficients.size()) += task_dots.col(task);
  for (Index i = vectorized_rows; i < panel.rows(); ++i) {
    for (Index k = 0; k < kNarrowPanelWidth; ++k) coefficients.row(k) += panel(i, k) * basis.row(i);
  }

  const Matrix negated = -coefficients;
  std::vector<std::pair<Index, Index>> groups;  // The first column and the count.
  for (Index j = 0; j < basis.cols(); j += kUpdateKernelColumns) {
    const Index count = std::min(kUpdateKernelColumns, basis.cols() - j);
    if (!(negated.middleCols(j, count).array().abs() <= tolerance).all())
      groups.emplace_back(j, count);
  }
  for_each_task([&](Index /*task*/, Index first, Index row_count) {
    for (const auto& [j, count] : groups) {
      update_panel_rows(panel.data() + first, panel.outerStride(), basis.col(j).data() + first,
                        basis.outerStride(), row_count, negated.col(j).data(), count);
    }
  });
  for (const auto& [j, count] : groups) {
    for (Index i = vectorized_rows; i < panel.rows(); ++i) {
      for (Index k = 0; k < kNarrowPanelWidth; ++k)
        panel(i, k) += negated.row(k).segment(j, count).dot(basis.row(i).segment(j, count));
    }
  }
  return coefficients;
}

}  // namespace

Matrix subtract_projection(MatrixRef panel, ConstMatrixRef basis, double tolerance) {
  if (panel.cols() == kNarrowPanelWidth) return subtract_narrow_projection(panel, basis, tolerance);
  // Both products are transposed, because GEMM reads its right operand in place.
  Matrix coefficients = multiply(panel.transpose(), basis);
  panel -= multiply(coefficients, basis.transpose()).transpose();
  return coefficients;
}

}  // namespace anchorpca
