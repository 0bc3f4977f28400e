"""The cases of `bench.ratios` as asv benchmarks: one class per case."""

import re

from .case import Case, MissingDataError
from .cases import CASES
from .timing import measure_best_time, wait_until_idle

OURS = "anchorpca-native"


def _make_benchmark_class(case: Case) -> type:
    implementations = {
        OURS: [case.ours],
        **{baseline.name: baseline.calls for baseline in case.baselines},
    }

    class Benchmark:
        params = (list(implementations),)
        param_names = ("implementation",)
        timeout = 600
        rounds = 1
        sample_time = 0.2  # Long enough to outweigh the cold start after the pause.
        repeat = (1, 10, 5.0)
        fastest_calls: dict[str, object] = {}  # noqa: RUF012  Cached across calls of `setup`.

        def setup(self, implementation: str) -> None:
            try:
                self.data = case.inputs()
            except MissingDataError as error:
                raise NotImplementedError(str(error)) from error  # asv skips the benchmark.
            calls = implementations[implementation]
            if len(calls) > 1 and implementation not in self.fastest_calls:
                self.fastest_calls[implementation] = min(
                    calls, key=lambda c: measure_best_time(c, self.data, 0.3)
                )
            self.call = self.fastest_calls.get(implementation, calls[0])
            wait_until_idle()

        def time_call(self, implementation: str) -> None:
            self.call(self.data)

        time_call.pretty_name = case.name

    Benchmark.__name__ = re.sub(r"\W+", "_", case.name)
    return Benchmark


globals().update({benchmark.__name__: benchmark for benchmark in map(_make_benchmark_class, CASES)})
