#pragma once

#include <span>

#include "anchorpca/moments.hpp"
#include "anchorpca/projection.hpp"

namespace anchorpca {

// These replace the components in `project` and in `reconstruct`.
struct WhitenedComponents {
  Matrix forward;
  Matrix inverse;
};

// The scores of all rows of `moments` get the identity as their covariance, which is about zero
// unless `center`. Among such maps, this one keeps each score most correlated with its original.
// A direction without variance gets the score 0.
WhitenedComponents whiten_components(std::span<const Moments> moments, const Projection& projection,
                                     bool center);

}  // namespace anchorpca
