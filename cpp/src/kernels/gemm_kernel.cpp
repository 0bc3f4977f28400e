#include "kernels/gemm_kernel.hpp"

#include <algorithm>

namespace anchorpca {
namespace {

template <class Output>
struct MicrotileC {
  Output* data;
  Index col_stride;
  Index rows;
  Index cols;
};

template <class Scalar, Index VectorCount, Index NR>
using Accumulators = std::array<std::array<BasicSimdVector<Scalar>, VectorCount>, NR>;

// A microtile of one vector needs this many columns to cover the latency of an FMA.
constexpr Index kSingleVectorNR = 8;

// Updates a partial microtile, or one of another type than the product.
template <class Scalar, class Output>
void update_from_buffer(const Scalar* product, Index product_stride, MicrotileC<Output> c,
                        const GemmOptions& options) {
  const SimdVector alpha = SimdVector::broadcast(options.alpha);
  const bool is_beta_zero = options.is_beta_zero;
  const auto update_rows = [&](Index row, auto mask) ANCHORPCA_INLINE_LAMBDA {
    for (Index j = 0; j < c.cols; ++j) {
      Output* const address = c.data + (j * c.col_stride) + row;
      mask.store(fma(SimdVector::load(product + (j * product_stride) + row), alpha,
                     is_beta_zero ? SimdVector::broadcast(0) : mask.load(address)),
                 address);
    }
  };
  Index row = 0;
  for (; row + kSimdWidth <= c.rows; row += kSimdWidth) update_rows(row, FullMask());
  if (row < c.rows) update_rows(row, TailMask(c.rows - row));
}

template <class Scalar, Index VectorCount, Index NR, class Output>
ANCHORPCA_INLINE void update_microtile(const Accumulators<Scalar, VectorCount, NR>& product,
                                       MicrotileC<Output> c, const GemmOptions& options) {
  using Simd = BasicSimdVector<Scalar>;
  constexpr Index kWidth = kSimdWidthOf<Scalar>;
  const auto for_each_vector = [&](const auto& body) ANCHORPCA_INLINE_LAMBDA {
    unroll<NR * VectorCount>(
        [&](Index i) ANCHORPCA_INLINE_LAMBDA { body(i / VectorCount, i % VectorCount); });
  };
  if constexpr (std::is_same_v<Scalar, Output>) {
    if (c.rows == VectorCount * kWidth && c.cols == NR) {
      const Simd alpha = Simd::broadcast(static_cast<Scalar>(options.alpha));
      const auto update = [&](bool is_beta_zero) ANCHORPCA_INLINE_LAMBDA {
        for_each_vector([&](Index j, Index i) ANCHORPCA_INLINE_LAMBDA {
          Scalar* const address = c.data + (j * c.col_stride) + (i * kWidth);
          fma(product[j][i], alpha, is_beta_zero ? Simd::broadcast(0) : Simd::load(address))
              .store(address);
        });
      };
      return options.is_beta_zero ? update(true) : update(false);
    }
  }
  alignas(kCacheLine) std::array<Scalar, VectorCount * kWidth * NR> buffer;
  for_each_vector([&](Index j, Index i) ANCHORPCA_INLINE_LAMBDA {
    product[j][i].store(&buffer[((j * VectorCount) + i) * kWidth]);
  });
  update_from_buffer(buffer.data(), VectorCount * kWidth, c, options);
}

// If IsPacked, the kNR values in a row of B are adjacent, and readable even beyond c.cols.
template <class Scalar, class Output, Index VectorCount, bool IsPacked, Index NR = kNR>
void run_gemm_microkernel(PackedPanelA<Scalar> a, PanelB<Scalar> b, MicrotileC<Output> c,
                          const GemmOptions& options) {
  using Simd = BasicSimdVector<Scalar>;
  constexpr Index kWidth = kSimdWidthOf<Scalar>;
  Accumulators<Scalar, VectorCount, NR> product;
  std::array<Index, NR> b_offsets;
  unroll<NR>([&](Index j) ANCHORPCA_INLINE_LAMBDA {
    b_offsets[j] = IsPacked ? j : std::min(j, c.cols - 1) * b.col_stride;
    unroll<VectorCount>([&](Index i) ANCHORPCA_INLINE_LAMBDA {
      product[j][i] = Simd::broadcast(0);
      if (VectorCount == kMRVectors && j < c.cols)
        prefetch(c.data + (j * c.col_stride) + (i * kWidth));
    });
  });
  const Scalar* a_column = a.data;
  const Scalar* b_row = b.data;
  const Scalar* b_prefetch = b_row + b.prefetch_offset;
  const Scalar* const a_end = a_column + (a.k * kWidth);
  const auto add_outer_product = [&]() ANCHORPCA_INLINE_LAMBDA {
    std::array<Simd, VectorCount> column;
    unroll<VectorCount>([&](Index i) ANCHORPCA_INLINE_LAMBDA {
      column[i] = Simd::load(a_column + (i * a.micropanel_stride));
    });
    unroll<NR>([&](Index j) ANCHORPCA_INLINE_LAMBDA {
      const Simd factor = Simd::broadcast(b_row[b_offsets[j]]);
      unroll<VectorCount>([&](Index i) ANCHORPCA_INLINE_LAMBDA {
        product[j][i] = fma(column[i], factor, product[j][i]);
      });
    });
    if constexpr (!IsPacked) {
      prefetch(b_prefetch);
      b_prefetch += b.prefetch_stride;
    }
    a_column += kWidth;
    b_row += IsPacked ? kWidth : b.row_stride;
  };
  if (PrefetchQueue* const queue = options.prefetch_queue; queue != nullptr) {
    const std::uintptr_t* line = queue->next;
    queue->next += std::min<Index>(a.k, queue->end - line);
    for (const std::uintptr_t* const end = queue->next; line != end; ++line) {
      prefetch(reinterpret_cast<const void*>(*line));  // NOLINT(performance-no-int-to-ptr)
      add_outer_product();
    }
  }
  while (a_column != a_end) add_outer_product();
  update_microtile<Scalar, VectorCount, NR>(product, c, options);
}

template <class Scalar, class Output>
ANCHORPCA_INLINE void dispatch_microkernel(Index vector_count, PackedPanelA<Scalar> a,
                                           PanelB<Scalar> b, MicrotileC<Output> c,
                                           const GemmOptions& options) {
  dispatch_constant<kMRVectors>(vector_count, [&]<Index VectorCount>() {
    (b.micropanel_stride != 0
         ? run_gemm_microkernel<Scalar, Output, VectorCount, true>
         : run_gemm_microkernel<Scalar, Output, VectorCount, false>)(a, b, c, options);
  });
}

}  // namespace

template <class Scalar, class Output>
void run_gemm_macrokernel(std::type_identity_t<OutputBlock<Output>> c, PackedPanelA<Scalar> a,
                          PanelB<Scalar> b, const GemmOptions& options) {
  constexpr Index kWidth = kSimdWidthOf<Scalar>;
  const Index micropanel_count = ceil_div(c.rows(), kWidth);
  const bool is_packed = b.micropanel_stride != 0;
  const Scalar* const b_origin = b.data;
  Index col = 0;
  if (micropanel_count == 1 && !is_packed && options.diagonal_offset < 0) {
    for (; col + kSingleVectorNR <= c.cols(); col += kSingleVectorNR) {
      b.data = b_origin + (col * b.col_stride);
      run_gemm_microkernel<Scalar, Output, 1, false, kSingleVectorNR>(
          a, b, {&c(0, col), c.outerStride(), c.rows(), kSingleVectorNR}, options);
    }
  }
  for (; col < c.cols(); col += kNR) {
    b.data = b_origin + (is_packed ? (col / kWidth * b.micropanel_stride) + (col % kWidth)
                                   : col * b.col_stride);
    Index micropanel = 0;
    if (options.diagonal_offset >= 0)
      micropanel = std::max<Index>(0, col - options.diagonal_offset) / kWidth;
    while (micropanel < micropanel_count) {
      // A microtile of one vector is load-bound, so avoid a remainder of 1.
      const Index remaining_count = micropanel_count - micropanel;
      const Index vector_count =
          remaining_count == kMRVectors + 1 ? 2 : std::min(remaining_count, kMRVectors);
      const Index row = micropanel * kWidth;
      const PackedPanelA<Scalar> a_rows{a.data + (micropanel * a.micropanel_stride),
                                        a.micropanel_stride, a.k};
      const MicrotileC<Output> microtile{&c(row, col), c.outerStride(),
                                         std::min(vector_count * kWidth, c.rows() - row),
                                         std::min(kNR, c.cols() - col)};
      dispatch_microkernel(vector_count, a_rows, b, microtile, options);
      micropanel += vector_count;
    }
  }
}

template void run_gemm_macrokernel<double, double>(OutputBlock<double>, PackedPanelA<double>,
                                                   PanelB<double>, const GemmOptions&);
template void run_gemm_macrokernel<float, double>(OutputBlock<double>, PackedPanelA<float>,
                                                  PanelB<float>, const GemmOptions&);
template void run_gemm_macrokernel<float, float>(OutputBlock<float>, PackedPanelA<float>,
                                                 PanelB<float>, const GemmOptions&);

}  // namespace anchorpca
