#pragma once

#include <optional>

#include "anchorpca/detail/types.hpp"

namespace anchorpca {

// Overwrites the lower triangle with its Cholesky factor. Returns false unless `matrix` is positive
// definite.
bool cholesky_in_place(MatrixRef matrix);

// Returns the Cholesky factor of matrix + multiplier * diag(jitter) for the first multiplier of 1,
// growth, growth^2, ... for which it exists, or nothing if it exists for none up to max_multiplier.
std::optional<Matrix> cholesky_with_jitter(const Matrix& matrix, ConstVectorRef jitter,
                                           double growth, double max_multiplier);

// Overwrite `values` with lower^-1 * values, and with lower'^-1 * values.
void solve_lower(ConstMatrixRef lower, MatrixRef values);
void solve_lower_transposed(ConstMatrixRef lower, MatrixRef values);
// Overwrites `values` with values * (lower * lower')^-1.
void solve_cholesky_right(const Matrix& lower, MatrixRef values);

}  // namespace anchorpca
