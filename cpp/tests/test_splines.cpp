#include <stdexcept>
#include <vector>

#include "anchorpca/detail/splines.hpp"
#include "spline_oracle.hpp"

namespace anchorpca::tests {
namespace {

Vector make_random_knots(Random& random, Index count, double min_gap = 0.01) {
  Vector knots = Vector::Constant(count, -4);
  for (Index i = 1; i < count; ++i)
    knots[i] = knots[i - 1] + std::max(min_gap, (4 * random.uniform()) - 1);
  return knots;
}

Matrix evaluate_basis(const Vector& knots, const Vector& points, int derivative) {
  const SplineBasis basis(knots);
  Matrix design = Matrix::Zero(points.size(), basis.size());
  for (Index row = 0; row < points.size(); ++row) {
    const LocalBasis local = basis.evaluate(points[row]);
    for (Index i = 0; i < 4; ++i)
      design(row, local.first + i) = derivative == 0 ? local.values[i] : local.derivatives[i];
  }
  return design;
}

Vector average_knots(const Vector& knots) {
  Vector result = Vector::Zero(knots.size() + 2);
  for (Index i = 0; i < result.size(); ++i) {
    for (const Index offset : {1, 2, 3}) result[i] += get_padded_knot(knots, i + offset) / 3;
  }
  return result;
}

TEST_CASE("spline values and derivatives match the recursive definition") {
  Random random(0);
  for (Index count = 2; count <= 26; ++count) {
    const Vector knots = make_random_knots(random, count);
    for (const Vector& points :
         {knots, Vector(Vector::LinSpaced(57, knots[0], knots[count - 1]))}) {
      for (const int derivative : {0, 1})
        CHECK(is_close(evaluate_basis(knots, points, derivative),
                       build_design_matrix(knots, points, derivative), 1e-11, 1e-7));
    }
  }
}

TEST_CASE("the spline basis is linear beyond the end knots") {
  Random random(0);
  for (Index count = 2; count <= 26; ++count) {
    const Vector knots = make_random_knots(random, count);
    const Vector points{
        {knots[0] - 0.1, knots[0] - 50, knots[count - 1] + 0.1, knots[count - 1] + 50}};
    CHECK(is_close(evaluate_basis(knots, points, 0), build_design_matrix(knots, points), 1e-9,
                   1e-10));
    CHECK(is_close(evaluate_basis(knots, points, 1), build_design_matrix(knots, points, 1), 1e-11,
                   1e-7));
  }
}

TEST_CASE("the roughness matrix matches numerical integration") {
  Random random(0);
  for (const Index count : {2, 3, 5, 20}) {
    const Vector knots = make_random_knots(random, count, 0.05);
    const Matrix expected = integrate_roughness(knots);
    CHECK(is_close(SplineBasis(knots).compute_roughness_matrix(), expected,
                   1e-11 * expected.maxCoeff()));
  }
}

TEST_CASE("knot transfer preserves linear functions") {
  Random random(0);
  for (Index count = 2; count <= 26; ++count) {
    const Vector source = make_random_knots(random, count);
    const Vector target = make_random_knots(random, 28 - count);
    const auto evaluate_lines = [](const Vector& points) {
      Matrix lines = Matrix::Ones(points.size(), 2);
      lines.col(0) -= 3 * points - Vector::Ones(points.size());
      return lines;
    };
    const Matrix curve = transfer_to_knots(
        SplineBasis(source), Matrix(evaluate_lines(average_knots(source)).transpose()),
        SplineBasis(target));
    CHECK(is_close(multiply_naively(build_design_matrix(target, target), curve.transpose()),
                   evaluate_lines(target), 1e-8));
  }
}

TEST_CASE("knot transfer evaluates the control polygon") {
  Random random(0);
  const Vector source = make_random_knots(random, 12, 0.1);
  const Vector target = Vector::LinSpaced(7, source[0] + 0.05, source[11] - 0.05);
  const Matrix curve = make_normal_matrix(random, 1, 14);
  const Vector vertices = average_knots(source);
  const Vector points = average_knots(target);
  Matrix expected(1, points.size());
  for (Index i = 0; i < points.size(); ++i) {
    const Index k = (vertices.array() <= points[i]).count() - 1;
    expected(i) = std::lerp(curve(k), curve(k + 1),
                            (points[i] - vertices[k]) / (vertices[k + 1] - vertices[k]));
  }
  CHECK(is_close(transfer_to_knots(SplineBasis(source), curve, SplineBasis(target)), expected,
                 1e-12));
  CHECK(is_close(transfer_to_knots(SplineBasis(source), curve, SplineBasis(source)), curve, 1e-12));
}

TEST_CASE("tied candidates give distinct knots") {
  CHECK(is_close(select_distinct_knots(Vector{{0, 0, 1e-9, 1, 1, 2}}, 1), Vector{{0.0, 1.0, 2.0}},
                 0));
  CHECK(is_close(select_distinct_knots(Vector::Zero(5), 0), Vector{{0.0, 1.0}}, 0));
}

TEST_CASE("invalid knots throw invalid_argument") {
  for (const Vector& knots :
       std::vector<Vector>{Vector::Zero(1), Vector::Zero(2), Vector{{1.0, 0.0}},
                           Vector{{0.0, std::nan("")}}, Vector{{0.0, kInfinity}}})
    CHECK_THROWS_WITH_AS(SplineBasis{knots}, doctest::Contains("knots"), std::invalid_argument);
}

}  // namespace
}  // namespace anchorpca::tests
