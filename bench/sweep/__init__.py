"""Every public call and its baseline, on shapes and containers that were not used for tuning."""

from . import additive, calls, containers

CASES = [
    *calls.CASES,
    *containers.CASES,
    *additive.CASES,
]
