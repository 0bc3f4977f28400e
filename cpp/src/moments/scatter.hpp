#pragma once

#include "anchorpca/moments.hpp"
#include "linalg/symmetric_operator.hpp"

namespace anchorpca {

// Returns the sum of x * x' over the rows, about their mean if `center` and otherwise about zero.
SymmetricOperator make_scatter_operator(const Moments& moments, bool center = true);
// Returns the same divided by moments.get_divisor().
SymmetricOperator make_covariance_operator(const Moments& moments, bool center = true);

// Returns the moments of X without y. Nothing is copied.
Moments select_features(const Moments& moments);

// Returns a copy of the count and mean, with `column_count` uninitialised scatter columns.
Moments reallocate_scatter(const Moments& moments, Index column_count);

// Returns `means` with the form kImplicit.
Moments attach_implicit_scatter(Moments means, ImplicitMatrix scatter);

// Stores base + offset as a rounded mean and its rounding error.
void set_mean(Moments& moments, ConstVectorRef base, ConstVectorRef offset);
// Requires the mean. `max_abs` bounds the distances from the base that is `offset` below it.
void set_bounds(Moments& moments, ConstVectorRef max_abs, ConstVectorRef offset);

// Rotates a scatter factor to its eigenbasis, from which the input rows cannot be read off.
Moments canonicalize_factor(const Moments& moments);

}  // namespace anchorpca
