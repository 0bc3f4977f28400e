#include "helpers.hpp"
#include "linalg/cholesky.hpp"
#include "linalg/eigensolvers/direct.hpp"
#include "linalg/eigensolvers/eigensolver.hpp"

namespace anchorpca::tests {
namespace {

// Returns a product of three Householder reflectors.
Matrix make_orthogonal_matrix(Random& random, Index dim) {
  Matrix result = Matrix::Identity(dim, dim);
  for (int i = 0; i < 3; ++i) {
    const Matrix u = make_normal_matrix(random, dim, 1).normalized();
    result -= 2 * multiply_naively(multiply_naively(result, u), u.transpose());
  }
  return result;
}

Matrix make_matrix_with_spectrum(Random& random, const Vector& values) {
  const Matrix vectors = make_orthogonal_matrix(random, values.size());
  return multiply_naively(vectors * values.asDiagonal(), vectors.transpose());
}

void check_eigenpairs(const Eigenpairs& pairs, const Matrix& matrix, const Vector& expected) {
  REQUIRE(is_close(pairs.values, expected, 1e-12 * expected[0]));
  CHECK(is_close(multiply_naively(matrix, pairs.vectors), pairs.vectors * expected.asDiagonal(),
                 1e-12 * expected[0]));
  CHECK(is_close(multiply_naively(pairs.vectors.transpose(), pairs.vectors),
                 Matrix::Identity(pairs.size(), pairs.size()), 1e-12));
}

TEST_CASE("the dense eigensolver recovers a known spectrum at any scale") {
  Random random(0);
  for (const Index dim : {1, 2, 9, 33, 210}) {
    for (const double scale : {1e-100, 1e100}) {
      const Vector values = scale * Vector::LinSpaced(dim, to_double(dim), 1);
      const Matrix matrix = make_matrix_with_spectrum(random, values);
      for (const Index count : {Index{1}, dim}) {
        INFO("dim=", dim, " scale=", scale, " count=", count);
        check_eigenpairs(solve_by_tridiagonalization(matrix, {count}), matrix, values.head(count));
      }
    }
  }
}

TEST_CASE("the dense eigensolver includes tied eigenvalues and omits zero ones") {
  Random random(0);
  const Vector values{{5, 3, 3, 3, 1, 0, 0}};
  const Matrix matrix = make_matrix_with_spectrum(random, values);
  check_eigenpairs(solve_by_tridiagonalization(matrix, {2}), matrix, values.head(4));
  check_eigenpairs(solve_by_tridiagonalization(matrix, {7}), matrix, values.head(5));
}

TEST_CASE("the Cholesky factor reproduces the matrix and solves its systems") {
  Random random(0);
  for (const Index dim : {1, 15, 16, 17, 70, 270}) {
    CAPTURE(dim);
    const Matrix matrix = make_matrix_with_spectrum(random, Vector::LinSpaced(dim, 10, 1));
    Matrix factor = matrix;
    REQUIRE(cholesky_in_place(factor));
    const Matrix lower = factor.triangularView<Eigen::Lower>();
    CHECK(is_close(multiply_naively(lower, lower.transpose()), matrix, 1e-12));

    const Matrix expected = make_normal_matrix(random, dim, 5);
    Matrix values = multiply_naively(matrix, expected);
    Matrix transposed_values = values.transpose();
    solve_lower(factor, values);
    solve_lower_transposed(factor, values);
    CHECK(is_close(values, expected, 1e-12));
    solve_cholesky_right(factor, transposed_values);
    CHECK(is_close(transposed_values, expected.transpose(), 1e-12));
  }
}

TEST_CASE("Cholesky fails for a zero, negative or NaN pivot") {
  for (const double pivot : {0.0, -1.0, std::nan("")}) {
    Matrix matrix = Matrix::Identity(20, 20);
    matrix(18, 18) = pivot;
    CHECK_FALSE(cholesky_in_place(matrix));
  }
}

TEST_CASE("Cholesky with jitter uses the first sufficient multiplier up to max_multiplier") {
  const Matrix matrix = Vector{{24.0, -91.0}}.asDiagonal();
  const Vector jitter{{0.01, 1.0}};
  const Matrix lower = cholesky_with_jitter(matrix, jitter, 10, 1000).value_or(Matrix());
  CHECK(is_close(lower.diagonal(), Vector{{5.0, 3.0}}, 1e-14));
  CHECK_FALSE(cholesky_with_jitter(matrix, jitter, 10, 10).has_value());
}

TEST_CASE("a SymmetricOperator with negative weights equals its dense sum") {
  Random random(0);
  for (const Index dim : {6, 40}) {
    for (const bool has_dense_terms : {false, true}) {
      INFO("dim=", dim, " has_dense_terms=", has_dense_terms);
      const Matrix basis = make_orthogonal_matrix(random, dim);
      SymmetricOperator matrix(dim);
      matrix.add_factor(5, SharedMatrix(basis.leftCols(3)));
      matrix.add_factor(-2, SharedMatrix(basis.middleCols(1, 2)));
      SymmetricOperator subtrahend(dim);
      subtrahend.add_factor(0.5, SharedMatrix(basis.col(2)));
      matrix.add(-2, subtrahend);
      Vector values = Vector::Zero(dim);
      values.head(3) = Vector{{5.0, 3.0, 2.0}};
      if (has_dense_terms) {
        matrix.add_dense(3, SharedMatrix(Matrix::Identity(dim, dim)));
        matrix.add_dense(-1, SharedMatrix(Matrix::Identity(dim, dim)));
        values.array() += 2;
      }
      const Matrix expected = multiply_naively(basis * values.asDiagonal(), basis.transpose());
      const Matrix vectors = make_normal_matrix(random, dim, 3);
      CHECK(is_close(matrix.multiply(vectors), multiply_naively(expected, vectors), 1e-12));
      CHECK(is_close(matrix.to_dense().view(), expected, 1e-12));
      CHECK(is_close(matrix.diagonal(), expected.diagonal(), 1e-12));
      check_eigenpairs(compute_top_eigenpairs(matrix, {3}), expected, values.head(3));
    }
  }
}

}  // namespace
}  // namespace anchorpca::tests
