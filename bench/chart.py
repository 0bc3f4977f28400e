"""A bar for each ratio."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from .timing import Comparison


def draw_ratios(results: Sequence[Comparison], path: Path) -> None:
    figure = Figure(figsize=(9, 1.2 + 0.22 * len(results)), layout="constrained")
    ax = figure.subplots()
    rows = range(len(results))
    ax.barh(rows, [row.ratio - 1 for row in results], left=1)
    for position, row in enumerate(results):
        end = (max(row.ratio, 1), position)
        text = f"{row.ratio:,.0f}×" if row.ratio >= 10 else f"{row.ratio:.2g}×"
        ax.annotate(text, end, (4, 0), textcoords="offset points", va="center", fontsize=8)
    ax.set_yticks(rows, [f"{row.case} vs {row.baseline}" for row in results], fontsize=8)
    ax.set(xscale="log", xlabel="Baseline's time ÷ ours", ylim=(len(results) - 0.3, -0.7))
    ax.set_xlim(
        0.8 * min(min(row.ratio, 1) for row in results),
        2 * max(max(row.ratio, 1) for row in results),
    )
    ax.xaxis.set_major_formatter("{x:g}×")
    ax.xaxis.set_minor_formatter("")
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(path)
