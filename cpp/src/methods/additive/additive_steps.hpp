#pragma once

// The steps between which additive component analysis alternates.

#include <vector>

#include "anchorpca/additive.hpp"

namespace anchorpca::additive {

// Returns smoothing * sum over curves of scale^3 * integral |f''|^2, the roughness term per row.
double compute_roughness_penalty(Stack layers, double smoothing);

// Returns `smoothing`, increased if there are too few rows per latent to determine flexible curves.
double scale_smoothing(double smoothing, Index row_count, Index latent_count);

// Updates `latents` by up to `steps` Gauss-Newton steps. Returns each row's final loss.
Vector run_gauss_newton(Stack layers, const Table& rows, double latent_penalty, Index steps,
                        MatrixRef latents);

// Returns upper bounds on the losses of `encode`. With one layer this takes a single step per row.
Vector compute_loss_upper_bounds(Stack layers, const Table& rows, double latent_penalty);

// Returns, for each inner layer, the change in its outputs that reduces the rows' residuals.
std::vector<Matrix> compute_hidden_updates(Stack layers, const Table& rows, double latent_penalty,
                                           ConstMatrixRef latents);

// With B the rows' basis values and X the rows minus the layer's mean: B'B and X'B.
struct NormalEquations {
  Index count;
  Matrix gram;
  Matrix cross;
};
NormalEquations accumulate_normal_equations(const Layer& layer, const Table& rows,
                                            ConstMatrixRef latents);

// Sets the mean and all curves to the minimizer of the loss. Each curve has mean zero over the
// rows.
void solve_all_curves(Layer& layer, NormalEquations equations, double smoothing);

// Returns the coefficients of the paper's update: each curve is fitted to itself plus residual /
// width. `proximal_weight`, in rows, penalizes each coefficient's distance from its current value.
Matrix compute_backfitting_update(const Layer& layer, const NormalEquations& equations,
                                  double smoothing, double proximal_weight);

}  // namespace anchorpca::additive
