#include "methods/projection/whitening.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/product.hpp"
#include "linalg/eigensolvers/eigensolver.hpp"
#include "methods/rounding_noise.hpp"
#include "moments/scaling.hpp"
#include "moments/scatter.hpp"

namespace anchorpca {
namespace {

Moments compute_score_moments(std::span<const Moments> moments, ConstMatrixRef weights,
                              bool center) {
  const Index count = weights.cols();
  std::vector<Moments> parts(moments.begin(), moments.end());
  const double flops = multiply_as_double(parts.size(), weights.size(), weights.rows());
  parallel_for(std::ssize(parts), flops, [&](Index e) {
    const Vector mean = center ? moments[e].subtract_mean(moments[0]) : Vector(moments[e].mean());
    parts[e].form = ScatterForm::kDense;
    parts[e].bounds = {};
    parts[e].storage = SharedMatrix(count, Moments::kMeanColumns + count);
    set_mean(parts[e], multiply(weights.transpose(), mean).col(0), Vector::Zero(count));
    parts[e].get_scatter_block().mutable_view() =
        make_scatter_operator(moments[e]).compute_rayleigh_quotient(weights);
  });
  return combine(std::move(parts));
}

}  // namespace

WhitenedComponents whiten_components(std::span<const Moments> moments, const Projection& projection,
                                     bool center) {
  Matrix weights = projection.components;
  const FeatureStatistics statistics = compute_feature_statistics(moments);
  Vector variances = statistics.centered_squares / statistics.divisor;
  if (!center) variances += statistics.means.cwiseAbs2();
  if (projection.scale.size() > 0) {
    weights.array().colwise() /= projection.scale.array();
    variances.array() /= projection.scale.array().square();
  }
  const Moments scores = compute_score_moments(moments, weights, center);
  Matrix correlation = make_covariance_operator(scores, center).to_dense().view();

  // The moments have relative errors in each feature, and the components absolute ones.
  const double tolerance = 16 * to_double(weights.rows()) * kEpsilon;
  Vector deviations(weights.cols());
  Vector inverse_deviations(weights.cols());
  Vector noise_ratios(weights.cols());
  for (Index j = 0; j < weights.cols(); ++j) {
    const double noise = tolerance * (variances.dot(projection.components.col(j).cwiseAbs2()) +
                                      (tolerance * variances.sum()));
    const bool has_variance = correlation(j, j) > noise;
    deviations[j] = has_variance ? std::sqrt(correlation(j, j)) : 0;
    inverse_deviations[j] = has_variance ? 1 / deviations[j] : 0;
    noise_ratios[j] = has_variance ? noise / correlation(j, j) : 0;
  }
  correlation = inverse_deviations.asDiagonal() * correlation * inverse_deviations.asDiagonal();
  const Eigenpairs pairs = compute_top_eigenpairs(correlation, {correlation.rows()});
  const std::vector<Index> resolved = select_above_noise_floor(pairs, noise_ratios);
  Matrix vectors(correlation.rows(), resolved.size());
  for (Index j = 0; j < vectors.cols(); ++j) vectors.col(j) = pairs.vectors.col(resolved[j]);
  const auto apply_symmetric_factor = [&](const Vector& column_factors, const Vector& roots) {
    const Matrix scaled_components = projection.components * column_factors.asDiagonal();
    const Matrix scaled_vectors = vectors * roots.asDiagonal();
    return multiply(scaled_components, multiply(scaled_vectors, vectors.transpose()));
  };
  const Vector roots = pairs.values(resolved).cwiseSqrt();
  return {apply_symmetric_factor(inverse_deviations, roots.cwiseInverse()),
          apply_symmetric_factor(deviations, roots)};
}

}  // namespace anchorpca
