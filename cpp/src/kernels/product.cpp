#include "kernels/product.hpp"

#include <algorithm>

#include "anchorpca/detail/errors.hpp"
#include "anchorpca/parallel.hpp"
#include "kernels/gemm_kernel.hpp"
#include "kernels/syrk.hpp"
#include "runtime/memory.hpp"
#include "runtime/tuning.hpp"

namespace anchorpca {
namespace {

void multiply_block(MatrixRef result, const Operand& left, const Operand& right, Index row,
                    Index col, GemmOptions options) {
  constexpr Index kSize = sizeof(double);
  const Index micropanel_count = ceil_div(result.rows(), kSimdWidth);
  const Index mc = round_up(std::min(left.rows, kMC), kSimdWidth);
  const Index kc = ceil_div(left.cols, ceil_div(left.cols, kPackedPanelValues / mc));
  const Table transposed{left.cols,
                         result.rows(),
                         {{reinterpret_cast<const std::byte*>(left.data + (row * left.row_stride)),
                           result.rows(), left.col_stride * kSize, left.row_stride * kSize}}};
  Matrix buffer((kc + 2) * kSimdWidth, micropanel_count);
  for (Index first = 0; first < left.cols; first += kc, options.is_beta_zero = false) {
    const RowSet k_range = RowSet{0, left.cols}.slice(first, kc);
    pack_rows(transposed, k_range, {buffer.data(), buffer.rows(), kSimdWidth}, nullptr);
    const double* const origin = right.data + (first * right.row_stride) + (col * right.col_stride);
    PanelB<double> b{
        .data = origin, .row_stride = right.row_stride, .col_stride = right.col_stride};
    // A large B is not in cache, so prefetch the columns of later microtiles.
    if (right.col_stride == 1) {
      b.prefetch_offset = 4 * kCacheLine / kSize;
      b.prefetch_stride = right.row_stride;
    } else if (kc == left.cols) {
      b.prefetch_offset = kNR * right.col_stride;
      b.prefetch_stride = kSimdWidth;
    }
    run_gemm_macrokernel<double>(result, {buffer.data(), buffer.rows(), k_range.count}, b, options);
  }
}

void update_with_product(MatrixRef result, const Operand& left, const Operand& right,
                         const GemmOptions& options) {
  if (result.size() == 0) return;
  if (left.cols == 0) {
    if (options.is_beta_zero) result.setZero();
    return;
  }
  const double flops =
      multiply_as_double(round_up(left.rows, 2 * kSimdWidth), left.cols, right.cols + 16);
  const Index row_block_count = ceil_div(left.rows, kMC);
  // The column partition affects no summation order, so it may depend on the thread count.
  const Index column_block_count =
      std::max(ceil_div(right.cols, kGemmNC),
               row_block_count >= 4 || flops < 2e6 ? 1 : Index{thread_count()});
  const Index nc = round_up(ceil_div(right.cols, column_block_count), kSimdWidth);
  parallel_for(row_block_count * ceil_div(right.cols, nc), flops, [&](Index task) {
    const Index row = task % row_block_count * kMC;
    const Index col = task / row_block_count * nc;
    multiply_block(
        result.block(row, col, std::min(kMC, left.rows - row), std::min(nc, right.cols - col)),
        left, right, row, col, options);
  });
}

}  // namespace

void multiply_into(MatrixRef result, const Operand& left, const Operand& right) {
  update_with_product(result, left, right, {.is_beta_zero = true});
}

void multiply_add(MatrixRef result, const Operand& left, const Operand& right, double alpha) {
  update_with_product(result, left, right, {.alpha = alpha});
}

Matrix multiply(const Operand& left, const Operand& right) {
  require_memory(multiply_as_double(left.rows, right.cols), "a matrix product");
  Matrix result(left.rows, right.cols);
  multiply_into(result, left, right);
  return result;
}

void syrk_lower(MatrixRef sum, const Table& rows, double alpha) {
  if (sum.size() == 0 || rows.rows == 0) return;
  const std::vector<SyrkBlock> blocks = partition_syrk_output(rows.cols, {&rows.rows, 1});
  parallel_for(std::ssize(blocks), multiply_as_double(rows.rows, rows.cols, sum.cols() + 32) / 2,
               [&](Index i) {
                 syrk_centered<double>(sum, rows, {0, rows.rows}, blocks[i], nullptr,
                                       {.alpha = alpha});
               });
}

void copy_lower_to_upper(MatrixRef matrix) { symmetrize_with_rank1_update(matrix, nullptr); }

Matrix compute_gram(const Table& rows) {
  require_memory(multiply_as_double(rows.cols, rows.cols), "a Gram matrix");
  Matrix result = Matrix::Zero(rows.cols, rows.cols);
  syrk_lower(result, rows);
  copy_lower_to_upper(result);
  return result;
}

}  // namespace anchorpca
