// Moments whose scatter is a product over the rows, and the choice between those and stored ones.

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>

#include "anchorpca/moments.hpp"
#include "data/group_rows.hpp"
#include "data/row_blocks.hpp"
#include "data/sparse_blocks.hpp"
#include "data/sparse_columns.hpp"
#include "kernels/product.hpp"
#include "kernels/sparse_product.hpp"
#include "kernels/weights.hpp"
#include "linalg/eigensolvers/eigensolver.hpp"
#include "moments/implicit_moments.hpp"
#include "moments/scatter.hpp"
#include "moments/sparse_factor.hpp"
#include "moments/sparse_moments.hpp"
#include "runtime/memory.hpp"
#include "runtime/tuning.hpp"

namespace anchorpca {
namespace {

double count_stored_values(const GroupRows& group) {
  if (group.table.sparse == nullptr) return multiply_as_double(group.rows.count, group.table.cols);
  return to_double(count_sparse_entries(group.table, group.rows) + group.rows.count);
}

// The scatter of one group of sparse rows, as a product that reads the entries in place.
class SparseScatterProduct {
 public:
  SparseScatterProduct(const GroupRows& group, SparseCentering centering)
      : group_(group), centering_(std::move(centering)) {
    for (const RowSet& rows : split_into_reduction_tasks(group.table, group.rows))
      tasks_.push_back({rows, gather_weights(group.table, rows), std::nullopt});
    if (!can_read_columns_in_place(group.table, group.rows)) return;
    all_columns_ = list_columns(group.table.cols);
    parallel_for(std::ssize(tasks_), multiply_as_double(tasks_.size(), group.table.cols, 1024),
                 [&](Index i) { tasks_[i].columns.emplace(group.table, tasks_[i].rows); });
  }

  Matrix multiply(ConstMatrixRef vectors) const {
    Matrix result(vectors.rows(), vectors.cols());
    for (Index first = 0; first < vectors.cols(); first += kMaxSparsePassVectors) {
      const Index count = std::min(kMaxSparsePassVectors, vectors.cols() - first);
      multiply_in_one_pass(vectors.middleCols(first, count), result.middleCols(first, count));
    }
    return result;
  }

 private:
  struct Task {
    RowSet rows;
    Vector row_weights;                    // Empty without weights.
    std::optional<SparseColumns> columns;  // Set for CSC.
  };

  void multiply_in_one_pass(ConstMatrixRef vectors, MatrixRef result) const {
    const Index dim = vectors.rows();
    Matrix weights = Matrix::Zero(pad_sparse_operand_rows<double>(vectors.cols()), dim);
    Vector offset = Vector::Zero(weights.rows());
    for (Index j = 0; j < vectors.cols(); ++j) {
      weights.row(j) = vectors.col(j);
      offset[j] = vectors.col(j).dot(centering_.offset);
    }
    const auto multiply_task = [&](const Task& task) {
      if (task.columns) return multiply_columns(*task.columns, task.row_weights, weights, offset);
      Matrix products = make_zero_products(weights);
      visit_sparse_blocks(group_.table, task.rows, centering_,
                          [&](Index first, const PackedSparseRows& block) {
                            multiply_sparse_normal(
                                block, weights, offset, products,
                                task.row_weights.size() > 0 ? &task.row_weights[first] : nullptr);
                          });
      return products;
    };
    Matrix sum = make_zero_products(weights);
    map_reduce_tasks(tasks_, kInfinity, multiply_task,
                     [&](const Matrix& products) { sum += products; });
    for (Index j = 0; j < vectors.cols(); ++j)
      result.col(j) = sum.row(j).head(dim).transpose() - sum(j, dim) * centering_.offset;
  }

