#pragma once

// The number of components of a multi-domain fit, chosen by a fraction of the pooled variance.

#include <span>

#include "anchorpca/detail/linear_fit.hpp"
#include "anchorpca/detail/precision.hpp"
#include "anchorpca/moments.hpp"
#include "linalg/symmetric_operator.hpp"

namespace anchorpca {

// Calls `fit_count` with increasing counts, until its result explains `fraction` of the trace of
// `pooled`. Components are not nested, so every count from that of pooled PCA on is tried. Throws
// InsufficientPrecision if the rounding error of `moments` could change the last count.
void search_component_count(const SymmetricOperator& pooled, double fraction,
                            std::span<const Moments> moments, Precision precision,
                            FunctionRef<const LinearFit&(Index)> fit_count);

}  // namespace anchorpca
