// The single steps of additive component analysis, against dense implementations of their formulas.

#include <array>
#include <vector>

#include "data/order_statistics.hpp"
#include "linalg/eigensolvers/eigensolver.hpp"
#include "methods/additive/additive_steps.hpp"
#include "spline_oracle.hpp"

namespace anchorpca::tests {
namespace {

using additive::Layer;

constexpr double kSmoothing = 1e-4;
constexpr double kLatentPenalty = 0.01;

struct Shape {
  Index n_samples;
  Index n_features;
  Index n_latents;
};
// Near the register block sizes, with enough rows for several partitions.
constexpr std::array<Shape, 5> kShapes{
    {{60, 2, 1}, {150, 7, 3}, {301, 33, 8}, {2100, 45, 2}, {333, 70, 9}}};

struct State {
  Matrix rows;
  Matrix latents;
  Layer layer;
};

// Returns curved rows, their principal scores, and a layer with knots on those and random curves.
State make_initial_state(Random& random, Shape shape) {
  const auto [n, d, m] = shape;
  const Matrix factors =
      make_normal_matrix(random, n, m) * Vector::LinSpaced(m, 1, 0.5).asDiagonal();
  Matrix rows = multiply_naively(factors, make_normal_matrix(random, m, d) / std::sqrt(m));
  for (Index i = 0; i < rows.size(); ++i)
    rows(i) = 5 + std::sin(rows(i)) + (0.1 * random.draw_normal());
  rows += multiply_naively(factors, make_normal_matrix(random, m, d));
  const Matrix centered = center_columns(rows);
  const Matrix latents = multiply_naively(
      centered,
      compute_top_eigenpairs(multiply_naively(centered.transpose(), centered), {m}).vectors);
  Layer layer{{}, Vector(m), rows.row(0).transpose(), {}};
  for (Index j = 0; j < m; ++j) {
    layer.bases.emplace_back(compute_quantiles(latents.col(j), 6 + j));
    layer.scales[j] = latents.col(j).norm() / std::sqrt(n);
  }
  layer.coefficients = make_normal_matrix(random, d, layer.offsets().back());
  return {rows, latents, layer};
}

Matrix get_curve(const Layer& layer, Index j) {
  return layer.coefficients.middleCols(layer.offsets()[j], layer.bases[j].size()).transpose();
}

Matrix build_curve_design(const Layer& layer, const Matrix& latents, Index j, int derivative = 0) {
  return build_design_matrix(layer.bases[j].knots(), latents.col(j), derivative);
}

Matrix build_curve_penalty(const Layer& layer, Index j) {
  return kSmoothing * std::pow(layer.scales[j], 3) * integrate_roughness(layer.bases[j].knots());
}

Matrix compute_residuals(const Layer& layer, const Matrix& rows, const Matrix& latents) {
  Matrix residuals = rows.rowwise() - layer.mean.transpose();
  for (Index j = 0; j < layer.width(); ++j)
    residuals -= multiply_naively(build_curve_design(layer, latents, j), get_curve(layer, j));
  return residuals;
}

double compute_data_loss(const Layer& layer, const Matrix& rows, const Matrix& latents) {
  return compute_residuals(layer, rows, latents).squaredNorm() +
         (kLatentPenalty * latents.squaredNorm());
}

double compute_loss(const State& state) {
  double loss =
      compute_data_loss(state.layer, state.rows, state.latents) / to_double(state.rows.rows());
  for (Index j = 0; j < state.layer.width(); ++j) {
    const Matrix curve = get_curve(state.layer, j);
    loss += curve.cwiseProduct(multiply_naively(build_curve_penalty(state.layer, j), curve)).sum();
  }
  return loss;
}

Matrix compute_expected_joint_solution(const State& state) {
  const auto& [rows, latents, layer] = state;
  const double n = to_double(rows.rows());
  const std::vector<Index> offsets = layer.offsets();
  Matrix design(rows.rows(), offsets.back());
  Matrix system = Matrix::Zero(offsets.back(), offsets.back());
  for (Index j = 0; j < layer.width(); ++j) {
    const Matrix block = build_curve_design(layer, latents, j);
    const Matrix totals = block.colwise().sum();
    design.middleCols(offsets[j], block.cols()) = block;
    system.block(offsets[j], offsets[j], block.cols(), block.cols()) =
        n * build_curve_penalty(layer, j) + multiply_naively(totals.transpose(), totals) / n;
  }
  system += multiply_naively(design.transpose(), design);
  return solve_naively(system, multiply_naively(design.transpose(), center_columns(rows)))
      .transpose();
}

Matrix compute_expected_backfitting_update(const State& state) {
  const auto& [rows, latents, layer] = state;
  const double m = to_double(layer.width());
  const Matrix residuals = compute_residuals(layer, rows, latents);
  Matrix result = layer.coefficients;
  for (Index j = 0; j < layer.width(); ++j) {
    const Matrix design = build_curve_design(layer, latents, j);
    const Matrix targets = multiply_naively(design, get_curve(layer, j)) + residuals / m;
    const Matrix system = multiply_naively(design.transpose(), design) +
                          to_double(rows.rows()) / m * build_curve_penalty(layer, j);
    result.middleCols(layer.offsets()[j], design.cols()) =
        solve_naively(system, multiply_naively(design.transpose(), targets)).transpose();
  }
  return result;
}

// Gauss-Newton with up to 10 step halvings, for one row.
Matrix compute_expected_latents(const Layer& layer, const Matrix& row, Matrix latents,
                                Index steps) {
  for (Index iteration = 0; iteration < steps; ++iteration) {
    Matrix jacobian(layer.width(), layer.outputs());
    for (Index j = 0; j < layer.width(); ++j)
      jacobian.row(j) =
          multiply_naively(build_curve_design(layer, latents, j, 1), get_curve(layer, j));
    Matrix hessian = multiply_naively(jacobian, jacobian.transpose());
    hessian.diagonal().array() += kLatentPenalty;
    const Matrix negative_gradient =
        multiply_naively(compute_residuals(layer, row, latents), jacobian.transpose()) -
        kLatentPenalty * latents;
    Matrix step = solve_naively(hessian, negative_gradient.transpose()).transpose();
    const double loss = compute_data_loss(layer, row, latents);
    if (step.cwiseProduct(negative_gradient).sum() <= 1e-6 * loss) break;
    for (int halvings = 0; compute_data_loss(layer, row, latents + step) >= loss; step /= 2) {
      if (++halvings == 10) return latents;
    }
    latents += step;
  }
  return latents;
}

State update_curves(State state, bool is_joint) {
  const auto equations =
      accumulate_normal_equations(state.layer, table_of(state.rows), state.latents);
  if (is_joint) {
    solve_all_curves(state.layer, equations, kSmoothing);
  } else {
    state.layer.coefficients = compute_backfitting_update(state.layer, equations, kSmoothing, 0);
  }
  return state;
}

Vector update_latents(State& state, Index steps) {
  return additive::run_gauss_newton({&state.layer, 1}, table_of(state.rows), kLatentPenalty, steps,
                                    state.latents);
}

TEST_CASE("curve updates solve their penalized normal equations") {
  Random random(0);
  for (const Shape shape : kShapes) {
    CAPTURE(shape.n_samples);
    const State state = make_initial_state(random, shape);
    const Layer solved = update_curves(state, true).layer;
    CHECK(is_close(solved.coefficients, compute_expected_joint_solution(state), 1e-7));
    CHECK(is_close(solved.mean.transpose(), state.rows.colwise().mean(), 1e-7));
    CHECK(is_close(solved.scales, state.layer.scales, 0));
    for (Index j = 0; j < solved.width(); ++j)
      CHECK(is_close(solved.bases[j].knots(), state.layer.bases[j].knots(), 0));
    CHECK(is_close(update_curves(state, false).layer.coefficients,
                   compute_expected_backfitting_update(state), 1e-7));
  }
}

TEST_CASE("latent updates match Gauss-Newton with step halving") {
  Random random(0);
  for (const Shape shape : kShapes) {
    CAPTURE(shape.n_samples);
    State initial = update_curves(make_initial_state(random, shape), true);
    // The perturbation is large enough to cross knots and to require halving.
    initial.latents += make_normal_matrix(random, shape.n_samples, shape.n_latents);
    for (const Index steps : {1, 4}) {
      Matrix expected_latents = initial.latents;
      Vector expected_losses(shape.n_samples);
      for (Index i = 0; i < shape.n_samples; ++i) {
        const Matrix row = initial.rows.row(i);
        expected_latents.row(i) =
            compute_expected_latents(initial.layer, row, initial.latents.row(i), steps);
        expected_losses[i] = compute_data_loss(initial.layer, row, expected_latents.row(i));
      }
      State state = initial;
      CHECK(is_close(update_latents(state, steps), expected_losses, 1e-7, 1e-7));
      CHECK(is_close(state.latents, expected_latents, 1e-7, 1e-7));
    }
  }
}

TEST_CASE("each step decreases the loss while knots and scales are fixed") {
  for (unsigned seed = 0; seed < 26; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    State state = make_initial_state(random, {120, 6, 3});
    for (int iteration = 0; iteration < 6; ++iteration) {
      const double initial_loss = compute_loss(state);
      state = update_curves(state, seed % 2 == 0);
      const double intermediate_loss = compute_loss(state);
      CHECK(intermediate_loss < initial_loss);
      update_latents(state, 1);
      CHECK(compute_loss(state) < intermediate_loss);
    }
  }
}

TEST_CASE("backfitting converges to the joint solution") {
  Random random(0);
  State state = make_initial_state(random, {300, 5, 3});
  const Layer solved = update_curves(state, true).layer;
  for (int iteration = 0; iteration < 250; ++iteration) state = update_curves(state, false);
  for (Index j = 0; j < solved.width(); ++j) {
    // Backfitting leaves each curve's constant free; the joint solution has mean zero.
    const Matrix curve = get_curve(state.layer, j);
    const Matrix mean =
        multiply_naively(build_curve_design(solved, state.latents, j), curve).colwise().mean();
    CHECK(is_close(curve.rowwise() - mean.row(0), get_curve(solved, j), 1e-7, 1e-7));
  }
  CHECK(is_close(compute_residuals(state.layer, state.rows, state.latents),
                 compute_residuals(solved, state.rows, state.latents), 1e-7));
}

}  // namespace
}  // namespace anchorpca::tests
