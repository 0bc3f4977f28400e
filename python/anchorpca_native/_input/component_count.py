"""Validation of an `n_components` that is a count or a fraction of the variance."""

from typing import Any

import numpy as np

from .parameters import check_integer


def check_count_or_fraction(n_components: Any) -> dict[str, Any]:
    """Return the core's `n_components` and `variance_fraction`, of which the unused one is 0."""
    if not isinstance(n_components, (float, np.floating)):
        count = check_integer("n_components", n_components)
        return {"n_components": count, "variance_fraction": 0.0}
    if not 0 < n_components < 1:
        raise ValueError(
            f"n_components must be an integer or a fraction between 0 and 1, got {n_components!r}."
        )
    return {"n_components": 0, "variance_fraction": float(n_components)}
