#include <algorithm>
#include <cmath>
#include <optional>

#include "anchorpca/moments.hpp"
#include "data/partition.hpp"
#include "data/row_blocks.hpp"
#include "kernels/syrk.hpp"
#include "kernels/weights.hpp"
#include "moments/scatter.hpp"
#include "moments/sparse_moments.hpp"
#include "runtime/memory.hpp"
#include "runtime/tuning.hpp"

namespace anchorpca {
namespace {

Index count_scatter_columns(Index dim, const MomentsOptions& options) {
  return options.has_scatter ? dim - options.response_count : 0;
}

// Shifts by the mean of a sample of rows. The remaining offset of the mean is then small beside the
// standard deviation, so it can be subtracted afterwards, and a constant column becomes zero.
// Single precision has no digits to spare for that offset, so it samples the whole segment.
// With weights the sample includes the heaviest row, which bounds the squared offset by
// rows.count variances, as it is without weights.
ColumnShiftStatistics estimate_shift(const Table& table, RowSet rows, Index heaviest_index,
                                     bool is_single) {
  const Index sample_count =
      std::min(rows.count, is_single ? std::clamp<Index>(rows.count / 64, 16, 256) : 16);
  RowSet sample = rows.slice(0, sample_count);
  std::vector<std::uint32_t> row_offsets(is_single ? sample_count : 0);
  if (is_single) {
    // A golden-ratio offset within each stratum avoids aliasing with periodic data.
    const Index stratum_rows = rows.count / sample_count;
    for (Index i = 0; i < sample_count; ++i) {
      const Index index =
          (i * rows.count / sample_count) + (((i + 1) * 40503 % 65536) * stratum_rows / 65536);
      row_offsets[i] = static_cast<std::uint32_t>(rows[index] - rows.start);
    }
    sample = {rows.start, sample_count, row_offsets.data()};
  }
  ColumnShiftStatistics statistics(table.cols);
  Matrix buffer(round_up(table.cols, kSimdWidth), sample_count);
  pack_rows(table, sample, {buffer.data(), kSimdWidth, buffer.rows()}, nullptr);
  const auto values = buffer.topRows(table.cols);
  auto shift = statistics.shift();
  if (table.weights != nullptr) {
    Vector heaviest(buffer.rows());
    pack_rows(table, rows.slice(heaviest_index, 1), {heaviest.data(), kSimdWidth, buffer.rows()},
              nullptr);
    const double max_weight = table.weights[rows[heaviest_index]];
    double total = 1;
    for (Index i = 0; i < sample_count; ++i) {
      const double ratio = table.weights[sample[i]] / max_weight;
      shift += ratio * (values.col(i) - heaviest.head(table.cols));
      total += ratio;
    }
    shift = heaviest.head(table.cols) + shift / total;
    return statistics;
  }
  for (Index i = 1; i < sample_count; ++i) shift += values.col(i) - values.col(0);
  shift = values.col(0) + shift / to_double(sample_count);
  return statistics;
}

// Returns Moments::relative_error for the float32 product `shifted_scatter`, or infinity if it must
// be recomputed. Rounding errors are random for continuous data but add up for repeated values, so
// they are measured on the diagonal, which packing also sums in double precision.
double estimate_relative_error(ConstMatrixRef shifted_scatter, ColumnShiftStatistics& statistics,
                               double weight_sum) {
  constexpr double kUnitRoundoff = std::numeric_limits<float>::epsilon() / 2;
  constexpr double kMaxCancellation = 8;
  if (!statistics.are_values_in_float32_range()) return kInfinity;
  double diagonal_error = 0;
  double cancellation = 1;
  Index measured_count = 0;
  for (Index j = 0; j < shifted_scatter.rows(); ++j) {
    const double squares = statistics.sums_of_squares()[j];
    if (squares == 0) continue;
    const double centered_squares =
        squares - (statistics.sums()[j] * statistics.sums()[j] / weight_sum);
    if (squares > kMaxCancellation * centered_squares) return kInfinity;
    cancellation = std::max(cancellation, squares / centered_squares);
    if (j >= shifted_scatter.cols()) continue;
    diagonal_error =
        std::max(diagonal_error, std::abs(shifted_scatter(j, j) - squares) / centered_squares);
    ++measured_count;
  }
  // A few diagonal entries are too small a sample, so assume the error of kGemmKC equal terms.
  const double min_error = measured_count < 16 ? to_double(kGemmKC) / 4 : 4;
  return (3 * diagonal_error) + (min_error * kUnitRoundoff * cancellation);
}

// Without weights, kMaxAbsValue rules this out.
void check_weighted_range(const Table& table, ColumnShiftStatistics& statistics) {
  Index column = 0;
  if (table.weights == nullptr || statistics.max_abs().maxCoeff(&column) <= 2 * kMaxAbsValue)
    return;
  throw InputFault("has values whose weighted squares would overflow; rescale X or the weights",
                   {.column = column});
}

// The dense moments of one segment. Calls of multiply_block for different blocks are independent.
class SegmentScatter {
 public:
  SegmentScatter(const Segment& segment, const WeightSummary& weights, Index column_count,
                 bool is_single)
      : segment_(segment),
        is_single_(is_single),
        statistics_(
            estimate_shift(*segment.table, segment.rows, weights.heaviest_index, is_single)),
        moments_{weights.positive_count,
                 SharedMatrix(segment.table->cols, Moments::kMeanColumns + column_count),
                 column_count > 0 ? ScatterForm::kDense : ScatterForm::kAbsent} {
    moments_.weight_sum = weights.sum;
  }

