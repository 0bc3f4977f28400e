# The C++ library on its own, installed as the CMake package `anchorpca`.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(ANCHORPCA_LEVEL baseline CACHE STRING "The instruction set: baseline, avx2 or avx512")

# A program may use other instruction-set flags than the library. Two things make that safe.
# First, the library is shared and exports only its own names: Eigen's templates keep their names
# from one set to the next, and a linker would mix the two sides' copies.
anchorpca_add_core(anchorpca SHARED ${ANCHORPCA_LEVEL})
if(APPLE)
  target_link_options(anchorpca PRIVATE
    "LINKER:-exported_symbol,__ZN9anchorpca*,-exported_symbol,__ZNK9anchorpca*"
    "LINKER:-exported_symbol,__ZT?N9anchorpca*")
elseif(UNIX)
  target_link_options(anchorpca PRIVATE
    LINKER:-Bsymbolic "LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map")
endif()
# Second, both sides allocate and free matrices alike, which Eigen otherwise decides by the flags.
target_compile_definitions(anchorpca PUBLIC EIGEN_MAX_ALIGN_BYTES=64)

add_library(anchorpca::core ALIAS anchorpca)
set_target_properties(anchorpca PROPERTIES
  EXPORT_NAME core
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  WINDOWS_EXPORT_ALL_SYMBOLS ON)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/anchorpca)
configure_file(cmake/anchorpcaConfig.cmake.in anchorpcaConfig.cmake @ONLY)
write_basic_package_version_file(anchorpcaConfigVersion.cmake COMPATIBILITY SameMinorVersion)

install(TARGETS anchorpca EXPORT anchorpcaTargets)
install(DIRECTORY cpp/include/ DESTINATION include)
install(EXPORT anchorpcaTargets NAMESPACE anchorpca:: DESTINATION ${package_dir})
install(FILES
  ${PROJECT_BINARY_DIR}/anchorpcaConfig.cmake ${PROJECT_BINARY_DIR}/anchorpcaConfigVersion.cmake
  DESTINATION ${package_dir})
