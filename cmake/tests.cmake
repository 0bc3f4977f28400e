# The C++ unit tests, linked to the static core of each instruction set and run by ctest.

find_package(doctest 2.4.9 CONFIG REQUIRED)
enable_testing()

file(GLOB test_sources CONFIGURE_DEPENDS cpp/tests/*.cpp)
# doctest's implementation needs a translation unit of its own.
set_source_files_properties(cpp/tests/main.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

foreach(level IN LISTS ANCHORPCA_LEVELS)
  set(target unit_tests_${level})
  add_executable(${target} ${test_sources})
  target_include_directories(${target} PRIVATE cpp/src)
  target_link_libraries(${target} PRIVATE core_${level} doctest::doctest)
  target_link_options(${target} PRIVATE ${sanitize})
  target_compile_definitions(${target} PRIVATE EIGEN_DONT_PARALLELIZE)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${ANCHORPCA_UNITY} UNITY_BUILD_BATCH_SIZE 0)
  if(NOT MSVC)
    target_compile_options(${target} PRIVATE -Wall -Wextra $<$<CONFIG:Release>:-O1>
      $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized -Wno-uninitialized -Wno-ignored-attributes>)
  endif()
  add_test(NAME ${target} COMMAND ${target})
endforeach()
