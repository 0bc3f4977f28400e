#include "data/order_statistics.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <string>

namespace anchorpca {

OrderStatistics::OrderStatistics(ConstVectorRef values)
    : values_(values.size(), 1), partition_boundaries_{0, values.size()} {
  if (values.size() == 0) return;
  const Index bucket_count = std::clamp<Index>(values.size() / 2, 1, 1024);
  const double min_value = values.minCoeff();
  const double density = to_double(bucket_count) / std::max(values.maxCoeff() - min_value, 1e-300);
  const double last_bucket = to_double(bucket_count - 1);
  const auto get_bucket_index = [=](double value) {
    return static_cast<Index>(std::min(last_bucket, (value - min_value) * density));
  };
  bucket_boundaries_.resize(bucket_count + 1);
  for (const double value : values) ++bucket_boundaries_[get_bucket_index(value)];
  std::partial_sum(bucket_boundaries_.begin(), bucket_boundaries_.end(),
                   bucket_boundaries_.begin());
  double* const data = values_.mutable_view().data();
  for (const double value : values) data[--bucket_boundaries_[get_bucket_index(value)]] = value;
}

// Returns the median of three random values in [low, high).
double OrderStatistics::select_pivot(Index low, Index high) {
  std::array<double, 3> sample{};
  for (double& value : sample) {
    value = values_.view()(
        low + static_cast<Index>(random_.bits() % static_cast<std::uint64_t>(high - low)), 0);
  }
  std::ranges::sort(sample);
  return sample[1];
}

// Branchless, because comparisons of unsorted values are unpredictable.
template <class Predicate>
Index OrderStatistics::partition(Index low, Index high, Predicate predicate) {
  double* const data = values_.mutable_view().data();
  Index boundary = low;
  for (Index i = low; i < high; ++i) {
    const double value = data[i];
    data[i] = data[boundary];
    data[boundary] = value;
    boundary += predicate(value) ? 1 : 0;
  }
  partition_boundaries_.insert(boundary);
  return boundary;
}

TieRange OrderStatistics::find_tie_range(Index rank) {
  constexpr Index kMaxSortSize = 16;
  const auto next_bucket = std::ranges::upper_bound(bucket_boundaries_, rank);
  const auto next_boundary = partition_boundaries_.upper_bound(rank);
  Index low = std::max(*std::prev(next_bucket), *std::prev(next_boundary));
  Index high = std::min(*next_bucket, *next_boundary);
  while (high - low > kMaxSortSize) {
    const double pivot = select_pivot(low, high);
    const Index start = partition(low, high, [=](double value) { return value < pivot; });
    if (rank < start) {
      high = start;
      continue;
    }
    // Separating values equal to the pivot takes another pass, so do it only if none is smaller.
    if (start > low) {
      low = start;
      continue;
    }
    low = partition(start, high, [=](double value) { return value <= pivot; });
    if (rank < low) return {start, low, pivot};
  }

  double* const data = values_.mutable_view().data();
  std::sort(data + low, data + high);
  const auto [start, end] = std::equal_range(data + low, data + high, data[rank]);
  return {start - data, end - data, data[rank]};
}

WeightedOrderStatistics::WeightedOrderStatistics(ConstVectorRef values, ConstVectorRef weights) {
  // The buckets only reduce the work of the quickselect, so a sample determines their range.
  const Index size = values.size();
  double min_value = kInfinity;
  double max_value = -kInfinity;
  for (Index i = 0; i < size; i += weights[i] > 0 ? 1 + (size / 1024) : 1) {
    if (weights[i] == 0) continue;
    min_value = std::min(min_value, values[i]);
    max_value = std::max(max_value, values[i]);
  }
  const Index bucket_count = std::clamp<Index>(size / 2, 1, 256);
  const double density = to_double(bucket_count) / std::max(max_value - min_value, 1e-300);
  const double last_bucket = to_double(bucket_count - 1);
  const auto get_bucket_index = [=](double value) {
    return static_cast<Index>(std::max(0.0, std::min(last_bucket, (value - min_value) * density)));
  };
  std::vector<Index> next_columns(bucket_count);
  std::vector<double> bucket_weights(bucket_count);
  for (Index i = 0; i < size; ++i) {
    const Index bucket = get_bucket_index(values[i]);
    next_columns[bucket] += weights[i] > 0 ? 1 : 0;
    bucket_weights[bucket] += weights[i];
  }
  Index low = 0;
  double start = 0;
  for (Index bucket = 0; bucket < bucket_count; ++bucket) {
    const Index high = low + std::exchange(next_columns[bucket], low);
    const double end = start + bucket_weights[bucket];
    if (end > start) partitions_.emplace(end, Partition{low, high, start});
    low = high;
    start = end;
  }
  if (low == 0) throw std::invalid_argument("At least one weight must be above zero.");
  entries_ = SharedMatrix(2, low);
  auto entries = entries_.mutable_view();
  for (Index i = 0; i < size; ++i) {
    if (weights[i] == 0) continue;
    const Index column = next_columns[get_bucket_index(values[i])]++;
    entries(0, column) = values[i];
    entries(1, column) = weights[i];
  }
}

// Inserts the parts of `partition` below, at and above a random pivot. A part whose weight is lost
// in the rounding of the cumulative weight is dropped.
void WeightedOrderStatistics::split_partition(const Partition& partition, double end) {
  auto entries = entries_.mutable_view();
  const auto size = static_cast<std::uint64_t>(partition.high - partition.low);
  const double pivot = entries(0, partition.low + static_cast<Index>(random_.bits() % size));
  Index low = partition.low;
  double start = partition.start;
  const auto split_off = [&](auto predicate, bool is_tie) {
    Index boundary = low;
    for (Index i = low; i < partition.high; ++i) {
      const Eigen::Vector2d entry = entries.col(i).head<2>();
      entries.col(i).head<2>() = entries.col(boundary).head<2>();
      entries.col(boundary).head<2>() = entry;
      boundary += predicate(entry[0]) ? 1 : 0;
    }
    double weight = 0;
    for (Index i = low; i < boundary; ++i) weight += entries(1, i);
    const double part_end = boundary == partition.high ? end : std::min(end, start + weight);
    if (part_end > start) partitions_.emplace(part_end, Partition{low, boundary, start, is_tie});
    low = boundary;
    start = part_end;
  };
  split_off([=](double value) { return value < pivot; }, false);
  // Separating values equal to the pivot takes another pass, so do it only if none is smaller.
  if (low == partition.low) split_off([=](double value) { return value <= pivot; }, true);
  if (end > start) partitions_.emplace(end, Partition{low, partition.high, start});
}

WeightRange WeightedOrderStatistics::find_tie_range(double position) {
  while (true) {
    auto found = partitions_.upper_bound(position);
    if (found == partitions_.end()) --found;
    const auto [end, partition] = *found;
    if (partition.is_tie) return {partition.start, end, entries_.view()(0, partition.low)};
    partitions_.erase(found);
    split_partition(partition, end);
  }
}

Vector compute_quantiles(ConstVectorRef values, Index count) {
  const Index size = values.size();
  if (size == 0 || count < 2) {
    throw std::invalid_argument("Quantiles require at least 1 value and count >= 2, got " +
                                std::to_string(size) +
                                " values and count=" + std::to_string(count) + ".");
  }
  if (!std::isfinite(values.sum())) throw std::invalid_argument("Quantiles require finite values.");
  OrderStatistics order_statistics(values);
  Vector result(count);
  for (Index q = 0; q < count; ++q) {
    const double position = multiply_as_double(q, size - 1) / to_double(count - 1);
    const TieRange below = order_statistics.find_tie_range(static_cast<Index>(position));
    const auto next_rank = static_cast<Index>(std::ceil(position));
    const double above =
        next_rank < below.end ? below.value : order_statistics.find_tie_range(next_rank).value;
    result[q] = std::lerp(below.value, above, position - std::floor(position));
  }
  return result;
}

}  // namespace anchorpca
