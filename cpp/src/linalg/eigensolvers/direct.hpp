#pragma once

#include "linalg/eigenpairs.hpp"

namespace anchorpca {

// Tridiagonal reduction, bisection and inverse iteration. The time is cubic for any spectrum.
Eigenpairs solve_by_tridiagonalization(ConstMatrixRef matrix, const EigenOptions& options);

}  // namespace anchorpca
