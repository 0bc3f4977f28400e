#include "helpers.hpp"
#include "kernels/product.hpp"

namespace anchorpca::tests {
namespace {

TEST_CASE("GEMM matches the naive product for partial blocks and transposed operands") {
  Random random(0);
  for (const Index m : {1, 7, 25, 200}) {
    for (const Index n : {1, 9, 50}) {
      for (const Index k : {1, 13, 530}) {
        INFO("m=", m, " n=", n, " k=", k);
        const Matrix left = make_normal_matrix(random, m, k);
        const Matrix right = make_normal_matrix(random, k, n);
        const Matrix expected = multiply_naively(left, right);
        CHECK(is_close(multiply(left, right), expected, 1e-11));
        CHECK(is_close(multiply(right.transpose(), left.transpose()), expected.transpose(), 1e-11));

        Matrix sum = make_normal_matrix(random, m + 2, n + 2);
        Matrix expected_sum = sum;
        expected_sum.block(1, 1, m, n) -= 0.5 * expected;
        multiply_add(sum.block(1, 1, m, n), left, right, -0.5);
        CHECK(is_close(sum, expected_sum, 1e-11));
      }
    }
  }
}

TEST_CASE("SYRK adds a weighted Gram matrix to the lower triangle") {
  Random random(0);
  for (const Index n_samples : {1, 13, 530}) {
    for (const Index n_features : {1, 7, 25, 130}) {
      INFO("n_samples=", n_samples, " n_features=", n_features);
      const Matrix rows = make_normal_matrix(random, n_samples, n_features);
      const Matrix expected = multiply_naively(rows.transpose(), rows);
      CHECK(is_close(compute_gram(table_of(rows)), expected, 1e-11));

      const Matrix transposed = rows.transpose();
      Matrix sum = expected;
      syrk_lower(sum, table_of(transposed.transpose()), -0.25);
      copy_lower_to_upper(sum);
      CHECK(is_close(sum, 0.75 * expected, 1e-11));
    }
  }
}

}  // namespace
}  // namespace anchorpca::tests
