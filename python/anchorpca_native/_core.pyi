from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from ._base.types import Array, Blocks, GroupedBlocks, Table

# A result struct of the core, by field name.
type Fields = dict[str, Any]
type Layers = list[dict[str, Array]]

MAX_ABS_VALUE: float
MIN_VARIANCE: float
instruction_set: str

class InputFault(ValueError):
    # Each is -1 if it does not apply.
    group: int
    row: int
    column: int

class InsufficientPrecision(Exception): ...

class Moments:
    def __init__(
        self,
        *,
        count: int | None,
        storage: Array,
        is_factored: bool,
        relative_error: float = 0.0,
        weight_sum: float | None = None,
    ) -> None: ...
    @property
    def weight_sum(self) -> float | None: ...
    @property
    def relative_error(self) -> float: ...
    @property
    def count(self) -> int | None: ...
    @property
    def storage(self) -> Array: ...
    @property
    def is_factored(self) -> bool: ...
    @property
    def nbytes(self) -> int: ...
    def get_bounds(self) -> Array: ...
    def with_bounds(self, bounds: Array, /) -> Moments: ...

class SparseBlock:
    def __init__(
        self, data: Array, indices: Array, indptr: Array, *, rows: int, cols: int, is_csr: bool
    ) -> None: ...

class DomainOptions:
    def __init__(self, *, center: bool, scale: bool, weigh_by_count: bool) -> None: ...

def get_supported_instruction_sets() -> list[str]: ...
def load_extension(name: str) -> ModuleType: ...
def get_eigen_version() -> tuple[int, int, int]: ...
def require_memory(double_count: float, purpose: str) -> None: ...
def thread_count() -> int: ...
def limit_threads(max_threads: int, /) -> int: ...

# Labels and moments
def factorize(keys: Array) -> tuple[Array, Array]: ...
def accumulate(
    rows: GroupedBlocks, *, precision: str = "double", check_solve_count: float = 0.0
) -> list[Moments]: ...
def start_task_recording(worker_count: int) -> None: ...
def stop_task_recording() -> list[list[float]]: ...
def accumulate_for_eigensolver(
    rows: GroupedBlocks,
    *,
    n_components: int,
    group_solve_count: int,
    pooled_solve_count: int,
    precision: str = "double",
    check_solve_count: float = 0.0,
) -> list[Moments]: ...
def combine_each(lists: list[list[Moments]]) -> list[Moments]: ...
def canonicalize_factors(moments: list[Moments]) -> list[Moments]: ...
def moments_from_covariance(
    covariance: Array, mean: Array, *, count: int | None, precision: float, group: int
) -> Moments: ...
def compute_covariance(moments: Moments) -> Array: ...
def stack_means(moments: list[Moments]) -> Array: ...

# Projection and evaluation
def project(
    rows: Blocks,
    components: Array,
    mean: Array,
    scale: Array,
    as_float32: bool,
    precision: str = "double",
) -> Array: ...
def reconstruct(
    scores: Blocks,
    components: Array,
    mean: Array,
    scale: Array,
    as_float32: bool,
    precision: str = "double",
) -> Array: ...
def compute_reconstruction_errors(
    rows: Blocks, components: Array, mean: Array, scale: Array
) -> Array: ...
def compute_explained_variance_ratios(
    source: GroupedBlocks | list[Moments],
    components: Array,
    mean: Array,
    scale: Array,
    *,
    center: bool,
) -> Array: ...
def evaluate(
    moments: list[Moments], components: Array, mean: Array, scale: Array, *, center: bool
) -> Fields: ...
def whiten_components(
    moments: list[Moments], components: Array, mean: Array, scale: Array, *, center: bool
) -> tuple[Array, Array]: ...

# Outliers
DOMINANT_ROW_FRACTION: float
MIN_DOMINANCE_ROW_COUNT: float

def count_table_rows(rows: GroupedBlocks, /) -> list[int]: ...
def compute_transformed_distances(rows: GroupedBlocks, centers: Array, scale: Array) -> Array: ...
def find_dominant_rows(
    rows: GroupedBlocks, centers: Array, scale: Array
) -> tuple[Array, Array, Array]: ...
def may_have_dominant_row(moments: list[Moments], scale: Array, *, center: bool) -> bool: ...
def compute_trim_thresholds(
    distances: Array, groups: Array, weights: Array, *, group_count: int, cutoff: float
) -> tuple[Array, Array]: ...
def sum_squared_deviations(rows: GroupedBlocks, center: Array) -> Array: ...
def compute_scales(means: Array, squares: Array, *, divisor: float) -> Array: ...

# Multi-domain methods
def fit_anchor_pca(
    moments: list[Moments],
    *,
    n_components: int,
    penalty: float,
    block_tolerance: float | None,
    domains: DomainOptions,
    precision: str = "auto",
    softness: float = 0.0,
    variance_fraction: float = 0.0,
) -> Fields: ...
def compute_default_penalties(moments: list[Moments], *, domains: DomainOptions) -> Array: ...
def cross_validate_anchor(
    moments: list[Moments],
    *,
    penalties: Array,
    forward: bool,
    n_components: int,
    block_tolerance: float | None,
    domains: DomainOptions,
    softness: float = 0.0,
) -> Array: ...
def fit_worst_case_pca(
    moments: list[Moments],
    *,
    n_components: int,
    objective: str,
    normalize: bool,
    domains: DomainOptions,
    precision: str = "auto",
    variance_fraction: float = 0.0,
) -> Fields: ...
def find_invariant_subspace(
    moments: list[Moments],
    *,
    sum_score_products: Callable[[list[Array]], Array] | None,
    compute_p_value: Callable[[float, int, float | None], float],
    n_components: int,
    alpha: float,
    scale: bool,
    draws: int,
    seed: int,
) -> Fields: ...
def sum_score_products(
    rows: GroupedBlocks, means: Array, whitening_matrices: list[Array], *, n_components: int
) -> Array: ...

