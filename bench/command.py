"""The command line that the benchmarks share: filters, a table, JSON and a chart."""

import argparse
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from .case import Case, MissingDataError
from .machine import describe_machine, print_machine
from .timing import Comparison, TimingBudget, compare_with_baselines
lazy from .chart import draw_ratios


def make_filter_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "filters",
        nargs="*",
        metavar="REGEX",
        help="run only the cases whose name matches one of these",
    )
    return parser


def select_names(
    parser: argparse.ArgumentParser, names: Iterable[str], filters: list[str]
) -> list[str]:
    """Return the names that match a filter. A filter that matches no name is a usage error."""
    names = list(names)
    for pattern in filters:
        try:
            if not any(re.search(pattern, name) for name in names):
                parser.error(f"no case matches {pattern!r}")
        except re.error as error:
            parser.error(f"{pattern!r} is not a regular expression: {error}")
    return [name for name in names if not filters or any(re.search(f, name) for f in filters)]


def run_cases(cases: Sequence[Case], budget: TimingBudget, description: str | None) -> int:
    """Print a Markdown table, row by row. Return 1 if a result differs from its baseline."""
    parser = make_filter_parser(description)
    parser.add_argument("--list", action="store_true", help="print the cases' names and exit")
    parser.add_argument("--baseline", default="", metavar="REGEX", help="time only these baselines")
    parser.add_argument("--rounds", type=int, default=budget.rounds, help="timing rounds")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the results here")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the ratios here")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error(f"--rounds must be >= 1, got {options.rounds}")
    names = select_names(parser, (case.name for case in cases), options.filters)
    cases = [case for case in cases if case.name in names]
    baseline_names = select_names(
        parser, {b.name for c in cases for b in c.baselines}, [options.baseline]
    )
    cases = [
        replace(c, baselines=[b for b in c.baselines if b.name in baseline_names]) for c in cases
    ]
    if options.list:
        print(*names, sep="\n")
        return 0

    print_machine()
    widths = [max(map(len, names)), max(8, *map(len, baseline_names)), 9, 9, 7, 12]
    _print_row(["Case", "Baseline", "Ours", "Theirs", "Ratio", "Of GEMM rate"], widths)
    _print_row(["-" * width for width in widths], widths)
    results: list[Comparison] = []
    skipped = {}
    for case in (case for case in cases if case.baselines):
        try:
            comparisons = compare_with_baselines(case, replace(budget, rounds=options.rounds))
        except MissingDataError as error:
            skipped[case.name] = str(error)
            continue
        for row in comparisons:
            times = [format_seconds(row.our_seconds), format_seconds(row.baseline_seconds)]
            fraction = "" if row.gemm_fraction is None else f"{row.gemm_fraction:.0%}"
            _print_row([row.case, row.baseline, *times, f"{row.ratio:.2f}×", fraction], widths)
        results += comparisons

    failures = [row for row in results if row.has_mismatch]
    print()
    for row in failures:
        print(f"The result of {row.case} differs from {row.baseline} by {row.difference:.0e}.")
    for name, reason in skipped.items():
        print(f"Skipped {name}: {reason}.")
    if options.json:
        record = {"machine": describe_machine(), "results": list(map(asdict, results))}
        options.json.write_text(json.dumps({**record, "skipped": skipped}, indent=1) + "\n")
    if options.chart and results:
        draw_ratios(results, options.chart)
    return int(bool(failures))


def format_seconds(seconds: float) -> str:
    for unit, size in (("µs", 1e-6), ("ms", 1e-3)):
        if seconds < 999.5 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"


def _print_row(cells: Sequence[str], widths: Sequence[int]) -> None:
    padded = (
        f"{cell:{alignment}{w}}" for cell, alignment, w in zip(cells, "<<>>>>", widths, strict=True)
    )
    print("|", " | ".join(padded), "|", flush=True)
