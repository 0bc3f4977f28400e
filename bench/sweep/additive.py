"""Each call of ACA, on plain arrays of many shapes and on each kind of container."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from anchorpca_native.reference import additive as ref
from anchorpca_native.reference import splines

from ..case import Case, make_relative_difference
from ..cases.additive import fit_fixed_iterations
from ..inputs import Shape
from .calls import SHAPES, make_numpy_case
from .containers import MATRICES, Convert

ITERATIONS = 3  # A whole fit would take the reference minutes on the tall shape.

InputFactory = Callable[[], SimpleNamespace]


def _make_input_factory(shape: Shape, convert: Convert = lambda data: data) -> InputFactory:
    def make_inputs() -> SimpleNamespace:
        data = convert(shape())
        model = fit_fixed_iterations(data.X, data.k, ITERATIONS)
        return SimpleNamespace(
            **vars(data),
            model=model,
            Z=model.transform(data.X),
            layers=ref.from_arrays(model.layers_),
            settings=ref.Settings(latent_penalty=model.latent_penalty_, max_iter=ITERATIONS, tol=0),
        )

    return make_inputs


def _get_float_rows(d: SimpleNamespace) -> np.ndarray:
    return np.asarray(d.X, dtype=float)


def _compute_latents(d: SimpleNamespace) -> np.ndarray:
    return ref.transform(d.layers, _get_float_rows(d), d.settings.latent_penalty)


def _compute_row_errors(d: SimpleNamespace) -> np.ndarray:
    residuals = d.X - ref.decode(d.layers, _compute_latents(d))
    return np.einsum("ij,ij->i", residuals, residuals)


def _compute_curves(d: SimpleNamespace) -> np.ndarray:
    (layer,) = d.layers
    return np.stack(
        [
            splines.basis(knots, np.linspace(knots[0], knots[-1], 100)) @ coefficients
            for knots, coefficients in zip(layer.knots, layer.coefficients, strict=True)
        ]
    )


def _make_fit_transform_cases(make_inputs: InputFactory) -> Iterator[Case]:
    yield make_numpy_case(
        "aca-fit",
        make_inputs,
        lambda d: fit_fixed_iterations(d.X, d.k, ITERATIONS).loss_curve_,
        lambda d: ref.fit(_get_float_rows(d), [d.k], d.settings)[1],
    )
    yield make_numpy_case(
        "aca-transform", make_inputs, lambda d: d.model.transform(d.X), _compute_latents
    )


def _make_other_cases(make_inputs: InputFactory) -> Iterator[Case]:
    yield make_numpy_case(
        "aca-partial-fit",
        make_inputs,
        lambda d: copy(d.model).partial_fit(d.X),
        lambda d: ref.batch_step(d.layers, d.X, 0.5, d.settings)[-1],
        make_relative_difference("mean"),
    )
    yield make_numpy_case(
        "aca-inverse-transform",
        make_inputs,
        lambda d: d.model.inverse_transform(d.Z),
        lambda d: ref.decode(d.layers, d.Z),
    )
    yield make_numpy_case(
        "aca-tangents",
        make_inputs,
        lambda d: d.model.tangents(d.Z),
        lambda d: ref.tangents(d.layers, d.Z),
    )
    yield make_numpy_case("aca-curves", make_inputs, lambda d: d.model.curves()[1], _compute_curves)
    yield make_numpy_case(
        "aca-reconstruction-error",
        make_inputs,
        lambda d: d.model.reconstruction_error(d.X),
        _compute_row_errors,
    )
    yield make_numpy_case(
        "aca-score",
        make_inputs,
        lambda d: d.model.score(d.X),
        lambda d: 1 - _compute_row_errors(d).sum() / np.square(d.X - d.model.mean_).sum(),
    )


CASES = [
    *(
        replace(case, name=f"{label}/{case.name}")
        for label in ("tiny", "tall", "wide", "many", "p100")
        for make_cases in (_make_fit_transform_cases, _make_other_cases)
        for case in make_cases(_make_input_factory(SHAPES[label]))
    ),
    *(
        replace(case, name=f"{label}-{kind}/{case.name}")
        for label in ("tiny", "wide", "many")
        for kind, convert in MATRICES.items()
        for case in _make_fit_transform_cases(_make_input_factory(SHAPES[label], convert))
    ),
]
