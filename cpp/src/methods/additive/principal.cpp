#include "methods/additive/principal.hpp"

#include <algorithm>

#include "anchorpca/pca.hpp"
#include "data/order_statistics.hpp"
#include "data/row_blocks.hpp"
#include "kernels/product.hpp"
#include "methods/additive/additive_steps.hpp"

namespace anchorpca::additive {
namespace {

// Bounds the rounding error of a loss that is computed by subtraction, relative to the variance.
constexpr double kCancellationTolerance = 1e-11;

double compute_mean_error(Stack layers, const Table& rows, double latent_penalty) {
  return compute_squared_distances(layers, rows, latent_penalty).from_manifold.mean();
}

}  // namespace

PrincipalComponents compute_principal_components(const Table& rows, Index count) {
  const PcaFit fit = fit_pca(GroupedRows{{rows}}, {.n_components = std::min(count, rows.rows)});
  const double row_count = to_double(rows.rows);
  PrincipalComponents pca{fit.linear.mean, Matrix::Zero(rows.cols, count), Matrix(rows.rows, count),
                          Vector(count), fit.linear.total_variance * (row_count - 1) / row_count};
  const Index rank = (fit.singular_values.array() > 0).count();
  pca.axes.leftCols(rank) = fit.linear.components.leftCols(rank);
  visit_blocks_in_parallel(rows, pca.mean, to_double(count + 16),
                           [&](Index first, MatrixRef block) {
                             pca.scores.middleRows(first, block.cols()) =
                                 multiply(pca.axes.transpose(), block).transpose();
                           });
  for (Index j = 0; j < count; ++j) pca.scales[j] = compute_standard_deviation(pca.scores.col(j));
  return pca;
}

std::vector<Layer> make_linear_layers(const PrincipalComponents& pca, const Settings& settings) {
  const std::vector<Index>& widths = settings.widths;
  std::vector<Layer> layers;
  for (Index depth = 0; depth < std::ssize(widths); ++depth) {
    const Index width = widths[depth];
    const bool is_outer = depth + 1 == std::ssize(widths);
    const Matrix directions = is_outer ? pca.axes : Matrix::Identity(widths[depth + 1], width);
    Layer layer{
        {}, pca.scales.head(width), is_outer ? pca.mean : Vector::Zero(directions.rows()), {}};
    for (Index j = 0; j < width; ++j) {
      layer.bases.emplace_back(select_distinct_knots(
          compute_quantiles(pca.scores.col(j), settings.n_knots), pca.scales[j]));
    }
    const std::vector<Index> offsets = layer.offsets();
    layer.coefficients.setZero(directions.rows(), offsets.back());
    for (Index j = 0; j < width && pca.scales[j] > 0; ++j) {
      const Vector abscissae = layer.bases[j].compute_greville_abscissae();
      for (Index i = 0; i < abscissae.size(); ++i) {
        layer.coefficients.col(offsets[j] + i) = abscissae[i] * directions.col(j);
      }
    }
    layers.push_back(std::move(layer));
  }
  layers.back().principal_axes = pca.axes;
  return layers;
}

bool is_error_at_most_pca(const Fit& fit, const Table& rows, const PrincipalComponents& pca,
                          const Settings& settings) {
  const double pca_error = pca.compute_residual_variance(settings.widths.front());
  const double tolerance = kCancellationTolerance * pca.total_variance;
  // A loss is an error plus the latent penalty, so this cheap test needs room for that penalty.
  const double penalty = fit.latent_penalty * fit.layers.front().scales.squaredNorm();
  if (2 * penalty < pca_error &&
      compute_loss_upper_bounds(fit.layers, rows, fit.latent_penalty).mean() <
          pca_error - tolerance) {
    return true;
  }
  const double error = compute_mean_error(fit.layers, rows, fit.latent_penalty);
  if (std::abs(error - pca_error) > tolerance) return error < pca_error;
  return error <= compute_mean_error(make_linear_layers(pca, settings), rows, 0);
}

}  // namespace anchorpca::additive
