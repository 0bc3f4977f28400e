"""Packages the Eigen installed under EIGEN_PREFIX, so that Conan needs no remote."""

import os
from pathlib import Path

from conan import ConanFile
from conan.tools.files import copy


class Eigen(ConanFile):
    name = "eigen"
    package_type = "header-library"

    def package(self):
        headers = Path(os.environ["EIGEN_PREFIX"], "include", "eigen3")
        copy(self, "*", headers, Path(self.package_folder, "include"))

    def package_info(self):
        self.cpp_info.set_property("cmake_file_name", "Eigen3")
        self.cpp_info.set_property("cmake_target_name", "Eigen3::Eigen")
