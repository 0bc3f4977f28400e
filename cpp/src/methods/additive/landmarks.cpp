#include "methods/additive/landmarks.hpp"

#include <cmath>

#include "data/row_blocks.hpp"
#include "kernels/product.hpp"
#include "methods/additive/block_solver.hpp"

namespace anchorpca::additive {
namespace {

constexpr Index kLandmarkCount = 256;
// A row is an outlier if a principal score exceeds this many standard deviations.
constexpr double kOutlierThreshold = 4;

// Rows of a block to solve again, with their initial latents concatenated.
struct Restarts {
  std::vector<Index> rows;
  std::vector<double> latents;

  void add(Index row, ConstVectorRef initial_latents) {
    rows.push_back(row);
    latents.insert(latents.end(), initial_latents.begin(), initial_latents.end());
  }
};

void run_restarts(const Manifold& manifold, const MatrixRef& block, Index first_row,
                  const Restarts& restarts, Index max_steps, Encoding& encoding) {
  const Index count = std::ssize(restarts.rows);
  if (count == 0) return;
  Matrix padded_rows = Matrix::Zero(compute_leading_dimension(block.rows()), count);
  for (Index i = 0; i < count; ++i)
    padded_rows.col(i).head(block.rows()) = block.col(restarts.rows[i]);
  Matrix latents =
      Eigen::Map<const Matrix>(restarts.latents.data(), encoding.latents.cols(), count).transpose();
  BlockSolver solver(manifold, count);
  solver.products().reset(padded_rows.topRows(block.rows()), false);
  Vector losses(count);
  solver.run_gauss_newton(latents, max_steps, losses);
  for (Index i = 0; i < count; ++i) {
    const Index row = first_row + restarts.rows[i];
    if (losses[i] < encoding.losses[row]) {
      encoding.latents.row(row) = latents.row(i);
      encoding.losses[row] = losses[i];
    }
  }
}

}  // namespace

// A Kronecker low-discrepancy sequence: multiples of the powers of 1/g, where g^(m+1) = g + 1 and m
// is the layer's width. Interpolating the knots maps each coordinate to a quantile of its latent.
Matrix generate_landmark_latents(const Layer& layer, Index count) {
  double root = 2;
  for (int i = 0; i < 40; ++i) root = std::pow(1 + root, 1 / to_double(layer.width() + 1));
  Matrix latents = Matrix::Zero(layer.width(), count);
  double stride = 1;
  for (Index j = 0; j < layer.width(); ++j) {
    stride /= root;
    const SplineBasis& basis = layer.bases[j];
    for (Index i = 0; i < count && layer.scales[j] > 0; ++i) {
      const double sequence_value = 0.5 + (to_double(i) * stride);
      const double position =
          (sequence_value - std::floor(sequence_value)) * to_double(basis.intervals());
      const Index knot = std::min(static_cast<Index>(position), basis.intervals() - 1);
      latents(j, i) =
          std::lerp(basis.knots()[knot], basis.knots()[knot + 1], position - to_double(knot));
    }
  }
  return latents;
}

void restart_from_alternatives(const Manifold& manifold, const Table& rows, Index max_steps,
                               Encoding& encoding) {
  const Matrix latents = generate_landmark_latents(manifold.layers.front(), kLandmarkCount);
  Matrix points(rows.cols, kLandmarkCount);
  decode(manifold.layers, table_of(latents.transpose()), points.data());
  Vector base_losses(kLandmarkCount);
  for (Index i = 0; i < kLandmarkCount; ++i) {
    points.col(i) -= manifold.outer().mean;
    base_losses[i] =
        points.col(i).squaredNorm() + (manifold.latent_penalty * latents.col(i).squaredNorm());
  }
  const Matrix& axes = manifold.outer().principal_axes;
  const Index score_count = axes.size() > 0 ? latents.rows() : 0;
  const Vector score_limits = kOutlierThreshold * manifold.layers.front().scales.head(score_count);
  // One matrix product gives a row's inner products with the landmarks and its principal scores.
  Matrix projector(kLandmarkCount + score_count, rows.cols);
  projector.topRows(kLandmarkCount) = 2 * points.transpose();
  if (score_count > 0) projector.bottomRows(score_count) = axes.leftCols(score_count).transpose();

  const double work = multiply_as_double(kLandmarkCount, rows.cols + 16) / to_double(rows.cols);
  visit_blocks_in_parallel(rows, manifold.outer().mean, work, [&](Index first, MatrixRef block) {
    Restarts restarts;
    constexpr Index kChunkRows = 64;  // Keeps `products` in cache.
    Matrix products(projector.rows(), kChunkRows);
    for (Index i = 0; i < block.cols(); ++i) {
      if (i % kChunkRows == 0) {
        const Index count = std::min(kChunkRows, block.cols() - i);
        multiply_into(products.leftCols(count), projector, block.middleCols(i, count));
      }
      const auto row_products = products.col(i % kChunkRows);
      const auto losses = base_losses - row_products.head(kLandmarkCount);
      if (block.col(i).squaredNorm() + losses.minCoeff() < encoding.losses[first + i]) {
        Index best_landmark = 0;
        losses.minCoeff(&best_landmark);
        restarts.add(i, latents.col(best_landmark));
      }
      const auto scores = row_products.tail(score_count);
      if ((scores.array().abs() > score_limits.array()).any()) restarts.add(i, scores);
    }
    run_restarts(manifold, block, first, restarts, max_steps, encoding);
  });
}

}  // namespace anchorpca::additive
