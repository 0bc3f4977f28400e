#include <algorithm>
#include <cmath>
#include <optional>
#include <stdexcept>
#include <string>

#include "anchorpca/detail/errors.hpp"
#include "data/row_blocks.hpp"
#include "kernels/product.hpp"
#include "methods/additive/additive_steps.hpp"
#include "methods/additive/block_solver.hpp"
#include "methods/additive/landmarks.hpp"
#include "runtime/memory.hpp"

namespace anchorpca::additive {
namespace {

constexpr Index kMaxEncodingSteps = 50;
constexpr Index kMinPartitionRows = 128;

// Linear fits of one layer's curves. The projection onto them initializes a row's latents.
class LinearInitializer {
 public:
  explicit LinearInitializer(const Manifold& manifold) : offsets_(manifold.offsets) {
    const Layer& layer = manifold.outer();
    // The lines' slopes, and their summed intercepts, as combinations of coefficient vectors.
    weights_ = Matrix::Zero(offsets_.back(), layer.width() + 1);
    for (Index j = 0; j < layer.width(); ++j) fit_line(layer.bases[j], j);
    products_ = multiply(weights_.transpose(), multiply(manifold.gram, weights_));
    products_.diagonal().array() += manifold.latent_penalty;
    directions_ = multiply(layer.coefficients, weights_.leftCols(layer.width()));
  }

  void project(BlockSolver& solver, const MatrixRef& block, MatrixRef latents) const {
    const Matrix projections = multiply(directions_.transpose(), block);
    const Index count = latents.rows();
    const Index width = latents.cols();
    BatchedLdltSolver& systems = solver.systems(0);
    for (Index k = 0; k < width; ++k) {
      for (Index j = k; j < width; ++j) systems.hessian(j, k).setConstant(products_(j, k));
      systems.negative_gradient(k).head(count) =
          projections.row(k).transpose().array() - products_(width, k);
    }
    systems.solve(count);
    latents = systems.steps().topRows(count);
  }

 private:
  // Knots are quantiles, so two points per interval approximate the training distribution.
  void fit_line(const SplineBasis& basis, Index curve) {
    Vector points(2 * basis.intervals());
    for (Index i = 0; i < points.size(); ++i) {
      points[i] =
          std::lerp(basis.knots()[i / 2], basis.knots()[(i / 2) + 1], i % 2 == 0 ? 0.25 : 0.75);
    }
    const double center = points.mean();
    const double sum_of_squares = (points.array() - center).square().sum();
    for (const double point : points) {
      const LocalBasis local = basis.evaluate(point);
      const double slope = (point - center) / sum_of_squares;
      const double intercept = (1 / to_double(points.size())) - (center * slope);
      const Index first = offsets_[curve] + local.first;
      weights_.col(curve).segment<4>(first).array() += slope * local.values;
      weights_.col(weights_.cols() - 1).segment<4>(first).array() += intercept * local.values;
    }
  }

