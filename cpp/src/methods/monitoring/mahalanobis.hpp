#pragma once

#include "anchorpca/detail/table.hpp"

namespace anchorpca {

// The Mahalanobis distance of x is the norm of whitening * (x - mean).
struct MahalanobisMetric {
  Vector mean;
  Matrix whitening;
};

// Uses the mean and covariance of `rows`. `noise_variances`, which must be positive, are added to
// the variances, so that a step in a direction without variance has a large, finite distance.
MahalanobisMetric fit_mahalanobis_metric(const Table& rows, ConstVectorRef noise_variances);

Vector compute_squared_mahalanobis_distances(const Table& rows, const MahalanobisMetric& metric);

}  // namespace anchorpca
