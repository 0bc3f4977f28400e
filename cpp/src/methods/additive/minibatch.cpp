#include <algorithm>
#include <cmath>
#include <sstream>
#include <stdexcept>

#include "anchorpca/detail/errors.hpp"
#include "data/order_statistics.hpp"
#include "data/row_blocks.hpp"
#include "kernels/pack.hpp"
#include "kernels/product.hpp"
#include "methods/additive/additive_steps.hpp"
#include "methods/additive/decoder.hpp"
#include "methods/additive/drift.hpp"
#include "methods/additive/full_fit.hpp"
#include "runtime/memory.hpp"
#include "runtime/random.hpp"

namespace anchorpca::additive {
namespace {

// Ratio of the curves' step size to that of a running mean. It downweights rows that were encoded
// with early, inaccurate curves.
constexpr double kForgettingFactor = 24;
// In rows. Keeps a curve unchanged in intervals where a small batch has no rows.
constexpr double kProximalWeight = 1;
// Caps a batch's mean squared latent, relative to scale^2, to limit the effect of outliers.
constexpr double kMaxMeanSquareRatio = 4;

constexpr Index kMinInitialRows = 1024;
constexpr Index kMonitoringRows = 2048;
constexpr Index kRowsPerRound = 8192;
constexpr Index kMinBatchesPerRound = 4;
constexpr Index kMaxRoundsWithoutImprovement = 2;
// Comparing with PCA on all rows can cost more than the minibatch fit. It is skipped above this
// many rows, if the loss on the monitoring sample is below kMaxUnverifiedLossRatio times PCA's
// error.
constexpr Index kMaxAlwaysVerifiedRows = 16384;
constexpr double kMaxUnverifiedLossRatio = 0.8;

// A contiguous copy of selected rows.
class RowSample {
 public:
  RowSample(const Table& rows, Index count, FunctionRef<Index(Index)> get_row_index)
      : cols_(rows.cols) {
    require_memory(multiply_as_double(count, round_up(cols_, kSimdWidth)), "a batch of rows");
    values_.resize(round_up(cols_, kSimdWidth), count);
    std::vector<Index> row_indices(count);
    for (Index i = 0; i < count; ++i) row_indices[i] = get_row_index(i);
    constexpr Index kRowsPerTask = 64;
    parallel_for(
        ceil_div(count, kRowsPerTask), multiply_as_double(64, values_.size()), [&](Index task) {
          for (Index i = task * kRowsPerTask; i < std::min(count, (task + 1) * kRowsPerTask); ++i) {
            pack_rows(rows, {row_indices[i], 1},
                      {values_.col(i).data(), kSimdWidth, values_.rows()}, nullptr);
          }
        });
  }

  Table table() const { return table_of(values_.topRows(cols_).transpose()); }

