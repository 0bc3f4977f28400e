#include "methods/outliers/thresholds.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "anchorpca/parallel.hpp"
#include "data/order_statistics.hpp"

namespace anchorpca {
namespace {

// The standard deviation of a Gaussian over its median absolute deviation.
constexpr double kDeviationPerMad = 1.4826;
// Equal distances can differ by this fraction, through the rounding of a large mean.
constexpr double kMinRelativeMad = 1e-6;

// Equals the median of the repeated values, which averages two if the weight divides evenly.
double compute_weighted_median(ConstVectorRef values, ConstVectorRef weights) {
  WeightedOrderStatistics statistics(values, weights);
  const double half = statistics.get_total_weight() / 2;
  return std::midpoint(statistics.find_tie_range(half * (1 - 1e-12)).value,
                       statistics.find_tie_range(half * (1 + 1e-12)).value);
}

}  // namespace

TrimThresholds compute_trim_thresholds(ConstVectorRef distances, std::span<const Index> groups,
                                       ConstVectorRef weights, Index group_count, double cutoff) {
  std::vector<Index> starts(group_count + 1);
  for (const Index group : groups) ++starts[group + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  Vector sorted_distances(distances.size());
  Vector sorted_weights(distances.size());
  std::vector<Index> cursors = starts;
  for (Index row = 0; row < distances.size(); ++row) {
    const Index index = cursors[groups[row]]++;
    sorted_distances[index] = distances[row];
    sorted_weights[index] = weights.size() > 0 ? weights[row] : 1;
  }
  TrimThresholds result{Vector(group_count), Vector(group_count)};
  parallel_for(group_count, multiply_as_double(distances.size(), 400), [&](Index e) {
    auto values = sorted_distances.segment(starts[e], starts[e + 1] - starts[e]);
    const auto frequencies = sorted_weights.segment(starts[e], values.size());
    const double median = compute_weighted_median(values, frequencies);
    values = (values.array() - median).abs();
    const double mad = compute_weighted_median(values, frequencies);
    result.is_degenerate[e] = mad <= kMinRelativeMad * median ? 1 : 0;
    result.values[e] =
        median + (cutoff * kDeviationPerMad * std::max(mad, kMinRelativeMad * median));
  });
  return result;
}

}  // namespace anchorpca
