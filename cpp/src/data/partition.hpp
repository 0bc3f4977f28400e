#pragma once

#include <span>
#include <vector>

#include "anchorpca/detail/groups.hpp"
#include "anchorpca/parallel.hpp"

namespace anchorpca {

// Rows of one group that form one parallel task.
struct Segment {
  Index group;
  const Table* table;
  RowSet rows;
};

// Partitions the rows into segments and passes them to `visit` in order, one batch at a time. The
// partition depends only on the data, so sums in this order are equal at any thread count.
void for_each_batch(const GroupedRows& data, FunctionRef<void(std::span<const Segment>)> visit);

// Calls `map` on every segment in parallel, then `reduce` on each result in order.
template <class Map, class Reduce>
void map_reduce_segments(const GroupedRows& data, double flops_per_row, const Map& map,
                         const Reduce& reduce) {
  for_each_batch(data, [&](std::span<const Segment> batch) {
    std::vector<decltype(map(batch[0]))> results(batch.size());
    double row_count = 0;
    for (const Segment& segment : batch) row_count += to_double(segment.rows.count);
    parallel_for(std::ssize(batch), row_count * flops_per_row,
                 [&](Index i) { results[i] = map(batch[i]); });
    for (Index i = 0; i < std::ssize(batch); ++i) reduce(batch[i], results[i]);
  });
}

}  // namespace anchorpca
