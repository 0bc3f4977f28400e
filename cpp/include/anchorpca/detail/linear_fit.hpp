#pragma once

#include "anchorpca/detail/types.hpp"

namespace anchorpca {

struct DomainOptions {
  bool center = true;
  bool scale = false;
  bool weigh_by_count = false;
};

// An orthonormal basis with the statistics that every linear estimator reports.
struct LinearFit {
  Matrix components;  // One per column, in the scaled space.
  Vector mean;
  Vector scale;
  Vector explained_variance;
  double total_variance = 0;
};

}  // namespace anchorpca
