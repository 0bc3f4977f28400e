#pragma once

#include <span>

#include "linalg/eigenpairs.hpp"

namespace anchorpca {

struct WaldStatistic {
  double value;
  bool has_converged = true;
};

// Returns the top `dim` eigenvectors of the unweighted mean of the projectors onto each domain's
// top n_components eigenvectors.
Matrix compute_shared_directions(std::span<const Eigenpairs> spectra, Index n_components,
                                 Index dim);

// Returns the statistic for the hypothesis that shared_basis lies in the span of every domain's top
// n_components eigenvectors. `spectra` must hold all eigenpairs. variance_factors[e] is the
// kurtosis factor of domain e divided by its degrees of freedom.
WaldStatistic compute_wald_statistic(std::span<const Eigenpairs> spectra, Index n_components,
                                     ConstMatrixRef shared_basis, ConstVectorRef variance_factors);

}  // namespace anchorpca
