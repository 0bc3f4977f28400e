"""The hardware and software on which a measurement runs."""

import contextlib
import io
import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

import scipy.linalg  # noqa: F401  Loads SciPy's BLAS, so that threadpoolctl lists it.
from threadpoolctl import threadpool_info

import anchorpca_native as ap


def describe_machine() -> dict[str, str]:
    with contextlib.redirect_stdout(io.StringIO()):
        config = ap.show_config()
    libraries = [
        f"{pool['internal_api']} {pool['version']} "
        f"(kernel {pool.get('architecture')}, threads {pool['num_threads']})"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    ]
    packages = [f"{name} {version(name)}" for name in ("numpy", "scipy", "scikit-learn")]
    return {
        "processor": f"{_get_processor_name()}, {os.cpu_count()} logical cores",
        "system": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        "library": ", ".join(f"{name} {value}" for name, value in config.items()),
        "packages": ", ".join(packages),
        "BLAS": ", ".join(sorted(libraries)),
    }


def print_machine() -> None:
    for name, value in describe_machine().items():
        print(f"{name}: {value}")
    print()


def _get_processor_name() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    fields = dict(re.findall(r"^(model name|cpu family|model)\s*: (.+)$", text, re.MULTILINE))
    if len(fields) < 3:
        return platform.processor() or platform.machine()
    return "{model name} (family {cpu family}, model {model})".format_map(fields)
