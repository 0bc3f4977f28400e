"""Time `DomainMoments.from_data` against this machine's dgemm rate and memory bandwidth.

The scatter of n rows and p columns takes n·p·(p + 1) operations and reads 8·n·p bytes. Its
efficiency is the larger of the two minimum times, divided by the measured time.
"""

import numpy as np
from tabulate import tabulate

import anchorpca_native as ap

from .cases.anchor import FIT_SHAPES
from .command import format_seconds, make_filter_parser, select_names
from .inputs import Shape
from .machine import print_machine
from .timing import measure_best_time, measure_gemm_rate

SHAPES = {
    str(shape): shape
    for shape in (Shape.from_equal_domains(8, 1_000_000, 8, 2), *FIT_SHAPES)
    if shape.counts[0] > shape.p  # Wide domains keep their rows and form no scatter.
}


def measure_read_bandwidth() -> float:
    """Return the bytes per second, from the fastest of three BLAS calls that read 512 MB once."""
    X = np.random.default_rng(0).random((2**16, 2**10))
    reads = [lambda X: np.vdot(X, X), lambda X: X @ X[0], lambda X: np.vdot(*np.split(X, 2))]
    return X.nbytes / min(measure_best_time(read, X, 0.3) for read in reads)


def main() -> None:
    parser = make_filter_parser(__doc__)
    names = select_names(parser, SHAPES, parser.parse_args().filters)
    print_machine()
    # The limits are measured between the shapes, since a shared machine's speed drifts.
    peak_rate = bandwidth = 0.0
    times = {}
    for name in names:
        times[name] = measure_best_time(
            ap.DomainMoments.from_data, SHAPES[name]().get_domain_views()
        )
        peak_rate, bandwidth = (
            max(peak_rate, measure_gemm_rate("float64")),
            max(bandwidth, measure_read_bandwidth()),
        )
    print(f"dgemm: {peak_rate / 1e9:.0f} GFLOP/s. Memory: {bandwidth / 1e9:.1f} GB/s.\n")
    rows = []
    for name, seconds in times.items():
        shape = SHAPES[name]
        value_count = sum(shape.counts) * shape.p
        rate, byte_rate = value_count * (shape.p + 1) / seconds, 8 * value_count / seconds
        efficiency, bottleneck = max((rate / peak_rate, "dgemm"), (byte_rate / bandwidth, "memory"))
        measured = [format_seconds(seconds), f"{rate / 1e9:.0f}", f"{byte_rate / 1e9:.1f}"]
        rows.append([name, *measured, bottleneck, f"{efficiency:.0%}"])
    print(
        tabulate(rows, ["Shape", "Time", "GFLOP/s", "GB/s", "Bottleneck", "Efficiency"], "github")
    )


if __name__ == "__main__":
    main()
