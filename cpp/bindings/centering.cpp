#include <algorithm>

#include "convert.hpp"
#include "methods/centering/offsets.hpp"

namespace anchorpca::bindings {
namespace {

py::array subtract_offsets(const GroupedRows& rows, const DoubleArray& offsets, bool as_float32) {
  const auto columns = view_transposed(offsets);
  const auto has_offset = [&](Index group) { return group >= 0 && group < columns.cols(); };
  if (rows.tables.size() != 1 || columns.rows() != 2 * rows.cols() || !has_offset(0) ||
      !std::ranges::all_of(rows.group_of_code, has_offset)) {
    throw py::value_error("rows must be one table, and offsets must have one row per group.");
  }
  return make_result_array(rows.rows(), rows.cols(), as_float32,
                           [&](auto* results) { subtract_group_offsets(rows, columns, results); });
}

}  // namespace

void bind_centering(py::module_& module) {
  module.def("subtract_offsets", subtract_offsets, "rows"_a, "offsets"_a, py::kw_only(),
             "as_float32"_a);
}

}  // namespace anchorpca::bindings
