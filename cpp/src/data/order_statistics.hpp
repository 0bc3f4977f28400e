#pragma once

#include <map>
#include <set>
#include <vector>

#include "anchorpca/detail/types.hpp"
#include "runtime/random.hpp"

namespace anchorpca {

// The index range [start, end) of one value in sorted order.
struct TieRange {
  Index start;
  Index end;
  double value;

  Index size() const { return end - start; }
};

// Selects finite values by rank. One bucket-sort pass precedes a quickselect that caches its
// partition boundaries, so later queries reuse earlier partitioning.
class OrderStatistics {
 public:
  explicit OrderStatistics(ConstVectorRef values);

  // Requires 0 <= rank < values.size().
  TieRange find_tie_range(Index rank);

 private:
  double select_pivot(Index low, Index high);
  template <class Predicate>
  Index partition(Index low, Index high, Predicate predicate);

  SharedMatrix values_;
  std::vector<Index> bucket_boundaries_;
  std::set<Index> partition_boundaries_;
  Random random_{6};
};

// The range [start, end) of cumulative weight that one value occupies in sorted order.
struct WeightRange {
  double start;
  double end;
  double value;

  double size() const { return end - start; }
};

// Selects finite values by cumulative weight, with the method of OrderStatistics. At least one
// weight must be positive, and values of weight 0 are ignored.
class WeightedOrderStatistics {
 public:
  WeightedOrderStatistics(ConstVectorRef values, ConstVectorRef weights);

  Index get_positive_count() const { return entries_.cols(); }
  double get_total_weight() const { return partitions_.rbegin()->first; }
  // Returns the range that contains `position`, or the last range if none does.
  WeightRange find_tie_range(double position);

 private:
  // Columns [low, high) of entries_, whose values lie between those of the adjacent partitions.
  struct Partition {
    Index low;
    Index high;
    double start;  // The weight of all smaller values.
    bool is_tie = false;
  };

  void split_partition(const Partition& partition, double end);

  SharedMatrix entries_;                    // One value and its weight per column.
  std::map<double, Partition> partitions_;  // By the cumulative weight at their end.
  Random random_{6};
};

// Returns `count` evenly spaced quantiles from the minimum to the maximum, linearly interpolated.
Vector compute_quantiles(ConstVectorRef values, Index count);

}  // namespace anchorpca
