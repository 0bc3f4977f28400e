#pragma once

#include "methods/additive/manifold.hpp"

namespace anchorpca::additive {

// Returns `count` latent vectors, one per column, distributed evenly over the layer's quantiles.
Matrix generate_landmark_latents(const Layer& layer, Index count);

// Gauss-Newton can end in a local minimum. This runs it again from the best landmark, if that has a
// lower loss than `encoding`, and from the principal scores of outliers, which no landmark is near.
// Each row keeps the latents with the lowest loss.
void restart_from_alternatives(const Manifold& manifold, const Table& rows, Index max_steps,
                               Encoding& encoding);

}  // namespace anchorpca::additive
