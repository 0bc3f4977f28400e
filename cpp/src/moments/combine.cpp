#include <algorithm>
#include <cmath>

#include "anchorpca/moments.hpp"
#include "moments/scatter.hpp"

namespace anchorpca {
namespace {

Moments concatenate_factors(std::span<const Moments> parts, const SharedMatrix& between_factor) {
  Index column_count = between_factor.cols();
  for (const Moments& part : parts) column_count += part.get_scatter_block().cols();
  Moments result = reallocate_scatter(parts[0], column_count);
  auto factor = result.storage.mutable_view().rightCols(column_count);
  factor.leftCols(between_factor.cols()) = between_factor.view();
  for (Index offset = between_factor.cols(); const Moments& part : parts) {
    const SharedMatrix block = part.get_scatter_block();
    factor.middleCols(offset, block.cols()) = block.view();
    offset += block.cols();
  }
  return result;
}

Moments sum_implicit_scatters(std::span<const Moments> parts, const SharedMatrix& between_factor) {
  SymmetricOperator sum(parts[0].dim());
  for (const Moments& part : parts) sum.add(1, make_scatter_operator(part));
  sum.add_factor(1, between_factor);
  return attach_implicit_scatter(reallocate_scatter(parts[0], 0),
                                 {[sum](ConstMatrixRef vectors) { return sum.multiply(vectors); },
                                  sum.diagonal(),
                                  {},
                                  sum.is_sparse()});
}

Moments sum_scatters(std::span<const Moments> parts, const SharedMatrix& between_factor) {
  const Moments& first = parts[0];
  if (first.form == ScatterForm::kImplicit) return sum_implicit_scatters(parts, between_factor);
  const Index column_count = first.form == ScatterForm::kAbsent ? 0 : first.feature_count();
  const bool is_in_place = !first.is_factored() && first.storage.has_unique_owner();
  Moments result = is_in_place ? first : reallocate_scatter(first, column_count);
  if (result.is_factored()) result.form = ScatterForm::kDense;
  auto sum = result.storage.mutable_view().rightCols(column_count);
  if (!is_in_place) sum.setZero();
  SymmetricOperator increment(first.dim());
  for (const Moments& part : parts.subspan(is_in_place ? 1 : 0))
    increment.add(1, make_scatter_operator(part));
  increment.add_factor(1, between_factor);
  increment.add_to(sum);
  return result;
}

SharedMatrix merge_bounds(std::span<const Moments> parts) {
  if (std::ranges::any_of(parts, [](const Moments& part) { return part.bounds.cols() == 0; }))
    return {};
  SharedMatrix result(parts[0].bounds.view());
  auto bounds = result.mutable_view();
  for (const Moments& part : parts.subspan(1)) {
    bounds.col(0) = bounds.col(0).cwiseMin(part.bounds.view().col(0));
    bounds.col(1) = bounds.col(1).cwiseMax(part.bounds.view().col(1));
  }
  return result;
}

}  // namespace

// Each part adds its own scatter, and one column of a factor for the distance of its mean from that
// of the parts before it. This is the pairwise update of Chan, Golub and LeVeque, with all rank-one
// terms applied together.
Moments combine(std::vector<Moments> parts) {
  std::erase_if(parts, [](const Moments& part) { return part.is_empty(); });
  if (parts.empty()) return {};
  if (parts.size() == 1) return std::move(parts[0]);
  const bool is_weighted =
      std::ranges::any_of(parts, [](const Moments& part) { return part.weight_sum.has_value(); });
  // The first mean is the origin, and that of a part of negligible weight can be arbitrarily far.
  if (is_weighted)
    std::iter_swap(parts.begin(), std::ranges::max_element(parts, {}, &Moments::get_weight));
  const Moments& first = parts[0];
  SharedMatrix between_factor(first.dim(), std::ssize(parts) - 1);
  const Vector base = first.mean();
  Vector offset = Vector::Zero(first.dim());
  Index count = first.count;
  double weight_sum = first.get_weight();
  for (Index i = 1; i < std::ssize(parts); ++i) {
    auto difference = between_factor.mutable_view().col(i - 1);
    difference = parts[i].subtract_mean(first) - offset;
    const double fraction = parts[i].get_weight() / (weight_sum + parts[i].get_weight());
    offset += fraction * difference;
    difference *= std::sqrt(weight_sum * fraction);
    weight_sum += parts[i].get_weight();
    count += parts[i].count;
  }
  offset += first.mean_error();

  const bool stays_factored =
      count <= first.feature_count() && std::ranges::all_of(parts, &Moments::is_factored);
  Moments result = stays_factored ? concatenate_factors(parts, between_factor)
                                  : sum_scatters(parts, between_factor);
  result.count = count;
  result.bounds = merge_bounds(parts);
  if (is_weighted) result.weight_sum = weight_sum;
  // By the Cauchy-Schwarz inequality, the largest relative error of the parts bounds that of the
  // sum.
  for (const Moments& part : parts)
    result.relative_error = std::max(result.relative_error, part.relative_error);
  set_mean(result, base, offset);
  return result;
}

}  // namespace anchorpca