 private:
  Index cols_;
  Matrix values_;
};

// Draws one row from each of `count` equal ranges, so that sorted data are covered evenly.
RowSample draw_stratified_sample(const Table& rows, Index count, Random& random) {
  count = std::min(count, rows.rows);
  const auto get_stratum_start = [&](Index i) {
    return static_cast<Index>(multiply_as_double(i, rows.rows) / to_double(count));
  };
  return {rows, count, [&](Index i) {
            return get_stratum_start(i) +
                   static_cast<Index>(random.uniform() *
                                      to_double(get_stratum_start(i + 1) - get_stratum_start(i)));
          }};
}

// RowSample does not validate values, and could not report a row's index in the input.
void check_all_values(const Table& rows) {
  visit_blocks_in_parallel(rows, Vector(), 8, [](Index, const MatrixRef&) {});
}

Index count_varying_latents(const Layer& layer) { return (layer.scales.array() > 0).count(); }

void update_knots(Layer& layer, const Matrix& latents, double step, Index n_knots) {
  const std::vector<Index> offsets = layer.offsets();
  Matrix coefficients(layer.outputs(), layer.width() * (n_knots + 2));
  Index column_count = 0;
  for (Index j = 0; j < layer.width(); ++j) {
    const SplineBasis& old = layer.bases[j];
    const Vector current = compute_quantiles(old.knots(), n_knots);
    Vector target = compute_quantiles(latents.col(j), n_knots);
    // A batch's range is a subset of the data's, so the end knots only move outward.
    target[0] = std::min(target[0], current[0]);
    target[n_knots - 1] = std::max(target[n_knots - 1], current[n_knots - 1]);
    const Vector interpolated = current + step * (target - current);
    SplineBasis new_basis(select_distinct_knots(interpolated, layer.scales[j]));
    coefficients.middleCols(column_count, new_basis.size()) =
        transfer_to_knots(old, layer.coefficients.middleCols(offsets[j], old.size()), new_basis);
    column_count += new_basis.size();
    layer.bases[j] = std::move(new_basis);
  }
  layer.coefficients = coefficients.leftCols(column_count);
}

void update_curve_coefficients(Layer& layer, const Table& targets, const Matrix& latents,
                               double step, double smoothing) {
  const NormalEquations equations = accumulate_normal_equations(layer, targets, latents);
  layer.coefficients +=
      step * (compute_backfitting_update(layer, equations, smoothing, kProximalWeight) -
              layer.coefficients);
  // Transfer each curve's constant term to the mean.
  const Vector averages =
      equations.gram.leftCols(layer.bases[0].size()).rowwise().sum() / to_double(equations.count);
  const std::vector<Index> offsets = layer.offsets();
  for (Index j = 0; j < layer.width(); ++j) {
    auto curve = layer.coefficients.middleCols(offsets[j], layer.bases[j].size());
    const Vector constant = step * multiply(curve, averages.segment(offsets[j], curve.cols()));
    curve.colwise() -= constant;
    layer.mean += constant;
  }
}

// Moves a layer's latents toward mean zero and their scale. The knots and the previous layer's
// outputs get the same affine map, so the manifold is unchanged.
void renormalize_latents(std::vector<Layer>& layers, Index depth, const Matrix& latents,
                         double step) {
  Layer& layer = layers[depth];
  Vector center = Vector::Zero(layer.width());
  Vector scale_factors = Vector::Ones(layer.width());
  for (Index j = 0; j < layer.width(); ++j) {
    const double scale = layer.scales[j];
    if (scale == 0) continue;
    const double mean_square =
        std::min((latents.col(j) / scale).array().square().mean(), kMaxMeanSquareRatio);
    center[j] = step * std::clamp(latents.col(j).mean(), -scale, scale);
    scale_factors[j] = 1 / std::sqrt(1 - step + (step * mean_square));
    layer.bases[j] = SplineBasis((layer.bases[j].knots().array() - center[j]) * scale_factors[j]);
  }
  if (depth > 0) rescale_outputs(layers[depth - 1], center, scale_factors);
}

double compute_loss(Stack layers, const Encoding& encoding, const Settings& settings) {
  return encoding.losses.mean() + compute_roughness_penalty(layers, settings.smoothing);
}

// The latents' variance fluctuates between batches, so the latent penalty is evaluated at `scales`.
double compute_monitoring_loss(Stack layers, const Table& rows, const Settings& settings) {
  const Encoding encoding = encode(layers, rows, settings.latent_penalty);
  const double excess =
      (encoding.latents.squaredNorm() / to_double(rows.rows)) - layers.front().scales.squaredNorm();
  return compute_loss(layers, encoding, settings) - (settings.latent_penalty * excess);
}

// Moves knots, curves and latent scales toward the batch's. `batch_fraction` is the batch's
// fraction of all rows so far.
void run_minibatch_step(std::vector<Layer>& layers, const Table& batch, Matrix inputs,
                        double batch_fraction, const Settings& settings) {
  const auto hidden_updates =
      compute_hidden_updates(layers, batch, settings.latent_penalty, inputs);
  const double step =
      kForgettingFactor * batch_fraction / (1 + (kForgettingFactor * batch_fraction));
  for (Index depth = 0; depth < std::ssize(layers); ++depth) {
    Layer& layer = layers[depth];
    const bool is_inner = depth < std::ssize(hidden_updates);
    Matrix outputs = is_inner ? compute_layer_outputs(layer, inputs) : Matrix();
    const Matrix targets = is_inner ? Matrix(outputs + hidden_updates[depth]) : Matrix();
    // Each knot update smooths the curves, so knots use the smaller step size of a running mean.
    if (batch.rows >= settings.n_knots)
      update_knots(layer, inputs, batch_fraction, settings.n_knots);
    update_curve_coefficients(layer, is_inner ? table_of(targets) : batch, inputs, step,
                              settings.smoothing);
    renormalize_latents(layers, depth, inputs, step);
    inputs = std::move(outputs);
  }
}

// Updates `fit` with the next batch of a stream. Returns the batch's loss before the update.
double update_from_stream(Fit& fit, const Table& batch, Settings settings) {
  check_interrupt();
  fit.rows_seen += batch.rows;
  settings.latent_penalty = fit.latent_penalty;
  settings.smoothing = scale_smoothing(settings.smoothing, fit.rows_seen, settings.widths.back());
  Encoding encoding = encode(fit.layers, batch, settings.latent_penalty);
  const double loss = compute_loss(fit.layers, encoding, settings);
  if (detect_drift(fit.layers.front(), encoding.latents)) {
    refit_with_replay(fit.layers, batch, std::move(encoding.latents), fit.rows_seen, settings);
  } else {
    const double batch_fraction = to_double(batch.rows) / to_double(fit.rows_seen);
    run_minibatch_step(fit.layers, batch, std::move(encoding.latents), batch_fraction, settings);
  }
  return loss;
}

struct SampleFit {
  Fit fit;
  double pca_error;  // Per row of the sample.
};

// A latent with zero scale stays constant, so the sample grows until every scale is positive.
SampleFit fit_sample(const Table& rows, const Settings& settings, Random& random,
                     Progress progress) {
  const Index outer_width = settings.widths.back();
  const Index initial_rows = std::clamp(rows.rows / 8, kMinInitialRows, kRowsPerRound);
  const auto fit_rows = [&](const Table& sample) -> SampleFit {
    check_fit_memory(sample, settings);
    const PrincipalComponents pca = compute_principal_components(sample, outer_width);
    return {fit_from_scores(sample, pca, settings, progress),
            pca.compute_residual_variance(settings.widths.front())};
  };
  for (Index count = std::max(initial_rows, settings.batch_size); count < rows.rows; count *= 8) {
    SampleFit result = fit_rows(draw_stratified_sample(rows, count, random).table());
    if (count_varying_latents(result.fit.layers.back()) == outer_width) return result;
  }
  return fit_rows(rows);
}

// Batch losses are too noisy for a stopping test, so each round evaluates one fixed sample.
SampleFit fit_minibatches(const Table& rows, Settings settings, Progress progress) {
  check_all_values(rows);
  Random random(settings.seed);
  // Inner layers converge slowly under minibatch steps, so a stack's initial fit uses a smaller
  // `tol`. A lower learning rate then adds less noise.
  const bool is_stack = settings.widths.size() > 1;
  const double learning_rate_scale = is_stack ? 0.4 : 1;
  Settings sample_settings = settings;
  if (is_stack) sample_settings.tol /= 10;
  SampleFit result = fit_sample(rows, sample_settings, random, progress);
  Fit& fit = result.fit;
  settings.smoothing = scale_smoothing(settings.smoothing, rows.rows, settings.widths.back());
  settings.latent_penalty = fit.latent_penalty;
  fit.losses.clear();
  fit.converged = false;
  const RowSample monitoring_sample = draw_stratified_sample(rows, kMonitoringRows, random);
  const Index batch_count = std::max(
      kMinBatchesPerRound, ceil_div(std::min(kRowsPerRound, rows.rows), settings.batch_size));
  double best_loss = kInfinity;
  Index rounds_without_improvement = 0;
  while (!fit.converged && std::ssize(fit.losses) < settings.max_iter) {
    for (Index i = 0; i < batch_count; ++i) {
      check_interrupt();
      const RowSample sample = draw_stratified_sample(rows, settings.batch_size, random);
      const Table batch = sample.table();
      fit.rows_seen += batch.rows;
      const double batch_fraction = to_double(batch.rows) / to_double(fit.rows_seen);
      run_minibatch_step(fit.layers, batch, encode(fit.layers, batch, fit.latent_penalty).latents,
                         learning_rate_scale * batch_fraction, settings);
    }
    const double loss = compute_monitoring_loss(fit.layers, monitoring_sample.table(), settings);
    rounds_without_improvement =
        best_loss - loss <= settings.tol * loss ? rounds_without_improvement + 1 : 0;
    best_loss = std::min(best_loss, loss);
    fit.converged = settings.tol > 0 && rounds_without_improvement == kMaxRoundsWithoutImprovement;
    fit.losses.push_back(loss);
    progress(Stage::kBatches, loss);
  }
  return result;
}

void check_parameter(bool is_valid, const char* name, const char* requirement, double value) {
  if (is_valid) return;
  std::ostringstream message;
  message << name << " must be " << requirement << ", got " << value << ".";
  throw std::invalid_argument(message.str());
}

void check_settings(const Table& rows, const Settings& settings) {
  const std::vector<Index>& widths = settings.widths;
  check_parameter(!widths.empty(), "widths.size()", ">= 1", 0);
  for (Index min_width = 1; const Index width : widths) {
    check_parameter(min_width <= width && width <= rows.cols, "widths",
                    "nondecreasing and between 1 and n_features", to_double(width));
    min_width = width;
  }
  const double penalty = settings.latent_penalty;
  check_parameter(penalty >= 0 && std::isfinite(penalty), "latent_penalty", "finite and >= 0",
                  penalty);
  check_parameter(settings.smoothing >= 0, "smoothing", ">= 0", settings.smoothing);
  check_parameter(settings.tol >= 0, "tol", ">= 0", settings.tol);
  check_parameter(settings.batch_size >= 0, "batch_size", ">= 0", to_double(settings.batch_size));
  check_parameter(settings.n_knots >= 2, "n_knots", ">= 2", to_double(settings.n_knots));
  check_parameter(settings.max_iter >= 1, "max_iter", ">= 1", to_double(settings.max_iter));
  check_parameter(rows.rows >= 1, "n_samples", ">= 1", to_double(rows.rows));
}

}  // namespace

Fit fit(const Table& rows, const Settings& settings, Progress progress) {
  check_settings(rows, settings);
  check_parameter(rows.rows >= 2, "n_samples", ">= 2", to_double(rows.rows));
  const bool use_minibatches = settings.batch_size > 0 && settings.batch_size < rows.rows;
  if (use_minibatches) {
    auto [candidate, sample_pca_error] = fit_minibatches(rows, settings, progress);
    if (rows.rows > kMaxAlwaysVerifiedRows &&
        candidate.losses.back() < kMaxUnverifiedLossRatio * sample_pca_error) {
      return candidate;
    }
    check_fit_memory(rows, settings);
    const PrincipalComponents pca = compute_principal_components(rows, settings.widths.back());
    if (is_error_at_most_pca(candidate, rows, pca, settings)) return candidate;
  }
  return fit_all_rows(rows, settings, progress);
}

Fit partial_fit(Fit previous, const Table& rows, const Settings& settings, Progress progress) {
  check_settings(rows, settings);
  if (previous.layers.empty()) return fit(rows, settings, progress);
  // Restart if `rows` has a higher rank than all previous rows.
  const Layer& outer = previous.layers.back();
  const Index varying_count = count_varying_latents(outer);
  if (varying_count < outer.width() && rows.rows > varying_count + 1 &&
      (compute_principal_components(rows, outer.width()).scales.array() > 0).count() >
          varying_count) {
    return fit(rows, settings, progress);
  }
  Fit fit{std::move(previous.layers), {}, previous.rows_seen, previous.latent_penalty, true};
  const Index batch_count = settings.batch_size > 0 ? ceil_div(rows.rows, settings.batch_size) : 1;
  if (batch_count == 1) {
    fit.losses.push_back(update_from_stream(fit, rows, settings));
    return fit;
  }
  check_all_values(rows);
  double total = 0;
  for (Index first = 0; first < batch_count; ++first) {
    const Index count = ceil_div(rows.rows - first, batch_count);
    const RowSample batch(rows, count, [&](Index i) { return first + (i * batch_count); });
    const double loss = update_from_stream(fit, batch.table(), settings);
    total += to_double(count) * loss;
    progress(Stage::kBatches, loss);
  }
  fit.losses.push_back(total / to_double(rows.rows));
  return fit;
}

}  // namespace anchorpca::additive
