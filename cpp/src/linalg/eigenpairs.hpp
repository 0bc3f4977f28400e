#pragma once

#include "anchorpca/detail/types.hpp"

namespace anchorpca {

struct Eigenpairs {
  Vector values;  // Descending.
  Matrix vectors;
  Vector next_values{};  // Some of the following eigenvalues, without vectors.
  // Eigenvalues that differ by at most this are tied, and those below it are zero.
  double eigenvalue_tolerance = 0;

  Index size() const { return values.size(); }
};

// Selects the top `count` eigenpairs, and every further one that is tied with the last of those or
// within `cluster_tolerance` of it. Eigenvalues that are zero within rounding are never returned.
struct EigenOptions {
  Index count;
  double cluster_tolerance = 0;
  Index value_count = 0;  // next_values is filled until this many are known, or up to the rank.
  // A matrix that is derived from a larger one inherits the rounding error of that size and norm.
  Index source_dim = 0;
  double source_norm = 0;
};

}  // namespace anchorpca
