#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "kernels/product.hpp"
#include "linalg/cholesky.hpp"
#include "methods/additive/additive_steps.hpp"

namespace anchorpca::additive {
namespace {

// At this value curves are linear to machine precision; a larger one only amplifies rounding error.
constexpr double kMaxSmoothing = 1e12;

double get_nonzero_scale(double scale) { return scale > 0 ? scale : 1; }

// Too few rows or collinear latents make `system` singular. Uses the smallest ridge for which the
// Cholesky factorization succeeds.
Matrix factor_with_ridge(const Matrix& system, Index count) {
  const Vector ridge = 1e-13 * (system.diagonal().array() + to_double(count));
  if (auto lower = cholesky_with_jitter(system, ridge, 1e3, 1e9)) return std::move(*lower);
  throw std::invalid_argument(
      "The curves' normal equations are not positive definite with a ridge of 1e-4; remove "
      "outliers from X.");
}

// Replaces a curve's first and last basis functions by the constant and the linear function.
void transform_to_linear_basis(MatrixRef columns, const Vector& line) {
  Vector constant = Vector::Zero(columns.rows());
  Vector linear = constant;
  for (Index i = 0; i < line.size(); ++i) {
    constant += columns.col(i);
    linear += line[i] * columns.col(i);
  }
  columns.col(0) = constant;
  columns.col(line.size() - 1) = linear;
}

void transform_to_spline_basis(MatrixRef curve, const Vector& line) {
  const Vector constant = curve.col(0);
  const Vector slope = curve.col(line.size() - 1);
  curve.col(0).setZero();
  curve.col(line.size() - 1).setZero();
  for (Index i = 0; i < line.size(); ++i) curve.col(i) += constant + line[i] * slope;
}

// Solves C * (gram + count * smoothing * roughness) = cross for curves `begin` to `end`. It uses a
// basis in which linear functions have exactly zero roughness; otherwise the rounding error of a
// large penalty would exceed their data term.
Matrix solve_penalized(const Layer& layer, Index begin, Index end, NormalEquations equations,
                       double smoothing) {
  auto& [count, system, curves] = equations;
  const std::vector<Index> offsets = layer.offsets();
  const auto get_curve_columns = [&](Matrix& matrix, Index j) {
    return matrix.middleCols(offsets[j] - offsets[begin], layer.bases[j].size());
  };
  const auto get_linear_coefficients = [&](Index j) -> Vector {
    return layer.bases[j].compute_greville_abscissae() / get_nonzero_scale(layer.scales[j]);
  };
  for (Index j = begin; j < end; ++j)
    transform_to_linear_basis(get_curve_columns(system, j), get_linear_coefficients(j));
  system.transposeInPlace();
  for (Index j = begin; j < end; ++j) {
    transform_to_linear_basis(get_curve_columns(system, j), get_linear_coefficients(j));
    transform_to_linear_basis(get_curve_columns(curves, j), get_linear_coefficients(j));
    const Index inner = layer.bases[j].size() - 2;
    const Index first = offsets[j] - offsets[begin] + 1;
    system.block(first, first, inner, inner) +=
        to_double(count) * smoothing *
        layer.bases[j]
            .compute_roughness_matrix(get_nonzero_scale(layer.scales[j]))
            .block(1, 1, inner, inner);
  }

  const Matrix lower = factor_with_ridge(system, count);
  constexpr Index kRowsPerSolve = 48;
  parallel_for(ceil_div(curves.rows(), kRowsPerSolve),
               multiply_as_double(2, curves.size(), lower.rows()), [&](Index i) {
                 auto row_block = equations.cross.middleRows(
                     i * kRowsPerSolve,
                     std::min(kRowsPerSolve, layer.outputs() - (i * kRowsPerSolve)));
                 Matrix compact = row_block;
                 solve_cholesky_right(lower, compact);
                 row_block = compact;
               });
  for (Index j = begin; j < end; ++j) {
    transform_to_spline_basis(get_curve_columns(curves, j), get_linear_coefficients(j));
    if (layer.scales[j] == 0) get_curve_columns(curves, j).setZero();
  }
  return std::move(curves);
}

}  // namespace

double compute_roughness_penalty(Stack layers, double smoothing) {
  double total = 0;
  for (const Layer& layer : layers) {
    const std::vector<Index> offsets = layer.offsets();
    for (Index j = 0; j < layer.width(); ++j) {
      const auto curve = layer.coefficients.middleCols(offsets[j], layer.bases[j].size());
      total += layer.bases[j].compute_roughness(curve, layer.scales[j]);
    }
  }
  return std::min(smoothing, kMaxSmoothing) * total;
}

// A smoothing spline's degrees of freedom are proportional to smoothing^(-1/4), so the fourth power
// keeps the number of rows per degree of freedom constant below min_rows_per_latent. That limit is
// empirical. It is lower for few latents, whose curves can fit little of the noise.
double scale_smoothing(double smoothing, Index row_count, Index latent_count) {
  const Index min_rows_per_latent = std::min<Index>(13 * latent_count, 128);
  const double deficit =
      multiply_as_double(min_rows_per_latent, latent_count) / to_double(row_count);
  return smoothing * std::pow(std::max(deficit, 1.0), 4);
}

void solve_all_curves(Layer& layer, NormalEquations equations, double smoothing) {
  const double count = to_double(equations.count);
  // Each curve's basis functions sum to one, so its block of the equations holds the plain sums.
  const Index first_size = layer.bases.front().size();
  const Vector totals = equations.gram.leftCols(first_size).rowwise().sum();
  const Vector shift = equations.cross.leftCols(first_size).rowwise().sum() / count;
  const std::vector<Index> offsets = layer.offsets();
  for (Index j = 0; j < layer.width(); ++j) {
    const auto curve_terms = totals.segment(offsets[j], layer.bases[j].size());
    for (Index i = offsets[j]; i < offsets[j + 1]; ++i) {
      equations.cross.col(i) -= totals[i] * shift;
      // Penalizing each curve's mean makes the constant terms identifiable.
      equations.gram.col(i).segment(offsets[j], curve_terms.size()) +=
          totals[i] / count * curve_terms;
    }
  }
  layer.coefficients = solve_penalized(layer, 0, layer.width(), std::move(equations),
                                       std::min(smoothing, kMaxSmoothing));
  layer.mean += shift;
}

Matrix compute_backfitting_update(const Layer& layer, const NormalEquations& equations,
                                  double smoothing, double proximal_weight) {
  const double residual_fraction = 1 / to_double(layer.width());
  Matrix residuals = equations.cross;
  multiply_add(residuals, layer.coefficients, equations.gram, -1);
  const std::vector<Index> offsets = layer.offsets();
  Matrix curves(layer.outputs(), offsets.back());
  parallel_for(layer.width(), multiply_as_double(256, curves.size()), [&](Index j) {
    const Index first = offsets[j];
    const Index size = layer.bases[j].size();
    NormalEquations curve_terms{equations.count, equations.gram.block(first, first, size, size),
                                residual_fraction * residuals.middleCols(first, size)};
    curve_terms.gram.diagonal().array() += proximal_weight;
    multiply_add(curve_terms.cross, layer.coefficients.middleCols(first, size), curve_terms.gram);
    curves.middleCols(first, size) =
        solve_penalized(layer, j, j + 1, std::move(curve_terms),
                        residual_fraction * std::min(smoothing, kMaxSmoothing));
  });
  return curves;
}

}  // namespace anchorpca::additive