  void multiply_block(SyrkBlock block) {
    (is_single_ ? syrk_centered<float>
                : syrk_centered<double>)(moments_.get_scatter_block().mutable_view(),
                                         *segment_.table, segment_.rows, block, &statistics_,
                                         {.is_beta_zero = true});
  }

  // Returns empty moments if the segment must be recomputed in double precision.
  Moments finalize() {
    check_packed_values(*segment_.table, segment_.rows, statistics_);
    check_weighted_range(*segment_.table, statistics_);
    auto scatter = moments_.get_scatter_block().mutable_view();
    if (is_single_)
      moments_.relative_error =
          estimate_relative_error(scatter, statistics_, moments_.get_weight());
    if (std::isinf(moments_.relative_error)) return {};
    Vector offset = statistics_.sums() / moments_.get_weight();
    set_mean(moments_, statistics_.shift(), offset);
    set_bounds(moments_, statistics_.max_abs(), offset);
    offset *= std::sqrt(moments_.get_weight());
    symmetrize_with_rank1_update(scatter, offset.data());
    for (Index j = 0; j < scatter.cols(); ++j) {
      if (statistics_.max_abs()[j] > 0) scatter(j, j) = std::max(scatter(j, j), kUnderflowFloor);
    }
    return std::move(moments_);
  }

