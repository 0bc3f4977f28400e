#include "data/group_rows.hpp"

namespace anchorpca {

std::vector<GroupRows> split_into_groups(const GroupedRows& data) {
  std::vector<GroupRows> groups;
  groups.reserve(data.groups());
  for (const RowSet& subset : data.subsets) groups.push_back({data.tables[0], subset});
  if (!groups.empty()) return groups;
  if (!data.is_coded()) {
    for (const Table& table : data.tables) groups.push_back({table, {0, table.rows}});
    return groups;
  }
  const Table& table = data.tables[0];
  std::vector<std::vector<std::uint32_t>> row_lists(data.groups());
  data.codes.visit([&](const auto* codes) {
    for (Index row = 0; row < table.rows; ++row)
      row_lists[data.group_of_code[codes[row]]].push_back(static_cast<std::uint32_t>(row));
  });
  for (std::vector<std::uint32_t>& rows : row_lists) {
    const Index count = std::ssize(rows);
    if (count == 0 || std::cmp_equal(rows.back() - rows.front() + 1, count)) {
      groups.push_back({table, {count == 0 ? 0 : rows.front(), count}});
      continue;
    }
    const auto owner = std::make_shared<const std::vector<std::uint32_t>>(std::move(rows));
    groups.push_back({table, {0, count, owner->data()}, owner});
  }
  return groups;
}

}  // namespace anchorpca