  std::vector<Index> offsets_;
  Matrix weights_;
  Matrix products_;
  Matrix directions_;
};

double estimate_flops_per_row(const Manifold& manifold, Index steps) {
  const Index width = manifold.outer().width();
  return multiply_as_double(8, width, manifold.outer().outputs()) +
         multiply_as_double(128, std::min<Index>(steps, 8), width + 4, width + 4);
}

// For each block of `rows`, resets the solver and calls `visit` with the index of the block's first
// row.
void for_each_block(const Manifold& manifold, const Table& table, RowSet rows,
                    bool precompute_all_products,
                    FunctionRef<void(BlockSolver&, Index, const MatrixRef&)> visit) {
  std::optional<BlockSolver> solver;
  visit_blocks(table, rows, manifold.outer().mean, compute_block_size(rows.count, table.cols),
               nullptr, [&](Index first, MatrixRef block) {
                 check_interrupt();
                 if (!solver) solver.emplace(manifold, block.cols());
                 solver->products().reset(block, precompute_all_products);
                 visit(*solver, rows.start + first, block);
               });
}

// Runs Gauss-Newton from `latents`, or from the projection of `initializer` if it is not null.
Vector solve_latents(const Manifold& manifold, const LinearInitializer* initializer,
                     const Table& table, Index steps, MatrixRef latents) {
  Vector losses(table.rows);
  const RowPartition partitions(table, kMinPartitionRows);
  parallel_for(partitions.count, to_double(table.rows) * estimate_flops_per_row(manifold, steps),
               [&](Index partition) {
                 for_each_block(manifold, table, partitions[partition], steps > 1,
                                [&](BlockSolver& solver, Index first, const MatrixRef& block) {
                                  const Index count = block.cols();
                                  if (initializer != nullptr)
                                    initializer->project(solver, block,
                                                         latents.middleRows(first, count));
                                  solver.run_gauss_newton(latents.middleRows(first, count), steps,
                                                          losses.segment(first, count));
                                });
               });
  return losses;
}

// Reads the lower triangle only.
Matrix invert_semidefinite(const Matrix& lower) {
  const Index size = lower.rows();
  BatchedLdltSolver systems(size, size);
  for (Index k = 0; k < size; ++k) {
    for (Index j = k; j < size; ++j) systems.hessian(j, k).setConstant(lower(j, k));
    systems.negative_gradient(k)[k] = 1;
  }
  systems.solve(size);
  return systems.steps().topRows(size);
}

}  // namespace

Vector run_gauss_newton(Stack layers, const Table& rows, double latent_penalty, Index steps,
                        MatrixRef latents) {
  return solve_latents(Manifold(layers, latent_penalty), nullptr, rows, steps, latents);
}

Encoding encode(Stack layers, const Table& rows, double latent_penalty) {
  if (rows.cols != layers.back().outputs()) {
    throw std::invalid_argument("rows has " + std::to_string(rows.cols) +
                                " columns, but the last layer has " +
                                std::to_string(layers.back().outputs()) + " outputs.");
  }
  require_memory(multiply_as_double(rows.rows, (2 * layers.back().width()) + 2), "the latents");
  Encoding encoding;
  const Manifold full_manifold(layers, latent_penalty);
  const auto encode_layer = [&](const Manifold& manifold, const Table& outputs) {
    const LinearInitializer initializer(manifold);
    Matrix latents(rows.rows, manifold.outer().width());
    encoding.losses = solve_latents(manifold, &initializer, outputs, kMaxEncodingSteps, latents);
    encoding.latents = std::move(latents);
  };
  if (layers.size() == 1) {
    encode_layer(full_manifold, rows);
  } else {
    Table outputs = rows;
    for (Index depth = std::ssize(layers) - 1; depth >= 0; --depth) {
      encode_layer(Manifold(layers.subspan(depth, 1), latent_penalty), outputs);
      outputs = table_of(encoding.latents);
    }
    encoding.losses =
        solve_latents(full_manifold, nullptr, rows, kMaxEncodingSteps, encoding.latents);
  }
  restart_from_alternatives(full_manifold, rows, kMaxEncodingSteps, encoding);
  return encoding;
}

// `encode` takes the same first step, and none of its later steps or restarts increases a loss.
Vector compute_loss_upper_bounds(Stack layers, const Table& rows, double latent_penalty) {
  if (layers.size() > 1) return encode(layers, rows, latent_penalty).losses;
  const Manifold manifold(layers, latent_penalty);
  const LinearInitializer initializer(manifold);
  Matrix latents(rows.rows, manifold.outer().width());
  return solve_latents(manifold, &initializer, rows, 1, latents);
}

// Each row's gradient is preconditioned by the mean Hessian over rows, not by its own. An
// unweighted least-squares fit to these updates is then a descent direction of the loss.
std::vector<Matrix> compute_hidden_updates(Stack layers, const Table& rows, double latent_penalty,
                                           ConstMatrixRef latents) {
  if (layers.size() == 1) return {};
  const Manifold manifold(layers, latent_penalty);
  const Index hidden_count = std::ssize(layers) - 1;
  std::vector<Matrix> hidden_updates;
  std::vector<Matrix> zeros;
  for (const Layer& layer : layers.subspan(1)) {
    hidden_updates.emplace_back(rows.rows, layer.width());
    zeros.emplace_back(Matrix::Zero(layer.width(), layer.width()));
  }
  const RowPartition partitions(rows, kMinPartitionRows);
  std::vector<std::vector<Matrix>> sums(partitions.count, zeros);
  parallel_for(partitions.count, to_double(rows.rows) * estimate_flops_per_row(manifold, 1),
               [&](Index partition) {
                 for_each_block(manifold, rows, partitions[partition], false,
                                [&](BlockSolver& solver, Index first, const MatrixRef& block) {
                                  const Index count = block.cols();
                                  solver.linearize(latents.middleRows(first, count));
                                  for (Index depth = 0; depth < hidden_count; ++depth) {
                                    BatchedLdltSolver& systems = solver.systems(depth + 1);
                                    for (Index k = 0; k < systems.size(); ++k) {
                                      hidden_updates[depth].col(k).segment(first, count) =
                                          systems.negative_gradient(k).head(count);
                                      for (Index j = k; j < systems.size(); ++j) {
                                        sums[partition][depth](j, k) +=
                                            systems.hessian(j, k).head(count).sum();
                                      }
                                    }
                                  }
                                });
               });
  for (Index depth = 0; depth < hidden_count; ++depth) {
    Matrix average = zeros[depth];
    for (const auto& partition : sums) average += partition[depth] / to_double(rows.rows);
    average.diagonal().array() += latent_penalty;
    hidden_updates[depth] = multiply(hidden_updates[depth], invert_semidefinite(average));
  }
  return hidden_updates;
}

}  // namespace anchorpca::additive
