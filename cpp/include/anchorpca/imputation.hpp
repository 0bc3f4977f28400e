#pragma once

// Imputation of missing values, which are NaN, by their conditional means under one Gaussian per
// domain. Tables must be dense.

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "anchorpca/detail/errors.hpp"
#include "anchorpca/detail/groups.hpp"
#include "anchorpca/detail/types.hpp"

namespace anchorpca {

// With more features, covariances are a diagonal plus a matrix of at most kMaxImputerRank.
inline constexpr Index kMaxFullCovarianceFeatures = 256;
inline constexpr Index kMaxImputerRank = 96;

// Gaussians of the standardised rows y = (x - mean) / scale. Each covariance is known only up to a
// positive factor, on which conditional means do not depend.
struct Gaussians {
  SharedMatrix means;  // One column per Gaussian.
  Vector scale;
  // In the low-rank form, y = loadings' * z + noise of unit variance. Otherwise it has no columns.
  SharedMatrix loadings;
  // Square matrices side by side: one per Gaussian, or one for all. Each is the inverse covariance
  // of y, or in the low-rank form the inverse covariance of z given a complete row.
  SharedMatrix precisions;

  bool is_low_rank() const { return loadings.cols() > 0; }
  SharedMatrix get_precision(Index gaussian) const {
    const Index size = precisions.rows();
    return precisions.block(0, precisions.cols() == size ? 0 : gaussian * size, size, size);
  }
};

struct ImputerOptions {
  // The multiple of each feature's variance that is added to the diagonal of the covariance. If
  // unset, it minimises the error on observed values that the fit holds out.
  std::optional<double> shrinkage{};
  Index max_iter = 20;  // EM iterations after the regularisation has been selected.
  double tol = 1e-3;    // On the RMS change of the imputed values, in standard deviations.
  std::uint64_t seed = 0;
};

struct ImputerModel {
  Gaussians pooled;   // One Gaussian, for the rows of any other domain.
  Gaussians domains;  // Empty if fewer than two groups have an observed value.
};

struct ImputerFit {
  ImputerModel model;
  // The index of each group in model.domains, or -1 if the group uses model.pooled.
  std::vector<Index> gaussian_of_group;
  double shrinkage = 0;
  // The weight, in rows, of the shared covariance in that of each domain. It may be infinite.
  double prior_row_count = kInfinity;
  Index n_iter = 0;
};

// Fits by EM on a float64 copy of the rows. The result does not depend on their order. Throws
// InputFault at an infinite value, and at a column without an observed value.
ImputerFit fit_imputer(const GroupedRows& data, const ImputerOptions& options = {});

// Throws OutOfMemory unless fit_imputer has enough memory for input of this size.
void check_imputer_memory(Index n_samples, Index n_features, Index group_count);

// Writes the rows to `result` in row-major order, with each NaN replaced by its conditional mean.
// `gaussian_of_row` has one index into model.domains per row, or -1 for model.pooled. If it is
// empty, all rows use model.pooled.
template <class Scalar>
void impute(const Table& rows, const ImputerModel& model, std::span<const Index> gaussian_of_row,
            Scalar* result);

}  // namespace anchorpca
