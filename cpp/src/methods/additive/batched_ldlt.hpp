#pragma once

#include <vector>

#include "kernels/simd.hpp"

namespace anchorpca::additive {

// Solves one small symmetric system per row, hessian * step = negative_gradient. The layout is
// structure-of-arrays, so each SIMD lane solves one system.
class BatchedLdltSolver {
 public:
  BatchedLdltSolver(Index size, Index capacity)
      : size_(size),
        // An odd number of cache lines per entry avoids cache set conflicts.
        entries_(Matrix::Zero(8 * (ceil_div(capacity, 8) | 1), get_column_offset(size))),
        steps_(entries_.rows(), size + 1),
        work_(get_column_offset(size) + (2 * size)) {}

  Index size() const { return size_; }
  // For j >= k.
  auto hessian(Index j, Index k) { return entries_.col(get_column_offset(k) + j - k); }
  auto negative_gradient(Index k) { return hessian(size_, k); }

  // Solves the first `count` systems. The step is zero along pivots below kMinRelativePivot.
  void solve(Index count) {
    for (Index row = 0; row < count; row += kSimdWidth) solve_simd_batch(row);
  }
  auto steps() const { return steps_.leftCols(size_); }
  // step . negative_gradient: the decrease in loss that the quadratic model predicts.
  auto predicted_reductions() const { return steps_.col(size_); }

 private:
  static constexpr double kMinRelativePivot = 1e-12;

  Index get_column_offset(Index k) const { return (k * (size_ + 1)) - (k * (k - 1) / 2); }

  // Factors L * D * L'. The right-hand side is an extra row, which performs the forward
  // substitution.
  void solve_simd_batch(Index row) {
    const Index size = size_;
    SimdVector* const pivots = work_.data();
    SimdVector* const scaled = pivots + size;  // One row of L * D.
    const auto get_factor_row = [&](Index j) { return scaled + size + (j * (j - 1) / 2); };
    const auto load_entry = [&](Index j, Index k) {
      return SimdVector::load(&entries_(row, get_column_offset(k) + j - k));
    };
    SimdVector predicted_reduction = SimdVector::broadcast(0);
    for (Index k = 0; k < size; ++k) {
      const SimdVector diagonal = load_entry(k, k);
      SimdVector pivot = diagonal;
      for (Index i = 0; i < k; ++i) {
        scaled[i] = get_factor_row(k)[i] * pivots[i];
        pivot = pivot - (scaled[i] * get_factor_row(k)[i]);
      }
      pivots[k] = pivot;
      const SimdVector is_pivot_valid =
          SimdVector::broadcast(kMinRelativePivot) * abs(diagonal) < pivot;
      const SimdVector inverse =
          select(is_pivot_valid, SimdVector::broadcast(1) / pivot, SimdVector::broadcast(0));
      for (Index j = k + 1; j <= size; ++j) {
        SimdVector* const factor = get_factor_row(j);
        SimdVector residual = load_entry(j, k);
        for (Index i = 0; i < k; ++i) residual = residual - (factor[i] * scaled[i]);
        factor[k] = residual * inverse;
      }
      predicted_reduction =
          fma(get_factor_row(size)[k] * pivot, get_factor_row(size)[k], predicted_reduction);
    }
    predicted_reduction.store(&steps_(row, size));
    SimdVector* const step = get_factor_row(size);
    for (Index j = size - 1; j >= 0; --j) {
      step[j].store(&steps_(row, j));
      for (Index i = 0; i < j; ++i) step[i] = step[i] - (get_factor_row(j)[i] * step[j]);
    }
  }

  Index size_;
  Matrix entries_;
  Matrix steps_;
  std::vector<SimdVector> work_;
};

}  // namespace anchorpca::additive
