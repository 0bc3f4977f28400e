#pragma once

#include "anchorpca/moments.hpp"
#include "linalg/eigensolvers/refinement.hpp"
#include "methods/principal/axes.hpp"
#include "methods/principal/standardized_rows.hpp"

namespace anchorpca {

// The standardised eigenproblem that every solver takes.
struct AxesProblem {
  const AxesOptions& options;
  Moments moments;  // Of [X / scale, y].
  FunctionRef<StandardizedRows()> get_rows;
  // For each column of X: its sum of squares, and the part of it that rounding can explain in a
  // computation on the rows.
  Vector column_squares;
  Vector noise_floors;
};

struct AxesSolution {
  ScatterEigenpairs pairs;  // At most n_components, all above the noise floor.
  Index n_components;
  bool has_converged = true;
};

// For tall data: the eigenpairs of X' * X.
AxesSolution solve_by_scatter_matrix(const AxesProblem& problem);
// For wide data, whose moments are factored: the eigenpairs of X * X'.
AxesSolution solve_by_gram_matrix(const AxesProblem& problem);
// For implicit moments: restarted Lanczos on the rows.
AxesSolution solve_by_implicit_scatter(const AxesProblem& problem);
// Forms neither matrix, and reads the rows once per iteration.
AxesSolution solve_by_subspace_iteration(const AxesProblem& problem);

// Returns how many `values` reach options.variance_fraction of `total`, or else all of them.
Index count_components_for_fraction(ConstVectorRef values, double total,
                                    const AxesOptions& options);

// Returns options.n_components, or the smallest count that explains options.variance_fraction.
// `matrix` is the scatter matrix or the Gram matrix.
Index select_component_count(ConstMatrixRef matrix, const AxesProblem& problem);

// Whether the first `count` eigenpairs of the scatter or Gram matrix need no refinement.
bool are_eigenpairs_accurate(const Eigenpairs& pairs, Index count, const AxesProblem& problem);

}  // namespace anchorpca
