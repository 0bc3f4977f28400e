#pragma once

#include "anchorpca/detail/types.hpp"

namespace anchorpca {

// Returns the count of components, from 1 to n_features - 1, with the largest evidence under
// probabilistic PCA (Minka 2000). `variances` is the whole spectrum, in descending order. If it
// ends in zeros, the result is the rank.
Index select_dimension_by_evidence(ConstVectorRef variances, double n_samples);

}  // namespace anchorpca
