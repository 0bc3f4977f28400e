"""The Conan package of the C++ library."""

import re
from pathlib import Path

from conan import ConanFile
from conan.tools.build import check_min_cppstd
from conan.tools.cmake import CMake, CMakeToolchain
from conan.tools.files import copy


class AnchorPca(ConanFile):
    name = "anchorpca"
    description = "Fast dimension reduction for data from several domains."
    license = "MIT"
    package_type = "shared-library"
    settings = "os", "arch", "compiler", "build_type"
    options = {"level": ["baseline", "avx2", "avx512"]}
    default_options = {"level": "baseline"}
    generators = "CMakeDeps"
    exports_sources = (
        "CMakeLists.txt",
        "LICENSE",
        "NOTICE",
        "cmake/*",
        "cpp/include/*",
        "cpp/src/*",
        "pyproject.toml",
    )

    def set_version(self):
        project = Path(self.recipe_folder, "pyproject.toml").read_text(encoding="utf-8")
        self.version = re.search(r'^version = "(.+)"', project, re.MULTILINE)[1]

    def requirements(self):
        self.requires("eigen/[>=3.4 <6]", transitive_headers=True)

    def validate(self):
        check_min_cppstd(self, 20)

    def layout(self):
        self.folders.build = self.folders.generators = "build/conan"

    def generate(self):
        toolchain = CMakeToolchain(self)
        toolchain.cache_variables["ANCHORPCA_LEVEL"] = str(self.options.level)
        toolchain.generate()

    def build(self):
        cmake = CMake(self)
        cmake.configure()
        cmake.build()

    def package(self):
        CMake(self).install()
        for name in ("LICENSE", "NOTICE"):
            copy(self, name, self.source_folder, Path(self.package_folder, "licenses"))

    def package_info(self):
        self.cpp_info.set_property("cmake_target_name", "anchorpca::core")
        self.cpp_info.libs = ["anchorpca"]
        self.cpp_info.defines = ["EIGEN_MAX_ALIGN_BYTES=64"]  # See cmake/library.cmake.
