#include <vector>

#include "data/order_statistics.hpp"
#include "helpers.hpp"

namespace anchorpca::tests {
namespace {

Vector sort_values(Vector values) {
  std::sort(values.data(), values.data() + values.size());
  return values;
}

// Normal, tied, heavy-tailed and constant samples.
std::vector<Vector> make_samples(Index size) {
  Random random(0);
  const Vector normal = make_normal_matrix(random, size, 1);
  const Vector cauchy = normal.cwiseQuotient(make_normal_matrix(random, size, 1));
  return {normal, normal.array().round(), cauchy.array().cube(), Vector::Constant(size, 0.3)};
}

TEST_CASE("quantiles interpolate the sorted values") {
  for (const Index size : {1, 2, 19, 20, 21, 1000, 50'000}) {
    for (const Vector& values : make_samples(size)) {
      const Vector sorted = sort_values(values);
      for (const Index count : {2, 20}) {
        Vector expected(count);
        for (Index q = 0; q < count; ++q) {
          const Index rank = q * (size - 1) / (count - 1);
          const double fraction = to_double(q * (size - 1) % (count - 1)) / to_double(count - 1);
          expected[q] = std::lerp(sorted[rank], sorted[std::min(rank + 1, size - 1)], fraction);
        }
        CHECK(is_close(compute_quantiles(values, count), expected, 1e-10, 1e-9));
      }
    }
  }
}

TEST_CASE("tie ranges match sorting in any query order, even if the value range overflows") {
  constexpr Index kSize = 500;
  std::vector<Vector> samples = make_samples(kSize);
  samples.emplace_back(samples[0] / samples[0].cwiseAbs().maxCoeff() * 1.7e308);
  for (const Vector& values : samples) {
    const Vector sorted = sort_values(values);
    OrderStatistics order_statistics(values);
    for (Index i = 0; i < kSize; ++i) {
      const Index rank = i * 137 % kSize;
      const TieRange ties = order_statistics.find_tie_range(rank);
      REQUIRE(ties.value == sorted[rank]);
      REQUIRE(ties.start == (values.array() < ties.value).count());
      REQUIRE(ties.end == (values.array() <= ties.value).count());
    }
  }
}

}  // namespace
}  // namespace anchorpca::tests
