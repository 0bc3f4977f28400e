"""Conversion of `random_state` to a seed for the core."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state


def draw_seed(random_state: Any) -> int:
    """Return 64 random bits from an integer seed, a `RandomState`, a `Generator` or None."""
    if isinstance(random_state, np.random.Generator):
        return int.from_bytes(random_state.bytes(8), "little")
    try:
        source = check_random_state(random_state)
    except ValueError:
        raise ValueError(
            "random_state must be None, an integer from 0 to 2**32 - 1, a RandomState or a "
            f"Generator, got {random_state!r}."
        ) from None
    return int.from_bytes(source.bytes(8), "little")
