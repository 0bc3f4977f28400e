#pragma once

// SIMD vectors of the widest size in the instruction set. This is the only file that uses Eigen's
// packet layer.

#include <array>
#include <cstddef>
#include <cstring>
#include <type_traits>
#include <utility>

#include "anchorpca/detail/types.hpp"

#ifdef _MSC_VER
#define ANCHORPCA_INLINE __forceinline
#define ANCHORPCA_INLINE_LAMBDA [[msvc::forceinline]]
#else
#define ANCHORPCA_INLINE inline __attribute__((always_inline))
#define ANCHORPCA_INLINE_LAMBDA __attribute__((always_inline))
#endif

namespace anchorpca {

namespace packet = Eigen::internal;

template <class Scalar>
inline constexpr Index kSimdWidthOf = packet::packet_traits<Scalar>::size;
inline constexpr Index kSimdWidth = kSimdWidthOf<double>;
inline constexpr Index kCacheLine = 64;

// Calls body(0) ... body(Count - 1) with constant indices, which keeps small arrays in registers.
template <Index Count, class Body>
ANCHORPCA_INLINE void unroll(const Body& body) {
  [&]<Index... I>(std::integer_sequence<Index, I...>)
      ANCHORPCA_INLINE_LAMBDA { (body(I), ...); }(std::make_integer_sequence<Index, Count>());
}

// Calls body.operator()<count>() for a run-time `count` from 1 to MaxCount.
template <Index MaxCount, class Body>
ANCHORPCA_INLINE void dispatch_constant(Index count, const Body& body) {
  if constexpr (MaxCount > 1) {
    if (count < MaxCount) return dispatch_constant<MaxCount - 1>(count, body);
  }
  body.template operator()<MaxCount>();
}

template <class Scalar>
struct BasicSimdVector {
  using Packet = typename packet::packet_traits<Scalar>::type;
  Packet v;

  static ANCHORPCA_INLINE BasicSimdVector broadcast(Scalar value) {
    return {packet::pset1<Packet>(value)};
  }
  static ANCHORPCA_INLINE BasicSimdVector load(const Scalar* source) {
    return {packet::ploadu<Packet>(source)};
  }
  static ANCHORPCA_INLINE BasicSimdVector load(const float* source)
    requires std::is_same_v<Scalar, double>
  {
#ifdef EIGEN_VECTORIZE_AVX512
    return {_mm512_cvtps_pd(_mm256_loadu_ps(source))};
#elif defined(EIGEN_VECTORIZE_AVX)
    return {_mm256_cvtps_pd(_mm_loadu_ps(source))};
#else
    std::array<double, kSimdWidth> lanes;
    for (Index i = 0; i < kSimdWidth; ++i) lanes[i] = source[i];
    return load(lanes.data());
#endif
  }
  ANCHORPCA_INLINE void store(Scalar* destination) const { packet::pstoreu(destination, v); }
  ANCHORPCA_INLINE void store(float* destination) const
    requires std::is_same_v<Scalar, double>
  {
#ifdef EIGEN_VECTORIZE_AVX512
    _mm256_storeu_ps(destination, _mm512_cvtpd_ps(v));
#elif defined(EIGEN_VECTORIZE_AVX)
    _mm_storeu_ps(destination, _mm256_cvtpd_ps(v));
#else
    std::array<double, kSimdWidth> lanes;
    store(lanes.data());
    for (Index i = 0; i < kSimdWidth; ++i) destination[i] = static_cast<float>(lanes[i]);
#endif
  }
};

using SimdVector = BasicSimdVector<double>;
using FloatSimdVector = BasicSimdVector<float>;

// Selects the first `count` lanes. Other lanes are not accessed in memory, and load as zero.
class TailMask {
 public:
#ifdef EIGEN_VECTORIZE_AVX512
  explicit TailMask(Index count) : mask_(static_cast<__mmask8>((1U << count) - 1)) {}

  SimdVector load(const double* source) const { return {_mm512_maskz_loadu_pd(mask_, source)}; }
  SimdVector load(const float* source) const {
    return {_mm512_cvtps_pd(_mm256_maskz_loadu_ps(mask_, source))};
  }
  void store(SimdVector values, double* destination) const {
    _mm512_mask_storeu_pd(destination, mask_, values.v);
  }
  void store(SimdVector values, float* destination) const {
    _mm256_mask_storeu_ps(destination, mask_, _mm512_cvtpd_ps(values.v));
  }

 private:
  __mmask8 mask_;
#else
  explicit TailMask(Index count) : count_(count) {}

  template <class Scalar>
  ANCHORPCA_INLINE SimdVector load(const Scalar* source) const {
    const auto lane = [&](Index i) { return i < count_ ? static_cast<double>(source[i]) : 0.0; };
#ifdef EIGEN_VECTORIZE_AVX
    return {_mm256_setr_pd(lane(0), lane(1), lane(2), lane(3))};
#else
    std::array<double, kSimdWidth> lanes;
    for (Index i = 0; i < kSimdWidth; ++i) lanes[i] = lane(i);
    return SimdVector::load(lanes.data());
#endif
  }
  template <class Scalar>
  ANCHORPCA_INLINE void store(SimdVector values, Scalar* destination) const {
    std::array<double, kSimdWidth> lanes;
    values.store(lanes.data());
    unroll<kSimdWidth>([&](Index i) ANCHORPCA_INLINE_LAMBDA {
      if (i < count_) destination[i] = static_cast<Scalar>(lanes[i]);
    });
  }