# PCA, regression and sliced methods
def fit_pca(
    source: GroupedBlocks | list[Moments],
    *,
    n_components: int = 0,
    variance_fraction: float = 0.0,
    center: bool,
    scale: bool,
    alternating: bool,
    select_by_evidence: bool = False,
    precision: str = "auto",
) -> Fields: ...
def fit_pcr(
    table: Table,
    *,
    n_features: int,
    n_components: int,
    alpha: float,
    center: bool,
    scale: bool,
    precision: str = "auto",
) -> Fields: ...
def compute_pcr_path(
    components: Array, mean: Array, scale: Array, gains: Array, response_mean: Array
) -> tuple[Array, Array]: ...
def cross_validate_pcr(
    table: Table,
    *,
    n_features: int,
    held_out: Sequence[range | Array],
    training: Sequence[range | Array],
    n_components: int,
    alpha: float,
    center: bool,
    scale: bool,
    precision: str = "auto",
) -> Array: ...
def pcr_excess_risk(design: Blocks, coefficients: Array, *, noise_variance: float) -> Fields: ...
def slice_responses(
    responses: Array, *, n_slices: int, weights: Array | None = None
) -> tuple[Array, int]: ...
def fit_sliced(
    slices: GroupedBlocks,
    *,
    method: str,
    n_components: int,
    ridge: float | None,
    precision: str = "auto",
) -> Fields: ...
def fit_sliced_moments(
    slices: list[Moments],
    total: Moments,
    column_epsilons: Array,
    *,
    method: str,
    n_components: int,
    ridge: float | None,
) -> Fields: ...

# The steps of fits on blocks of rows that other processes hold
type SumProducts = Callable[[Array, Array, Array, Array], tuple[Array, Array]]

class PcrModel:
    def get_fields(self) -> Fields: ...

def get_column_epsilons(table: Table) -> Array: ...
def accumulate_means(rows: GroupedBlocks) -> list[Moments]: ...
def accumulate_row_sets(
    table: Table, row_sets: list[range | Array], *, n_features: int
) -> list[Moments]: ...
def restore_moments(
    count: int,
    storage: Array,
    is_factored: bool,
    weight_sum: float | None = None,
    *,
    n_features: int,
) -> Moments: ...
def compute_block_products(
    table: Table,
    row_sets: list[range | Array],
    mean: Array,
    mean_error: Array,
    inverse_scale: Array,
    basis: Array,
) -> tuple[Array, Array]: ...
def fit_pcr_moments(
    moments: Moments,
    column_epsilons: Array,
    sum_products: SumProducts,
    *,
    n_components: int,
    alpha: float,
    center: bool,
    scale: bool,
) -> PcrModel: ...
def match_component_counts(
    full: PcrModel,
    fold: PcrModel,
    training_moments: Moments,
    training_rows: list[range | Array],
    sum_products: SumProducts,
    *,
    center: bool,
    weights: Array | None,
) -> Array: ...
def compute_held_out_errors(
    table: Table,
    row_set: range | Array,
    components: Array,
    mean: Array,
    scale: Array,
    gains: Array,
    response_mean: Array,
) -> Array: ...
def gather_rows(table: Table, row_set: range | Array) -> Array: ...

# Additive component analysis
def fit_additive(
    rows: Blocks,
    *,
    widths: list[int],
    smoothing: float,
    n_knots: int,
    latent_penalty: float,
    batch_size: int,
    max_iter: int,
    tol: float,
    seed: int,
    progress: Callable[[int, float], None] | None,
    layers: Layers = ...,
    rows_seen: int = 0,
    fitted_latent_penalty: float = 0.0,
) -> Fields: ...
def encode(layers: Layers, rows: Blocks, latent_penalty: float, as_float32: bool, /) -> Array: ...
def decode(layers: Layers, latents: Blocks, as_float32: bool, /) -> Array: ...
def compute_tangents(layers: Layers, latents: Blocks, as_float32: bool, /) -> Array: ...
def compute_squared_distances(
    layers: Layers, rows: Blocks, latent_penalty: float, /
) -> tuple[Array, Array]: ...
def evaluate_curves(layer: dict[str, Array], points: Array, /) -> Array: ...

# Domain offsets and control statistics.
def subtract_offsets(rows: GroupedBlocks, offsets: Array, *, as_float32: bool) -> Array: ...
def project_with_errors(
    rows: Blocks, components: Array, mean: Array, scale: Array
) -> tuple[Array, Array]: ...
def fit_mahalanobis_metric(rows: Blocks, *, noise_variances: Array) -> tuple[Array, Array]: ...
def compute_squared_mahalanobis_distances(rows: Blocks, mean: Array, whitening: Array) -> Array: ...

# Imputation
def fit_imputer(
    data: GroupedBlocks, *, shrinkage: float | None, max_iter: int, tol: float, seed: int
) -> Fields: ...
def check_imputer_memory(n_samples: int, n_features: int, group_count: int) -> None: ...
def impute(
    rows: Blocks,
    pooled: dict[str, Array],
    domains: dict[str, Array],
    gaussian_of_row: Array,
    as_float32: bool,
) -> Array: ...
