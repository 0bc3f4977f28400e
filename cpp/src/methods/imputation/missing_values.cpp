#include "methods/imputation/missing_values.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "data/row_blocks.hpp"
#include "kernels/pack.hpp"

namespace anchorpca::imputation {

void load_rows(const Table& table, RowSet rows, MatrixRef destination) {
  if (table.sparse != nullptr) throw std::invalid_argument("Imputation requires dense rows.");
  pack_rows(table, rows, {destination.data(), kSimdWidth, destination.outerStride()}, nullptr);
  for (Index i = 0; i < rows.count; ++i) {
    for (Index j = 0; j < table.cols; ++j) {
      if (std::abs(destination(j, i)) > kMaxAbsValue)
        check_value(destination(j, i), {.row = rows[i], .column = j});
    }
  }
}

MissingPatterns::MissingPatterns(ConstMatrixRef rows) {
  std::vector<std::int32_t> features;
  std::vector<std::int32_t> row_features(rows.rows());
  std::vector<std::size_t> ends{0};
  for (std::int32_t i = 0; i < rows.cols(); ++i) {
    Index count = 0;
    for (std::int32_t j = 0; j < rows.rows(); ++j) {
      row_features[count] = j;
      count += static_cast<Index>(std::isnan(rows(j, i)));
    }
    features.insert(features.end(), row_features.begin(), row_features.begin() + count);
    ends.push_back(features.size());
    if (count > 0) rows_.push_back(i);
  }
  value_count_ = std::ssize(features);

  const auto get_features = [&](std::int32_t row) {
    return std::span(features).subspan(ends[row], ends[row + 1] - ends[row]);
  };
  std::ranges::stable_sort(rows_, [&](std::int32_t first, std::int32_t second) {
    const auto left = get_features(first), right = get_features(second);
    return left.size() != right.size() ? left.size() < right.size()
                                       : std::ranges::lexicographical_compare(left, right);
  });
  for (std::size_t end = 1; end <= rows_.size(); ++end) {
    const auto current = get_features(rows_[end - 1]);
    if (end < rows_.size() && std::ranges::equal(current, get_features(rows_[end]))) continue;
    features_.insert(features_.end(), current.begin(), current.end());
    feature_ends_.push_back(features_.size());
    row_ends_.push_back(end);
  }
}

MissingPatterns::Pattern MissingPatterns::operator[](Index index) const {
  const auto get_range = [&](const auto& values, const auto& ends) {
    return std::span(values).subspan(ends[index], ends[index + 1] - ends[index]);
  };
  return {get_range(rows_, row_ends_), get_range(features_, feature_ends_)};
}

}  // namespace anchorpca::imputation
