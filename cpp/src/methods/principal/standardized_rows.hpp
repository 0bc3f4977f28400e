#pragma once

#include <functional>

#include "anchorpca/detail/groups.hpp"
#include "linalg/eigensolvers/refinement.hpp"

namespace anchorpca {

struct StandardizedRows;

// Returns compute_products(basis), summed over blocks of rows that other processes hold.
using RemoteProducts = std::function<ScoreProducts(const StandardizedRows&, ConstMatrixRef basis)>;

// The rows of [X, y], with X read as (x - mean) / scale and y as y - mean. Sums are weighted.
struct StandardizedRows {
  GroupedRows data;
  Vector mean;                       // Of all columns.
  Vector mean_error;                 // The exact mean minus `mean`.
  Vector inverse_scale;              // Of the columns of X.
  RemoteProducts remote_products{};  // If set, compute_products calls it and ignores `data`.

  // Forms the Gram matrix from the scores themselves, so it is accurate however small they are.
  ScoreProducts compute_products(ConstMatrixRef basis) const;

  // Returns the sum of squares of each column of X - X * basis * loadings', or of X if `basis` is
  // empty. It is positive for every nonzero column, even if the squares underflow.
  Vector compute_residual_squares(ConstMatrixRef basis, ConstMatrixRef loadings) const;
};

}  // namespace anchorpca
