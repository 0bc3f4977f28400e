#include "kernels/sparse_product.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "kernels/simd.hpp"

namespace anchorpca {
namespace {

// The accumulators of one pass over a row, which must fit in the registers.
constexpr Index kMaxScoreVectors = 14;
constexpr Index kMaxNormalVectors = 4;

// A SIMD vector of the operands' padding width, which may be narrower than BasicSimdVector.
template <class Scalar>
struct SparseChunk {
  static constexpr Index kWidth = pad_sparse_operand_rows<Scalar>(1);
  using Packet = typename packet::find_best_packet<Scalar, kWidth>::type;
  Packet v;

  static ANCHORPCA_INLINE SparseChunk load(const Scalar* source) {
    return {packet::ploadu<Packet>(source)};
  }
  static ANCHORPCA_INLINE SparseChunk make_zero() { return {packet::pset1<Packet>(0)}; }
  ANCHORPCA_INLINE void store(Scalar* target) const { packet::pstoreu(target, v); }
  ANCHORPCA_INLINE void add(SparseChunk other) { v = packet::padd(v, other.v); }
  ANCHORPCA_INLINE void scale(Scalar factor) { v = packet::pmul(packet::pset1<Packet>(factor), v); }
  ANCHORPCA_INLINE void add_scaled(Scalar factor, SparseChunk other) {
    v = packet::pmadd(packet::pset1<Packet>(factor), other.v, v);
  }
};

// Calls visit.operator()<Count>(first row) for runs of at most MaxCount vectors that cover `rows`.
template <class Scalar, Index MaxCount, class Visit>
void for_each_vector_run(Index rows, const Visit& visit) {
  constexpr Index kWidth = SparseChunk<Scalar>::kWidth;
  const Index total = rows / kWidth;
  const Index run_length = ceil_div(total, std::max<Index>(1, ceil_div(total, MaxCount)));
  for (Index first = 0; first < total; first += run_length) {
    dispatch_constant<MaxCount>(std::min(run_length, total - first), [&]<Index Count>() {
      visit.template operator()<Count>(first * kWidth);
    });
  }
}

// Returns weights * (row `row`) - offset, for Count vectors.
template <Index Count, class Scalar>
ANCHORPCA_INLINE auto compute_sparse_scores(const PackedSparseRows& rows, Index row,
                                            const Scalar* weights, Index stride,
                                            const Scalar* offset) {
  using Chunk = SparseChunk<Scalar>;
  const std::int32_t* const indices = rows.indices.data();
  const double* const values = rows.values.data();
  const auto add_entry = [&](Chunk& total, Index t, Index s) ANCHORPCA_INLINE_LAMBDA {
    total.add_scaled(static_cast<Scalar>(values[t]),
                     Chunk::load(weights + (indices[t] * stride) + (s * Chunk::kWidth)));
  };
  std::array<Chunk, Count> scores;
  unroll<Count>([&](Index s) ANCHORPCA_INLINE_LAMBDA { scores[s] = Chunk::make_zero(); });
  const Index end = rows.row_starts[row + 1];
  Index t = rows.row_starts[row];
  // A single accumulator would wait for the latency of every multiply-add.
  for (; Count == 1 && t + 4 <= end; t += 4) {
    Chunk partial_sum = Chunk::make_zero();
    unroll<4>([&](Index s) ANCHORPCA_INLINE_LAMBDA { add_entry(partial_sum, t + s, 0); });
    scores[0].add(partial_sum);
  }
  for (; t < end; ++t)
    unroll<Count>([&](Index s) ANCHORPCA_INLINE_LAMBDA { add_entry(scores[s], t, s); });
  unroll<Count>([&](Index s) ANCHORPCA_INLINE_LAMBDA {
    scores[s].add_scaled(-1, Chunk::load(offset + (s * Chunk::kWidth)));
  });
  return scores;
}

template <Index Count>
ANCHORPCA_INLINE void add_scaled_scores(const std::array<SparseChunk<double>, Count>& scores,
                                        double factor, double* target) {
  using Chunk = SparseChunk<double>;
  unroll<Count>([&](Index s) ANCHORPCA_INLINE_LAMBDA {
    Chunk total = Chunk::load(target + (s * Chunk::kWidth));
    total.add_scaled(factor, scores[s]);
    total.store(target + (s * Chunk::kWidth));
  });
}

// Adds scores * (row `row`)' to `sums`.
template <Index Count>
ANCHORPCA_INLINE void add_outer_product(const PackedSparseRows& rows, Index row,
                                        const std::array<SparseChunk<double>, Count>& scores,
                                        double* sums, Index stride) {
  const std::int32_t* const indices = rows.indices.data();
  const double* const values = rows.values.data();
  const Index end = rows.row_starts[row + 1];
  Index t = rows.row_starts[row];
  // A row's indices are distinct, so the loads of several entries can precede their stores.
  using Chunk = SparseChunk<double>;
  constexpr Index kStep = 8 / Count;
  for (; t + kStep <= end; t += kStep) {
    std::array<double*, kStep> targets;
    std::array<Chunk, kStep * Count> totals;
    unroll<kStep>([&](Index i) ANCHORPCA_INLINE_LAMBDA {
      targets[i] = sums + (indices[t + i] * stride);
      unroll<Count>([&](Index s) ANCHORPCA_INLINE_LAMBDA {
        totals[(i * Count) + s] = Chunk::load(targets[i] + (s * Chunk::kWidth));
        totals[(i * Count) + s].add_scaled(values[t + i], scores[s]);
      });
    });
    unroll<kStep * Count>([&](Index i) ANCHORPCA_INLINE_LAMBDA {
      totals[i].store(targets[i / Count] + (i % Count * Chunk::kWidth));
    });
  }
  for (; t < end; ++t) add_scaled_scores<Count>(scores, values[t], sums + (indices[t] * stride));
}

template <Index Count, class Chunks, class Scalar>
ANCHORPCA_INLINE void store_sparse_scores(const Chunks& chunks, Scalar* target) {
  unroll<Count>([&](Index s) ANCHORPCA_INLINE_LAMBDA {
    chunks[s].store(target + (s * SparseChunk<Scalar>::kWidth));
  });
}

}  // namespace

template <class Scalar>
void multiply_sparse_rows(const PackedSparseRows& rows, const Eigen::MatrixX<Scalar>& weights,
                          const Eigen::VectorX<Scalar>& offset, Eigen::MatrixX<Scalar>& scores) {
  const Index stride = weights.rows();
  scores.resize(stride, rows.rows());
  for_each_vector_run<Scalar, kMaxScoreVectors>(stride, [&]<Index Count>(Index first) {
    for (Index row = 0; row < rows.rows(); ++row) {
      const auto chunks = compute_sparse_scores<Count, Scalar>(rows, row, weights.data() + first,
                                                               stride, offset.data() + first);
      store_sparse_scores<Count>(chunks, scores.data() + (row * stride) + first);
    }
  });
}

template void multiply_sparse_rows(const PackedSparseRows&, const Eigen::MatrixXf&,
                                   const Eigen::VectorXf&, Eigen::MatrixXf&);
template void multiply_sparse_rows(const PackedSparseRows&, const Matrix&, const Vector&, Matrix&);

Matrix make_zero_products(const Matrix& weights) {
  Matrix products(weights.rows(), weights.cols() + 1);
  std::fill_n(products.data(), products.size(), 0.0);
  return products;
}

void multiply_sparse_normal(const PackedSparseRows& rows, const Matrix& weights,
                            const Vector& offset, Matrix& products, const double* row_weights) {
  const Index stride = weights.rows();
  for_each_vector_run<double, kMaxNormalVectors>(stride, [&]<Index Count>(Index first) {
    double* const sums = products.data() + first;
    for (Index row = 0; row < rows.rows(); ++row) {
      if (row_weights != nullptr && row_weights[row] == 0) continue;
      auto scores = compute_sparse_scores<Count, double>(rows, row, weights.data() + first, stride,
                                                         offset.data() + first);
      if (row_weights != nullptr)
        unroll<Count>([&](Index s) ANCHORPCA_INLINE_LAMBDA { scores[s].scale(row_weights[row]); });
      add_outer_product<Count>(rows, row, scores, sums, stride);
      add_scaled_scores<Count>(scores, 1, sums + weights.size());
    }
  });
}

void add_sparse_outer_products(const PackedSparseRows& rows, ConstMatrixRef scores,
                               Matrix& products) {
  using Chunk = SparseChunk<double>;
  for_each_vector_run<double, kMaxNormalVectors>(scores.rows(), [&]<Index Count>(Index first) {
    for (Index row = 0; row < rows.rows(); ++row) {
      std::array<Chunk, Count> chunks;
      unroll<Count>([&](Index s) ANCHORPCA_INLINE_LAMBDA {
        chunks[s] = Chunk::load(scores.col(row).data() + first + (s * Chunk::kWidth));
      });
      add_outer_product<Count>(rows, row, chunks, products.data() + first, products.rows());
    }
  });
}

// Two counting sorts: by column, and then back by row, which leaves each row's indices ascending.
void IndexedSparseRows::assign(const Table& table, RowSet rows, const SparseCentering& centering) {
  pack_sparse_rows(table, rows, centering, rows_);
  apply_root_weights(table, rows, rows_);
  const std::vector<Index>& row_starts = rows_.row_starts;
  const Index size = row_starts.back();
  column_starts_.assign(table.cols + 2, 0);
  for (Index t = 0; t < size; ++t) ++column_starts_[rows_.indices[t] + 2];
  std::partial_sum(column_starts_.begin(), column_starts_.end(), column_starts_.begin());
  positions_.resize(size);
  column_values_.resize(size);
  for (Index row = 0; row < rows.count; ++row) {
    for (Index t = row_starts[row]; t < row_starts[row + 1]; ++t) {
      const std::uint32_t target = column_starts_[rows_.indices[t] + 1]++;
      positions_[target].entry = static_cast<std::uint32_t>(row);
      column_values_[target] = rows_.values[t];
    }
  }
  std::vector<Index> next_entries = row_starts;
  for (Index column = 0; column < table.cols; ++column) {
    for (auto i = column_starts_[column]; i < column_starts_[column + 1]; ++i) {
      const Index row = positions_[i].entry;
      const Index entry = next_entries[row]++;
      rows_.indices[entry] = static_cast<std::int32_t>(column);
      rows_.values[entry] = column_values_[i];
      positions_[i] = {static_cast<std::uint32_t>(entry),
                       static_cast<std::uint32_t>(row_starts[row + 1])};
    }
  }
}

void IndexedSparseRows::add_scatter_column(Index column, double* sum) const {
  const std::int32_t* const indices = rows_.indices.data();
  const double* const values = rows_.values.data();
  const Index last = column_starts_[column + 1] - Index{1};
  for (Index i = column_starts_[column]; i <= last; ++i) {
    const Index upcoming = positions_[std::min(i + 2, last)].entry;
    prefetch<1>(indices + upcoming);
    prefetch<1>(values + upcoming);
    const double factor = column_values_[i];
    const Index end = positions_[i].row_end;
    Index t = positions_[i].entry;
    for (; t + 4 <= end; t += 4) {
      // A row's indices are distinct, so all four loads can precede the stores.
      std::array<double*, 4> targets;
      std::array<double, 4> totals;
      unroll<4>([&](Index s) ANCHORPCA_INLINE_LAMBDA {
        targets[s] = sum + indices[t + s];
        totals[s] = *targets[s] + (factor * values[t + s]);
      });
      unroll<4>([&](Index s) ANCHORPCA_INLINE_LAMBDA { *targets[s] = totals[s]; });
    }
    for (; t < end; ++t) sum[indices[t]] += factor * values[t];
  }
}

}  // namespace anchorpca
