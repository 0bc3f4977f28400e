#pragma once

// Updates for a batch whose distribution differs from that of the earlier rows. A stochastic step
// would fit such a batch slowly, and forget the earlier rows while doing so.

#include <vector>

#include "anchorpca/additive.hpp"

namespace anchorpca::additive {

// Whether a batch's mean latents are too far from zero for a random sample of the earlier rows.
bool detect_drift(const Layer& first_layer, const Matrix& latents);

// Refits all layers to the batch and to points of the current manifold, which represent the earlier
// rows. `total_row_count` includes the batch. `latents` is the batch's encoding.
void refit_with_replay(std::vector<Layer>& layers, const Table& batch, Matrix latents,
                       Index total_row_count, const Settings& settings);

}  // namespace anchorpca::additive
