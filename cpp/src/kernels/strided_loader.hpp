#pragma once

#include "kernels/simd.hpp"

namespace anchorpca {

// Loads a vector from elements that are `stride` elements apart, with the interface of FullMask.
struct StridedLoader {
  Index stride;

  template <class Scalar>
  ANCHORPCA_INLINE SimdVector load(const Scalar* source) const {
    return load_first(source, kSimdWidth);
  }

  // Lanes from `count` on are zero.
  template <class Scalar>
  ANCHORPCA_INLINE SimdVector load_first(const Scalar* source, Index count) const {
    return [&]<Index... I>(std::integer_sequence<Index, I...>) ANCHORPCA_INLINE_LAMBDA {
#ifdef __GNUC__
      return SimdVector{
          SimdVector::Packet{(I < count ? static_cast<double>(source[I * stride]) : 0.0)...}};
#else
      const std::array<double, kSimdWidth> lanes{
          (I < count ? static_cast<double>(source[I * stride]) : 0.0)...};
      return SimdVector::load(lanes.data());
#endif
    }(std::make_integer_sequence<Index, kSimdWidth>());
  }
};

}  // namespace anchorpca
