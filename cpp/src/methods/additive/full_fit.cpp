#include "methods/additive/full_fit.hpp"

#include <algorithm>
#include <cmath>

#include "anchorpca/detail/errors.hpp"
#include "data/order_statistics.hpp"
#include "methods/additive/additive_steps.hpp"
#include "methods/additive/decoder.hpp"
#include "runtime/memory.hpp"

namespace anchorpca::additive {
namespace {

// The layers, the training rows' latents, and their loss.
struct FitState {
  std::vector<Layer> layers;
  Matrix latents;
  double loss = kInfinity;
};

double compute_scale_factor(double scale, ConstVectorRef values) {
  const double factor = scale / compute_standard_deviation(values);
  return std::isfinite(factor) ? factor : 0;
}

// Unconstrained latents would grow to reduce the roughness penalty, and long runs would overfit.
void standardize_latents(Matrix& latents, const Vector& scales) {
  parallel_for(latents.cols(), multiply_as_double(32, latents.size()), [&](Index j) {
    auto latent = latents.col(j);
    latent = (latent.array() - latent.mean()) * compute_scale_factor(scales[j], latent);
  });
}

// Returns the optimal layer on new knots. Uses only the scales of `old`, and its mean for
// centering.
Layer refit_layer(const Layer& old, const Table& targets, const Matrix& latents,
                  const Settings& settings) {
  std::vector<Vector> knots(latents.cols());
  parallel_for(latents.cols(), multiply_as_double(256, latents.size()), [&](Index j) {
    knots[j] =
        select_distinct_knots(compute_quantiles(latents.col(j), settings.n_knots), old.scales[j]);
  });
  Layer layer{{}, old.scales, old.mean, {}};
  for (Vector& curve_knots : knots) layer.bases.emplace_back(std::move(curve_knots));
  solve_all_curves(layer, accumulate_normal_equations(layer, targets, latents), settings.smoothing);
  return layer;
}

void step_latents(FitState& state, const Table& rows, const Settings& settings) {
  state.loss =
      run_gauss_newton(state.layers, rows, settings.latent_penalty, 1, state.latents).mean() +
      compute_roughness_penalty(state.layers, settings.smoothing);
}

// Calls `run_iteration` until it returns false, the loss converges or max_iter is reached.
Fit iterate_until_converged(FitState& state, const Settings& settings, Stage stage,
                            Progress progress, FunctionRef<bool()> run_iteration) {
  Fit fit{{}, {}, state.latents.rows(), settings.latent_penalty, false};
  while (!fit.converged && std::ssize(fit.losses) < settings.max_iter) {
    check_interrupt();
    const double previous_loss = state.loss;
    fit.converged = !run_iteration() ||
                    (settings.tol > 0 && previous_loss - state.loss <= settings.tol * state.loss);
    fit.losses.push_back(state.loss);
    progress(stage, state.loss);
  }
  fit.layers = state.layers;
  return fit;
}

// Returns a layer without curves, with the principal scores as latents.
FitState make_initial_state(const PrincipalComponents& pca) {
  return {{{{}, pca.scales, pca.mean, {}}}, pca.scores};
}

void run_alternating_step(FitState& state, const Table& rows, const Settings& settings) {
  Layer& layer = state.layers[0];
  standardize_latents(state.latents, layer.scales);
  layer = refit_layer(layer, rows, state.latents, settings);
  step_latents(state, rows, settings);
}

// Refits the layers from the innermost outward. An inner layer's targets are its outputs plus
// step_size * hidden_updates.
FitState refit_stack(const FitState& old, const Table& rows,
                     const std::vector<Matrix>& hidden_updates, double step_size,
                     const Settings& settings) {
  FitState state{{}, old.latents};
  standardize_latents(state.latents, old.layers[0].scales);
  Matrix old_inputs = old.latents;
  Matrix inputs = state.latents;
  for (Index depth = 0; depth < std::ssize(hidden_updates); ++depth) {
    old_inputs = compute_layer_outputs(old.layers[depth], old_inputs);
    const Matrix targets = old_inputs + step_size * hidden_updates[depth];
    Layer layer = refit_layer(old.layers[depth], table_of(targets), inputs, settings);
    inputs = compute_layer_outputs(layer, inputs);
    const Vector& scales = old.layers[depth + 1].scales;
    Vector scale_factors(scales.size());
    for (Index j = 0; j < scales.size(); ++j)
      scale_factors[j] = compute_scale_factor(scales[j], inputs.col(j));
    rescale_outputs(layer, Vector(layer.mean), scale_factors);
    standardize_latents(inputs, scales);
    state.layers.push_back(std::move(layer));
  }
  state.layers.push_back(refit_layer(old.layers.back(), rows, inputs, settings));
  step_latents(state, rows, settings);
  return state;
}

// Returns false if no step size decreases the loss.
bool refine_stack(FitState& state, const Table& rows, const Settings& settings) {
  const auto hidden_updates =
      compute_hidden_updates(state.layers, rows, settings.latent_penalty, state.latents);
  for (const double step_size : {1.0, 0.5, 0.25, 0.125}) {
    FitState trial = refit_stack(state, rows, hidden_updates, step_size, settings);
    if (trial.loss < state.loss) {
      state = std::move(trial);
      return true;
    }
  }
  return false;
}

}  // namespace

void rescale_outputs(Layer& layer, const Vector& center, const Vector& scale_factors) {
  layer.mean = (layer.mean - center).cwiseProduct(scale_factors);
  layer.coefficients.array().colwise() *= scale_factors.array();
}

void check_fit_memory(const Table& rows, const Settings& settings) {
  const Index outer_width = settings.widths.back();
  const double basis_size = multiply_as_double(outer_width, settings.n_knots + 2);
  const Index latent_copies = settings.widths.size() > 1 ? 6 * std::ssize(settings.widths) : 3;
  require_memory(multiply_as_double(latent_copies, rows.rows, outer_width) +
                     (4 * basis_size * (basis_size + to_double(rows.cols))),
                 "the latents and the curves' normal equations");
}

Fit fit_from_scores(const Table& rows, const PrincipalComponents& pca, Settings settings,
                    Progress progress) {
  const Index outer_width = settings.widths.back();
  settings.smoothing = scale_smoothing(settings.smoothing, rows.rows, outer_width);
  FitState state = make_initial_state(pca);
  // The penalty shrinks every reconstruction. If PCA's residual is under 1% of the variance, that
  // bias would exceed the gain from curves, so the penalty is proportional to residual_ratio.
  if (pca.total_variance > 0 && rows.rows > outer_width + 1) {
    const double residual_ratio = pca.compute_residual_variance(outer_width) / pca.total_variance;
    settings.latent_penalty *= std::clamp(100 * residual_ratio, 1e-10, 1.0);
  }
  Fit fit = iterate_until_converged(state, settings, Stage::kLayer, progress, [&] {
    run_alternating_step(state, rows, settings);
    return true;
  });
  fit.layers.back().principal_axes = pca.axes;
  if (settings.widths.size() == 1) return fit;

  for (Index depth = std::ssize(settings.widths) - 2; depth >= 0; --depth) {
    // One iteration only: a converged inner layer overfits latents that refinement will change, and
    // refinement does not leave that local minimum.
    const Table outputs = table_of(state.latents);
    FitState inner =
        make_initial_state(compute_principal_components(outputs, settings.widths[depth]));
    run_alternating_step(inner, outputs, settings);
    state.layers.insert(state.layers.begin(), std::move(inner.layers[0]));
    state.latents = std::move(inner.latents);
  }
  step_latents(state, rows, settings);
  fit = iterate_until_converged(state, settings, Stage::kRefinement, progress,
                                [&] { return refine_stack(state, rows, settings); });
  fit.layers.back().principal_axes = pca.axes;
  return fit;
}

// Smoother curves have fewer local minima for `encode`, and a smaller penalty shrinks less.
Fit fit_all_rows(const Table& rows, Settings settings, Progress progress) {
  constexpr Index kMaxAttempts = 3;
  constexpr double kMinRetrySmoothing = 1e-2;
  check_fit_memory(rows, settings);
  const PrincipalComponents pca = compute_principal_components(rows, settings.widths.back());
  const bool is_pca_exact = settings.widths.front() == rows.cols;
  for (Index attempt = 0; attempt < kMaxAttempts && !is_pca_exact; ++attempt) {
    Fit fit = fit_from_scores(rows, pca, settings, progress);
    if (is_error_at_most_pca(fit, rows, pca, settings)) return fit;
    settings.smoothing = std::max(100 * settings.smoothing, kMinRetrySmoothing);
    settings.latent_penalty /= 100;
  }
  const double loss = std::max(pca.compute_residual_variance(settings.widths.front()), 0.0);
  return {make_linear_layers(pca, settings), {loss}, rows.rows, 0, true};
}

}  // namespace anchorpca::additive
