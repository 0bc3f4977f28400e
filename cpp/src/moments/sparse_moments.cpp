#include "moments/sparse_moments.hpp"

#include <algorithm>
#include <cmath>

#include "data/sparse_blocks.hpp"
#include "data/sparse_columns.hpp"
#include "kernels/pack.hpp"
#include "kernels/product.hpp"
#include "kernels/sparse_product.hpp"
#include "kernels/sparse_rows.hpp"
#include "kernels/weights.hpp"
#include "moments/scatter.hpp"
#include "runtime/tuning.hpp"

namespace anchorpca {
namespace {

// For each column: the count, weighted sum and weighted sum of squares of its packed entries, and
// the largest magnitude of those with positive weight.
using ColumnSums = Eigen::Array4Xd;

// Implicit centering may amplify the rounding error of a column's variance by this factor.
constexpr double kMaxImplicitCancellation = 8;

void add_to_column_sums(double value, double* sums) {
  sums[0] += 1;
  sums[1] += value;
  sums[2] += value * value;
  sums[3] = std::max(sums[3], std::abs(value));
}

void add_to_column_sums(double value, double weight, double* sums) {
  const double weighted = weight * value;
  sums[0] += 1;
  sums[1] += weighted;
  sums[2] += weighted * value;
  sums[3] = std::max(sums[3], weight > 0 ? std::abs(value) : 0);
}

ColumnSums sum_columns_in_place(const GroupRows& group, const SparseCentering& centering) {
  const Index dim = group.table.cols;
  const SparseColumns source(group.table, group.rows);
  const std::vector<std::int32_t> columns = list_columns(dim);
  const Vector weights = gather_weights(group.table, group.rows);
  ColumnSums sums = ColumnSums::Zero(4, dim);
  const auto sum_task = [&](Index task) {
    const RowSet range =
        RowSet{0, dim}.slice(task * kSparseStatisticsTaskColumns, kSparseStatisticsTaskColumns);
    source.visit_blocks(ColumnList(columns).subspan(range.start, range.count), centering, nullptr,
                        [&](Index first, const PackedSparseRows& block) {
                          for (Index j = 0; j < block.rows(); ++j) {
                            Eigen::Array4d column = Eigen::Array4d::Zero();
                            for (Index t = block.row_starts[j]; t < block.row_starts[j + 1]; ++t) {
                              if (weights.size() == 0) {
                                add_to_column_sums(block.values[t], column.data());
                              } else {
                                add_to_column_sums(block.values[t], weights[block.indices[t]],
                                                   column.data());
                              }
                            }
                            sums.col(range.start + first + j) = column;
                          }
                        });
  };
  parallel_for(ceil_div(dim, kSparseStatisticsTaskColumns),
               multiply_as_double(count_sparse_entries(group.table, group.rows), 32), sum_task);
  return sums;
}

ColumnSums sum_packed_columns(const GroupRows& group, const SparseCentering& centering) {
  const Table& table = group.table;
  if (can_read_columns_in_place(table, group.rows)) return sum_columns_in_place(group, centering);
  const auto sum_task = [&](RowSet rows) {
    ColumnSums sums = ColumnSums::Zero(4, table.cols);
    visit_sparse_blocks(table, rows, centering, [&](Index first, const PackedSparseRows& block) {
      if (table.weights == nullptr) {
        const Index size = block.row_starts.back();
        for (Index t = 0; t < size; ++t)
          add_to_column_sums(block.values[t], &sums(0, block.indices[t]));
        return;
      }
      for (Index i = 0; i < block.rows(); ++i) {
        const double weight = table.weights[rows[first + i]];
        const Index end = block.row_starts[i + 1];
        for (Index t = block.row_starts[i]; t < end; ++t)
          add_to_column_sums(block.values[t], weight, &sums(0, block.indices[t]));
      }
    });
    return sums;
  };
  ColumnSums total = ColumnSums::Zero(4, table.cols);
  map_reduce_tasks(split_into_reduction_tasks(table, group.rows),
                   multiply_as_double(count_sparse_entries(table, group.rows), 32), sum_task,
                   [&](const ColumnSums& sums) {
                     total.topRows<3>() += sums.topRows<3>();
                     total.row(3) = total.row(3).max(sums.row(3));
                   });
  return total;
}

double estimate_dense_kernel_cycles(const GroupRows& group, Precision precision) {
  const Index dim = group.table.cols;
  const bool is_single = precision == Precision::kSingle ||
                         (precision == Precision::kAuto && dim >= kMinSingleScatterColumns &&
                          has_float32_values(group.table, dim));
  return multiply_as_double(group.rows.count, dim) *
         (kPackCycles + (kMultiplyAddCycles * to_double(dim) / (is_single ? 4 : 2)));
}

// From a sample of the rows, because the cost is quadratic in a row's number of entries.
double estimate_sparse_kernel_cycles(const GroupRows& group) {
  const Index sample_count = std::min(group.rows.count, 8 * kSparseSampleRows);
  const SparseRows& sparse = *group.table.sparse;
  double cycles = 0;
  for (Index i = 0; i < sample_count; ++i) {
    const Index row = group.rows[i * group.rows.count / sample_count];
    const double size = to_double(sparse.count_entries(row) + group.table.cols - sparse.cols);
    cycles += size * (kSparseEntryCycles + (kSparsePairCycles * size / 2));
  }
  return cycles * to_double(group.rows.count) / to_double(std::max<Index>(sample_count, 1));
}

bool gains_from_sparse_kernels(const GroupRows& group, const MomentsOptions& options) {
  if (group.table.sparse == nullptr) return false;
  const Index row_count = summarize_weights(group.table, group.rows).positive_count;
  if (row_count == 0) return false;
  if (!options.has_scatter) return true;
  const bool is_factored = row_count <= group.table.cols - options.response_count;
  return !is_factored && estimate_sparse_kernel_cycles(group) <
                             estimate_dense_kernel_cycles(group, options.precision);
}

// Adds X' * X of the shifted rows to the lower triangle of `scatter`. Every column of `scatter`
// receives the rows in order, so the size of a batch of blocks changes no bit.
void add_sparse_scatter(const GroupRows& group, const SparseCentering& centering,
                        MatrixRef scatter) {
  const Table& table = group.table;
  const std::vector<RowSet> blocks =
      split_sparse_rows(table, group.rows, compute_transposition_entries(table.cols));
  const Index block_count = std::ssize(blocks);
  const double block_flops = 8 * estimate_sparse_kernel_cycles(group) / to_double(block_count);
  std::vector<IndexedSparseRows> batch(std::min<Index>(block_count, std::max(thread_count(), 2)));
  for (Index first = 0; first < block_count; first += std::ssize(batch)) {
    const Index count = std::min(std::ssize(batch), block_count - first);
    const double flops = block_flops * to_double(count);
    parallel_for(count, flops,
                 [&](Index i) { batch[i].assign(table, blocks[first + i], centering); });
    parallel_for(ceil_div(scatter.cols(), kSparseScatterTaskColumns), flops, [&](Index task) {
      const Index end = std::min(scatter.cols(), (task + 1) * kSparseScatterTaskColumns);
      for (Index column = task * kSparseScatterTaskColumns; column < end; ++column) {
        for (Index i = 0; i < count; ++i)
          batch[i].add_scatter_column(column, scatter.col(column).data());
      }
    });
  }
}

Moments compute_sparse_moments(const GroupRows& group, const MomentsOptions& options) {
  SparseStatistics statistics = compute_sparse_statistics(group);
  statistics.means.response_count = options.response_count;
  if (!options.has_scatter) return statistics.means;
  Moments result = reallocate_scatter(statistics.means, statistics.means.feature_count());
  result.form = ScatterForm::kDense;
  auto scatter = result.storage.mutable_view().rightCols(result.feature_count());
  const Vector offset = std::sqrt(result.get_weight()) * statistics.centering.offset;
  parallel_for(scatter.cols(), multiply_as_double(scatter.size(), 16), [&](Index j) {
    scatter.col(j).tail(result.dim() - j) = -offset[j] * offset.tail(result.dim() - j);
  });
  add_sparse_scatter(group, statistics.centering, scatter);
  scatter.diagonal() = statistics.centered_squares.head(scatter.cols());
  copy_lower_to_upper(scatter);
  return result;
}

}  // namespace

// The first pass finds the dense columns and their approximate means. If there are any, a second
// pass sums their differences from those means.
SparseStatistics compute_sparse_statistics(const GroupRows& group) {
  const Index dim = group.table.cols;
  const Index sparse_count = group.table.sparse->cols;
  const WeightSummary weights = summarize_weights(group.table, group.rows);
  const double weight_sum = weights.get_weight();
  SparseCentering centering(Vector::Zero(dim), Vector::Zero(sparse_count), group.rows.count);
  ColumnSums sums = sum_packed_columns(group, centering);
  // A column whose variance is comparable to its squared mean needs no shift at any density.
  Vector stored_counts = sums.row(0).head(sparse_count);
  for (Index j = 0; j < sparse_count; ++j) {
    const double centered_squares = sums(2, j) - (sums(1, j) * (sums(1, j) / weight_sum));
    if (centered_squares > std::max(sums(2, j) / kMaxImplicitCancellation, kUnderflowFloor)) {
      stored_counts[j] = 0;
    } else if (weights.sum) {
      // A few entries can hold most of the weight, so their count bounds nothing.
      stored_counts[j] = sums(3, j) > 0 ? to_double(group.rows.count) : 0;
    }
  }
  centering = SparseCentering(sums.row(1) / weight_sum, stored_counts, group.rows.count);
  if (!centering.dense_columns.empty()) sums = sum_packed_columns(group, centering);

  const Vector offset = sums.row(1) / weight_sum;
  if (weights.sum && !sums.allFinite())
    throw InputFault("has values whose weighted squares would overflow; rescale X or the weights",
                     {});
  Moments means{weights.positive_count, SharedMatrix(dim, Moments::kMeanColumns),
                ScatterForm::kAbsent};
  means.weight_sum = weights.sum;
  set_mean(means, centering.shift, offset);
  set_bounds(means, Vector(sums.row(3)), offset);
  Vector squares = (sums.row(2).transpose() - weight_sum * offset.array().square()).max(0.0);
  for (Index j = 0; j < dim; ++j) {
    if (sums(3, j) > std::abs(offset[j])) squares[j] = std::max(squares[j], kUnderflowFloor);
  }
  // The rounded mean of a constant column is its value, so that column is then packed as zeros.
  centering = SparseCentering(means.mean(), stored_counts, group.rows.count);
  centering.offset += means.mean_error();
  return {std::move(means), std::move(centering), std::move(squares), sums.row(0)};
}

double estimate_scatter_cycles(const GroupRows& group) {
  const double dense_cycles = estimate_dense_kernel_cycles(group, Precision::kDouble);
  if (group.table.sparse == nullptr) return dense_cycles;
  return std::min(dense_cycles, estimate_sparse_kernel_cycles(group));
}

std::optional<std::vector<Moments>> try_accumulate_sparse(const GroupedRows& data,
                                                          const MomentsOptions& options) {
  if (!data.has_sparse_table()) return std::nullopt;
  const std::vector<GroupRows> groups = split_into_groups(data);
  const auto is_sparse = [&](const GroupRows& group) {
    return gains_from_sparse_kernels(group, options);
  };
  if (std::ranges::none_of(groups, is_sparse)) return std::nullopt;
  std::vector<Moments> results(groups.size());
  // A few groups are faster one at a time, with the threads inside the kernels.
  const double flops = std::ssize(groups) >= 8 * Index{thread_count()} ? kInfinity : 0;
  parallel_for(std::ssize(groups), flops, [&](Index e) {
    const GroupRows& group = groups[e];
    results[e] = attribute_faults_to_group(e, [&] {
      if (is_sparse(group)) return compute_sparse_moments(group, options);
      return accumulate({.tables = {group.table}, .subsets = {group.rows}}, options)[0];
    });
  });
  return results;
}

}  // namespace anchorpca