 private:
  Segment segment_;
  bool is_single_;
  ColumnShiftStatistics statistics_;
  Moments moments_;
};

// n centered rows span n - 1 directions. The Householder reflection that maps the vector of root
// weights to the axis of the heaviest row drops that row, and subtracts multiples of one common
// vector from the others. Every weight must be positive.
Moments compute_factored_moments(const Table& table, RowSet rows, const WeightSummary& weights) {
  const Index dim = table.cols;
  const Index pivot = weights.heaviest_index;
  SharedMatrix padded(dim > 256 ? compute_leading_dimension(dim) : round_up(dim, kSimdWidth),
                      rows.count + 1);
  Moments result{rows.count, padded.block(0, 0, dim, padded.cols()), ScatterForm::kFactor};
  result.weight_sum = weights.sum;
  auto storage = result.storage.mutable_view();
  ColumnShiftStatistics statistics(dim);
  pack_rows(table, rows.slice(pivot, 1), {storage.data(), kSimdWidth, padded.rows()}, nullptr);
  statistics.shift() = storage.col(0);
  const Panel panel{storage.col(1).data(), kSimdWidth, padded.rows()};
  Vector root_buffer;
  const double* const root_weights = compute_root_weights(table, rows, root_buffer);
  const double weight_sum = weights.get_weight();
  const double root_ratio = std::sqrt(weight_sum) / table.get_root_weight(rows[pivot]);
  const double coefficient = (1 - (1 / (root_ratio + 1))) / weight_sum;
  // The columns of one task are still in cache when their sums are known.
  // Each task of a sparse table scans all entries, so there are only a few.
  const Index min_width = table.sparse != nullptr ? std::max<Index>(256, ceil_div(dim, 4)) : 256;
  const Index task_width = round_up(std::max(min_width, 65536 / rows.count), kSimdWidth);
  parallel_for(ceil_div(dim, task_width), multiply_as_double(rows.count, dim, 24), [&](Index task) {
    const Index first = task * task_width;
    const Index count = std::min(task_width, dim - first);
    pack_rows(table, rows, panel, &statistics, first / kSimdWidth, task_width / kSimdWidth,
              root_weights);
    const Vector common = coefficient * statistics.sums().segment(first, count);
    // Row i is in column i + 1. Row 0 replaces the pivot, because column 1 belongs to the mean.
    for (Index i = 1; i < rows.count; ++i) {
      const Index source = i == pivot ? 0 : i;
      const double root = root_weights != nullptr ? root_weights[source] : 1;
      storage.col(i + 1).segment(first, count) =
          storage.col(source + 1).segment(first, count) - (root * common);
    }
  });
  check_packed_values(table, rows, statistics);
  check_weighted_range(table, statistics);
  const Vector offset = statistics.sums() / weight_sum;
  set_mean(result, statistics.shift(), offset);
  set_bounds(result, statistics.max_abs(), offset);
  return result;
}

// Returns the factored moments of the rows of positive weight, and validates the other rows.
Moments factor_positive_rows(const Table& table, RowSet rows, const WeightSummary& weights) {
  if (weights.positive_count == rows.count) return compute_factored_moments(table, rows, weights);
  std::vector<std::uint32_t> positive_offsets;
  std::vector<std::uint32_t> zero_offsets;
  for (Index i = 0; i < rows.count; ++i) {
    (table.weights[rows[i]] > 0 ? positive_offsets : zero_offsets)
        .push_back(static_cast<std::uint32_t>(rows[i] - rows.start));
  }
  const RowSet zero_rows{rows.start, std::ssize(zero_offsets), zero_offsets.data()};
  if (table.sparse != nullptr) {
    check_values(table, zero_rows);
  } else {
    visit_weighted_blocks(table, zero_rows, Vector(), [](Index, const MatrixRef&) {});
  }
  if (positive_offsets.empty()) return {};
  const RowSet positive{rows.start, weights.positive_count, positive_offsets.data()};
  return compute_factored_moments(table, positive, summarize_weights(table, positive));
}

std::vector<WeightSummary> summarize_batch_weights(std::span<const Segment> batch) {
  double weight_count = 0;
  for (const Segment& segment : batch)
    weight_count += segment.table->weights != nullptr ? to_double(segment.rows.count) : 0;
  std::vector<WeightSummary> summaries(batch.size());
  parallel_for(std::ssize(batch), 32 * weight_count,
               [&](Index i) { summaries[i] = summarize_weights(*batch[i].table, batch[i].rows); });
  return summaries;
}

// Runs a loop over `count` matrices of size `dim`. If there are too few for the threads, the loop
// is serial so that the loops inside `body` are parallel.
void for_each_matrix(Index count, Index dim, double flops, FunctionRef<void(Index)> body) {
  const Index inner_task_count = dim / (2 * kSymmetrizeBlockSize);
  parallel_for(count, count < std::min<Index>(thread_count(), inner_task_count) ? 0 : flops, body);
}

// Runs one flat list of (segment, output block) tasks.
std::vector<Moments> compute_batch_moments(std::span<const Segment> batch,
                                           const MomentsOptions& options, bool is_single) {
  const Index dim = batch[0].table->cols;
  const Index column_count = count_scatter_columns(dim, options);
  const std::vector<WeightSummary> weights = summarize_batch_weights(batch);
  std::vector<Index> dense_indices;
  std::vector<Index> row_counts;
  double flops = 0;
  for (Index i = 0; i < std::ssize(batch); ++i) {
    const Index row_count = batch[i].rows.count;
    const bool is_dense = weights[i].positive_count > column_count;
    flops += multiply_as_double(row_count, dim + 8, (is_dense ? column_count / 2 : 0) + 24);
    if (!is_dense) continue;
    dense_indices.push_back(i);
    row_counts.push_back(row_count);
  }
  const std::vector<SyrkBlock> blocks = column_count > 0 ? partition_syrk_output(dim, row_counts)
                                                         : std::vector<SyrkBlock>{{0, 0, dim}};
  std::vector<std::optional<SegmentScatter>> scatters(batch.size());
  std::vector<Moments> results(batch.size());
  const auto finalize_segment = [&](Index i) {
    const Segment& segment = batch[i];
    try {
      results[i] = scatters[i] ? scatters[i]->finalize()
                               : factor_positive_rows(*segment.table, segment.rows, weights[i]);
    } catch (const InputFault& fault) {
      throw InputFault(fault.what(), {segment.group, fault.place().row, fault.place().column});
    }
    results[i].response_count = options.response_count;
  };
  if (blocks.size() == 1) {
    // One task per segment finalizes its scatter while that is in cache.
    parallel_for(std::ssize(batch), flops, [&](Index i) {
      if (weights[i].positive_count > column_count)
        scatters[i]
            .emplace(batch[i], weights[i], column_count, is_single)
            .multiply_block(blocks[0]);
      finalize_segment(i);
      scatters[i].reset();
    });
    return results;
  }
  const Index dense_count = std::ssize(dense_indices);
  parallel_for(dense_count, multiply_as_double(dense_count, dim, 1024), [&](Index i) {
    const Index index = dense_indices[i];
    scatters[index].emplace(batch[index], weights[index], column_count, is_single);
  });
  parallel_for(dense_count * std::ssize(blocks), flops, [&](Index task) {
    scatters[dense_indices[task % dense_count]]->multiply_block(blocks[task / dense_count]);
  });
  for_each_matrix(std::ssize(batch), dim, multiply_as_double(batch.size(), dim, column_count, 16),
                  finalize_segment);
  return results;
}

// Recomputes in double precision the segments whose results are empty.
void recompute_empty_results(std::span<const Segment> batch, const MomentsOptions& options,
                             std::vector<Moments>& results) {
  std::vector<Segment> segments;
  for (Index i = 0; i < std::ssize(batch); ++i) {
    if (results[i].is_empty()) segments.push_back(batch[i]);
  }
  if (segments.empty()) return;
  std::vector<Moments> recomputed = compute_batch_moments(segments, options, false);
  for (Index next = 0; Moments& result : results) {
    if (result.is_empty()) result = std::move(recomputed[next++]);
  }
}

bool should_use_single_scatter(const GroupedRows& data, Index column_count, Precision precision) {
  if (precision != Precision::kAuto) return precision == Precision::kSingle && column_count > 0;
  return column_count >= kMinSingleScatterColumns &&
         std::ranges::all_of(data.tables, [&](const Table& table) {
           return has_float32_values(table, column_count);
         });
}

void check_moments_memory(const GroupedRows& data, Index column_count) {
  // Counting the rows of each group takes a pass over the labels, which a small bound avoids.
  const double max_columns =
      std::min(multiply_as_double(data.groups(), column_count), to_double(data.rows()));
  if (max_columns * to_double(data.cols()) < 1e7) return;
  double total_columns = 0;
  for (const Index count : data.counts())
    total_columns += to_double(std::min(count, column_count) + Moments::kMeanColumns);
  // A fit needs two more square matrices, and must not fail only after it has read the rows.
  const Index size = std::min(data.rows(), column_count);
  require_memory((total_columns * to_double(data.cols())) + multiply_as_double(2, size, size),
                 "the moments and their analysis");
}

}  // namespace

std::vector<Moments> accumulate(const GroupedRows& data, const MomentsOptions& options) {
  const Index dim = data.cols();
  const Index column_count = count_scatter_columns(dim, options);
  check_moments_memory(data, column_count);
  if (auto moments = try_accumulate_sparse(data, options)) return std::move(*moments);
  const bool is_single = should_use_single_scatter(data, column_count, options.precision);
  std::vector<Moments> totals(data.groups());
  std::vector<std::vector<Moments>> parts(totals.size());
  for_each_batch(data, [&](std::span<const Segment> batch) {
    std::vector<Moments> results = compute_batch_moments(batch, options, is_single);
    if (is_single) recompute_empty_results(batch, options, results);

    std::vector<Index> groups;
    for (Index i = 0; i < std::ssize(batch); ++i) {
      const Index group = batch[i].group;
      if (totals[group].is_empty() && parts[group].empty()) {
        totals[group] = std::move(results[i]);
        continue;
      }
      if (parts[group].empty()) {
        groups.push_back(group);
        parts[group].push_back(std::move(totals[group]));
      }
      parts[group].push_back(std::move(results[i]));
    }
    for_each_matrix(
        std::ssize(groups), dim, multiply_as_double(batch.size(), dim, column_count, 16),
        [&](Index i) { totals[groups[i]] = combine(std::exchange(parts[groups[i]], {})); });
  });
  return totals;
}

Moments accumulate(const Table& table, const MomentsOptions& options) {
  try {
    return accumulate(GroupedRows{{table}}, options)[0];
  } catch (const InputFault& fault) {
    throw InputFault(fault.what(), {.row = fault.place().row, .column = fault.place().column});
  }
}

}  // namespace anchorpca