 private:
  Index count_;
#endif
};

// Selects all lanes, with the interface of TailMask.
struct FullMask {
  template <class Scalar>
  ANCHORPCA_INLINE SimdVector load(const Scalar* source) const {
    return SimdVector::load(source);
  }
  ANCHORPCA_INLINE void store(SimdVector values, double* destination) const {
    values.store(destination);
  }
  ANCHORPCA_INLINE void store(SimdVector values, float* destination) const {
    values.store(destination);
  }
};

ANCHORPCA_INLINE SimdVector operator+(SimdVector a, SimdVector b) {
  return {packet::padd(a.v, b.v)};
}
ANCHORPCA_INLINE SimdVector operator-(SimdVector a, SimdVector b) {
  return {packet::psub(a.v, b.v)};
}
ANCHORPCA_INLINE SimdVector operator*(SimdVector a, SimdVector b) {
  return {packet::pmul(a.v, b.v)};
}
ANCHORPCA_INLINE SimdVector operator/(SimdVector a, SimdVector b) {
  return {packet::pdiv(a.v, b.v)};
}
ANCHORPCA_INLINE SimdVector operator<(SimdVector a, SimdVector b) {
  return {packet::pcmp_lt(a.v, b.v)};
}
// a * b + c.
ANCHORPCA_INLINE SimdVector fma(SimdVector a, SimdVector b, SimdVector c) {
  return {packet::pmadd(a.v, b.v, c.v)};
}
ANCHORPCA_INLINE FloatSimdVector fma(FloatSimdVector a, FloatSimdVector b, FloatSimdVector c) {
  return {packet::pmadd(a.v, b.v, c.v)};
}
ANCHORPCA_INLINE SimdVector abs(SimdVector a) { return {packet::pabs(a.v)}; }
ANCHORPCA_INLINE SimdVector max(SimdVector a, SimdVector b) { return {packet::pmax(a.v, b.v)}; }
ANCHORPCA_INLINE double sum(SimdVector a) { return packet::predux(a.v); }
ANCHORPCA_INLINE SimdVector select(SimdVector mask, SimdVector if_true, SimdVector if_false) {
  return {packet::pselect(mask.v, if_true.v, if_false.v)};
}
// 1 where the sign bits agree, -1 where they differ.
ANCHORPCA_INLINE SimdVector sign_product(SimdVector a, SimdVector b) {
  const SimdVector::Packet sign =
      packet::pand(packet::pxor(a.v, b.v), SimdVector::broadcast(-0.0).v);
  return {packet::por(sign, SimdVector::broadcast(1).v)};
}

using SimdTile = std::array<SimdVector, kSimdWidth>;

ANCHORPCA_INLINE void transpose(SimdTile& tile) {
#ifdef EIGEN_VECTORIZE_AVX512  // Eigen's own takes twice the shuffles.
  SimdTile shuffled;
  unroll<4>([&](Index i) ANCHORPCA_INLINE_LAMBDA {
    shuffled[i].v = _mm512_unpacklo_pd(tile[2 * i].v, tile[(2 * i) + 1].v);
    shuffled[i + 4].v = _mm512_unpackhi_pd(tile[2 * i].v, tile[(2 * i) + 1].v);
  });
  unroll<2>([&](Index /*round*/) ANCHORPCA_INLINE_LAMBDA {
    unroll<4>([&](Index i) ANCHORPCA_INLINE_LAMBDA {
      tile[i].v = _mm512_shuffle_f64x2(shuffled[2 * i].v, shuffled[(2 * i) + 1].v, 0x88);
      tile[i + 4].v = _mm512_shuffle_f64x2(shuffled[2 * i].v, shuffled[(2 * i) + 1].v, 0xdd);
    });
    shuffled = tile;
  });
#else
  packet::PacketBlock<SimdVector::Packet, kSimdWidth> block;
  unroll<kSimdWidth>([&](Index i) ANCHORPCA_INLINE_LAMBDA { block.packet[i] = tile[i].v; });
  packet::ptranspose(block);
  unroll<kSimdWidth>([&](Index i) ANCHORPCA_INLINE_LAMBDA { tile[i].v = block.packet[i]; });
#endif
}

template <int CacheLevel = 2>
ANCHORPCA_INLINE void prefetch(const void* address) {
#ifdef __GNUC__
  __builtin_prefetch(address, 0, 4 - CacheLevel);
#else
  packet::prefetch(static_cast<const double*>(address));
#endif
}

// Rounds `length` up to whole vectors, with padding that avoids cache-set conflicts.
constexpr Index compute_leading_dimension(Index length) {
  const Index rounded = round_up(length, kSimdWidth);
  return rounded % 128 == 0 ? rounded + 8 : rounded;
}

}  // namespace anchorpca
