#include "moments/scaling.hpp"

#include <cmath>
#include <sstream>

#include "moments/scatter.hpp"

namespace anchorpca {

void check_variance_range(double variance, Place place) {
  if (!std::isfinite(variance)) throw InputFault("has values whose squares overflow", place);
  if (variance <= 0 || variance >= kMinVariance) return;
  std::ostringstream cause;
  // Near kUnderflowFloor the computed value is only an upper bound.
  cause << "has a variance of at most " << std::max(variance, kUnderflowFloor)
        << ", below the minimum " << kMinVariance << " for float64 arithmetic; rescale X";
  throw InputFault(cause.str(), place);
}

Vector FeatureStatistics::compute_scales(double constant_scale) const {
  Vector scales(means.size());
  for (Index j = 0; j < scales.size(); ++j) {
    const double variance = centered_squares[j] / divisor;
    check_variance_range(variance, {.column = j});
    const double deviation = std::sqrt(variance);
    // Values that differ only in their last bits are one value that was computed in several ways.
    scales[j] = deviation > 4 * kEpsilon * std::abs(means[j]) ? deviation : constant_scale;
  }
  return scales;
}

FeatureStatistics compute_feature_statistics(std::span<const Moments> parts) {
  const Moments first = select_features(parts.front());
  Moments total = first;
  double weight_sum = 0;
  Vector offset = Vector::Zero(first.dim());
  for (const Moments& part : parts) {
    weight_sum += part.get_weight();
    offset += part.get_weight() * select_features(part).subtract_mean(first);
  }
  total.weight_sum = weight_sum;
  offset /= weight_sum;
  Vector squares = Vector::Zero(first.dim());
  for (const Moments& part : parts) {
    const Moments features = select_features(part);
    squares += make_scatter_operator(features).diagonal() +
               part.get_weight() * (features.subtract_mean(first) - offset).cwiseAbs2();
  }
  return {first.mean() + offset, std::move(squares), total.get_divisor()};
}

Moments rescale_moments(const Moments& moments, ConstVectorRef scale) {
  const Vector inverse_scale = scale.cwiseInverse();
  const auto source = moments.storage.view();
  Moments result = moments;
  result.storage = SharedMatrix(source.rows(), source.cols());
  auto target = result.storage.mutable_view();
  for (Index j = 0; j < source.cols(); ++j) {
    const bool is_one_sided = moments.is_factored() || j < Moments::kMeanColumns;
    target.col(j) = source.col(j).cwiseProduct(inverse_scale) *
                    (is_one_sided ? 1 : inverse_scale[j - Moments::kMeanColumns]);
  }
  if (moments.form != ScatterForm::kImplicit) return result;
  const auto multiply_vectors = [scatter = moments.implicit_scatter,
                                 inverse_scale](ConstMatrixRef vectors) -> Matrix {
    return inverse_scale.asDiagonal() * scatter->multiply(inverse_scale.asDiagonal() * vectors);
  };
  const Vector diagonal = moments.implicit_scatter->diagonal.cwiseProduct(inverse_scale);
  ImplicitMatrix scaled{multiply_vectors,
                        diagonal.cwiseProduct(inverse_scale),
                        {},
                        moments.implicit_scatter->is_sparse};
  if (moments.implicit_scatter->make_factor) {
    scaled.make_factor = [scatter = moments.implicit_scatter,
                          inverse_scale](const Vector& weights) {
      return scatter->make_factor(weights.cwiseProduct(inverse_scale));
    };
  }
  return attach_implicit_scatter(result, std::move(scaled));
}

}  // namespace anchorpca
