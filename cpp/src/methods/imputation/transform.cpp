#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>
#include <string>
#include <utility>

#include "anchorpca/imputation.hpp"
#include "anchorpca/parallel.hpp"
#include "kernels/simd.hpp"
#include "methods/imputation/conditional_means.hpp"
#include "runtime/tuning.hpp"

namespace anchorpca {
namespace {

template <class Scalar>
void impute_segment(const Table& table, RowSet rows, const Gaussians& gaussians, Index gaussian,
                    Scalar* result) {
  Matrix buffer(compute_leading_dimension(table.cols), rows.count);
  auto block = buffer.topRows(table.cols);
  imputation::load_rows(table, rows, block);
  for (Index i = 0; i < rows.count; ++i)
    std::ranges::transform(block.col(i), result + (rows[i] * table.cols),
                           [](double value) { return static_cast<Scalar>(value); });
  const imputation::MissingPatterns patterns(block);
  if (patterns.size() == 0) return;

  const Vector mean = gaussians.means.view().col(gaussian);
  for (Index i = 0; i < rows.count; ++i)
    block.col(i) = (block.col(i) - mean).cwiseQuotient(gaussians.scale);
  imputation::fill_conditional_means(gaussians, gaussian, patterns, block);
  patterns.for_each_value([&](Index feature, Index row) {
    const double value = mean[feature] + (gaussians.scale[feature] * block(feature, row));
    if (!(std::abs(value) <= std::numeric_limits<Scalar>::max())) {
      throw InputFault("has a missing value whose conditional mean overflows the result's dtype",
                       {.row = rows[row], .column = feature});
    }
    result[(rows[row] * table.cols) + feature] = static_cast<Scalar>(value);
  });
}

// Returns the rows of model.pooled, then those of each Gaussian of model.domains.
std::vector<std::vector<std::uint32_t>> list_rows_by_gaussian(
    std::span<const Index> gaussian_of_row, Index gaussian_count) {
  if (!std::in_range<std::uint32_t>(gaussian_of_row.size()))
    throw std::invalid_argument("Labelled input must have fewer than 2^32 rows.");
  std::vector<std::vector<std::uint32_t>> lists(gaussian_count + 1);
  for (std::uint32_t row = 0; const Index gaussian : gaussian_of_row) {
    if (gaussian < -1 || gaussian >= gaussian_count) {
      throw std::invalid_argument("gaussian_of_row must be from -1 to " +
                                  std::to_string(gaussian_count - 1) + ", got " +
                                  std::to_string(gaussian) + ".");
    }
    lists[gaussian + 1].push_back(row++);
  }
  return lists;
}

}  // namespace

template <class Scalar>
void impute(const Table& rows, const ImputerModel& model, std::span<const Index> gaussian_of_row,
            Scalar* result) {
  if (!gaussian_of_row.empty() && std::ssize(gaussian_of_row) != rows.rows) {
    throw std::invalid_argument("gaussian_of_row has " + std::to_string(gaussian_of_row.size()) +
                                " entries for " + std::to_string(rows.rows) + " rows.");
  }
  const Index segment_rows =
      std::clamp<Index>(kImputationSegmentValues / rows.cols, 32, kImputationSegmentRows);
  std::vector<std::pair<Index, RowSet>> segments;
  const auto add_segments = [&](Index gaussian, RowSet set) {
    for (Index first = 0; first < set.count; first += segment_rows)
      segments.emplace_back(gaussian, set.slice(first, segment_rows));
  };
  const auto lists = list_rows_by_gaussian(gaussian_of_row, model.domains.means.cols());
  if (gaussian_of_row.empty()) add_segments(-1, {0, rows.rows});
  for (Index gaussian = -1; const auto& list : lists)
    add_segments(gaussian++, {0, std::ssize(list), list.data()});

  // The missing fraction is not known yet, so assume 10%.
  const double row_flops =
      imputation::estimate_imputation_flops(rows.cols, 0.1 * to_double(rows.cols));
  parallel_for(std::ssize(segments), to_double(rows.rows) * row_flops, [&](Index i) {
    const auto [gaussian, set] = segments[i];
    impute_segment(rows, set, gaussian < 0 ? model.pooled : model.domains,
                   std::max<Index>(gaussian, 0), result);
  });
}

template void impute(const Table&, const ImputerModel&, std::span<const Index>, double*);
template void impute(const Table&, const ImputerModel&, std::span<const Index>, float*);

}  // namespace anchorpca
