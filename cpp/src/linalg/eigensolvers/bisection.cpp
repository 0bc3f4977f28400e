#include <algorithm>

#include "anchorpca/parallel.hpp"
#include "linalg/eigensolvers/tridiagonal.hpp"

namespace anchorpca {
namespace {

// Returns, for each shift, the sign changes of the Sturm sequence of shift * I - T minus its sign
// agreements, which is 2 * (number of eigenvalues above the shift) - size. The recurrence runs on
// T - shift * I, which swaps the two, and is rescaled periodically to avoid a division per step.
template <std::size_t Count>
ANCHORPCA_INLINE std::array<SimdVector, Count> count_sturm_sign_changes(
    const Vector& diagonal, const Vector& negated_squares,
    const std::array<SimdVector, Count>& shifts) {
  constexpr Index kRescaleInterval = 8;
  std::array<SimdVector, Count> current, previous, net_counts;
  current.fill(SimdVector::broadcast(1));
  previous.fill(SimdVector::broadcast(0));
  net_counts.fill(SimdVector::broadcast(0));
  for (Index first = 0;; first += kRescaleInterval) {
    const Index end = std::min(first + kRescaleInterval, diagonal.size());
    for (Index i = first; i < end; ++i) {
      const SimdVector entry = SimdVector::broadcast(diagonal[i]);
      const SimdVector negated_square = SimdVector::broadcast(negated_squares[i]);
      unroll<Count>([&](Index s) ANCHORPCA_INLINE_LAMBDA {
        const SimdVector next = fma(entry - shifts[s], current[s], negated_square * previous[s]);
        net_counts[s] = net_counts[s] + sign_product(next, current[s]);
        previous[s] = std::exchange(current[s], next);
      });
    }
    if (end == diagonal.size()) return net_counts;
    unroll<Count>([&](Index s) ANCHORPCA_INLINE_LAMBDA {
      const SimdVector factor = SimdVector::broadcast(1) / max(abs(current[s]), abs(previous[s]));
      current[s] = current[s] * factor;
      previous[s] = previous[s] * factor;
    });
  }
}

// Multisection: with few eigenvalues, several shifts per interval hide the FMA latency.
template <Index VectorCount>
void bisect_block(const Tridiagonal& matrix, const Vector& negated_squares, Index first,
                  Eigen::Ref<Vector> values) {
  constexpr Index kShiftCount = std::max<Index>(1, 4 - VectorCount);
  std::array<double, VectorCount * kSimdWidth> thresholds;
  for (Index i = 0; i < VectorCount * kSimdWidth; ++i)
    thresholds[i] = to_double((2 * (first + i)) + 1 - matrix.size());
  std::array<SimdVector, VectorCount> lower_bounds;
  lower_bounds.fill(SimdVector::broadcast(-matrix.norm));
  double width = 2 * matrix.norm;
  const auto shrink_intervals = [&]() ANCHORPCA_INLINE_LAMBDA {
    width /= kShiftCount + 1;
    std::array<SimdVector, VectorCount * kShiftCount> shifts;
    unroll<VectorCount * kShiftCount>([&](Index i) ANCHORPCA_INLINE_LAMBDA {
      const Index steps = (i / VectorCount) + 1;
      shifts[i] = lower_bounds[i % VectorCount] + SimdVector::broadcast(width * to_double(steps));
    });
    const auto net_counts = count_sturm_sign_changes(matrix.diagonal, negated_squares, shifts);
    unroll<VectorCount * kShiftCount>([&](Index i) ANCHORPCA_INLINE_LAMBDA {
      const Index s = i % VectorCount;
      lower_bounds[s] = select(SimdVector::load(&thresholds[s * kSimdWidth]) < net_counts[i],
                               shifts[i], lower_bounds[s]);
    });
  };
  // The small eigenvalues of a graded matrix are determined to better than epsilon * norm.
  const double absolute_tolerance = 0.25 * kEpsilon * matrix.norm;
  for (double tolerance = absolute_tolerance; width > tolerance;) {
    while (width > tolerance) shrink_intervals();
    std::array<double, VectorCount * kSimdWidth> lower_bound_values;
    for (Index s = 0; s < VectorCount; ++s)
      lower_bounds[s].store(&lower_bound_values[s * kSimdWidth]);
    for (Index i = 0; i < values.size(); ++i) values[i] = lower_bound_values[i] + (width / 2);
    tolerance = std::max(absolute_tolerance / 4096, 1e-13 * values[values.size() - 1]);
  }
}

}  // namespace

void bisect_eigenvalues(const Tridiagonal& matrix, Index first, Eigen::Ref<Vector> values) {
  constexpr Index kMaxVectorCount = 4;
  constexpr Index kBlockSize = kMaxVectorCount * kSimdWidth;
  // After a zero subdiagonal entry, a zero term would make all later Sturm terms zero.
  const double min_subdiagonal = 0.1 * kEpsilon * matrix.norm;
  Vector negated_squares = Vector::Zero(matrix.size());
  for (Index i = 1; i < matrix.size(); ++i) {
    negated_squares[i] = -std::max(min_subdiagonal * min_subdiagonal,
                                   matrix.subdiagonal[i - 1] * matrix.subdiagonal[i - 1]);
  }
  const double flops = multiply_as_double(matrix.size(), values.size(), 200);
  parallel_for(ceil_div(values.size(), kBlockSize), flops, [&](Index task) {
    const Index start = task * kBlockSize;
    const Index count = std::min(kBlockSize, values.size() - start);
    dispatch_constant<kMaxVectorCount>(ceil_div(count, kSimdWidth), [&]<Index VectorCount>() {
      bisect_block<VectorCount>(matrix, negated_squares, first + start,
                                values.segment(start, count));
    });
  });
}

}  // namespace anchorpca
