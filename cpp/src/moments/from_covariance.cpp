#include <algorithm>
#include <cmath>

#include "anchorpca/moments.hpp"
#include "linalg/cholesky.hpp"
#include "moments/scatter.hpp"

namespace anchorpca {

Moments moments_from_covariance(ConstMatrixRef covariance, ConstVectorRef mean, Index count,
                                double precision, Index group) {
  const Index dim = covariance.rows();
  const auto require = [&](bool condition, const char* cause, Index row = -1, Index column = -1) {
    if (!condition) throw InputFault(cause, {group, row, column});
  };
  for (Index j = 0; j < dim; ++j) {
    require(std::abs(mean[j]) <= kMaxAbsValue,
            "has a mean that is NaN, infinite or so large that its square would overflow", -1, j);
    for (Index i = 0; i < dim; ++i) {
      require(std::abs(covariance(i, j)) * to_double(count + 1) <= kMaxAbsValue * kMaxAbsValue,
              "has a covariance that holds NaN, infinity or a value that would overflow", i, j);
    }
  }
  // Rounding is relative to each feature's own variance, and in rotated matrices to the largest.
  const Vector variances = covariance.diagonal().cwiseAbs();
  const Vector tolerances =
      to_double(dim) *
      (16 * precision * variances.array() + 4 * kEpsilon * variances.maxCoeff() + kUnderflowFloor);
  const Vector root_tolerances = tolerances.cwiseSqrt();
  Moments result{.count = std::max<Index>(count, 1),
                 .storage = SharedMatrix(dim, Moments::kMeanColumns + dim),
                 .is_count_known = count > 0};
  auto scatter = result.storage.mutable_view().rightCols(dim);
  for (Index j = 0; j < dim; ++j) {
    for (Index i = 0; i < dim; ++i) {
      const double asymmetry = std::abs(covariance(i, j) - covariance(j, i));
      require(asymmetry <= root_tolerances[i] * root_tolerances[j],
              "has a covariance that is not symmetric", i, j);
      scatter(i, j) = 0.5 * (covariance(i, j) + covariance(j, i));
    }
  }
  Matrix shifted = scatter;
  shifted.diagonal() += tolerances;
  require(cholesky_in_place(shifted), "has a covariance that is not positive semidefinite");
  scatter.diagonal() = scatter.diagonal().cwiseMax(0);
  if (result.is_count_known) scatter *= to_double(count - 1);
  set_mean(result, mean, Vector::Zero(dim));
  return result;
}

}  // namespace anchorpca
