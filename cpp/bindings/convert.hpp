#pragma once

// Views of NumPy arrays as the core's types, and the core's results as NumPy arrays.

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <span>
#include <vector>

#include "anchorpca/detail/errors.hpp"
#include "anchorpca/detail/groups.hpp"
#include "anchorpca/detail/linear_fit.hpp"
#include "anchorpca/moments.hpp"
#include "anchorpca/projection.hpp"
#include "gil.hpp"
#include "runtime/memory.hpp"

namespace anchorpca::bindings {

namespace py = pybind11;
using namespace pybind11::literals;

// A parameter or another small array, which is converted if necessary.
using DoubleArray = py::array_t<double, py::array::c_style | py::array::forcecast>;

Eigen::Map<const Vector> view_vector(const DoubleArray& array);
// Views a C-ordered (m, n) array as an n x m matrix: its rows are the core's columns.
Eigen::Map<const Matrix> view_transposed(const DoubleArray& array);
// Returns an empty vector if every scale is 1.
Eigen::Map<const Vector> view_scale(const DoubleArray& scale);
// Throws unless the shapes match each other and `n_features`.
Projection view_projection(const DoubleArray& components, const DoubleArray& mean,
                           const DoubleArray& scale, Index n_features);

// A validated sparse matrix, with the arrays that it may view.
struct SparseBlock {
  Table table;
  py::object arrays;
};

// Returns null for None. The caller has validated the values.
const double* view_weights(py::handle weights, Index row_count);
// `blocks` is a list of matrices and vectors with equal row counts, of which the first may be a
// SparseBlock; or a named tuple of such `blocks` and their `weights`.
Table view_table(py::handle blocks);
// `groups` has the attributes `tables`, `codes` and `group_of_code`.
GroupedRows view_grouped_rows(py::handle groups);

py::array to_array(ConstVectorRef vector);
py::array to_array(std::span<const Index> values);
py::array to_array(const Codes& codes, Index count);
// Each column of `matrix` becomes a row.
py::array to_transposed_array(ConstMatrixRef matrix);
py::dict to_dict(const LinearFit& fit);

// Returns a capsule that holds a copy of `owner`, as the base of an array that shares its memory.
template <class Owner>
py::capsule make_owner_capsule(const Owner& owner) {
  return py::capsule(new Owner(owner), [](void* held) { delete static_cast<Owner*>(held); });
}

// Returns a new row-major array, which `write` fills with the GIL released.
template <class Write>
py::array make_result_array(Index rows, Index cols, bool as_float32, const Write& write) {
  require_memory(multiply_as_double(rows, cols) / (as_float32 ? 2 : 1), "the result");
  const auto make_array = [&]<class Scalar>(Scalar) -> py::array {
    py::array_t<Scalar> result({rows, cols});
    call_without_gil([&, data = result.mutable_data()] { write(data); });
    return result;
  };
  return as_float32 ? make_array(float{}) : make_array(double{});
}

void bind_additive(py::module_& module);
void bind_anchor(py::module_& module);
void bind_centering(py::module_& module);
void bind_evaluation(py::module_& module);
void bind_imputation(py::module_& module);
void bind_invariance(py::module_& module);
void bind_labels(py::module_& module);
void bind_moments(py::module_& module);
void bind_monitoring(py::module_& module);
void bind_outliers(py::module_& module);
void bind_pca(py::module_& module);
void bind_projection(py::module_& module);
void bind_regression(py::module_& module);
void bind_sliced(py::module_& module);
void bind_sparse(py::module_& module);
void bind_worst_case(py::module_& module);

}  // namespace anchorpca::bindings

// The views borrow memory from their Python arguments, which outlive the call.
namespace pybind11::detail {

template <>
struct type_caster<anchorpca::Table> {
  PYBIND11_TYPE_CASTER(anchorpca::Table, const_name("Blocks"));

  bool load(handle source, bool /*convert*/) {
    value = anchorpca::bindings::view_table(source);
    return true;
  }
};

template <>
struct type_caster<anchorpca::GroupedRows> {
  PYBIND11_TYPE_CASTER(anchorpca::GroupedRows, const_name("GroupedBlocks"));

  bool load(handle source, bool /*convert*/) {
    if (!isinstance<tuple>(source)) return false;
    value = anchorpca::bindings::view_grouped_rows(source);
    return true;
  }
};

}  // namespace pybind11::detail
