#include "linalg/eigensolvers/tridiagonal.hpp"

#include <algorithm>
#include <cmath>

#include "anchorpca/parallel.hpp"
#include "kernels/product.hpp"

namespace anchorpca {
namespace {

// One pass over A applies the previous reflector, A -= v * w' + w * v' (SYR2), and multiplies by
// the next one, y += A * u (SYMV). The vectors are zero beyond the active rows.
struct Syr2SymvOperands {
  double* matrix;
  Index stride;
  const double* v;
  const double* w;
  const double* u;
};

constexpr Index kSyr2SymvColumns = kSimdWidth >= 8 ? 4 : 2;

// Each column is stored down to the end of its diagonal tile, both triangles of which are updated.
void update_column_range(const Syr2SymvOperands operands, Index first, Index end, double* y) {
  for (Index col = first; col < end; col += kSyr2SymvColumns) {
    double* const columns = operands.matrix + (col * operands.stride);
    std::array<SimdVector, kSyr2SymvColumns> minus_v, minus_w, u, dots;
    unroll<kSyr2SymvColumns>([&](Index j) ANCHORPCA_INLINE_LAMBDA {
      minus_v[j] = SimdVector::broadcast(-operands.v[col + j]);
      minus_w[j] = SimdVector::broadcast(-operands.w[col + j]);
      u[j] = SimdVector::broadcast(operands.u[col + j]);
      dots[j] = SimdVector::broadcast(0);
    });
    const auto update = [&](Index row, bool is_above_diagonal) ANCHORPCA_INLINE_LAMBDA {
      const SimdVector v_rows = SimdVector::load(operands.v + row);
      const SimdVector w_rows = SimdVector::load(operands.w + row);
      const SimdVector u_rows = SimdVector::load(operands.u + row);
      SimdVector y_rows = SimdVector::load(y + row);
      unroll<kSyr2SymvColumns>([&](Index j) ANCHORPCA_INLINE_LAMBDA {
        double* const address = columns + (j * operands.stride) + row;
        const SimdVector entries =
            fma(v_rows, minus_w[j], fma(w_rows, minus_v[j], SimdVector::load(address)));
        entries.store(address);
        y_rows = fma(entries, u[j], y_rows);
        if (is_above_diagonal) dots[j] = fma(entries, u_rows, dots[j]);
      });
      y_rows.store(y + row);
    };
    const Index tile_start = col / kSimdWidth * kSimdWidth;
    for (Index row = 0; row < tile_start; row += kSimdWidth) update(row, true);
    update(tile_start, false);
    if (tile_start == 0) continue;
    unroll<kSyr2SymvColumns>([&](Index j) ANCHORPCA_INLINE_LAMBDA { y[col + j] += sum(dots[j]); });
  }
}

constexpr Index kSyr2SymvPartitions = 4;

// Writes A * u to the first column of `products`.
void apply_fused_syr2_symv(const Syr2SymvOperands& operands, Index active_size,
                           MatrixRef products) {
  const Index padded_size = round_up(active_size, kSimdWidth);
  const Index partition_count = active_size >= 512 ? kSyr2SymvPartitions : 1;
  products.topLeftCorner(padded_size, partition_count).setZero();
  if (partition_count == 1) return update_column_range(operands, 0, active_size, products.data());
  const auto get_partition_start = [&](Index partition) {
    const double fraction = std::sqrt(to_double(partition) / kSyr2SymvPartitions);
    return std::min(active_size,
                    round_up(static_cast<Index>(fraction * to_double(active_size)), kSimdWidth));
  };
  parallel_for(partition_count, multiply_as_double(active_size, active_size, 8),
               [&](Index partition) {
                 update_column_range(operands, get_partition_start(partition),
                                     get_partition_start(partition + 1), &products(0, partition));
               });
  for (Index i = 1; i < partition_count; ++i)
    products.col(0).head(active_size) += products.col(i).head(active_size);
}

SharedMatrix copy_padded_upper_triangle(ConstMatrixRef matrix, double scale) {
  const Index size = matrix.rows();
  SharedMatrix result(compute_leading_dimension(size), round_up(size, kSimdWidth));
  for (Index col = 0; col < result.cols(); ++col) {
    auto column = result.mutable_view().col(col).head(round_up(col + 1, kSimdWidth));
    const Index copy_count = col < size ? std::min(size, column.size()) : 0;
    if (copy_count > 0) column.head(copy_count) = matrix.col(col).head(copy_count) * (1 / scale);
    column.tail(column.size() - copy_count).setZero();
  }
  return result;
}

template <Index VectorCount>
void apply_reflectors(const TridiagonalReduction& reduction, double* rows) {
  const Index size = reduction.tridiagonal.size();
  const auto reflectors = reduction.reflectors.view();
  std::array<SimdVector, VectorCount> coefficients;
  coefficients.fill(SimdVector::broadcast(0));
  // Each pass applies one reflector and computes the inner products with the next.
  for (Index col = 1; col < size; ++col) {
    const Index next = std::min(col + 1, size - 1);
    const double* const current_reflector = reflectors.col(col).data();
    const double* const next_reflector = reflectors.col(next).data();
    std::array<SimdVector, VectorCount> dots;
    dots.fill(SimdVector::broadcast(0));
    for (Index row = 0; row < next; ++row) {
      const SimdVector current_entry = SimdVector::broadcast(current_reflector[row]);
      const SimdVector next_entry = SimdVector::broadcast(next_reflector[row]);
      unroll<VectorCount>([&](Index s) ANCHORPCA_INLINE_LAMBDA {
        double* const address = rows + (((row * VectorCount) + s) * kSimdWidth);
        const SimdVector entries = fma(coefficients[s], current_entry, SimdVector::load(address));
        entries.store(address);
        dots[s] = fma(entries, next_entry, dots[s]);
      });
    }
    const SimdVector minus_tau = SimdVector::broadcast(-reduction.taus[next]);
    unroll<VectorCount>([&](Index s)
                            ANCHORPCA_INLINE_LAMBDA { coefficients[s] = dots[s] * minus_tau; });
  }
}

// Applies each block of reflectors in the WY representation, I - w * y', by two matrix products.
void apply_block_reflectors(const TridiagonalReduction& reduction, MatrixRef vectors) {
  constexpr Index kReflectorBlockSize = 48;
  const Index size = vectors.rows();
  for (Index first = 1; first < size; first += kReflectorBlockSize) {
    const Index count = std::min(kReflectorBlockSize, size - first);
    Matrix y = Matrix::Zero(first + count - 1, count);
    for (Index j = 0; j < count; ++j)
      y.col(j).head(first + j) = reduction.reflectors.view().col(first + j).head(first + j);
    const Matrix gram = compute_gram(table_of(y));
    Matrix w = y;
    for (Index j = count - 1; j >= 0; --j) {
      for (Index i = j + 1; i < count; ++i) w.col(j) -= gram(i, j) * w.col(i);
      w.col(j) *= reduction.taus[first + j];
    }
    auto active_rows = vectors.topRows(y.rows());
    multiply_add(active_rows, w, multiply(y.transpose(), active_rows), -1);
  }
}

}  // namespace

TridiagonalReduction tridiagonalize(ConstMatrixRef matrix, double scale) {
  const Index size = matrix.rows();
  TridiagonalReduction result{{Vector(size), Vector::Zero(size), 0},
                              copy_padded_upper_triangle(matrix, scale),
                              Vector::Zero(size)};
  Tridiagonal& tridiagonal = result.tridiagonal;
  auto work = result.reflectors.mutable_view();
  SharedMatrix scratch(work.rows(), 2 + kSyr2SymvPartitions);
  auto vectors = scratch.mutable_view();
  vectors.leftCols(2).setZero();
  auto v = vectors.col(0);
  auto w = vectors.col(1);
  for (Index col = size - 1; col >= 0; --col) {
    const Index padded_size = round_up(col + 1, kSimdWidth);
    auto u = work.col(col).head(padded_size);
    u -= v.head(padded_size) * w[col] + w.head(padded_size) * v[col];
    tridiagonal.diagonal[col] = u[col];
    if (col == 0) break;
    const double alpha = u[col - 1];
    u.tail(padded_size - col + 1).setZero();
    v[col] = w[col] = 0;
    const double squared_norm = u.squaredNorm();
    const bool needs_reflection = squared_norm > 1e-60;
    const double beta =
        needs_reflection ? -std::copysign(std::sqrt((alpha * alpha) + squared_norm), alpha) : alpha;
    const double tau = needs_reflection ? 1 / (beta * (beta - alpha)) : 0;
    u[col - 1] = alpha - beta;
    tridiagonal.subdiagonal[col - 1] = beta;
    result.taus[col] = tau;

    apply_fused_syr2_symv({work.data(), work.outerStride(), v.data(), w.data(), u.data()}, col,
                          vectors.rightCols(kSyr2SymvPartitions));
    auto y = vectors.col(2).head(padded_size);
    y.tail(padded_size - col).setZero();
    w.head(padded_size) = tau * (y - (0.5 * tau * y.dot(u)) * u);
    v.head(padded_size) = u;
  }
  for (Index i = 0; i < size; ++i) {
    const double previous_magnitude = i > 0 ? std::abs(tridiagonal.subdiagonal[i - 1]) : 0;
    tridiagonal.norm =
        std::max(tridiagonal.norm, previous_magnitude + std::abs(tridiagonal.diagonal[i]) +
                                       std::abs(tridiagonal.subdiagonal[i]));
  }
  return result;
}

void TridiagonalReduction::apply_q(MatrixRef vectors) const {
  if (vectors.cols() >= 200) return apply_block_reflectors(*this, vectors);
  constexpr Index kMaxVectorCount = 4;
  constexpr Index kBlockSize = kMaxVectorCount * kSimdWidth;
  const double flops = multiply_as_double(vectors.rows(), vectors.size(), 2);
  parallel_for(ceil_div(vectors.cols(), kBlockSize), flops, [&](Index task) {
    const Index first = task * kBlockSize;
    InterleavedColumns rows(
        vectors.middleCols(first, std::min(kBlockSize, vectors.cols() - first)));
    dispatch_constant<kMaxVectorCount>(rows.get_vector_count(), [&]<Index VectorCount>() {
      apply_reflectors<VectorCount>(*this, rows.data());
    });
  });
}

}  // namespace anchorpca
