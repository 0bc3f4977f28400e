// Eigen sparse matrices in the C++ interface, against the same values in a dense matrix.

#include <Eigen/SparseCore>

#include "anchorpca/pca.hpp"
#include "helpers.hpp"

namespace anchorpca::tests {

TEST_CASE("PCA of an Eigen sparse matrix equals PCA of the dense matrix") {
  const Matrix values = Matrix::Random(200, 30);
  const Matrix dense = (values.array() > 0.7).select(values, 0.0);
  const auto compute_components = [](const auto& matrix) {
    return fit_pca(GroupedRows{{table_of(matrix)}}, {.n_components = 4}).linear.components;
  };
  const Matrix expected = compute_components(dense);
  Eigen::SparseMatrix<double> csc = dense.sparseView();
  Eigen::SparseMatrix<double, Eigen::RowMajor> csr = csc;
  CHECK((compute_components(csc) - expected).norm() < 1e-10);
  CHECK((compute_components(csr) - expected).norm() < 1e-10);
  csr.reserve(Eigen::VectorXi::Constant(csr.rows(), 3));  // Leaves gaps between the rows.
  CHECK((compute_components(csr) - expected).norm() < 1e-10);
  csc.reserve(Eigen::VectorXi::Constant(csc.cols(), 3));
  CHECK((compute_components(csc) - expected).norm() < 1e-10);
}

}  // namespace anchorpca::tests
