#include "anchorpca/detail/errors.hpp"
#include "anchorpca/detail/precision_error.hpp"
#include "convert.hpp"
#include "moments/scaling.hpp"

namespace anchorpca::bindings {
namespace {

py::handle input_fault_type;

void translate_input_fault(std::exception_ptr error) {
  try {
    std::rethrow_exception(std::move(error));
  } catch (const InputFault& fault) {
    const py::object exception = input_fault_type(fault.what());
    exception.attr("group") = fault.place().group;
    exception.attr("row") = fault.place().row;
    exception.attr("column") = fault.place().column;
    py::set_error(input_fault_type, exception);
  }
}

py::tuple get_eigen_version() {
#if EIGEN_MAJOR_VERSION >= 5  // From 5 on, the leading "world" number is no longer used.
  return py::make_tuple(EIGEN_MAJOR_VERSION, EIGEN_MINOR_VERSION, EIGEN_PATCH_VERSION);
#else
  return py::make_tuple(EIGEN_WORLD_VERSION, EIGEN_MAJOR_VERSION, EIGEN_MINOR_VERSION);
#endif
}

void bind_all(py::module_& module) {
  input_fault_type = py::exception<InputFault>(module, "InputFault", PyExc_ValueError).release();
  py::register_local_exception_translator(translate_input_fault);
  py::register_local_exception<InsufficientPrecision>(module, "InsufficientPrecision");
  module.attr("MAX_ABS_VALUE") = kMaxAbsValue;
  module.attr("MIN_VARIANCE") = kMinVariance;
  module.def("get_eigen_version", get_eigen_version);
  module.def("require_memory", require_memory, "double_count"_a, "purpose"_a);
  module.def("thread_count", thread_count);
  module.def("limit_threads", limit_threads);
  bind_moments(module);
  bind_additive(module);
  bind_anchor(module);
  bind_centering(module);
  bind_evaluation(module);
  bind_imputation(module);
  bind_invariance(module);
  bind_labels(module);
  bind_monitoring(module);
  bind_outliers(module);
  bind_pca(module);
  bind_projection(module);
  bind_regression(module);
  bind_sliced(module);
  bind_sparse(module);
  bind_worst_case(module);
}

}  // namespace
}  // namespace anchorpca::bindings

PYBIND11_MODULE(ANCHORPCA_MODULE, module) { anchorpca::bindings::bind_all(module); }
