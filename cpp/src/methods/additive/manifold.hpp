#pragma once

#include <vector>

#include "anchorpca/additive.hpp"

namespace anchorpca::additive {

// Precomputed data shared by all rows. Given the Gram matrix of the outer layer's coefficient
// vectors and a row's products with them, the cost of a Gauss-Newton step is independent of
// n_features.
struct Manifold {
  Manifold(Stack stack, double penalty);

  const Layer& outer() const { return layers.back(); }
  Stack inner() const { return layers.first(layers.size() - 1); }

  Stack layers;
  double latent_penalty;
  std::vector<Index> offsets;
  SharedMatrix coefficients;  // Zero-padded to a multiple of the SIMD width.
  Matrix gram;
};

}  // namespace anchorpca::additive
