#pragma once

#include "methods/additive/principal.hpp"

namespace anchorpca::additive {

// Uses every row in every iteration, starting from the scores of `pca`.
Fit fit_from_scores(const Table& rows, const PrincipalComponents& pca, Settings settings,
                    Progress progress);

// Calls fit_from_scores with increasing smoothing until the reconstruction error of `rows` is at
// most PCA's. If no attempt achieves that, returns PCA itself.
Fit fit_all_rows(const Table& rows, Settings settings, Progress progress);

// Throws if fitting all `rows` at once would exceed the available memory.
void check_fit_memory(const Table& rows, const Settings& settings);

// Changes the layer's outputs to (outputs - center) * scale_factors.
void rescale_outputs(Layer& layer, const Vector& center, const Vector& scale_factors);

}  // namespace anchorpca::additive
