#pragma once

#include "anchorpca/parallel.hpp"
#include "linalg/eigenpairs.hpp"

// An eigensolver's error is relative to the largest eigenvalue. Smaller eigenvalues are computed in
// levels: each level accepts the eigenpairs that it resolves, and the next one solves in their
// orthogonal complement. The noise floor, the sum of squares that rounding alone can produce, is
// given per column, so that the rank does not depend on the columns' units.

namespace anchorpca {

// Low-rank data are common, and this many random probes detect them for far less than a level
// costs.
inline constexpr Index kNoiseProbeCount = 8;

// Eigenpairs of X' * X with nonzero eigenvalues, in descending order.
struct ScatterEigenpairs {
  Matrix vectors;
  Vector values;
  Matrix score_response_products;  // (X * vectors)' * y.

  Index size() const { return values.size(); }
  void resize(Index count);
  void append(const ScatterEigenpairs& other);
};

// The products of the scores Z = X * basis.
struct ScoreProducts {
  Matrix cross_products;  // Z' * [X, y].
  Matrix score_gram;      // Z' * Z.
};

// Returns how many leading `values` of one level are accurate and exceed `noise_floor`.
Index count_resolved_eigenvalues(ConstVectorRef values, double noise_floor);

// Rotates eigenvectors whose eigenvalues differ by at most `tolerance` to their canonical basis.
void canonicalize_ties(ScatterEigenpairs& pairs, double tolerance);

// `scatter` is [X, y]' * X.
ScoreProducts compute_score_products(ConstMatrixRef scatter, ConstMatrixRef basis);

// Returns the noise floor, per column, of products that are computed from a scatter matrix.
Vector compute_scatter_noise_floors(ConstVectorRef diagonal);

// Returns the noise floor of each column after the orthonormal `basis` is projected out of X.
Vector propagate_noise_floors(ConstVectorRef noise_floors, ConstMatrixRef basis);

// Returns the top `count` eigenpairs of X' * X, or all above the noise floor if there are fewer.
// `initial` holds eigenpairs of `scatter`, which is [X, y]' * X. Each level after the first calls
// `compute_products` once.
ScatterEigenpairs refine_eigenpairs(const Eigenpairs& initial, ConstMatrixRef scatter,
                                    FunctionRef<ScoreProducts(ConstMatrixRef)> compute_products,
                                    ConstVectorRef noise_floors, Index count);

}  // namespace anchorpca
