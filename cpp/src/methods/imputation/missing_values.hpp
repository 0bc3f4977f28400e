#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "anchorpca/detail/table.hpp"

// In this namespace, a matrix of rows holds one observation per *column*.
namespace anchorpca::imputation {

inline constexpr double kMissing = std::numeric_limits<double>::quiet_NaN();

// Copies `rows` to `destination`, whose outer stride must be compute_leading_dimension(table.cols).
// Throws InputFault at a value that exceeds kMaxAbsValue in magnitude. NaN is valid.
void load_rows(const Table& table, RowSet rows, MatrixRef destination);

// The locations of NaN in a matrix of rows.
class MissingPatterns {
 public:
  // Rows with the same missing features. Both lists are ascending.
  struct Pattern {
    std::span<const std::int32_t> rows;
    std::span<const std::int32_t> features;
  };

  MissingPatterns() = default;
  explicit MissingPatterns(ConstMatrixRef rows);

  // Patterns are in ascending order of their feature count. Complete rows have none.
  Index size() const { return std::ssize(row_ends_) - 1; }
  Pattern operator[](Index index) const;
  Index get_value_count() const { return value_count_; }

  // Calls visit(feature, row) for each missing value.
  template <class Visitor>
  void for_each_value(const Visitor& visit) const {
    for (Index index = 0; index < size(); ++index) {
      const Pattern pattern = (*this)[index];
      for (const Index row : pattern.rows) {
        for (const Index feature : pattern.features) visit(feature, row);
      }
    }
  }

 private:
  std::vector<std::int32_t> rows_;
  std::vector<std::int32_t> features_;
  std::vector<std::size_t> row_ends_{0};
  std::vector<std::size_t> feature_ends_{0};
  Index value_count_ = 0;
};

}  // namespace anchorpca::imputation
