#include "moments/sparse_factor.hpp"

#include <algorithm>
#include <memory>
#include <optional>

#include "data/sparse_blocks.hpp"
#include "data/sparse_columns.hpp"
#include "kernels/sparse_product.hpp"
#include "runtime/tuning.hpp"

namespace anchorpca {
namespace {

// The nonempty columns of the weighted, shifted matrix, divided into tasks.
class FactorColumns {
 public:
  struct Task {
    std::vector<std::int32_t> columns;
    PackedSparseRows copy;  // Empty if the columns are read in place.
  };

  FactorColumns(const GroupRows& group, SparseCentering centering, const Vector& entry_counts,
                Vector weights)
      : centering_(std::move(centering)),
        weights_(std::move(weights)),
        flops_per_vector_(16 * entry_counts.sum()) {
    split_columns(entry_counts, group.rows.count);
    if (can_read_columns_in_place(group.table, group.rows)) {
      source_.emplace(group.table, group.rows);
      return;
    }
    parallel_for(std::ssize(tasks_), 4 * flops_per_vector_, [&](Index i) {
      tasks_[i].copy = transpose_sparse_rows(group.table, group.rows, tasks_[i].columns, centering_,
                                             entry_counts, weights_);
    });
  }

  const std::vector<Task>& get_tasks() const { return tasks_; }
  double estimate_flops(Index vector_count) const {
    return flops_per_vector_ * to_double(vector_count);
  }

  // Passes `visit` blocks of packed columns, with the index in task.columns of each first.
  void visit_blocks(const Task& task,
                    FunctionRef<void(Index, const PackedSparseRows&)> visit) const {
    if (source_) return source_->visit_blocks(task.columns, centering_, weights_.data(), visit);
    check_interrupt();
    visit(0, task.copy);
  }

 private:
  void split_columns(const Vector& entry_counts, Index row_count) {
    const auto total = static_cast<Index>(entry_counts.sum());
    const Index min_size =
        std::max({kSparseBlockEntries / 4, kMinTaskDepth * row_count, total / kMaxReductionTasks});
    const Index task_size = ceil_div(total, std::max<Index>(1, total / min_size));
    for (Index column = 0, size = task_size; column < entry_counts.size(); ++column) {
      if (entry_counts[column] == 0) continue;
      if (size >= task_size) {
        tasks_.emplace_back();
        size = 0;
      }
      tasks_.back().columns.push_back(static_cast<std::int32_t>(column));
      size += static_cast<Index>(entry_counts[column]);
    }
    // The loops over short columns of equal length have predictable branches.
    for (Task& task : tasks_) {
      std::ranges::stable_sort(task.columns, {}, [&](std::int32_t column) {
        return std::min(entry_counts[column], to_double(kMaxShortColumnEntries));
      });
    }
  }

  SparseCentering centering_;
  Vector weights_;
  double flops_per_vector_;
  std::optional<SparseColumns> source_;
  std::vector<Task> tasks_;
};

// Returns the transpose of the centered vectors, as an operand of the sparse kernels. Centering the
// vectors has the same effect as centering the rows of X.
Matrix pack_centered_vectors(ConstMatrixRef vectors) {
  Matrix packed(pad_sparse_operand_rows<double>(vectors.cols()), vectors.rows());
  if (packed.rows() > vectors.cols()) packed.setZero();
  for (Index j = 0; j < vectors.cols(); ++j)
    packed.row(j) = vectors.col(j).array() - vectors.col(j).mean();
  return packed;
}

Matrix multiply_sparse_factor(const FactorColumns& factor, Index dim, ConstMatrixRef vectors) {
  const Matrix packed = pack_centered_vectors(vectors);
  const Vector offset = Vector::Zero(packed.rows());
  Matrix result = Matrix::Zero(dim, vectors.cols());
  parallel_for(std::ssize(factor.get_tasks()), factor.estimate_flops(vectors.cols()), [&](Index i) {
    const FactorColumns::Task& task = factor.get_tasks()[i];
    Matrix products;
    factor.visit_blocks(task, [&](Index first, const PackedSparseRows& block) {
      multiply_sparse_rows(block, packed, offset, products);
      for (Index j = 0; j < block.rows(); ++j)
        result.row(task.columns[first + j]) = products.col(j).head(vectors.cols());
    });
  });
  return result;
}

Matrix multiply_sparse_gram(const FactorColumns& factor, ConstMatrixRef vectors) {
  const Matrix packed = pack_centered_vectors(vectors);
  const Vector offset = Vector::Zero(packed.rows());
  const auto multiply_task = [&](const FactorColumns::Task& task) {
    Matrix products = make_zero_products(packed);
    factor.visit_blocks(task, [&](Index /*first*/, const PackedSparseRows& block) {
      multiply_sparse_normal(block, packed, offset, products);
    });
    return products;
  };
  Matrix sum = make_zero_products(packed);
  map_reduce_tasks(factor.get_tasks(), factor.estimate_flops(vectors.cols()), multiply_task,
                   [&](const Matrix& products) { sum += products; });
  Matrix result(vectors.rows(), vectors.cols());
  for (Index j = 0; j < result.cols(); ++j) {
    result.col(j) = sum.row(j).head(result.rows());
    result.col(j).array() -= result.col(j).mean();
  }
  return result;
}

}  // namespace

ImplicitFactor make_sparse_factor(const GroupRows& group, const SparseCentering& centering,
                                  const Vector& entry_counts, const Vector& weights) {
  const auto factor =
      std::make_shared<const FactorColumns>(group, centering, entry_counts, weights);
  return {group.rows.count,
          [factor, dim = group.table.cols](ConstMatrixRef vectors) {
            return multiply_sparse_factor(*factor, dim, vectors);
          },
          [factor](ConstMatrixRef vectors) { return multiply_sparse_gram(*factor, vectors); }};
}

}  // namespace anchorpca
