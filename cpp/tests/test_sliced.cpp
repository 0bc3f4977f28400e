#include <vector>

#include "anchorpca/sliced.hpp"
#include "helpers.hpp"

namespace anchorpca::tests {
namespace {

TEST_CASE("SIR from one table per slice solves the generalized eigenproblem") {
  Random random(0);
  const std::vector<Index> counts{40, 55, 70, 35};
  Matrix rows = make_normal_matrix(random, 200, 5);
  rows.col(0) += Vector::LinSpaced(200, 0, 6);
  rows.col(1) += Vector::LinSpaced(200, -2, 2).cwiseAbs2();
  const Matrix centered = center_columns(rows);
  const Matrix total_scatter = multiply_naively(centered.transpose(), centered);
  Matrix between_scatter = Matrix::Zero(5, 5);
  GroupedRows slices;
  Index start = 0;
  for (const Index count : counts) {
    slices.tables.push_back(table_of(rows.middleRows(start, count)));
    const Matrix mean = centered.middleRows(start, count).colwise().mean();
    between_scatter += to_double(count) * multiply_naively(mean.transpose(), mean);
    start += count;
  }

  const SlicedFit fit = fit_sliced(slices, {.n_components = 3, .ridge = 0});
  CHECK(fit.slice_counts == counts);
  CHECK(is_close(fit.mean.transpose(), rows.colwise().mean(), 1e-12));
  REQUIRE(is_close(fit.components.colwise().norm(), Matrix::Ones(1, 3), 1e-12));
  const Matrix ratio = solve_naively(total_scatter, between_scatter);
  CHECK(is_close(multiply_naively(ratio, fit.components),
                 fit.components * fit.eigenvalues.head(3).asDiagonal(), 1e-12));
  CHECK(std::abs(fit.eigenvalues.head(3).sum() - ratio.trace()) < 1e-12);
}

}  // namespace
}  // namespace anchorpca::tests
