"""Dimension reduction for data from several domains, so that the result holds on the next one."""

from . import datasets
from ._additive import ACA
from ._anchor import AnchorPCA, AnchorPCACV
from ._base.errors import LowRankWarning, OutlierWarning, SingleDomainWarning
from ._centerer import DomainCenterer
from ._config import __version__, show_config
from ._control_statistics import ControlStatistics
from ._drift_report import DriftReport
from ._excess_risk import ExcessRisk, pcr_excess_risk
from ._imputer import GaussianImputer
from ._invariance import DimensionTest, InvariantSubspace, find_invariant_subspace
from ._io.onnx import to_onnx
from ._moments import DomainMoments
from ._monitor import DriftMonitor
from ._pca import PCA
from ._regression import PCR, PCRCV
from ._report import DomainReport
from ._sliced import SAVE, SIR, DirectionalRegression
from ._worst_case import WorstCasePCA

__all__ = [
    "ACA",
    "PCA",
    "PCR",
    "PCRCV",
    "SAVE",
    "SIR",
    "AnchorPCA",
    "AnchorPCACV",
    "ControlStatistics",
    "DimensionTest",
    "DirectionalRegression",
    "DomainCenterer",
    "DomainMoments",
    "DomainReport",
    "DriftMonitor",
    "DriftReport",
    "ExcessRisk",
    "GaussianImputer",
    "InvariantSubspace",
    "LowRankWarning",
    "OutlierWarning",
    "SingleDomainWarning",
    "WorstCasePCA",
    "__version__",
    "datasets",
    "find_invariant_subspace",
    "pcr_excess_risk",
    "show_config",
    "to_onnx",
]
