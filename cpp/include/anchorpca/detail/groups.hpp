#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "anchorpca/detail/table.hpp"

namespace anchorpca {

// One integer code per row, in the narrowest of 1, 2 or 4 bytes that holds all codes.
struct Codes {
  std::shared_ptr<std::byte[]> data;
  int width = 1;

  static Codes allocate(Index rows, Index code_count);

  // Calls `visitor` with a pointer of the stored type.
  template <class Visitor>
  void visit(const Visitor& visitor) const {
    if (width == 1) {
      visitor(reinterpret_cast<std::uint8_t*>(data.get()));
    } else if (width == 2) {
      visitor(reinterpret_cast<std::uint16_t*>(data.get()));
    } else {
      visitor(reinterpret_cast<std::uint32_t*>(data.get()));
    }
  }
};

// Rows in groups (domains, slices or folds): one table per group; one table with one code per
// row; or one table with a subset of its rows per group.
struct GroupedRows {
  std::vector<Table> tables;
  Codes codes{};
  std::vector<Index> group_of_code{};
  std::vector<RowSet> subsets{};

  bool is_coded() const { return codes.data != nullptr; }
  bool has_sparse_table() const {
    return std::ranges::any_of(tables, [](const Table& table) { return table.sparse != nullptr; });
  }
  Index cols() const { return tables.front().cols; }
  Index groups() const;
  Index rows() const;
  std::vector<Index> counts() const;
};

}  // namespace anchorpca
