// Sample weights in the C++ interface, against repeated rows.

#include "anchorpca/pca.hpp"
#include "helpers.hpp"

namespace anchorpca::tests {

TEST_CASE("PCA of a table with integer weights equals PCA of the repeated rows") {
  const Matrix values = Matrix::Random(40, 6);
  Vector weights(values.rows());
  std::vector<Index> indices;
  for (Index row = 0; row < values.rows(); ++row) {
    weights[row] = to_double(row % 3);
    indices.insert(indices.end(), row % 3, row);
  }
  const Matrix repeated = values(indices, Eigen::seqN(0, values.cols()));
  Table table = table_of(values);
  table.set_weights(weights);
  const Moments moments = accumulate(table);
  CHECK(moments.count == 26);
  CHECK(moments.get_weight() == 39);
  const PcaFit actual = fit_pca(GroupedRows{{table}}, {.n_components = 3});
  const PcaFit expected = fit_pca(GroupedRows{{table_of(repeated)}}, {.n_components = 3});
  CHECK((actual.linear.components - expected.linear.components).norm() < 1e-10);
  CHECK((actual.singular_values - expected.singular_values).norm() < 1e-10);
}

TEST_CASE("set_weights rejects a negative weight and a wrong length") {
  const Matrix values = Matrix::Ones(3, 2);
  Table table = table_of(values);
  CHECK_THROWS_AS(table.set_weights(Eigen::Vector3d(1, -1, 1)), InputFault);
  CHECK_THROWS_AS(table.set_weights(Eigen::Vector2d(1, 1)), InputFault);
  CHECK(table.weights == nullptr);
}

}  // namespace anchorpca::tests
