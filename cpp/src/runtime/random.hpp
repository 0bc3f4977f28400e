#pragma once

#include <cmath>
#include <cstdint>
#include <utility>

#include "anchorpca/detail/types.hpp"

namespace anchorpca {

// SplitMix64. The distributions are implemented here because the algorithms behind those of
// <random> differ between standard libraries.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::uint64_t bits() {
    std::uint64_t z = state_ += 0x9e3779b97f4a7c15U;
    z = (z ^ (z >> 30U)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27U)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31U);
  }

  // Uniform on the open interval (0, 1).
  double uniform() {
    return (static_cast<double>(static_cast<Index>(bits() >> 12U)) + 0.5) * 0x1p-52;
  }

  // Standard normal, by Marsaglia's polar method, which generates two variates at a time.
  double draw_normal() {
    if (std::exchange(has_cached_normal_, false)) return cached_normal_;
    for (;;) {
      const double x = (2 * uniform()) - 1;
      const double y = (2 * uniform()) - 1;
      const double squared_radius = (x * x) + (y * y);  // Positive: uniform() is never 0.5.
      if (squared_radius >= 1) continue;
      const double factor = std::sqrt(-2 * std::log(squared_radius) / squared_radius);
      cached_normal_ = y * factor;
      has_cached_normal_ = true;
      return x * factor;
    }
  }

  // Twice a gamma variate of shape degrees_of_freedom / 2 > 0 (Marsaglia and Tsang 2000).
  double draw_chi_squared(double degrees_of_freedom) {
    double shape = degrees_of_freedom / 2;
    double factor = 2;
    if (shape < 1) {  // Gamma(a) is distributed as Gamma(a + 1) * U^(1 / a).
      factor *= std::pow(uniform(), 1 / shape);
      shape += 1;
    }
    const double d = shape - (1.0 / 3);
    for (;;) {
      const double x = draw_normal();
      const double cube_root = 1 + (x / std::sqrt(9 * d));
      if (cube_root <= 0) continue;
      const double v = cube_root * cube_root * cube_root;
      if (std::log(uniform()) < (x * x / 2) + (d * (1 - v + std::log(v)))) return factor * d * v;
    }
  }

  // Fills `matrix` with uniform variates on (-0.5, 0.5), as initial vectors for iterative solvers.
  void fill(MatrixRef matrix) {
    for (Index j = 0; j < matrix.cols(); ++j) {
      for (Index i = 0; i < matrix.rows(); ++i) matrix(i, j) = uniform() - 0.5;
    }
  }

 private:
  std::uint64_t state_;
  double cached_normal_ = 0;
  bool has_cached_normal_ = false;
};

}  // namespace anchorpca
