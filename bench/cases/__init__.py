"""The benchmark cases, each stated once for `bench.ratios` and for asv."""

from . import (
    additive,
    anchor,
    dense,
    drift,
    imputation,
    options,
    other,
    selection,
    soft,
    supervised,
    weights,
)

CASES = [
    *dense.CASES,
    *other.CASES,
    *weights.CASES,
    *soft.CASES,
    *options.CASES,
    *drift.CASES,
    *imputation.CASES,
    *anchor.CASES,
    *selection.CASES,
    *supervised.CASES,
    *additive.CASES,
]
