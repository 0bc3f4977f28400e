#pragma once

// Cubic B-splines from their recursive definition.

#include "helpers.hpp"

namespace anchorpca::tests {

inline double get_padded_knot(const Vector& knots, Index i) {
  return knots[std::clamp<Index>(i - 3, 0, knots.size() - 1)];
}

// Returns a derivative of B-spline i, as the polynomial that it equals on `interval`.
inline double evaluate_b_spline(const Vector& knots, Index interval, Index i, int degree,
                                int derivative, double point) {
  if (degree == 0) return i == interval + 3 ? 1 : 0;
  double total = 0;
  for (const Index j : {i, i + 1}) {
    const double left = get_padded_knot(knots, j);
    const double right = get_padded_knot(knots, j + degree);
    if (left == right) continue;
    double weight = j == i ? point - left : right - point;
    if (derivative > 0) weight = j == i ? degree : -degree;
    total += weight / (right - left) *
             evaluate_b_spline(knots, interval, j, degree - 1, std::max(derivative - 1, 0), point);
  }
  return total;
}

// Returns one row per point. Beyond the end knots, values are extrapolated linearly.
inline Matrix build_design_matrix(const Vector& knots, const Vector& points, int derivative = 0) {
  Matrix design = Matrix::Zero(points.size(), knots.size() + 2);
  for (Index row = 0; row < points.size(); ++row) {
    const double point = std::clamp(points[row], knots[0], knots[knots.size() - 1]);
    Index interval = 0;
    while (interval + 2 < knots.size() && knots[interval + 1] <= point) ++interval;
    for (Index i = interval; i < interval + 4; ++i) {
      design(row, i) = evaluate_b_spline(knots, interval, i, 3, derivative, point);
      if (derivative == 0 && point != points[row])
        design(row, i) +=
            (points[row] - point) * evaluate_b_spline(knots, interval, i, 3, 1, point);
    }
  }
  return design;
}

// Simpson's rule is exact, because second derivatives are linear on each interval.
inline Matrix integrate_roughness(const Vector& knots) {
  Matrix result = Matrix::Zero(knots.size() + 2, knots.size() + 2);
  for (Index i = 0; i + 1 < knots.size(); ++i) {
    const double width = knots[i + 1] - knots[i];
    for (const int node : {0, 1, 2}) {
      const Matrix row =
          build_design_matrix(knots, Vector::Constant(1, knots[i] + (node * width / 2)), 2);
      result += width * (node == 1 ? 4 : 1) / 6 * multiply_naively(row.transpose(), row);
    }
  }
  return result;
}

}  // namespace anchorpca::tests
