"""Additive component analysis on the USPS digits, and on many simulated rows."""

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

import anchorpca_native as ap
from anchorpca_native.datasets import ManifoldSample, make_surface, make_translated_circles
from anchorpca_native.reference import additive as ref

from ..case import Baseline, Case, make_relative_difference
from ..inputs import real_data

ITERATIONS = 14  # The iteration count at the default tolerance on USPS with five latents.
MANY_ROWS, SUBSET_ROW_COUNT, BATCH_SIZE = 200_000, 20_000, 512
RELATIVE_DIFFERENCE = make_relative_difference()


def _load_usps() -> SimpleNamespace:
    usps = real_data("usps")
    return SimpleNamespace(train=usps["X"][usps["train"]], test=usps["X"][~usps["train"]])


def fit_fixed_iterations(X: Any, m: int, iterations: int = ITERATIONS) -> ap.ACA:
    return ap.ACA(m, max_iter=iterations, tol=0).fit(X)


def make_fit_case(m: int) -> Case:
    def compute_loss_difference(ours: ap.ACA, expected: Any) -> float:
        return RELATIVE_DIFFERENCE(ours.loss_curve_, expected[1])

    settings = ref.Settings(max_iter=ITERATIONS, tol=0)
    numpy = Baseline("NumPy", [lambda d: ref.fit(d.train, [m], settings)], compute_loss_difference)
    return Case(
        f"aca-fit/usps-{m}", _load_usps, lambda d: fit_fixed_iterations(d.train, m), [numpy]
    )


def make_transform_case(m: int) -> Case:
    def make_fitted_inputs() -> SimpleNamespace:
        data = _load_usps()
        model = fit_fixed_iterations(data.train, m)
        return SimpleNamespace(X=data.test, model=model, layers=ref.from_arrays(model.layers_))

    numpy = Baseline("NumPy", [lambda d: ref.transform(d.layers, d.X)], RELATIVE_DIFFERENCE)
    return Case(
        f"aca-transform/usps-{m}", make_fitted_inputs, lambda d: d.model.transform(d.X), [numpy]
    )


def make_minibatch_case(
    name: str, make_dataset: Callable[..., ManifoldSample], widths: tuple[int, ...]
) -> Case:
    full = Baseline("our full fit", [lambda d: ap.ACA(widths).fit(d.X)])
    return Case(
        f"aca-batches/{name}",
        partial(make_dataset, MANY_ROWS, random_state=0),
        lambda d: ap.ACA(widths, batch_size=BATCH_SIZE, random_state=0).fit(d.X),
        [full],
    )


def make_scaling_case(name: str, make_dataset: Callable[..., ManifoldSample]) -> Case:
    """One fit of all rows against ten fits of a tenth: linear growth gives a ratio near 1."""

    def fit_in_tenths(data: ManifoldSample) -> Any:
        return [fit_fixed_iterations(X, 2) for X in np.split(data.X, MANY_ROWS // SUBSET_ROW_COUNT)]

    inputs = partial(make_dataset, MANY_ROWS, random_state=0)
    tenths = Baseline("ten fits of a tenth", [fit_in_tenths])
    return Case(f"aca-growth/{name}", inputs, lambda d: fit_fixed_iterations(d.X, 2), [tenths])


CASES = [
    *(make_case(m) for make_case in (make_fit_case, make_transform_case) for m in (5, 20)),
    make_minibatch_case("surface", make_surface, (2,)),
    make_minibatch_case("discs", make_translated_circles, (2,)),
    make_minibatch_case("discs-stack", make_translated_circles, (2, 6)),
    make_scaling_case("surface", make_surface),
    make_scaling_case("discs", make_translated_circles),
]
