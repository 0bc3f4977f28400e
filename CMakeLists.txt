cmake_minimum_required(VERSION 3.22)

file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(anchorpca VERSION ${version} LANGUAGES CXX)

option(ANCHORPCA_PYTHON "Build the Python modules instead of the C++ library" OFF)
option(ANCHORPCA_UNITY "Compile many sources at once: faster full builds, slower incremental builds" ON)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

if(ANCHORPCA_PYTHON)
  find_package(Python 3.15 REQUIRED COMPONENTS Interpreter Development.Module)
  # Only a hint, so that an Eigen from Conan or Eigen3_DIR takes precedence.
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
      "import sys; print(';'.join(path + '/cmeel.prefix' for path in sys.path if path), end='')"
    OUTPUT_VARIABLE eigen_from_pip)
endif()
find_package(Eigen3 CONFIG REQUIRED HINTS ${eigen_from_pip})
if(Eigen3_VERSION VERSION_LESS 3.4)
  message(FATAL_ERROR "Eigen 3.4 or later is needed; found ${Eigen3_VERSION} in ${Eigen3_DIR}.")
endif()
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Threads REQUIRED)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS cpp/src/*.cpp)
if(WIN32)  # The macros of <windows.h>, such as `near`, must not reach other sources.
  set_source_files_properties(cpp/src/runtime/resources.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endif()

set(flags_baseline "")
if(MSVC)
  set(flags_avx2 /arch:AVX2)
  set(flags_avx512 /arch:AVX512)
else()
  set(flags_avx2 -march=x86-64-v3)
  set(flags_avx512 -march=x86-64-v4)
endif()

function(anchorpca_add_core target type instruction_set)
  if(NOT DEFINED flags_${instruction_set})
    message(FATAL_ERROR "Unknown instruction set '${instruction_set}'. Choose baseline, avx2 or avx512.")
  endif()
  add_library(${target} ${type} ${core_sources})
  target_compile_options(${target} PRIVATE ${flags_${instruction_set}})
  set_target_properties(${target} PROPERTIES
    POSITION_INDEPENDENT_CODE ON
    VISIBILITY_INLINES_HIDDEN ON
    UNITY_BUILD ${ANCHORPCA_UNITY}
    UNITY_BUILD_BATCH_SIZE 16)
  target_compile_features(${target} PUBLIC cxx_std_20)
  # The unrolled AVX-512 triangular solvers of Eigen 5 are very slow to compile.
  target_compile_definitions(${target} PRIVATE
    EIGEN_DONT_PARALLELIZE EIGEN_USE_AVX512_TRSM_KERNELS=0 NOMINMAX)
  target_include_directories(${target}
    PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/cpp/include> $<INSTALL_INTERFACE:include>
    PRIVATE ${PROJECT_SOURCE_DIR}/cpp/src)
  target_link_libraries(${target} PUBLIC Eigen3::Eigen PRIVATE OpenMP::OpenMP_CXX Threads::Threads)
  if(MSVC)
    target_compile_options(${target} PRIVATE /utf-8 /bigobj)
  else()
    # Eigen's vectors are explicit, so -O3 only lengthens the build.
    target_compile_options(${target} PRIVATE -Wall -Wextra -fno-math-errno
      $<$<CONFIG:Release>:-O2 -ftree-vectorize>
      $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized -Wno-uninitialized -Wno-ignored-attributes>)
  endif()
endfunction()

if(ANCHORPCA_PYTHON)
  include(cmake/python.cmake)
else()
  include(cmake/library.cmake)
endif()
