#pragma once

#include <algorithm>
#include <vector>

#include "anchorpca/detail/types.hpp"

namespace anchorpca {

using Array4d = Eigen::Array4d;

// The four basis functions that can be nonzero at a point, starting at index `first`.
struct LocalBasis {
  Array4d values;
  Array4d derivatives;
  Index first;
};

// Cubic B-splines with linear extrapolation beyond the end knots. K knots define K + 2 functions. A
// curve in this basis is a matrix with one coefficient vector per column.
class SplineBasis {
 public:
  // Throws std::invalid_argument unless there are two or more finite, strictly increasing knots.
  explicit SplineBasis(Vector knots);

  const Vector& knots() const { return knots_; }
  Index intervals() const { return knots_.size() - 1; }
  Index size() const { return knots_.size() + 2; }

  // Points beyond the end knots belong to the end intervals.
  Index find_interval(double point) const {
    Index interval = first_interval_in_cell_[get_cell_index(point)];
    const auto is_beyond_interval = [&] { return polynomials_[interval].end <= point; };
    interval += static_cast<Index>(is_beyond_interval());  // The common case, without a branch.
    while (is_beyond_interval()) ++interval;
    return interval;
  }

  // Batched find_interval. A separate loop lets the processor pipeline the searches.
  void find_intervals(ConstVectorRef points, Index* intervals) const;

  LocalBasis evaluate(double point) const { return evaluate(point, find_interval(point)); }
  EIGEN_ALWAYS_INLINE LocalBasis evaluate(double point, Index first) const {
    const IntervalPolynomials& polynomials = polynomials_[first];
    const double position = (point - knots_[first]) * polynomials.inverse_width;
    const double t = std::min(std::max(position, 0.0), 1.0);
    const Array4d upper = polynomials.square + t * polynomials.cubic;
    const Array4d middle = polynomials.linear + t * upper;
    const Array4d local_derivatives = middle + t * (upper + t * polynomials.cubic);
    return {polynomials.constant + t * middle + (position - t) * local_derivatives,
            local_derivatives * polynomials.inverse_width, first};
  }

  // As coefficients, these represent the identity function f(w) = w.
  Vector compute_greville_abscissae() const;

  // Returns scale^3 times the integrals of products of second derivatives. Each interval width is
  // divided by `scale` first, so that the cube cannot overflow.
  Matrix compute_roughness_matrix(double scale = 1) const;
  // Evaluates that quadratic form as a sum of squares, which avoids cancellation for a linear
  // curve.
  double compute_roughness(ConstMatrixRef curve, double scale = 1) const;

 private:
  // The four functions on one interval, in powers of the position t in [0, 1].
  struct IntervalPolynomials {
    Array4d constant;
    Array4d linear;
    Array4d square;
    Array4d cubic;
    double inverse_width;
    double end;  // NaN for the last interval, so that no point compares beyond it.
  };

  double get_clamped_knot(Index i) const { return knots_[std::clamp<Index>(i, 0, intervals())]; }
  IntervalPolynomials compute_interval_polynomials(Index interval) const;
  Index get_cell_index(double point) const {
    return static_cast<Index>(
        std::max(0.0, std::min((point - knots_[0]) * cells_per_unit_, last_cell_)));
  }

  Vector knots_;
  std::vector<IntervalPolynomials> polynomials_;
  // A lookup table on a uniform grid finds an interval in half the time of a binary search.
  std::vector<Index> first_interval_in_cell_;
  double last_cell_;
  double cells_per_unit_;
};

// Drops sorted `candidates` that are within scale / 1000 of the previous knot. Returns at least two
// knots.
Vector select_distinct_knots(ConstVectorRef candidates, double scale);

// Approximates `curve` in the `target` basis by Schoenberg's variation-diminishing rule, which
// evaluates its control polygon at the new Greville abscissae.
Matrix transfer_to_knots(const SplineBasis& source, ConstMatrixRef curve,
                         const SplineBasis& target);

}  // namespace anchorpca
