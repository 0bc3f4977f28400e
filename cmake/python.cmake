# One extension module for each instruction set. Templates keep their symbol names from one set to
# the next, so two sets must never share a binary.

find_package(pybind11 CONFIG REQUIRED)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(all_levels baseline avx2 avx512)
else()
  set(all_levels baseline)
endif()
set(ANCHORPCA_LEVELS "${all_levels}" CACHE STRING "The instruction sets to build")

option(ANCHORPCA_SANITIZE "Check memory accesses and undefined behaviour at run time" OFF)
if(ANCHORPCA_SANITIZE)
  set(sanitize -fsanitize=address,undefined -fno-sanitize-recover=all -g1 -O1)
  # Scope checks keep the vectors of unrolled kernels out of registers, which triples their compile
  # time and slows every product. Their loads and stores are still checked.
  set_source_files_properties(
    cpp/src/data/narrow_product.cpp cpp/src/kernels/gemm_kernel.cpp cpp/src/kernels/pack.cpp
    cpp/src/kernels/panel_projection.cpp cpp/src/kernels/sparse_product.cpp
    PROPERTIES COMPILE_OPTIONS -fno-sanitize-address-use-after-scope)
endif()

file(GLOB binding_sources CONFIGURE_DEPENDS cpp/bindings/*.cpp)

foreach(level IN LISTS ANCHORPCA_LEVELS)
  set(module _core_${level})
  anchorpca_add_core(core_${level} STATIC ${level})
  set_target_properties(core_${level} PROPERTIES CXX_VISIBILITY_PRESET hidden)
  target_compile_options(core_${level} INTERFACE ${flags_${level}} PUBLIC ${sanitize})
  pybind11_add_module(${module} NO_EXTRAS ${binding_sources})
  target_include_directories(${module} PRIVATE cpp/src)
  target_link_libraries(${module} PRIVATE core_${level})
  target_link_options(${module} PRIVATE ${sanitize} $<$<PLATFORM_ID:Linux>:LINKER:-Bsymbolic>)
  target_compile_definitions(${module} PRIVATE ANCHORPCA_MODULE=${module} EIGEN_DONT_PARALLELIZE)
  set_target_properties(${module} PROPERTIES UNITY_BUILD ${ANCHORPCA_UNITY} UNITY_BUILD_BATCH_SIZE 0)
  if(NOT MSVC)
    target_compile_options(${module} PRIVATE -Wall -Wextra $<$<CONFIG:Release>:-O1>)
  endif()
  if(NOT ANCHORPCA_UNITY)
    target_precompile_headers(core_${level} PRIVATE <Eigen/Core> <memory> <span> <vector>)
    target_precompile_headers(${module} PRIVATE <pybind11/numpy.h> <Eigen/Core>)
  endif()
  install(TARGETS ${module} LIBRARY DESTINATION anchorpca_native)
endforeach()

python_add_library(_cpu MODULE WITH_SOABI cpp/probe/cpu.cpp)
install(TARGETS _cpu LIBRARY DESTINATION anchorpca_native)

option(ANCHORPCA_TESTS "Also build the C++ unit tests, which need doctest" OFF)
if(ANCHORPCA_TESTS)
  include(cmake/tests.cmake)
endif()
