"""Repeat the gas study for every last source batch from 3 to 9, and five numbers of components.

The data's credit is in gas_sensor_drift.py.
"""

from collections import defaultdict

import numpy as np
from _shared import (
    create_figure,
    load_gas,
    make_estimators,
    parse_options,
    print_table,
    save_figure,
)

import anchorpca_native as ap

LAST_SOURCES = range(3, 10)
COMPONENTS = [5, 10, 20, 30, 40]

options = parse_options(__doc__, gas=True)
data = load_gas(options.data_home)
moments = ap.DomainMoments.from_data(data.X, data.batch)  # The only pass over the rows.

target_scores = defaultdict(dict)
for k in COMPONENTS:
    for name, model in make_estimators(k, penalty=1, scale=True).items():
        target_scores[name][k] = [
            100
            * model.fit(moments.select(list(range(1, last_batch + 1)))).score(
                moments.select(list(range(last_batch + 1, 11)))
            )
            for last_batch in LAST_SOURCES
        ]

print_table(
    "Explained variance on the later batches in percent: mean over the seven splits",
    ["Method", *(f"k = {k}" for k in COMPONENTS)],
    [
        [name, *(f"{np.mean(s):.1f}" for s in scores_by_k.values())]
        for name, scores_by_k in target_scores.items()
    ],
)
pooled = np.array(list(target_scores["Pooled PCA"].values()))
for name, scores_by_k in list(target_scores.items())[1:]:
    win_count = np.sum(list(scores_by_k.values()) > pooled)
    print(f"{name} beats pooled PCA in {win_count} of {pooled.size} settings.")

figure, axes = create_figure(2, 3, sharey=True, figsize=(10, 6))
for ax, k in zip(axes.flat, COMPONENTS, strict=False):
    for (name, scores_by_k), marker in zip(target_scores.items(), "osD^", strict=True):
        ax.plot(LAST_SOURCES, scores_by_k[k], marker=marker, linewidth=1, label=name)
    ax.set(title=f"{k} components", xticks=LAST_SOURCES)
axes[-1, -1].axis("off")
axes[-1, -1].legend(*axes[0, 0].get_legend_handles_labels(), loc="center")
figure.supxlabel("Last source batch")
figure.supylabel("Explained variance on the later batches (%)")
save_figure(figure, options.figure)
