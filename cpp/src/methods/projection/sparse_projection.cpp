#include "methods/projection/sparse_projection.hpp"

#include "data/sparse_blocks.hpp"
#include "data/sparse_columns.hpp"
#include "kernels/product.hpp"
#include "kernels/sparse_product.hpp"
#include "runtime/tuning.hpp"

namespace anchorpca {
namespace {

// A squared distance below this fraction of the squared norms from which it is subtracted is
// computed again from the row's residuals.
constexpr double kMinSubtractedErrorRatio = 1e-5;

// Calls visit(first row, packed rows, their scores with one column per row) in parallel.
template <class Scalar, class Visit>
void visit_sparse_scores(const Table& table, const Projection& projection,
                         const SparseCentering& centering, const Visit& visit) {
  const Index count = projection.components.cols();
  Matrix scaled = projection.components.transpose();
  if (projection.scale.size() > 0) scaled *= projection.scale.cwiseInverse().asDiagonal();
  Eigen::MatrixX<Scalar> weights;
  Eigen::VectorX<Scalar> offset;
  weights.setZero(pad_sparse_operand_rows<Scalar>(count), table.cols);
  offset.setZero(weights.rows());
  weights.topRows(count) = scaled.cast<Scalar>();
  offset.head(count) = multiply(scaled, centering.offset).cast<Scalar>();
  const RowSet all_rows{0, table.rows};
  // For CSC, each task transposes its own block of rows.
  const Index task_entries = can_read_columns_in_place(table, all_rows)
                                 ? compute_transposition_entries(table.cols)
                                 : kSparseBlockEntries / 4;
  const std::vector<RowSet> tasks = split_sparse_rows(table, all_rows, task_entries);
  const double flops = multiply_as_double(count_sparse_entries(table, all_rows), count + 16, 4);
  parallel_for(std::ssize(tasks), flops, [&](Index task) {
    Eigen::MatrixX<Scalar> scores;
    visit_sparse_blocks(table, tasks[task], centering,
                        [&](Index first, const PackedSparseRows& block) {
                          multiply_sparse_rows(block, weights, offset, scores);
                          visit(tasks[task].start + first, block, scores.topRows(count));
                        });
  });
}

}  // namespace

template <class Scalar, class Result>
void project_sparse(const Table& rows, const Projection& projection, Result* scores) {
  const Index count = projection.components.cols();
  visit_sparse_scores<Scalar>(
      rows, projection, make_sparse_centering(rows, {0, rows.rows}, projection.mean),
      [&](Index first, const PackedSparseRows& block, const auto& block_scores) {
        Eigen::Map<Eigen::MatrixX<Result>>(scores + (first * count), count, block.rows()) =
            block_scores.template cast<Result>();
      });
}

template void project_sparse<float>(const Table&, const Projection&, float*);
template void project_sparse<double>(const Table&, const Projection&, float*);
template void project_sparse<double>(const Table&, const Projection&, double*);

Vector compute_sparse_reconstruction_errors(const Table& rows, const Projection& projection) {
  const SparseCentering centering = make_sparse_centering(rows, {0, rows.rows}, projection.mean);
  const SparseNorms norms(centering, projection.scale);
  Vector errors(rows.rows);
  visit_sparse_scores<double>(
      rows, projection, centering,
      [&](Index first, const PackedSparseRows& block, const auto& scores) {
        Matrix buffer;
        for (Index i = 0; i < block.rows(); ++i) {
          const double norm = norms.compute_squared_norm(block, i);
          double& error = errors[first + i] = norm - scores.col(i).squaredNorm();
          if (error > kMinSubtractedErrorRatio * (norm + norms.get_offset_squared_norm())) continue;
          const Table row = expand_sparse_rows(rows, {first + i, 1}, 0, rows.cols, buffer);
          error = reconstruction_errors(row, projection)[0];
        }
      });
  return errors;
}

}  // namespace anchorpca
