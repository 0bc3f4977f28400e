"""Every method in its textbook NumPy form: the tests' oracle and the benchmarks' baseline.

Nothing here shares code with the estimators, checks input or warns. Multi-domain functions take
a list of matrices or a `Moments`. Results carry the estimators' attribute names, without the
trailing underscore.
"""

from . import additive, splines
from .anchor import AnchorFit, anchor_components, anchor_pca
from .anchor_cv import AnchorCVFit, anchor_pca_cv
from .centering import CenteringFit, center_domains, fit_domain_means
from .evaluate import Report, evaluate, explained_variance_ratio
from .imputation import ImputerFit, gaussian_imputer
from .invariance import InvariantSubspace, find_invariant_subspace, invariance_statistic
from .moments import Moments, WeightedRows, domain_moments, split_domains
from .monitoring import ControlLimits, compute_control_statistics, fit_control_limits
from .outliers import find_outliers
from .pca import PCAFit, alternating_pca, pca
from .regression import ExcessRisk, PCRCVFit, PCRFit, pcr, pcr_cv, pcr_excess_risk
from .sliced import SlicedFit, directional_regression, save, sir, slice_labels
from .whitening import whiten_scores
from .worst_case import WorstCaseFit, worst_case_pca

__all__ = [
    "AnchorCVFit",
    "AnchorFit",
    "CenteringFit",
    "ControlLimits",
    "ExcessRisk",
    "ImputerFit",
    "InvariantSubspace",
    "Moments",
    "PCAFit",
    "PCRCVFit",
    "PCRFit",
    "Report",
    "SlicedFit",
    "WeightedRows",
    "WorstCaseFit",
    "additive",
    "alternating_pca",
    "anchor_components",
    "anchor_pca",
    "anchor_pca_cv",
    "center_domains",
    "compute_control_statistics",
    "directional_regression",
    "domain_moments",
    "evaluate",
    "explained_variance_ratio",
    "find_invariant_subspace",
    "find_outliers",
    "fit_control_limits",
    "fit_domain_means",
    "gaussian_imputer",
    "invariance_statistic",
    "pca",
    "pcr",
    "pcr_cv",
    "pcr_excess_risk",
    "save",
    "sir",
    "slice_labels",
    "splines",
    "split_domains",
    "whiten_scores",
    "worst_case_pca",
]
