"""Model the speed-up of a fit on more threads than this machine has.

The fit runs on one thread with the task partition of N threads. The CPU times of the tasks of each
parallel loop are list-scheduled on N workers, and the time between loops stays serial. The model
ignores memory bandwidth and the cost of waking threads.
"""

import heapq
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from tabulate import tabulate
from threadpoolctl import threadpool_limits

from anchorpca_native import _core

from .cases.dense import FITS, SHAPES
from .command import format_seconds, make_filter_parser, select_names
from .machine import print_machine
from .timing import measure_best_time

CASES = {
    f"{method}/{shape}": (fit, shape)
    for shape in SHAPES
    if shape.p >= 128
    for method, fit in FITS.items()
}


@dataclass(frozen=True)
class Schedule:
    """Modelled seconds outside and inside the parallel loops."""

    serial_seconds: float
    parallel_seconds: float

    @property
    def seconds(self) -> float:
        return self.serial_seconds + self.parallel_seconds


def compute_makespan(task_seconds: Sequence[float], worker_count: int) -> float:
    """Return the finish time if each task, in order, goes to the first idle worker."""
    loads = [0.0] * worker_count
    for seconds in task_seconds:
        heapq.heapreplace(loads, loads[0] + seconds)
    return max(loads)


def model_schedule(call: Callable[[], object], worker_count: int) -> Schedule:
    _core.start_task_recording(worker_count)
    start = time.thread_time()
    try:
        call()
    finally:
        total_seconds = time.thread_time() - start
        loops = _core.stop_task_recording()
    return Schedule(
        total_seconds - sum(map(sum, loops)),
        sum(compute_makespan(tasks, worker_count) for tasks in loops),
    )


def main() -> None:
    parser = make_filter_parser(__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[2, 16, 64], metavar="N")
    parser.add_argument("--rounds", type=int, default=3, help="recordings per thread count")
    options = parser.parse_args()
    if min(options.rounds, *options.threads) < 1:
        parser.error(
            f"--rounds and --threads must be >= 1, got {options.rounds} and {options.threads}"
        )
    names = select_names(parser, CASES, options.filters)
    print_machine()
    rows = []
    for name in names:
        fit, shape = CASES[name]
        data = shape()
        schedules = {
            count: min(
                (model_schedule(partial(fit, data), count) for _ in range(options.rounds)),
                key=lambda schedule: schedule.seconds,
            )
            for count in (1, *options.threads)
        }
        for count in options.threads:
            schedule = schedules[count]
            measured = ""
            if count <= _core.thread_count():
                times = []
                for limit in (1, count):
                    with threadpool_limits(limit, user_api="openmp"):
                        times.append(measure_best_time(fit, data, 0.3 * options.rounds))
                measured = f"{times[0] / times[1]:.1f}×"
            modelled = f"{schedules[1].seconds / schedule.seconds:.1f}×"
            seconds = map(format_seconds, (schedule.seconds, schedule.serial_seconds))
            rows.append([name, count, *seconds, modelled, measured])
    headers = [
        "Case",
        "Threads",
        "Modelled time",
        "Serial time",
        "Modelled speed-up",
        "Measured speed-up",
    ]
    print(tabulate(rows, headers, "github"))


if __name__ == "__main__":
    main()
