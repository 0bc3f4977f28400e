// Fits Anchor PCA through the installed library, and checks the answer.

#include <cmath>
#include <cstdlib>
#include <iostream>
#include <random>

// --8<-- [start:fit]
#include <anchorpca/anchor.hpp>
#include <anchorpca/projection.hpp>

namespace ap = anchorpca;
using RowMajor = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// One matrix a domain, one observation a row. The rows are read once, in place.
ap::AnchorFit fit(const ap::Matrix& first, const ap::Matrix& second) {
  const auto moments = ap::accumulate({.tables = {ap::table_of(first), ap::table_of(second)}});
  return ap::fit_anchor_pca(moments, {.n_components = 2});
}

RowMajor transform(const ap::LinearFit& model, const ap::Matrix& rows) {
  RowMajor scores(rows.rows(), model.components.cols());
  ap::project(ap::table_of(rows), {model.components, model.mean, model.scale}, scores.data());
  return scores;
}
// --8<-- [end:fit]

namespace {

// Both domains vary along feature 0, and each varies more along a feature of its own.
ap::Matrix make_domain(ap::Index own_feature, double own_deviation) {
  std::mt19937 generator(static_cast<unsigned>(own_feature));
  std::normal_distribution<double> normal(0, 0.1);
  ap::Matrix rows = ap::Matrix::NullaryExpr(20'000, 37, [&] { return normal(generator); });
  rows.col(0) *= 30;
  rows.col(own_feature) *= 10 * own_deviation;
  return rows;
}

void check(bool holds, const char* claim) {
  if (holds) return;
  std::cerr << "Not true: " << claim << '\n';
  std::exit(EXIT_FAILURE);
}

}  // namespace

int main() {
  const ap::Matrix first = make_domain(1, 5);
  ap::Matrix second = make_domain(2, 6);

  // Pooled PCA would keep features 2 and 1, whose pooled variances are 18 and 12.5 against 9.
  const ap::AnchorFit result = fit(first, second);
  const ap::LinearFit& model = result.linear;
  check(result.invariant_components.cols() == 1, "one direction is shared");
  check(model.components(0, 0) > 0.999, "the shared feature comes first");
  check(model.components(2, 1) > 0.999, "the larger of the others comes second");
  check(std::abs(model.explained_variance(0) - 9) < 0.3, "the shared variance is 9");

  const ap::Matrix expected = (first.rowwise() - model.mean.transpose()) * model.components;
  check(transform(model, first).isApprox(expected, 1e-12), "scores are projections");

  second(7, 3) = std::nan("");
  ap::Place place;
  try {
    fit(first, second);
  } catch (const ap::InputFault& fault) {
    place = fault.place();
  }
  check(place.group == 1 && place.row == 7 && place.column == 3, "a NaN is refused by place");
}
