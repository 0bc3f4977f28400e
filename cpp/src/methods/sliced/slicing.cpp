#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>

#include "anchorpca/parallel.hpp"
#include "anchorpca/sliced.hpp"
#include "data/order_statistics.hpp"

namespace anchorpca {
namespace {

// Cumulative weights that differ by less than this fraction of the total are equal.
constexpr double kCumulativeWeightTolerance = 1e-10;

// The responses in sorted order, each as wide as its weight.
struct ResponseDistribution {
  FunctionRef<WeightRange(double position)> find_tie_range;
  double total;
  double unit;       // The weight that counts as one row.
  double tolerance;  // Far above the rounding error of a position.
};

// Returns the largest response of each slice.
std::vector<double> compute_slice_upper_edges(const ResponseDistribution& responses,
                                              Index n_slices) {
  const auto& [find_tie_range, total, unit, tolerance] = responses;
  std::vector<double> upper_edges;
  double start = 0;
  while (start < total && std::ssize(upper_edges) < n_slices) {
    const WeightRange ties = find_tie_range(start);
    upper_edges.push_back(ties.value);
    start = ties.end;
  }
  if (start == total) return upper_edges;

  upper_edges.clear();
  const double slice_size = unit * std::floor((total + tolerance) / unit / to_double(n_slices));
  for (start = 0; start < total - tolerance;) {
    check_interrupt();
    WeightRange last_ties =
        find_tie_range(std::max(start, std::min(start + slice_size, total) - tolerance));
    const bool exceeds_slice_size = last_ties.size() > slice_size + tolerance;
    if (exceeds_slice_size && last_ties.start > start + tolerance)
      last_ties = find_tie_range(std::nextafter(last_ties.start, 0.0));
    if (!exceeds_slice_size && total - last_ties.end <= (2 * unit) + tolerance &&
        find_tie_range(total - tolerance).size() <= slice_size + tolerance)
      last_ties = find_tie_range(total - tolerance);
    upper_edges.push_back(last_ties.value);
    start = last_ties.end;
  }
  return upper_edges;
}

std::vector<double> compute_slice_upper_edges(ConstVectorRef responses, ConstVectorRef weights,
                                              Index n_slices) {
  if (weights.size() == 0) {
    OrderStatistics statistics(responses);
    const auto find_tie_range = [&](double position) -> WeightRange {
      const TieRange ties = statistics.find_tie_range(static_cast<Index>(position));
      return {to_double(ties.start), to_double(ties.end), ties.value};
    };
    return compute_slice_upper_edges({find_tie_range, to_double(responses.size()), 1, 0.5},
                                     n_slices);
  }
  if (weights.size() != responses.size()) {
    throw std::invalid_argument("There are " + std::to_string(weights.size()) + " weights for " +
                                std::to_string(responses.size()) + " responses.");
  }
  WeightedOrderStatistics statistics(responses, weights);
  const auto find_tie_range = [&](double position) { return statistics.find_tie_range(position); };
  const double total = statistics.get_total_weight();
  // Below a mean weight of 1, rounding the slice size to whole units of 1 could make it 0.
  const double unit = std::min(1.0, total / to_double(statistics.get_positive_count()));
  return compute_slice_upper_edges(
      {find_tie_range, total, unit, kCumulativeWeightTolerance * total}, n_slices);
}

Index find_slice_index(const std::vector<double>& upper_edges, double value) {
  Index first = 0;
  for (Index size = std::ssize(upper_edges); size > 1; size -= size / 2) {
    first += static_cast<Index>(upper_edges[first + (size / 2) - 1] < value) * (size / 2);
  }
  return first;
}

}  // namespace

Slices slice_responses(ConstVectorRef responses, Index n_slices, ConstVectorRef weights) {
  constexpr Index kBlockSize = 1 << 15;
  const Index n_samples = responses.size();
  const std::vector<double> upper_edges = compute_slice_upper_edges(responses, weights, n_slices);
  const Codes codes = Codes::allocate(n_samples, std::ssize(upper_edges));
  parallel_for(ceil_div(n_samples, kBlockSize), multiply_as_double(n_samples, 60),
               [&](Index block) {
                 codes.visit([&]<class Code>(Code* output) {
                   for (Index i = block * kBlockSize;
                        i < std::min(n_samples, (block + 1) * kBlockSize); ++i) {
                     output[i] = static_cast<Code>(find_slice_index(upper_edges, responses[i]));
                   }
                 });
               });
  return {codes, std::ssize(upper_edges)};
}

}  // namespace anchorpca
