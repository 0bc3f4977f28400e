#pragma once

#include <span>
#include <vector>

#include "linalg/eigenpairs.hpp"
#include "methods/domain_eigenpairs.hpp"
#include "methods/domains.hpp"

namespace anchorpca {

// Returns F such that F * F' projects onto the top `count` eigenvectors. Directions that are tied
// with the last one get equal parts of the remaining weight, and those without variance get none.
// `pairs` must end with that tie.
Matrix compute_projector_factor(Eigenpairs pairs, Index count);

// Returns that factor for each domain. If `softness` > 0, `spectra` must have all nonzero
// eigenpairs, and F * F' gives eigenvalue v the weight 1 / (1 + (threshold / v)^(1 / softness)),
// with the threshold at which the weights sum to `count`.
std::vector<Matrix> compute_local_projectors(std::span<const Eigenpairs> spectra, Index count,
                                             double softness);
std::vector<Matrix> compute_local_projectors(DomainEigenpairs& eigenpairs, Index count,
                                             double softness);

// Throws std::invalid_argument unless `softness` is valid, and `domains` have the spectra for it.
void check_softness(double softness, const Domains& domains);

}  // namespace anchorpca
