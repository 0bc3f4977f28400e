#pragma once

#include "anchorpca/projection.hpp"

namespace anchorpca {

// Writes the scores like `project`, and returns the squared distances of `reconstruction_errors`.
// Dense rows take one pass and, unless they lie almost in the subspace, one matrix product.
Vector project_with_errors(const Table& rows, const Projection& projection, double* scores);

}  // namespace anchorpca
