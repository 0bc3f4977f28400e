"""Plots of fitted models. Each draws on `ax`, or on a new figure, and returns the axes."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError("Plots need matplotlib: pip install 'anchorpca-native[plot]'") from error

from ._additive import curves, surface
from ._components import loadings, response, scores, scree
from ._domains import agreement_spectrum, explained_variance, penalty_path
from ._monitoring import control_chart
from ._regression import cv_curve, excess_risk

__all__ = [
    "agreement_spectrum",
    "control_chart",
    "curves",
    "cv_curve",
    "excess_risk",
    "explained_variance",
    "loadings",
    "penalty_path",
    "response",
    "scores",
    "scree",
    "surface",
]