  // Returns the sum of multiply_sparse_normal, from two passes over the columns.
  Matrix multiply_columns(const SparseColumns& columns, const Vector& row_weights,
                          const Matrix& weights, const Vector& offset) const {
    Matrix scores = Matrix::Zero(weights.rows(), columns.get_row_count());
    columns.visit_blocks(
        all_columns_, centering_, nullptr, [&](Index first, const PackedSparseRows& block) {
          add_sparse_outer_products(block, weights.middleCols(first, block.rows()), scores);
        });
    Matrix products(weights.rows(), weights.cols() + 1);
    for (Index j = 0; j < scores.rows(); ++j) {
      scores.row(j).array() -= offset[j];
      // The score of a row of weight 0 may be infinite.
      for (Index i = 0; i < row_weights.size(); ++i)
        scores(j, i) = row_weights[i] > 0 ? row_weights[i] * scores(j, i) : 0;
      products(j, weights.cols()) = scores.row(j).sum();
    }
    const Vector zero_offset = Vector::Zero(weights.rows());
    Matrix block_products;
    columns.visit_blocks(
        all_columns_, centering_, nullptr, [&](Index first, const PackedSparseRows& block) {
          multiply_sparse_rows(block, scores, zero_offset, block_products);
          std::copy_n(block_products.data(), block_products.size(), products.col(first).data());
        });
    return products;
  }

