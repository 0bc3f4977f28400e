"""Compare pooled, Anchor, soft and cross-validated fits on held-out domains of real data sets."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from _real_data import load_arrays, load_cell_lines, load_gas_arrays
from _shared import print_table

import anchorpca_native as ap

METHODS = {
    "Pooled": partial(ap.AnchorPCA, penalty=0),
    "Anchor": ap.AnchorPCA,
    "Soft": partial(ap.AnchorPCA, softness=0.5),
    "CV": ap.AnchorPCACV,
    "CV, one SE": partial(ap.AnchorPCACV, selection="one-se"),
    "Soft CV, one SE": partial(ap.AnchorPCACV, softness=0.5, selection="one-se"),
}


def hold_out_each_domain(X, domains):
    """Return pairs of training and test moments. The rows are read once."""
    moments = ap.DomainMoments.from_data(X, domains)
    return [
        (moments.select([e for e in moments.labels if e != held_out]), moments.select([held_out]))
        for held_out in moments.labels
    ]


def split_gas_in_time(data_directory):
    arrays = load_gas_arrays(data_directory)
    moments = ap.DomainMoments.from_data(arrays["X"], arrays["batch"])
    labels = list(moments.labels)
    return [(moments.select(labels[:end]), moments.select(labels[end:])) for end in range(3, 9)]


def split_gas_by_batch(data_directory):
    arrays = load_gas_arrays(data_directory)
    return hold_out_each_domain(arrays["X"] / arrays["X"].std(axis=0), arrays["batch"])


def split_cell_lines(data_directory):
    return hold_out_each_domain(*load_cell_lines(data_directory))


def split_archive(name, domain_key, data_directory):
    arrays = load_arrays(data_directory, name)
    return hold_out_each_domain(arrays["X"], arrays[domain_key])


# The function that gives the splits, the numbers of components, and `scale`.
STUDIES = {
    "Gas, later batches": (split_gas_in_time, [10, 20, 30], True),
    "Gas, each batch": (split_gas_by_batch, [5, 10, 20], False),
    "Office-Caltech": (partial(split_archive, "office_caltech", "domain"), [20, 100], False),
    "Cell lines": (split_cell_lines, [10, 30], False),
    "USPS": (partial(split_archive, "usps", "digit"), [5, 20], False),
    "Corn": (partial(split_archive, "corn", "instrument"), [2, 5], False),
}


def format_mean_score(make_model, splits, component_counts, scale):
    if isinstance(make_model(), ap.AnchorPCACV) and len(splits[0][0].labels) < 3:
        return "–"  # Cross-validation needs three training domains.
    scores = [
        make_model(k, scale=scale).fit(training).score(test)
        for training, test in splits
        for k in component_counts
    ]
    return f"{100 * np.mean(scores):.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--studies", choices=STUDIES, nargs="+", default=list(STUDIES))
    parser.add_argument("--methods", choices=METHODS, nargs="+", default=list(METHODS))
    options = parser.parse_args()
    rows = []
    for name in options.studies:
        make_splits, component_counts, scale = STUDIES[name]
        splits = make_splits(options.data_directory)
        cells = [
            format_mean_score(METHODS[method], splits, component_counts, scale)
            for method in options.methods
        ]
        rows.append([name, *cells])
    print_table("Held-out explained variance in percent", ["Data", *options.methods], rows)


if __name__ == "__main__":
    main()
