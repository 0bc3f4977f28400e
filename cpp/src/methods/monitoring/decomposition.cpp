#include "methods/monitoring/decomposition.hpp"

#include "data/row_blocks.hpp"
#include "kernels/product.hpp"

namespace anchorpca {
namespace {

// A difference of squared norms that is below this fraction of the larger one has lost too many
// digits, and is computed again from the residuals.
constexpr double kMinNormDifferenceRatio = 1e-5;

}  // namespace

Vector project_with_errors(const Table& rows, const Projection& projection, double* scores) {
  if (rows.sparse != nullptr) {
    project(rows, projection, scores);
    return reconstruction_errors(rows, projection);
  }
  const ConstMatrixRef components = projection.components;
  const Matrix weights = components.transpose();
  const Vector inverse_scale = projection.scale.cwiseInverse();
  Eigen::Map<Matrix> all_scores(scores, components.cols(), rows.rows);
  Vector errors(rows.rows);
  const auto process_block = [&](Index first, MatrixRef block) {
    if (inverse_scale.size() > 0) block.array().colwise() *= inverse_scale.array();
    auto block_scores = all_scores.middleCols(first, block.cols());
    multiply_into(block_scores, weights, block);
    bool has_residuals = false;
    for (Index i = 0; i < block.cols(); ++i) errors[first + i] = block.col(i).squaredNorm();
    for (Index i = 0; i < block.cols(); ++i) {
      const double squared_norm = errors[first + i];
      errors[first + i] -= block_scores.col(i).squaredNorm();
      if (errors[first + i] >= kMinNormDifferenceRatio * squared_norm) continue;
      if (!has_residuals) multiply_add(block, components, block_scores, -1);
      has_residuals = true;
      errors[first + i] = block.col(i).squaredNorm();
    }
  };
  visit_blocks_in_parallel(rows, projection.mean, to_double(components.cols() + 16), process_block);
  return errors;
}

}  // namespace anchorpca
