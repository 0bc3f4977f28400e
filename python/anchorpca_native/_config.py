"""The version and run-time configuration of this installation."""

from importlib.metadata import version
from typing import Any

from . import _core

__version__ = version("anchorpca-native")


def show_config() -> dict[str, Any]:
    """Print, and return, the version, instruction set, Eigen version and thread count."""
    config = {
        "version": __version__,
        "instruction_set": _core.instruction_set,
        "eigen": ".".join(map(str, _core.get_eigen_version())),
        "threads": _core.thread_count(),
    }
    print("\n".join(f"{name}: {value}" for name, value in config.items()))
    return config
