"""The compiled core, loaded for the highest instruction set that the CPU supports."""

import importlib
import importlib.util
import os
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

import joblib

from ._cpu import highest_level

INSTRUCTION_SETS = ("baseline", "avx2", "avx512")


def get_supported_instruction_sets() -> list[str]:
    """Return the instruction sets that are built and that the CPU supports, in ascending order."""
    supported = INSTRUCTION_SETS[: highest_level + 1]
    return [name for name in supported if importlib.util.find_spec(f"{__name__}_{name}")]


@contextmanager
def _set_openmp_spin_count() -> Iterator[None]:
    """Make idle OpenMP threads sleep after about 50 µs, unless the user has set a wait policy.

    By default GNU OpenMP spins for milliseconds, which makes calls that alternate with NumPy's five
    times slower. It reads GOMP_SPINCOUNT only when it loads, so the environment is then restored.
    """
    has_user_setting = "GOMP_SPINCOUNT" in os.environ or "OMP_WAIT_POLICY" in os.environ
    if not has_user_setting:
        os.environ["GOMP_SPINCOUNT"] = "3000"
    try:
        yield
    finally:
        if not has_user_setting:
            del os.environ["GOMP_SPINCOUNT"]


def load_extension(name: str) -> ModuleType:
    """Import and return the extension module of the instruction set `name`."""
    if name not in (supported := get_supported_instruction_sets()):
        raise ImportError(
            f"ANCHORPCA_ISA must be an instruction set that is built and that this CPU supports, "
            f"one of {supported}, got {name!r}."
        )
    with _set_openmp_spin_count():
        module = importlib.import_module(f"{__name__}_{name}")
    if not os.environ.get("OMP_NUM_THREADS"):
        # Adds joblib's limits, such as LOKY_MAX_CPU_COUNT, to the core's own CPU quota check.
        module.limit_threads(joblib.cpu_count())
    return module


instruction_set = (
    os.environ.get("ANCHORPCA_ISA") or (get_supported_instruction_sets() or ["baseline"])[-1]
)
globals().update(
    {
        name: value
        for name, value in vars(load_extension(instruction_set)).items()
        if not name.startswith("_")
    }
)
