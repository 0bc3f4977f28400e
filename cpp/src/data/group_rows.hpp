#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "anchorpca/detail/groups.hpp"

namespace anchorpca {

// All rows of one group, for algorithms that read them more than once.
struct GroupRows {
  Table table;
  RowSet rows;
  std::shared_ptr<const std::vector<std::uint32_t>> owner{};  // Of rows.row_offsets.
};

// If the groups are coded, the table must have fewer than 2^32 rows.
std::vector<GroupRows> split_into_groups(const GroupedRows& data);

}  // namespace anchorpca
