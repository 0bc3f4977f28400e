"""Validation of scalar parameters. scikit-learn's is too slow beside a small fit."""

from collections.abc import Collection
from math import inf
from numbers import Integral, Real
from typing import Any

import numpy as np


def check_integer(name: str, value: Any, min_value: int = 1) -> int:
    """Return an integer that is at least `min_value`."""
    if type(value) is not int and (not isinstance(value, Integral) or isinstance(value, bool)):
        raise TypeError(f"{name} must be an integer, got {value!r}.")
    integer = int(value)
    if not min_value <= integer < 2**62:
        raise ValueError(f"{name} must be at least {min_value} and below 2**62, got {value!r}.")
    return integer


def check_optional_integer(name: str, value: Any, min_value: int = 1) -> int | None:
    """Return None, or an integer that is at least `min_value`."""
    return None if value is None else check_integer(name, value, min_value)


def check_nonnegative(name: str, value: Any, *, allow_infinity: bool = False) -> float:
    """Return a real number that is at least 0."""
    if type(value) is not float and (not isinstance(value, Real) or isinstance(value, bool)):
        raise TypeError(f"{name} must be a number, got {value!r}.")
    number = float(value)
    if not number >= 0 or (number == inf and not allow_infinity):
        requirement = ">= 0" if allow_infinity else "finite and >= 0"
        raise ValueError(f"{name} must be {requirement}, got {value!r}.")
    return number


def check_auto_or_nonnegative(name: str, value: Any) -> float | None:
    """Return None for "auto", and otherwise a finite number that is at least 0."""
    if not isinstance(value, str):
        return check_nonnegative(name, value)
    if value != "auto":
        raise ValueError(f"{name} must be 'auto' or a number, got {value!r}.")
    return None


def check_boolean(name: str, value: Any) -> bool:
    """Return True or False. Other truthy and falsy values raise `TypeError`."""
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError(f"{name} must be True or False, got {value!r}.")
    return bool(value)


def check_precision(value: Any) -> str:
    """Return the value of the parameter `precision`."""
    return check_choice("precision", value, ("auto", "double", "single"))


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Return one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}.")
    return value
