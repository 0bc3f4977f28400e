"""Noisy samples of curved two-dimensional manifolds, with their clean points."""

from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_scalar


class ManifoldSample(NamedTuple):
    """Noisy rows, the same rows without noise, and the coordinates that generated them."""

    X: NDArray[np.float64]
    clean: NDArray[np.float64]
    latents: NDArray[np.float64]


def _check_positive(value: float, name: str, *, allow_zero: bool = False) -> None:
    check_scalar(
        value, name, Real, min_val=0, include_boundaries="left" if allow_zero else "neither"
    )
    if not np.isfinite(value):
        raise ValueError(f"{name} must be finite, got {value}.")


def make_surface(
    n_samples: int = 2000,
    *,
    noise: float = 0.05,
    random_state: int | np.random.Generator | None = None,
) -> ManifoldSample:
    """Sample the surface (2u, 1.5v, 0.6 sin 3u + 0.6 cos 3v), with u and v uniform in ±1.

    The surface is the sum of two curves, so one layer of `ACA` can represent it exactly.

    Parameters
    ----------
    n_samples : int, default=2000
    noise : float, default=0.05
        Standard deviation of the Gaussian noise on each coordinate.
    random_state : int, Generator or None, default=None

    Returns
    -------
    X : ndarray of shape (n_samples, 3)
    clean : ndarray of shape (n_samples, 3)
        The rows before noise.
    latents : ndarray of shape (n_samples, 2)
        u and v.

    Examples
    --------
    >>> from anchorpca_native.datasets import make_surface
    >>> X, clean, latents = make_surface(100, random_state=0)
    >>> X.shape, latents.shape
    ((100, 3), (100, 2))
    """
    check_scalar(n_samples, "n_samples", Integral, min_val=1)
    _check_positive(noise, "noise", allow_zero=True)
    rng = np.random.default_rng(random_state)
    latents = rng.uniform(-1, 1, (n_samples, 2))
    u, v = latents.T
    clean = np.column_stack([2 * u, 1.5 * v, 0.6 * np.sin(3 * u) + 0.6 * np.cos(3 * v)])
    return ManifoldSample(rng.normal(clean, noise), clean, latents)


def make_translated_circles(
    n_samples: int = 2000,
    *,
    size: int = 16,
    radius: float = 3.5,
    edge_width: float = 0.7,
    noise: float = 0.1,
    random_state: int | np.random.Generator | None = None,
) -> ManifoldSample:
    """Sample images of one bright disc at a random position.

    A pixel depends on both coordinates of the centre at once, so stacked layers of `ACA`
    fit these images much better than one layer.

    Parameters
    ----------
    n_samples : int, default=2000
    size : int, default=16
        Pixels on each side of an image.
    radius : float, default=3.5
        In pixels. Centres are uniform and at least `radius + 1` from the outermost pixels.
    edge_width : float, default=0.7
        Scale of the logistic transition from 1 to 0 at the edge, in pixels.
    noise : float, default=0.1
        Standard deviation of the Gaussian noise on each pixel.
    random_state : int, Generator or None, default=None

    Returns
    -------
    X : ndarray of shape (n_samples, size * size)
    clean : ndarray of shape (n_samples, size * size)
        The images before noise.
    latents : ndarray of shape (n_samples, 2)
        Row and column of each centre.

    Examples
    --------
    >>> from anchorpca_native.datasets import make_translated_circles
    >>> X, clean, centers = make_translated_circles(10, random_state=0)
    >>> X.reshape(-1, 16, 16).shape
    (10, 16, 16)
    """
    check_scalar(n_samples, "n_samples", Integral, min_val=1)
    check_scalar(size, "size", Integral, min_val=1)
    _check_positive(radius, "radius")
    _check_positive(edge_width, "edge_width")
    _check_positive(noise, "noise", allow_zero=True)
    low, high = radius + 1, size - 2 - radius
    if low >= high:
        raise ValueError(f"size must exceed 2 * radius + 3, got size={size} and radius={radius}.")
    rng = np.random.default_rng(random_state)
    centers = rng.uniform(low, high, (n_samples, 2))
    offsets = np.arange(size) - centers[:, :, None]
    distances = np.hypot(offsets[:, 0, :, None], offsets[:, 1, None, :]).reshape(n_samples, -1)
    clean = 0.5 + 0.5 * np.tanh((radius - distances) / (2 * edge_width))
    return ManifoldSample(rng.normal(clean, noise), clean, centers)
