#include "convert.hpp"

namespace anchorpca::bindings {
namespace {

// The arrays must be contiguous, with float32 or float64 values and one integer type of 4 or 8
// bytes for `indices` and `indptr`.
SparseBlock make_sparse_block(const py::array& data, const py::array& indices,
                              const py::array& indptr, Index rows, Index cols, bool is_csr) {
  const Index slice_count = is_csr ? rows : cols;
  if (indptr.size() != slice_count + 1) {
    throw InputFault("has a malformed indptr: it has " + std::to_string(indptr.size()) +
                         " entries, but " + std::to_string(slice_count + 1) + " are expected",
                     {});
  }
  const CompressedMatrix matrix{.rows = rows,
                                .cols = cols,
                                .is_row_major = is_csr,
                                .is_float32 = data.itemsize() == 4,
                                .has_int64_indices = indices.itemsize() == 8,
                                .values = data.data(),
                                .indices = indices.data(),
                                .offsets = indptr.data(),
                                .capacity = std::min(data.size(), indices.size())};
  return {call_without_gil([&] { return make_sparse_table(matrix); }),
          py::make_tuple(data, indices, indptr)};
}

}  // namespace

void bind_sparse(py::module_& module) {
  py::class_<SparseBlock>(module, "SparseBlock", py::module_local())
      .def(py::init(&make_sparse_block), "data"_a, "indices"_a, "indptr"_a, py::kw_only(), "rows"_a,
           "cols"_a, "is_csr"_a);
}

}  // namespace anchorpca::bindings
