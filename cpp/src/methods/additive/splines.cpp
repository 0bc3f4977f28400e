#include "anchorpca/detail/splines.hpp"

#include <array>
#include <cmath>
#include <stdexcept>
#include <string>

#include "kernels/simd.hpp"

namespace anchorpca {
namespace {

constexpr double kMinRelativeKnotGap = 1e-3;
constexpr Index kCellsPerInterval = 4;

// Returns polynomial * (constant + slope * t). Coefficients are in ascending powers.
Array4d multiply_by_linear(const Array4d& polynomial, double constant, double slope) {
  return constant * polynomial + slope * Array4d(0, polynomial[0], polynomial[1], polynomial[2]);
}

}  // namespace

SplineBasis::SplineBasis(Vector knots) : knots_(std::move(knots)) {
  if (knots_.size() < 2) {
    throw std::invalid_argument("A spline requires at least 2 knots, got " +
                                std::to_string(knots_.size()) + ".");
  }
  polynomials_.reserve(intervals());
  for (Index i = 0; i < intervals(); ++i) {
    if (!std::isnormal(std::max(knots_[i + 1] - knots_[i], 0.0))) {
      throw std::invalid_argument("knots must be finite and strictly increasing, but interval " +
                                  std::to_string(i) + " is not.");
    }
    polynomials_.push_back(compute_interval_polynomials(i));
  }
  first_interval_in_cell_.resize(kCellsPerInterval * intervals());
  last_cell_ = to_double(first_interval_in_cell_.size() - 1);
  cells_per_unit_ = last_cell_ / (knots_[intervals()] - knots_[0]);
  Index interval = 0;
  for (Index cell = 0; cell < std::ssize(first_interval_in_cell_); ++cell) {
    while (interval + 1 < intervals() && get_cell_index(knots_[interval + 1]) < cell) ++interval;
    first_interval_in_cell_[cell] = interval;
  }
}

// The Cox-de Boor recurrence, applied to polynomial coefficients.
SplineBasis::IntervalPolynomials SplineBasis::compute_interval_polynomials(Index interval) const {
  const double start = knots_[interval];
  const double width = knots_[interval + 1] - start;
  std::array<Array4d, 4> f{Array4d(1, 0, 0, 0), Array4d::Zero(), Array4d::Zero(), Array4d::Zero()};
  for (Index degree = 1; degree <= 3; ++degree) {
    for (Index i = degree - 1; i >= 0; --i) {
      const double left = get_clamped_knot(interval + i + 1 - degree);
      const double right = get_clamped_knot(interval + i + 1);
      const double span = right - left;
      f[i + 1] += multiply_by_linear(f[i], (start - left) / span, width / span);
      f[i] = multiply_by_linear(f[i], (right - start) / span, -width / span);
    }
  }
  const auto power = [&](Index p) { return Array4d(f[0][p], f[1][p], f[2][p], f[3][p]); };
  const double end = interval + 1 < intervals() ? knots_[interval + 1] : std::nan("");
  return {power(0), power(1), power(2), power(3), 1 / width, end};
}

void SplineBasis::find_intervals(ConstVectorRef points, Index* intervals) const {
  Index i = 0;
  // With few knots, a SIMD linear scan is faster than one table lookup per point.
  for (; knots_.size() <= 4 * kSimdWidth && i + kSimdWidth <= points.size(); i += kSimdWidth) {
    const SimdVector point_vector = SimdVector::load(points.data() + i);
    SimdVector interval_indices = SimdVector::broadcast(to_double(knots_.size() - 2));
    for (Index k = 1; k + 1 < knots_.size(); ++k)
      interval_indices =
          interval_indices - select(point_vector < SimdVector::broadcast(knots_[k]),
                                    SimdVector::broadcast(1), SimdVector::broadcast(0));
    std::array<double, kSimdWidth> counts;
    interval_indices.store(counts.data());
    for (Index j = 0; j < kSimdWidth; ++j) intervals[i + j] = static_cast<Index>(counts[j]);
  }
  for (; i < points.size(); ++i) intervals[i] = find_interval(points[i]);
}

Vector SplineBasis::compute_greville_abscissae() const {
  Vector averages(size());
  for (Index i = 0; i < size(); ++i) {
    averages[i] = (get_clamped_knot(i - 2) + get_clamped_knot(i - 1) + get_clamped_knot(i)) / 3;
  }
  return averages;
}

// The second derivative 2s + 6ct has mean 2s + 3c and variance 3c^2 over an interval.
Matrix SplineBasis::compute_roughness_matrix(double scale) const {
  Matrix result = Matrix::Zero(size(), size());
  for (Index i = 0; i < intervals(); ++i) {
    const IntervalPolynomials& polynomials = polynomials_[i];
    const Array4d mean = 2 * polynomials.square + 3 * polynomials.cubic;
    const double weight = std::pow(scale * polynomials.inverse_width, 3);
    for (Index a = 0; a < 4; ++a) {
      result.col(i + a).segment<4>(i).array() +=
          weight * (mean[a] * mean + 3 * polynomials.cubic[a] * polynomials.cubic);
    }
  }
  return result;
}

double SplineBasis::compute_roughness(ConstMatrixRef curve, double scale) const {
  double total = 0;
  for (Index i = 0; i < intervals(); ++i) {
    const IntervalPolynomials& polynomials = polynomials_[i];
    const auto squared_norm = [&](const Array4d& w) {
      return (w[0] * curve.col(i) + w[1] * curve.col(i + 1) + w[2] * curve.col(i + 2) +
              w[3] * curve.col(i + 3))
          .squaredNorm();
    };
    total += std::pow(scale * polynomials.inverse_width, 3) *
             (squared_norm(2 * polynomials.square + 3 * polynomials.cubic) +
              (3 * squared_norm(polynomials.cubic)));
  }
  return total;
}

Vector select_distinct_knots(ConstVectorRef candidates, double scale) {
  Vector knots(candidates.size() + 1);
  Index count = 0;
  for (const double candidate : candidates) {
    if (count == 0 || candidate - knots[count - 1] > kMinRelativeKnotGap * scale) {
      knots[count++] = candidate;
    }
  }
  if (count == 1) knots[count++] = knots[0] + (scale > 0 ? scale : 1);
  return knots.head(count);
}

Matrix transfer_to_knots(const SplineBasis& source, ConstMatrixRef curve,
                         const SplineBasis& target) {
  if (curve.cols() != source.size()) {
    throw std::invalid_argument("curve has " + std::to_string(curve.cols()) +
                                " coefficient vectors, but its basis has " +
                                std::to_string(source.size()) + " functions.");
  }
  const Vector old_abscissae = source.compute_greville_abscissae();
  const Vector points = target.compute_greville_abscissae();
  Matrix result(curve.rows(), target.size());
  Index segment = 0;
  for (Index i = 0; i < target.size(); ++i) {
    while (segment + 2 < old_abscissae.size() && old_abscissae[segment + 1] <= points[i]) ++segment;
    const double fraction = (points[i] - old_abscissae[segment]) /
                            (old_abscissae[segment + 1] - old_abscissae[segment]);
    result.col(i) = (1 - fraction) * curve.col(segment) + fraction * curve.col(segment + 1);
  }
  return result;
}

}  // namespace anchorpca
