"""Time a case and its baselines in interleaved rounds."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from .case import Call, Case


@dataclass(frozen=True)
class TimingBudget:
    """In each of `rounds` rounds, every callable is called repeatedly for `round_seconds`.

    A callable that has used `total_seconds` skips the remaining rounds, unless its only run took
    less than one second, since that run may have included imports.
    """

    rounds: int
    round_seconds: float
    total_seconds: float


@dataclass(frozen=True)
class Comparison:
    """Minimum times in seconds, and the number of runs of each call."""

    case: str
    baseline: str
    our_seconds: float
    baseline_seconds: float
    our_runs: int
    baseline_runs: int
    ratio: float
    gemm_fraction: float | None
    difference: float | None
    tolerance: float

    @property
    def has_mismatch(self) -> bool:
        return self.difference is not None and not self.difference <= self.tolerance


class _TimedCallable:
    def __init__(self, call: Call) -> None:
        self.call = call
        self.times: list[float] = []
        self.result: Any = None

    def run_round(self, data: Any, budget: TimingBudget) -> None:
        has_only_warmup_run = len(self.times) == 1 and self.times[0] < 1
        if sum(self.times) >= budget.total_seconds and not has_only_warmup_run:
            return
        wait_until_idle()
        deadline = time.perf_counter() + budget.round_seconds
        while True:
            self.result = None  # Freed outside the timed span.
            start = time.perf_counter()
            self.result = self.call(data)
            end = time.perf_counter()
            self.times.append(end - start)
            if end >= deadline:
                return


def wait_until_idle() -> None:
    """Wait until the previous call's threads stop spinning, with a timeout of one second."""
    for _ in range(100):
        start_cpu_time = time.process_time()
        time.sleep(0.01)
        if time.process_time() - start_cpu_time < 0.001:
            return


def measure_best_time(call: Call, data: Any, seconds: float = 1.0) -> float:
    """Return the minimum time of `call(data)`, repeated for about `seconds`."""
    timed_callable = _TimedCallable(call)
    timed_callable.run_round(data, TimingBudget(1, seconds, seconds))
    return min(timed_callable.times)


def measure_gemm_rate(dtype: str, seconds: float = 1.0, size: int = 1536) -> float:
    """Return the floating-point operations per second of NumPy's matrix product."""
    A, B, product = np.random.default_rng(0).random((3, size, size), dtype=dtype)
    return 2 * size**3 / measure_best_time(lambda _: np.matmul(A, B, out=product), None, seconds)


def compare_with_baselines(case: Case, budget: TimingBudget) -> list[Comparison]:
    """Return one comparison for each of the case's baselines."""
    data = case.inputs()
    ours = _TimedCallable(case.ours)
    baseline_groups = [
        [_TimedCallable(call) for call in baseline.calls] for baseline in case.baselines
    ]
    for _ in range(budget.rounds):
        for group in [[ours], *baseline_groups]:
            for timed_callable in group:
                timed_callable.run_round(data, budget)

    gemm_fraction = None
    if case.workload:
        gemm_rate = measure_gemm_rate(case.workload.dtype, 2 * budget.round_seconds)
        gemm_fraction = case.workload.flops / min(ours.times) / gemm_rate
    comparisons = []
    for baseline, group in zip(case.baselines, baseline_groups, strict=True):
        fastest = min(group, key=lambda timed_callable: min(timed_callable.times))
        comparisons.append(
            Comparison(
                case=case.name,
                baseline=baseline.name,
                our_seconds=min(ours.times),
                baseline_seconds=min(fastest.times),
                our_runs=len(ours.times),
                baseline_runs=len(fastest.times),
                ratio=min(fastest.times) / min(ours.times),
                gemm_fraction=gemm_fraction,
                tolerance=baseline.tolerance,
                difference=baseline.difference and baseline.difference(ours.result, fastest.result),
            )
        )
    return comparisons
