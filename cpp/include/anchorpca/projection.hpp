#pragma once

#include "anchorpca/detail/errors.hpp"
#include "anchorpca/detail/precision.hpp"
#include "anchorpca/detail/table.hpp"
#include "anchorpca/detail/types.hpp"

namespace anchorpca {

// A fitted linear reduction: scores = ((x - mean) / scale) * components.
struct Projection {
  ConstMatrixRef components;  // One per column.
  ConstVectorRef mean;
  ConstVectorRef scale;  // Empty for none.
};

// These write one row of results for each row of input, in row-major order.
template <class Scalar>
void project(const Table& rows, const Projection& projection, Scalar* scores,
             Precision precision = Precision::kDouble);
template <class Scalar>
void reconstruct(const Table& scores, const Projection& projection, Scalar* rows,
                 Precision precision = Precision::kDouble);

// Returns each row's squared distance from the subspace, in scaled units. The components must be
// orthonormal.
Vector reconstruction_errors(const Table& rows, const Projection& projection);

}  // namespace anchorpca
