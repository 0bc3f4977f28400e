"""Common code of the examples: options, tables, figures and the compared estimators."""

import argparse
import sys
from pathlib import Path

import matplotlib.pyplot as plt

import anchorpca_native as ap
from anchorpca_native.datasets import fetch_gas_sensor_drift


def parse_options(description, *, gas=False, data_file=None, draws=None):
    parser = argparse.ArgumentParser(description=description)
    default = Path("figures", Path(sys.argv[0]).stem + ".svg")
    parser.add_argument("--figure", type=Path, default=default, help="default: %(default)s")
    if gas:
        parser.add_argument("--data-home", help="directory of the gas archive or its batch files")
    if data_file:
        parser.add_argument("data_file", type=Path, help=f"path of {data_file}")
    if draws:
        parser.add_argument(
            "--draws", type=_parse_positive_integer, default=draws, help="default: %(default)s"
        )
    return parser.parse_args()


def _parse_positive_integer(text):
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a positive integer, got {text!r}")
    return int(text)


def load_gas(data_home):
    try:
        return fetch_gas_sensor_drift(data_home)
    except (OSError, ValueError) as error:
        sys.exit(str(error))


def make_estimators(n_components, penalty, **options):
    return {
        "Pooled PCA": ap.AnchorPCA(n_components, penalty=0, **options),
        "Worst-case PCA": ap.WorstCasePCA(n_components, **options),
        f"Anchor PCA, λ = {penalty}": ap.AnchorPCA(n_components, penalty=penalty, **options),
        "Anchor PCA, λ = ∞": ap.AnchorPCA(n_components, **options),
    }


def print_table(title, header, rows):
    """Print Markdown, with the first column on the left and the others on the right."""
    sys.stdout.reconfigure(errors="replace")  # Not every console can show Greek letters.
    header, *rows = [list(map(str, row)) for row in [header, *rows]]
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    print(f"{title}\n")
    for first, *rest in [header, rule, *rows]:
        print(
            "|",
            " | ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:], strict=True)]),
            "|",
        )
    print()


def create_figure(rows=1, columns=1, **options):
    size = (1.6 + 3.4 * columns if columns > 1 else 7, 0.8 + 3 * rows)
    return plt.subplots(rows, columns, **{"figsize": size, "layout": "constrained", **options})


def save_figure(figure, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    # An SVG keeps its text as text, and the same results give the same file.
    metadata = {"metadata": {"Date": None}} if path.suffix == ".svg" else {}
    with plt.rc_context({"svg.fonttype": "none", "svg.hashsalt": "figure"}):
        figure.savefig(path, **metadata)
    plt.close(figure)
    print(f"Saved {path}")
