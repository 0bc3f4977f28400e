#pragma once

#include "anchorpca/imputation.hpp"
#include "methods/imputation/missing_values.hpp"

namespace anchorpca::imputation {

// Overwrites the missing values of `rows`, which are centred and divided by `gaussians.scale`, with
// their conditional means. In the full form, their conditional covariances are added to the lower
// triangle of `covariance_sum`, unless that is null.
void fill_conditional_means(const Gaussians& gaussians, Index gaussian,
                            const MissingPatterns& patterns, MatrixRef rows,
                            Matrix* covariance_sum = nullptr);

// Returns the Cholesky factor of a matrix that is positive definite up to rounding errors.
Matrix factorize_with_jitter(const Matrix& matrix);

// Returns the multiply-adds of that call for one row with `missing_count` missing values.
double estimate_imputation_flops(Index n_features, double missing_count);

}  // namespace anchorpca::imputation
