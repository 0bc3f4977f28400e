#pragma once

#include <span>

#include "anchorpca/moments.hpp"

namespace anchorpca {

// A smaller positive variance leaves too little of the exponent range for further arithmetic.
inline constexpr double kMinVariance = 1e-290;

// Throws InputFault if `variance` is infinite, or positive but below kMinVariance.
void check_variance_range(double variance, Place place);

// The statistics of each column of X over the rows of several groups together.
struct FeatureStatistics {
  Vector means;
  Vector centered_squares;
  double divisor;  // Converts centered_squares to variances.

  // Returns the standard deviations, with `constant_scale` for the constant columns.
  Vector compute_scales(double constant_scale = 1) const;
};

FeatureStatistics compute_feature_statistics(std::span<const Moments> parts);

// Returns the moments of the rows after each column is divided by its entry of `scale`.
Moments rescale_moments(const Moments& moments, ConstVectorRef scale);

}  // namespace anchorpca
