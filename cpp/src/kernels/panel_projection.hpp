#pragma once

#include "anchorpca/detail/types.hpp"

namespace anchorpca {

// One step of block classical Gram-Schmidt. Returns C = panel' * basis, and subtracts basis * C'
// from `panel`. It is parallel, and bit-identical at any thread count. Entries of C that are
// at most `tolerance` in magnitude need not be subtracted.
Matrix subtract_projection(MatrixRef panel, ConstMatrixRef basis, double tolerance = 0);

}  // namespace anchorpca
