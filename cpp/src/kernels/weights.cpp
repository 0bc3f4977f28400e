#include "kernels/weights.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/simd.hpp"

namespace anchorpca {

WeightSummary summarize_weights(const Table& table, RowSet rows) {
  if (table.weights == nullptr) return {rows.count};
  const SimdVector zero = SimdVector::broadcast(0);
  const SimdVector one = SimdVector::broadcast(1);
  SimdVector sums = zero;
  SimdVector counts = zero;
  SimdVector maxima = zero;
  SimdVector maximum_starts = zero;  // The index of the vector in which each lane had its maximum.
  SimdVector start = zero;
  const auto add_weights = [&](SimdVector weights) ANCHORPCA_INLINE_LAMBDA {
    sums = sums + weights;
    counts = counts + select(zero < weights, one, zero);
    maximum_starts = select(maxima < weights, start, maximum_starts);
    maxima = max(maxima, weights);
    start = start + SimdVector::broadcast(to_double(kSimdWidth));
  };
  Index first = 0;
  for (; rows.row_offsets == nullptr && first + kSimdWidth <= rows.count; first += kSimdWidth)
    add_weights(SimdVector::load(table.weights + rows.start + first));
  std::array<double, 64> buffer;
  for (; first < rows.count; first += std::ssize(buffer)) {
    const RowSet chunk = rows.slice(first, std::ssize(buffer));
    for (Index i = 0; i < round_up(chunk.count, kSimdWidth); ++i)
      buffer[i] = i < chunk.count ? table.weights[chunk[i]] : 0;
    for (Index i = 0; i < chunk.count; i += kSimdWidth) add_weights(SimdVector::load(&buffer[i]));
  }
  std::array<double, kSimdWidth> lanes;
  maxima.store(lanes.data());
  const Index lane = std::ranges::max_element(lanes) - lanes.begin();
  maximum_starts.store(lanes.data());
  return {static_cast<Index>(sum(counts)), sum(sums), static_cast<Index>(lanes[lane]) + lane};
}

Vector gather_weights(const Table& table, RowSet rows) {
  Vector weights(table.weights != nullptr ? rows.count : 0);
  for (Index i = 0; i < weights.size(); ++i) weights[i] = table.weights[rows[i]];
  return weights;
}

const double* compute_root_weights(const Table& table, RowSet rows, Vector& buffer) {
  if (table.weights == nullptr) return nullptr;
  if (buffer.size() < rows.count) buffer.resize(rows.count);
  const double* const weights = table.weights + rows.start;
  double* const roots = buffer.data();
  // Eigen's square root is approximate with AVX-512, so the compiler vectorises these loops.
  if (rows.row_offsets != nullptr) {
    for (Index i = 0; i < rows.count; ++i) roots[i] = weights[rows.row_offsets[i]];
    for (Index i = 0; i < rows.count; ++i) roots[i] = std::sqrt(roots[i]);
    return roots;
  }
  for (Index i = 0; i < rows.count; ++i) roots[i] = std::sqrt(weights[i]);
  return roots;
}

}  // namespace anchorpca
