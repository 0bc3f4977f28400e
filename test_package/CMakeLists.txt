cmake_minimum_required(VERSION 3.22)
project(anchorpca_test LANGUAGES CXX)
enable_testing()

# --8<-- [start:link]
find_package(anchorpca CONFIG REQUIRED)
add_executable(example example.cpp)
target_link_libraries(example PRIVATE anchorpca::core)
# --8<-- [end:link]
add_test(NAME example COMMAND example)

# The same program with other instruction-set flags than the library's.
if(NOT MSVC AND NOT CMAKE_CROSSCOMPILING)
  add_executable(example_native example.cpp)
  target_link_libraries(example_native PRIVATE anchorpca::core)
  target_compile_options(example_native PRIVATE -march=native)
  add_test(NAME example_native COMMAND example_native)
endif()
