#include "methods/principal/standardized_rows.hpp"

#include "data/partition.hpp"
#include "data/row_blocks.hpp"
#include "kernels/product.hpp"
#include "kernels/weights.hpp"
#include "linalg/symmetric_operator.hpp"

namespace anchorpca {

ScoreProducts StandardizedRows::compute_products(ConstMatrixRef basis) const {
  if (remote_products) return remote_products(*this, basis);
  const Index n_features = basis.rows();
  const Index count = basis.cols();
  const Matrix weights = (inverse_scale.asDiagonal() * basis).transpose();
  const ScoreProducts zero{Matrix::Zero(count, data.cols()), Matrix::Zero(count, count)};
  const auto sum_segment = [&](const Segment& segment) {
    ScoreProducts sums = zero;
    visit_weighted_blocks(*segment.table, segment.rows, mean,
                          [&](Index /*first*/, MatrixRef block) {
                            check_interrupt();
                            const Matrix scores = multiply(weights, block.topRows(n_features));
                            multiply_add(sums.cross_products, scores, block.transpose());
                            multiply_add(sums.score_gram, scores, scores.transpose());
                          });
    return std::pair(std::move(sums), summarize_weights(*segment.table, segment.rows).get_weight());
  };
  ScoreProducts total = zero;
  double weight_sum = 0;
  map_reduce_segments(data, multiply_as_double(2 * n_features, count + 16), sum_segment,
                      [&](const Segment&, const std::pair<ScoreProducts, double>& sums) {
                        total.cross_products += sums.first.cross_products;
                        total.score_gram += sums.first.score_gram;
                        weight_sum += sums.second;
                      });
  // The rounding error of the mean would otherwise appear as one more direction of variance.
  const Matrix score_means = multiply(weights, mean_error.head(n_features));
  multiply_add(total.cross_products, score_means, mean_error.transpose(), -weight_sum);
  multiply_add(total.score_gram, score_means, score_means.transpose(), -weight_sum);
  total.cross_products.leftCols(n_features) *= inverse_scale.asDiagonal();
  return total;
}

Vector StandardizedRows::compute_residual_squares(ConstMatrixRef basis,
                                                  ConstMatrixRef loadings) const {
  const Index n_features = inverse_scale.size();
  const auto sum_segment = [&](const Segment& segment) {
    Eigen::ArrayXd squares = Eigen::ArrayXd::Zero(n_features);
    Eigen::ArrayXd max_abs = squares;
    visit_weighted_blocks(*segment.table, segment.rows, mean, [&](Index first, MatrixRef block) {
      check_interrupt();
      auto residuals = block.topRows(n_features);
      for (Index i = 0; i < block.cols(); ++i) {
        const double root = segment.table->get_root_weight(segment.rows[first + i]);
        residuals.col(i) =
            (residuals.col(i) - (root * mean_error.head(n_features))).cwiseProduct(inverse_scale);
      }
      if (basis.cols() > 0)
        multiply_add(residuals, loadings, multiply(basis.transpose(), residuals), -1);
      for (Index i = 0; i < block.cols(); ++i) {
        squares += residuals.col(i).array().square();
        max_abs = max_abs.max(residuals.col(i).array().abs());
      }
    });
    return Vector(squares.max(max_abs.min(kUnderflowFloor)));
  };
  Vector total = Vector::Zero(n_features);
  map_reduce_segments(data, multiply_as_double(n_features, 32 + (2 * basis.cols())), sum_segment,
                      [&](const Segment&, const Vector& squares) { total += squares; });
  return total;
}

}  // namespace anchorpca
