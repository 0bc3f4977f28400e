#pragma once

#include "anchorpca/detail/groups.hpp"
#include "anchorpca/detail/linear_fit.hpp"
#include "anchorpca/moments.hpp"
#include "linalg/eigensolvers/refinement.hpp"
#include "methods/principal/standardized_rows.hpp"

namespace anchorpca {

struct AxesOptions {
  Index n_components;
  double variance_fraction = 0;  // If positive, it replaces n_components.
  bool center = true;
  bool scale = false;
  Vector column_epsilons{};          // The relative rounding error of X; empty for that of float64.
  RemoteProducts remote_products{};  // Replaces the passes over the rows that refine eigenpairs.
  Precision precision = Precision::kAuto;  // The accuracy required of single-precision moments.
  bool needs_residual = false;
};

struct PrincipalAxes {
  ScatterEigenpairs pairs;
  Index n_components = 0;  // Exceeds pairs.size() if the rank of X is lower.
  Vector mean;             // Of X and y; zero without centring.
  Vector scale;
  Vector column_squares;  // The diagonal of the standardised X' * X.
  double divisor = 1;
  bool has_converged = true;
  double residual_squares = 0;  // Outside the span of `pairs`, if options.needs_residual.

  // Completes the basis to `count` components with directions of variance 0.
  LinearFit to_linear_fit(Index count) const;
};

// Returns the precision to try first for the principal axes of `rows`.
Precision select_axes_precision(const GroupedRows& rows, Precision precision, Index n_components);

// Standardises X, selects a solver by the form of the scatter, and fixes the signs. `get_rows`
// returns the rows that the moments summarise, or no tables if they are unavailable. It is called
// only if they are needed.
PrincipalAxes compute_principal_axes(Moments moments, const AxesOptions& options,
                                     FunctionRef<GroupedRows()> get_rows);

}  // namespace anchorpca
