#include "convert.hpp"
#include "methods/outliers/distances.hpp"
#include "methods/outliers/thresholds.hpp"
#include "moments/scaling.hpp"

namespace anchorpca::bindings {
namespace {

using IndexArray = py::array_t<Index, py::array::c_style | py::array::forcecast>;

Eigen::Map<const Matrix> view_centers(const GroupedRows& rows, const DoubleArray& centers) {
  const auto view = view_transposed(centers);
  if (view.rows() != rows.cols() || view.cols() != rows.groups())
    throw py::value_error("centers must have shape (n_groups, n_features).");
  return view;
}

py::array run_transformed_distances(const GroupedRows& rows, const DoubleArray& centers,
                                    const DoubleArray& scale) {
  const auto view = view_centers(rows, centers);
  return to_array(call_without_gil(
      [&] { return compute_transformed_distances(rows, view, view_scale(scale)); }));
}

py::tuple run_dominant_rows(const GroupedRows& rows, const DoubleArray& centers,
                            const DoubleArray& scale) {
  const auto view = view_centers(rows, centers);
  const DominantRows result =
      call_without_gil([&] { return find_dominant_rows(rows, view, view_scale(scale)); });
  return py::make_tuple(to_array(result.max_squares), to_array(result.totals),
                        to_array(result.rows));
}

bool screen_dominant_rows(const std::vector<Moments>& moments, const DoubleArray& scale,
                          bool center) {
  return may_have_dominant_row(moments, view_scale(scale), center);
}

py::tuple run_trim_thresholds(const DoubleArray& distances, const IndexArray& groups,
                              const DoubleArray& weights, Index group_count, double cutoff) {
  const TrimThresholds result = call_without_gil([&] {
    return compute_trim_thresholds(view_vector(distances),
                                   {groups.data(), static_cast<std::size_t>(groups.size())},
                                   view_vector(weights), group_count, cutoff);
  });
  return py::make_tuple(to_array(result.values), to_array(result.is_degenerate));
}

py::array run_squared_deviations(const GroupedRows& rows, const DoubleArray& center) {
  return to_array(
      call_without_gil([&] { return sum_squared_deviations(rows, view_vector(center)); }));
}

// A constant column gets an infinite scale.
py::array compute_scales(const DoubleArray& means, const DoubleArray& squares, double divisor) {
  return to_array(
      FeatureStatistics{view_vector(means), view_vector(squares), divisor}.compute_scales(
          kInfinity));
}

}  // namespace

void bind_outliers(py::module_& module) {
  module.attr("DOMINANT_ROW_FRACTION") = kDominantRowFraction;
  module.attr("MIN_DOMINANCE_ROW_COUNT") = kMinDominanceRowCount;
  module.def("compute_transformed_distances", run_transformed_distances, "rows"_a, "centers"_a,
             "scale"_a);
  module.def("find_dominant_rows", run_dominant_rows, "rows"_a, "centers"_a, "scale"_a);
  module.def("may_have_dominant_row", screen_dominant_rows, "moments"_a, "scale"_a, py::kw_only(),
             "center"_a);
  module.def("compute_trim_thresholds", run_trim_thresholds, "distances"_a, "groups"_a, "weights"_a,
             py::kw_only(), "group_count"_a, "cutoff"_a);
  module.def("count_table_rows", [](const GroupedRows& rows) {
    std::vector<Index> counts;
    counts.reserve(rows.tables.size());
    for (const Table& table : rows.tables) counts.push_back(table.rows);
    return counts;
  });
  module.def("sum_squared_deviations", run_squared_deviations, "rows"_a, "center"_a);
  module.def("compute_scales", compute_scales, "means"_a, "squares"_a, py::kw_only(), "divisor"_a);
}

}  // namespace anchorpca::bindings
