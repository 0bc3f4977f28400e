#include "data/partition.hpp"
#include "anchorpca/detail/groups.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "runtime/tuning.hpp"

namespace anchorpca {
namespace {

// A segment must amortize its own p x p result, and there must be enough segments for many threads.
Index compute_segment_length(const GroupedRows& data) {
  const Index min_length =
      std::max(kMinSegmentFlops / ((data.cols() + 8) * ((data.cols() / 2) + 24)),
               kMinSegmentRowsPerColumn * data.cols());
  // Beyond a quarter of the target count, segments are twice as long, to keep their overhead low.
  const Index target_length = data.rows() / kTargetSegmentCount;
  const Index length = std::clamp(2 * min_length, target_length, 4 * target_length);
  return std::max(min_length, std::min(length, kMaxSegmentRows));
}

void add_segments(std::vector<Segment>& segments, Segment segment, Index length) {
  if (segment.rows.count == 0) return;
  Index segment_count = ceil_div(segment.rows.count, length);
  if (segment_count > 1)
    segment_count = round_up(segment_count, 2);  // Thread counts are usually even.
  const Index balanced_length = ceil_div(segment.rows.count, segment_count);
  for (Index first = 0; first < segment.rows.count; first += balanced_length) {
    segments.push_back({segment.group, segment.table, segment.rows.slice(first, balanced_length)});
  }
}

template <class Code>
Index find_run_end(const Code* codes, Index start, Index end) {
  constexpr Index kStep = 64;
  Index row = start;
  while (row + kStep < end &&
         std::memcmp(codes + row, codes + row + 1, kStep * sizeof(Code)) == 0) {
    row += kStep;
  }
  while (row < end && codes[row] == codes[start]) ++row;
  return row;
}

// A range of rows, split into runs if the labels are mostly sorted and otherwise gathered by label.
struct Window {
  std::vector<Segment> segments;
  std::vector<std::uint32_t> row_offsets;

  template <class Code>
  bool split_into_runs(const GroupedRows& data, const Code* codes, RowSet rows, Index length) {
    const Index end = rows.start + rows.count;
    Index remaining_runs = std::ssize(data.group_of_code) + (rows.count / 2048);
    for (Index row = rows.start; row < end;) {
      if (--remaining_runs < 0) return false;
      const Index run_end = find_run_end(codes, row, end);
      add_segments(segments,
                   {data.group_of_code[codes[row]], data.tables.data(), {row, run_end - row}},
                   length);
      row = run_end;
    }
    return true;
  }

  template <class Code>
  void gather_by_label(const GroupedRows& data, const Code* codes, RowSet rows, Index length) {
    segments.clear();
    row_offsets.resize(rows.count);
    const Code* const window_codes = codes + rows.start;
    const Index code_count = std::ssize(data.group_of_code);
    std::vector<std::uint32_t> next(code_count);
    for (Index i = 0; i < rows.count; ++i) ++next[window_codes[i]];
    for (Index code = 0, offset = 0; code < code_count; ++code) {
      const RowSet gathered{rows.start, next[code], row_offsets.data() + offset};
      add_segments(segments, {data.group_of_code[code], data.tables.data(), gathered}, length);
      offset += std::exchange(next[code], static_cast<std::uint32_t>(offset));
    }
    std::uint32_t* const out = row_offsets.data();
    for (Index i = 0; i < rows.count; ++i)
      out[next[window_codes[i]]++] = static_cast<std::uint32_t>(i);
  }
};

// Limits the batch size, because each segment of a batch holds a p x p result.
void visit_in_batches(std::span<const Segment> segments, const GroupedRows& data,
                      FunctionRef<void(std::span<const Segment>)> visit) {
  const Index max_result_count = kMaxBatchValues / std::max<Index>(1, data.cols() * data.cols());
  const Index batch_size = std::max(data.groups(), std::min<Index>(max_result_count, 1024));
  for (Index first = 0; first < std::ssize(segments); first += batch_size) {
    visit(segments.subspan(first, std::min(batch_size, std::ssize(segments) - first)));
  }
}

void for_each_coded_batch(const GroupedRows& data, Index length,
                          FunctionRef<void(std::span<const Segment>)> visit) {
  const RowSet all_rows{0, data.rows()};
  // A window has enough rows per label for a segment, and stays in cache across its labels.
  const Index rows_per_label = std::max<Index>(2048, kMinSegmentRowsPerColumn * data.cols());
  const Index window_rows = std::min<Index>(
      std::max(length, std::ssize(data.group_of_code) * rows_per_label), Index{1} << 30);
  const Index window_count = std::max<Index>(1, (Index{1} << 21) / window_rows);
  for (Index first = 0; first < all_rows.count; first += window_count * window_rows) {
    const RowSet rows = all_rows.slice(first, window_count * window_rows);
    std::vector<Segment> segments;
    std::vector<Window> windows(1);
    data.codes.visit([&](const auto* codes) {
      if (windows[0].split_into_runs(data, codes, rows, length)) return;
      windows.assign(ceil_div(rows.count, window_rows), {});
      parallel_for(std::ssize(windows), multiply_as_double(rows.count, 30), [&](Index i) {
        windows[i].gather_by_label(data, codes, rows.slice(i * window_rows, window_rows), length);
      });
    });
    for (const Window& window : windows) {
      segments.insert(segments.end(), window.segments.begin(), window.segments.end());
    }
    visit_in_batches(segments, data, visit);
  }
}

}  // namespace

Index GroupedRows::groups() const {
  if (!subsets.empty()) return std::ssize(subsets);
  if (!is_coded()) return std::ssize(tables);
  return group_of_code.empty() ? 0 : *std::ranges::max_element(group_of_code) + 1;
}

Index GroupedRows::rows() const {
  return std::accumulate(tables.begin(), tables.end(), Index{0},
                         [](Index total, const Table& table) { return total + table.rows; });
}

std::vector<Index> GroupedRows::counts() const {
  std::vector<Index> result(groups());
  for_each_batch(*this, [&](std::span<const Segment> batch) {
    for (const Segment& segment : batch) result[segment.group] += segment.rows.count;
  });
  return result;
}

void for_each_batch(const GroupedRows& data, FunctionRef<void(std::span<const Segment>)> visit) {
  const Index length = compute_segment_length(data);
  if (data.is_coded()) return for_each_coded_batch(data, length, visit);
  std::vector<Segment> segments;
  for (Index group = 0; group < data.groups(); ++group) {
    const bool is_subset = !data.subsets.empty();
    const Table& table = data.tables[is_subset ? 0 : group];
    add_segments(segments, {group, &table, is_subset ? data.subsets[group] : RowSet{0, table.rows}},
                 length);
  }
  visit_in_batches(segments, data, visit);
}

}  // namespace anchorpca
