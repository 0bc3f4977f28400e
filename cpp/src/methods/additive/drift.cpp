#include "methods/additive/drift.hpp"

#include <algorithm>
#include <cmath>

#include "data/order_statistics.hpp"
#include "methods/additive/additive_steps.hpp"
#include "methods/additive/decoder.hpp"
#include "methods/additive/landmarks.hpp"
#include "methods/additive/principal.hpp"

namespace anchorpca::additive {
namespace {

// A statistic indicates drift if its square exceeds effect_size + noise / row count.
struct DriftThreshold {
  double effect_size;
  double noise;

  bool is_exceeded(double statistic, Index row_count) const {
    return statistic * statistic > effect_size + (noise / to_double(row_count));
  }
};
constexpr DriftThreshold kMeanThreshold{0.02, 30};
constexpr DriftThreshold kLogVarianceThreshold{0.5, 100};
constexpr Index kMinRowsForVariance = 11;

constexpr Index kMinReplayPoints = 512;
// Earlier rows get 1 / kReplayDiscount of their weight: their latents could follow a change in the
// curves, but those of the replay points are fixed.
constexpr Index kReplayDiscount = 2;
// Multiplies the batch's roughness penalty, since later batches will not revisit its region.
constexpr double kReplaySmoothingFactor = 10;
constexpr Index kReplayIterations = 3;

// Quantiles of the mixture of the old knots' distribution and `values`, spanning both ranges.
Vector compute_mixture_quantiles(const Vector& knots, ConstVectorRef values, double batch_fraction,
                                 Index count) {
  constexpr double kPointCount = 1024;
  const auto count_points = [](double fraction) {
    return 2 + static_cast<Index>(fraction * kPointCount);
  };
  const Vector old_points = compute_quantiles(knots, count_points(1 - batch_fraction));
  const Vector new_points = compute_quantiles(values, count_points(batch_fraction));
  Vector points(old_points.size() + new_points.size());
  points << old_points, new_points;
  return compute_quantiles(points, count);
}

// Fits the curves to the batch and the weighted replay points. With one layer, this alternates with
// Gauss-Newton steps on the batch's `latents`.
void fit_batch_and_replay(Layer& layer, const Table& targets, Matrix& latents,
                          const NormalEquations& replay, Index total_row_count,
                          const Settings& settings) {
  const Index earlier_weight = ceil_div(total_row_count - targets.rows, kReplayDiscount);
  const double replay_weight = to_double(earlier_weight) / to_double(replay.count);
  const Index total_weight = targets.rows + earlier_weight;
  const double smoothing = kReplaySmoothingFactor * settings.smoothing * to_double(targets.rows) /
                           to_double(total_weight);
  const Index first_size = layer.bases[0].size();
  const Layer previous = layer;  // Its mean centers all sums.
  const Index iterations = settings.widths.size() == 1 ? kReplayIterations : 1;
  for (Index iteration = 0; iteration < iterations; ++iteration) {
    if (iteration > 0) run_gauss_newton({&layer, 1}, targets, settings.latent_penalty, 1, latents);
    NormalEquations equations = accumulate_normal_equations(previous, targets, latents);
    // A curve's basis functions sum to one, so these columns sum to the centered targets.
    const Vector running_mean =
        previous.mean +
        equations.cross.leftCols(first_size).rowwise().sum() / to_double(total_row_count);
    equations.count = total_weight;
    equations.gram += replay_weight * replay.gram;
    equations.cross += replay_weight * replay.cross;
    layer.mean = previous.mean;
    solve_all_curves(layer, std::move(equations), smoothing);
    // The replay points' mean is not that of the earlier rows; the first curve takes the
    // difference.
    layer.coefficients.leftCols(first_size).colwise() += layer.mean - running_mean;
    layer.mean = running_mean;
  }
}

}  // namespace

bool detect_drift(const Layer& first_layer, const Matrix& latents) {
  const Index row_count = latents.rows();
  for (Index j = 0; j < latents.cols(); ++j) {
    const double scale = first_layer.scales[j];
    if (scale == 0) continue;
    if (kMeanThreshold.is_exceeded(latents.col(j).mean() / scale, row_count)) return true;
    if (row_count < kMinRowsForVariance) continue;
    const double log_variance = 2 * std::log(compute_standard_deviation(latents.col(j)) / scale);
    if (kLogVarianceThreshold.is_exceeded(log_variance, row_count)) return true;
  }
  return false;
}

void refit_with_replay(std::vector<Layer>& layers, const Table& batch, Matrix latents,
                       Index total_row_count, const Settings& settings) {
  const double fraction = to_double(batch.rows) / to_double(total_row_count);
  const auto hidden_updates =
      compute_hidden_updates(layers, batch, settings.latent_penalty, latents);
  const Index replay_count = std::max(kMinReplayPoints, 4 * layers.back().offsets().back());
  Matrix replay_latents = generate_landmark_latents(layers.front(), replay_count).transpose();
  for (Index depth = 0; depth < std::ssize(layers); ++depth) {
    Layer& layer = layers[depth];
    const bool is_inner = depth < std::ssize(hidden_updates);
    Matrix replay_outputs = compute_layer_outputs(layer, replay_latents);
    const Matrix targets =
        is_inner ? Matrix(compute_layer_outputs(layer, latents) + hidden_updates[depth]) : Matrix();
    for (Index j = 0; j < layer.width(); ++j) {
      if (layer.scales[j] == 0) continue;
      const double mean = latents.col(j).mean();
      const double center = depth == 0 ? fraction * mean : 0;
      const double mean_square = ((1 - fraction) * layer.scales[j] * layer.scales[j]) +
                                 (fraction * latents.col(j).array().square().mean());
      layer.scales[j] = std::sqrt(mean_square - (center * center));
      const Vector knots = compute_mixture_quantiles(layer.bases[j].knots(), latents.col(j),
                                                     fraction, settings.n_knots);
      layer.bases[j] =
          SplineBasis(select_distinct_knots((knots.array() - center).matrix(), layer.scales[j]));
      latents.col(j).array() -= center;
      replay_latents.col(j).array() -= center;
    }
    const Table replay_targets = table_of(replay_outputs);
    fit_batch_and_replay(layer, is_inner ? table_of(targets) : batch, latents,
                         accumulate_normal_equations(layer, replay_targets, replay_latents),
                         total_row_count, settings);
    if (!is_inner) break;
    latents = compute_layer_outputs(layer, latents);
    replay_latents = compute_layer_outputs(layer, replay_latents);
  }
}

}  // namespace anchorpca::additive
