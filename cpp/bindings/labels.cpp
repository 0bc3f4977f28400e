#include <array>
#include <bit>

#include "convert.hpp"
#include "data/factorize.hpp"

namespace anchorpca::bindings {
namespace {

// Equal objects get equal codes. Most labels repeat a few objects, which are cached by address.
py::array factorize_objects(const py::array& objects) {
  struct CacheEntry {
    PyObject* address = nullptr;
    std::uint32_t code = 0;
  };
  std::array<CacheEntry, 1024> cache;
  const py::dict code_of_label;
  py::int_ next_code(0);
  const auto addresses = objects.unchecked<std::uintptr_t, 1>();
  py::array_t<std::uint32_t> result(addresses.size());
  std::uint32_t* const codes = result.mutable_data();
  for (Index i = 0; i < addresses.size(); ++i) {
    if (i % 65536 == 0 && PyErr_CheckSignals() != 0) throw py::error_already_set();
    CacheEntry& entry = cache[(addresses(i) / 16) % cache.size()];
    auto* const address = std::bit_cast<PyObject*>(addresses(i));
    if (entry.address != address) {
      const auto label = py::reinterpret_borrow<py::object>(address);
      PyObject* const code = PyDict_SetDefault(code_of_label.ptr(), label.ptr(), next_code.ptr());
      if (code == nullptr) throw py::error_already_set();
      entry = {address, static_cast<std::uint32_t>(PyLong_AsSize_t(code))};
      if (code == next_code.ptr()) next_code = py::int_(code_of_label.size());
    }
    codes[i] = entry.code;
  }
  return result;
}

py::tuple factorize_array(py::array keys) {
  if (keys.dtype().kind() == 'O') keys = factorize_objects(keys);
  const auto* const data = static_cast<const std::byte*>(keys.data());
  const Index count = keys.shape(0);
  const Index size = keys.itemsize();
  const Index stride = keys.strides(0);
  const Factorization result =
      call_without_gil([&] { return factorize(data, count, size, stride); });
  return py::make_tuple(to_array(result.codes, count), to_array(result.first_rows));
}

}  // namespace

void bind_labels(py::module_& module) { module.def("factorize", factorize_array, "keys"_a); }

}  // namespace anchorpca::bindings
