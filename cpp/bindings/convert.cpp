#include "convert.hpp"

#include <algorithm>
#include <bit>

namespace anchorpca::bindings {
namespace {

py::array as_array(py::handle object) {
  if (!py::isinstance<py::array>(object)) throw py::type_error("Expected a NumPy array.");
  return py::reinterpret_borrow<py::array>(object);
}

ValueType get_value_type(const py::array& array) {
  const char kind = array.dtype().kind();
  const Index size = array.itemsize();
  if (kind == 'f' && (size == 4 || size == 8))
    return size == 4 ? ValueType::kFloat32 : ValueType::kFloat64;
  if (kind != 'i' && kind != 'u' && kind != 'b') throw py::type_error("Expected real numbers.");
  const ValueType narrowest = kind == 'i' ? ValueType::kInt8 : ValueType::kUInt8;
  return static_cast<ValueType>(static_cast<int>(narrowest) +
                                std::countr_zero(static_cast<unsigned>(size)));
}

void append_block(Table& table, const py::array& array) {
  if (table.cols > 0 && array.shape(0) != table.rows)
    throw py::value_error("The blocks have different row counts.");
  const bool is_matrix = array.ndim() == 2;
  table.rows = array.shape(0);
  table.append({static_cast<const std::byte*>(array.data()), is_matrix ? array.shape(1) : 1,
                array.strides(0), is_matrix ? array.strides(1) : 0, get_value_type(array)});
}

}  // namespace

Eigen::Map<const Vector> view_vector(const DoubleArray& array) {
  return {array.data(), array.size()};
}

Eigen::Map<const Matrix> view_transposed(const DoubleArray& array) {
  if (array.ndim() != 2) throw py::value_error("Expected a 2D array.");
  return {array.data(), array.shape(1), array.shape(0)};
}

Eigen::Map<const Vector> view_scale(const DoubleArray& scale) {
  return {scale.data(), view_vector(scale).isOnes(0) ? 0 : scale.size()};
}

Projection view_projection(const DoubleArray& components, const DoubleArray& mean,
                           const DoubleArray& scale, Index n_features) {
  if (view_transposed(components).rows() != n_features || mean.size() != n_features ||
      (scale.size() != n_features && scale.size() != 0)) {
    throw py::value_error("components, mean and scale must each have n_features=" +
                          std::to_string(n_features) + " columns.");
  }
  return {view_transposed(components), view_vector(mean), view_scale(scale)};
}

const double* view_weights(py::handle weights, Index row_count) {
  if (weights.is_none()) return nullptr;
  if (!py::isinstance<py::array_t<double, py::array::c_style>>(weights) ||
      as_array(weights).size() != row_count) {
    throw py::value_error("weights must be a contiguous float64 array of length " +
                          std::to_string(row_count) + ".");
  }
  return static_cast<const double*>(as_array(weights).data());
}

Table view_table(py::handle blocks) {
  const bool is_weighted = py::isinstance<py::tuple>(blocks);
  Table table;
  for (const py::handle block :
       is_weighted ? blocks.attr("blocks").cast<py::list>() : blocks.cast<py::list>()) {
    if (table.cols == 0 && !py::isinstance<py::array>(block)) {
      table = block.cast<const SparseBlock&>().table;
    } else {
      append_block(table, as_array(block));
    }
  }
  if (is_weighted) table.weights = view_weights(blocks.attr("weights"), table.rows);
  return table;
}

GroupedRows view_grouped_rows(py::handle groups) {
  GroupedRows data;
  for (const py::handle blocks : groups.attr("tables")) data.tables.push_back(view_table(blocks));
  const py::object given_codes = groups.attr("codes");
  if (given_codes.is_none()) return data;
  const py::array codes = as_array(given_codes);
  if (codes.size() != data.rows()) {
    throw py::value_error("There are " + std::to_string(codes.size()) + " labels for " +
                          std::to_string(data.rows()) + " rows.");
  }
  auto* const bytes = static_cast<std::byte*>(const_cast<void*>(codes.data()));
  data.codes = {{std::shared_ptr<std::byte[]>(), bytes}, static_cast<int>(codes.itemsize())};
  data.group_of_code = groups.attr("group_of_code").cast<std::vector<Index>>();
  return data;
}

py::array to_array(ConstVectorRef vector) {
  DoubleArray array(vector.size());
  std::copy_n(vector.data(), vector.size(), array.mutable_data());
  return array;
}

py::array to_array(std::span<const Index> values) {
  py::array_t<Index> array(std::ssize(values));
  std::ranges::copy(values, array.mutable_data());
  return array;
}

py::array to_array(const Codes& codes, Index count) {
  py::array array;
  codes.visit([&]<class Code>(Code* data) {
    array = py::array_t<Code>(count, data, make_owner_capsule(codes));
  });
  return array;
}

py::array to_transposed_array(ConstMatrixRef matrix) {
  DoubleArray array({matrix.cols(), matrix.rows()});
  Eigen::Map<Matrix>(array.mutable_data(), matrix.rows(), matrix.cols()) = matrix;
  return array;
}

py::dict to_dict(const LinearFit& fit) {
  const double total_variance = fit.total_variance > 0 ? fit.total_variance : 1;
  py::dict fields;
  fields["components"] = to_transposed_array(fit.components);
  fields["mean"] = to_array(fit.mean);
  fields["scale"] = to_array(fit.scale.size() > 0 ? fit.scale : Vector::Ones(fit.mean.size()));
  fields["explained_variance"] = to_array(fit.explained_variance);
  fields["explained_variance_ratio"] = to_array(fit.explained_variance / total_variance);
  return fields;
}

}  // namespace anchorpca::bindings
