#pragma once

#include "kernels/pack.hpp"
#include "kernels/simd.hpp"

namespace anchorpca {

// The register block is kMRVectors SIMD vectors high and kNR columns wide in both precisions.
inline constexpr Index kMRVectors = kSimdWidth >= 4 ? 3 : 4;
inline constexpr Index kNR = kSimdWidth;
// The register and L2 cache block sizes for rows, in double precision.
inline constexpr Index kMR = kMRVectors * kSimdWidth;
inline constexpr Index kMC = 4 * kMR;

// The operand A as pack_rows stores it: micropanels of one SIMD vector of rows and `k` columns.
template <class Scalar>
struct PackedPanelA {
  const Scalar* data;
  Index micropanel_stride;
  Index k;
};

// The operand B, either packed like A or read in place.
template <class Scalar>
struct PanelB {
  const Scalar* data;
  Index micropanel_stride = 0;  // Nonzero if B is packed, and then the other fields are unused.
  Index row_stride = 0;
  Index col_stride = 0;
  // Iteration i of the k loop prefetches the element prefetch_offset + i * prefetch_stride.
  Index prefetch_offset = 0;
  Index prefetch_stride = 0;
};

struct GemmOptions {
  double alpha = 1;
  bool is_beta_zero = false;  // Otherwise beta is 1.
  // If >= 0, row 0 of C is this many rows below a diagonal, and micropanels that are entirely above
  // that diagonal are skipped.
  Index diagonal_offset = -1;
  PrefetchQueue* prefetch_queue = nullptr;
};

template <class Scalar>
using OutputBlock = Eigen::Ref<Eigen::MatrixX<Scalar>>;

// C = alpha * A * B + beta * C. The product is accumulated in Scalar and added to C in Output.
template <class Scalar, class Output = double>
void run_gemm_macrokernel(std::type_identity_t<OutputBlock<Output>> c, PackedPanelA<Scalar> a,
                          PanelB<Scalar> b, const GemmOptions& options);

}  // namespace anchorpca
