// Reports the highest instruction set that the CPU and the operating system support. This module is
// compiled for the baseline instruction set.

#include <Python.h>

#ifdef _M_X64
#include <intrin.h>
#elif defined(__x86_64__)
#include <cpuid.h>
#include <immintrin.h>
#endif

namespace {

struct FeatureRegisters {
  unsigned leaf1_ecx = 0;
  unsigned leaf7_ebx = 0;
  unsigned extended_leaf1_ecx = 0;
  unsigned xcr0 = 0;  // The register state that the operating system saves.
};

template <unsigned... Bits>
constexpr unsigned kBitMask = ((1U << Bits) | ...);

// The microarchitecture levels of the x86-64 psABI. Level v3 includes v2.
constexpr FeatureRegisters kV3Features = {
    // SSE3, SSSE3, FMA, CMPXCHG16B, SSE4.1, SSE4.2, MOVBE, POPCNT, XSAVE, OSXSAVE, AVX, F16C
    kBitMask<0, 9, 12, 13, 19, 20, 22, 23, 26, 27, 28, 29>,
    kBitMask<3, 5, 8>,  // BMI1, AVX2, BMI2
    kBitMask<0, 5>,     // LAHF/SAHF, LZCNT
    kBitMask<1, 2>,     // XMM and YMM state
};
constexpr FeatureRegisters kV4AddedFeatures = {
    0,
    kBitMask<16, 17, 28, 30, 31>,  // AVX512F, AVX512DQ, AVX512CD, AVX512BW, AVX512VL
    0,
    kBitMask<5, 6, 7>,  // Opmask and ZMM state
};

bool has_features(const FeatureRegisters& actual, const FeatureRegisters& required) {
  return ((required.leaf1_ecx & ~actual.leaf1_ecx) | (required.leaf7_ebx & ~actual.leaf7_ebx) |
          (required.extended_leaf1_ecx & ~actual.extended_leaf1_ecx) |
          (required.xcr0 & ~actual.xcr0)) == 0;
}

// Returns 0 for baseline, 1 for x86-64-v3 and 2 for x86-64-v4.
int compute_level(const FeatureRegisters& registers) {
  if (!has_features(registers, kV3Features)) return 0;
  return has_features(registers, kV4AddedFeatures) ? 2 : 1;
}

#if defined(_M_X64) || defined(__x86_64__)
struct CpuidResult {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
};

// Returns zeros if the CPU does not implement `leaf`.
CpuidResult read_cpuid(unsigned leaf) {
  CpuidResult result;
#ifdef _M_X64
  int values[4];
  __cpuid(values, static_cast<int>(leaf & 0x80000000U));
  if (static_cast<unsigned>(values[0]) < leaf) return result;
  __cpuidex(values, static_cast<int>(leaf), 0);
  memcpy(&result, values, sizeof(result));
#else
  __get_cpuid_count(leaf, 0, &result.eax, &result.ebx, &result.ecx, &result.edx);
#endif
  return result;
}

#ifndef _M_X64
__attribute__((target("xsave")))
#endif
unsigned read_xcr0() {
  return static_cast<unsigned>(_xgetbv(0));
}

FeatureRegisters read_feature_registers() {
  FeatureRegisters registers;
  registers.leaf1_ecx = read_cpuid(1).ecx;
  registers.leaf7_ebx = read_cpuid(7).ebx;
  registers.extended_leaf1_ecx = read_cpuid(0x80000001U).ecx;
  // XGETBV is an illegal instruction without OSXSAVE.
  if ((registers.leaf1_ecx & kBitMask<27>) != 0) registers.xcr0 = read_xcr0();
  return registers;
}
#else
FeatureRegisters read_feature_registers() { return {}; }
#endif

PyObject* compute_level_from_arguments(PyObject* /*module*/, PyObject* arguments) {
  FeatureRegisters registers;
  if (PyArg_ParseTuple(arguments, "IIII", &registers.leaf1_ecx, &registers.leaf7_ebx,
                       &registers.extended_leaf1_ecx, &registers.xcr0) == 0) {
    return nullptr;
  }
  return PyLong_FromLong(compute_level(registers));
}

PyMethodDef methods[] = {{"compute_level", compute_level_from_arguments, METH_VARARGS, nullptr},
                         {nullptr, nullptr, 0, nullptr}};

PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "_cpu", nullptr, 0, methods, nullptr, nullptr, nullptr, nullptr};

}  // namespace

PyMODINIT_FUNC
PyInit__cpu() {  // NOLINT(bugprone-reserved-identifier,readability-identifier-naming)
  PyObject* module = PyModule_Create(&definition);
  const int highest_level = compute_level(read_feature_registers());
  if (module != nullptr && PyModule_AddIntConstant(module, "highest_level", highest_level) < 0) {
    Py_CLEAR(module);
  }
  return module;
}