  GroupRows group_;
  SparseCentering centering_;
  std::vector<Task> tasks_;
  std::vector<std::int32_t> all_columns_;
};

// Whether Lanczos should run on the Gram matrix of the rows, which needs the entries in column
// order.
bool should_use_sparse_factor(const GroupRows& group) {
  return group.table.sparse != nullptr && group.rows.count <= group.table.cols &&
         (can_read_columns_in_place(group.table, group.rows) ||
          count_stored_values(group) <= kMaxSparseFactorEntries);
}

Moments make_sparse_implicit_moments(const GroupRows& group) {
  SparseStatistics statistics = compute_sparse_statistics(group);
  const auto product = std::make_shared<const SparseScatterProduct>(group, statistics.centering);
  ImplicitMatrix scatter{[product](ConstMatrixRef vectors) { return product->multiply(vectors); },
                         std::move(statistics.centered_squares)};
  scatter.is_sparse = true;
  if (should_use_sparse_factor(group)) {
    scatter.make_factor = [group, centering = std::move(statistics.centering),
                           counts = std::move(statistics.entry_counts)](const Vector& weights) {
      return make_sparse_factor(group, centering, counts, weights);
    };
  }
  return attach_implicit_scatter(std::move(statistics.means), std::move(scatter));
}

// Returns the rows x cols sum that `add_block(centered, weighted rows, sum)` accumulates over the
// group.
Matrix sum_over_dense_blocks(const GroupRows& group, const Moments& means, Index rows, Index cols,
                             FunctionRef<void(ConstMatrixRef, Matrix&)> add_block) {
  const auto sum_task = [&](RowSet task_rows) {
    Matrix sum = Matrix::Zero(rows, cols);
    visit_weighted_blocks(group.table, task_rows, means.mean(),
                          [&](Index /*first*/, MatrixRef block) {
                            check_interrupt();
                            add_block(block, sum);
                          });
    return sum;
  };
  Matrix total = Matrix::Zero(rows, cols);
  map_reduce_tasks(split_into_reduction_tasks(group.table, group.rows), kInfinity, sum_task,
                   [&](const Matrix& sum) { total += sum; });
  return total;
}

Moments make_dense_implicit_moments(const GroupRows& group) {
  const Moments means =
      accumulate({.tables = {group.table}, .subsets = {group.rows}}, {.has_scatter = false})[0];
  // The rows are centered on the rounded mean, which adds error * error' to their scatter.
  const Vector error = std::sqrt(means.get_weight()) * means.mean_error();
  const Matrix sums =
      sum_over_dense_blocks(group, means, means.dim(), 2, [](ConstMatrixRef block, Matrix& sum) {
        for (Index i = 0; i < block.cols(); ++i) {
          sum.col(0) += block.col(i).cwiseAbs2();
          sum.col(1) += block.col(i).cwiseAbs();
        }
      });
  const auto multiply_vectors = [group, means, error](ConstMatrixRef vectors) -> Matrix {
    const Matrix weights = vectors.transpose();
    Matrix result = sum_over_dense_blocks(
        group, means, weights.rows(), weights.cols(), [&](ConstMatrixRef block, Matrix& sum) {
          multiply_add(sum, multiply(weights, block), block.transpose());
        });
    multiply_add(result, multiply(weights, error), error.transpose(), -1);
    return result.transpose();
  };
  const Vector floors = sums.col(1).cwiseMin(kUnderflowFloor);
  return attach_implicit_scatter(
      means, {multiply_vectors, (sums.col(0) - error.cwiseAbs2()).cwiseMax(floors)});
}

std::vector<Moments> make_implicit_moments(const std::vector<GroupRows>& groups,
                                           Index response_count) {
  require_memory(multiply_as_double(groups.size(), groups[0].table.cols, 6),
                 "the means and variances of the groups");
  std::vector<Moments> results(groups.size());
  for (Index e = 0; e < std::ssize(groups); ++e) {
    if (summarize_weights(groups[e].table, groups[e].rows).positive_count == 0) continue;
    results[e] = attribute_faults_to_group(e, [&] {
      return groups[e].table.sparse != nullptr ? make_sparse_implicit_moments(groups[e])
                                               : make_dense_implicit_moments(groups[e]);
    });
    results[e].response_count = response_count;
  }
  return results;
}

// The cycles to find `count` eigenpairs of a stored scatter of `row_count` rows.
double estimate_stored_solve_cycles(Index row_count, Index dim, Index count) {
  return row_count <= dim ? estimate_factor_eigensolver_cycles(dim, row_count, count)
                          : estimate_dense_eigensolver_cycles(dim, count);
}

bool is_implicit_route_better(const std::vector<GroupRows>& groups, const EigenWorkload& workload) {
  const Index dim = groups[0].table.cols;
  const Index count = workload.n_components;
  double stored_cycles = 0;
  double stored_values = 0;
  double pass_cycles = 0;
  double basis_cycles = 0;
  Index row_count = 0;
  for (const GroupRows& group : groups) {
    const Index size = std::min(group.rows.count, dim);
    row_count += group.rows.count;
    stored_values += multiply_as_double(size, dim);
    stored_cycles += (group.rows.count <= dim ? 0 : estimate_scatter_cycles(group)) +
                     (multiply_as_double(size, dim) * kStoredValueCycles) +
                     (to_double(workload.group_solve_count) *
                      estimate_stored_solve_cycles(group.rows.count, dim, count));
    const bool is_sparse = group.table.sparse != nullptr;
    basis_cycles +=
        (is_sparse ? kSparseLanczosBasisRatio : 1) *
        estimate_lanczos_basis_cycles(should_use_sparse_factor(group) ? size : dim, count);
    pass_cycles +=
        count_stored_values(group) *
        (is_sparse ? kSparseProductCycles : kDenseProductMultiplyAdds * kMultiplyAddCycles);
  }
  stored_cycles +=
      to_double(workload.pooled_solve_count) * estimate_stored_solve_cycles(row_count, dim, count);
  const double implicit_cycles =
      (to_double(workload.group_solve_count + workload.pooled_solve_count) *
       estimate_lanczos_product_count(count) * pass_cycles) +
      (to_double(workload.group_solve_count) * basis_cycles) +
      (to_double(workload.pooled_solve_count) *
       (groups.size() == 1 ? basis_cycles : estimate_lanczos_basis_cycles(dim, count)));
  const Index pooled_size = std::min(row_count, dim);
  return implicit_cycles < stored_cycles ||
         !fits_in_memory(stored_values + multiply_as_double(2, pooled_size, pooled_size));
}

}  // namespace

std::vector<Moments> make_implicit_moments(const GroupedRows& data) {
  return make_implicit_moments(split_into_groups(data), 0);
}

std::vector<Moments> accumulate_for_eigensolver(const GroupedRows& data,
                                                const EigenWorkload& workload,
                                                const MomentsOptions& options) {
  const Index n_features = data.cols() - options.response_count;
  const bool is_large_enough =
      n_features >= (data.has_sparse_table() ? kMinLanczosSize : kMinDenseImplicitFeatures);
  const bool is_small_enough =
      data.has_sparse_table() ||
      multiply_as_double(data.rows(), n_features) <= kMaxDenseImplicitValues;
  if (is_large_enough && is_small_enough && workload.n_components > 0 &&
      can_use_restarted_lanczos(n_features, workload.n_components)) {
    const std::vector<GroupRows> groups = split_into_groups(data);
    if (!groups.empty() && is_implicit_route_better(groups, workload))
      return make_implicit_moments(groups, options.response_count);
  }
  return accumulate(data, options);
}

}  // namespace anchorpca
