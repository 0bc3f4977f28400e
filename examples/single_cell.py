"""Sparse single-cell counts from several batches: pooled PCA beside Anchor PCA.

The counts are simulated. Cell types differ in every batch, and each batch also has strong
technical variation of its own, which pooled PCA keeps and Anchor PCA does not.
"""

import numpy as np
import scipy.sparse
from _shared import create_figure, parse_options, print_table, save_figure
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import anchorpca_native as ap

N_BATCHES, N_TYPES, N_GENES, CELLS_PER_BATCH, N_COMPONENTS = 4, 4, 1000, 500, 5


def simulate_counts(rng):
    """Return log-normalised CSR counts, and the batch and the cell type of each row."""
    batches = np.arange(N_BATCHES).repeat(CELLS_PER_BATCH)
    cell_types = rng.integers(N_TYPES, size=len(batches))
    log_rates = rng.normal(-2, 1, N_GENES) + rng.normal(0, 0.35, (N_TYPES, N_GENES))[cell_types]
    log_rates += rng.normal(0, 0.3, (N_BATCHES, N_GENES))[batches]
    for batch in range(N_BATCHES):
        loadings = rng.normal(0, 0.4, (2, N_GENES))
        log_rates[batches == batch] += rng.uniform(-1.5, 1.5, (CELLS_PER_BATCH, 2)) @ loadings
    counts = scipy.sparse.csr_array(rng.poisson(np.exp(log_rates)))
    totals = counts.sum(axis=1, dtype=float)
    X = scipy.sparse.csr_array(counts * (np.median(totals) / totals)[:, None]).log1p()
    return X.astype(np.float32), batches, cell_types


def main():
    options = parse_options(__doc__)
    X, batches, cell_types = simulate_counts(np.random.default_rng(0))
    scores_by_method = {
        "Pooled PCA": ap.PCA(N_COMPONENTS).fit_transform(X),
        "Anchor PCA": ap.AnchorPCA(N_COMPONENTS).fit_transform(X, domains=batches),
    }
    figure, panels = create_figure(1, 2)
    rows = []
    for panel, (name, scores) in zip(panels, scores_by_method.items(), strict=True):
        clusters = KMeans(N_TYPES, n_init=10, random_state=0).fit_predict(scores)
        indices = (adjusted_rand_score(labels, clusters) for labels in (cell_types, batches))
        rows.append([name, *(f"{index:.2f}" for index in indices)])
        for cell_type in range(N_TYPES):
            points = scores[cell_types == cell_type, :2].T
            panel.scatter(*points, s=5, label=f"Type {cell_type + 1}", rasterized=True)
        panel.set(title=name, xlabel="Score 1", ylabel="Score 2")
    figure.legend(*panel.get_legend_handles_labels(), loc="outside right", markerscale=3)
    title = f"Adjusted Rand index of k-means on {X.shape[0]} × {X.shape[1]} counts"
    print_table(
        f"{title}, {X.nnz / np.prod(X.shape):.0%} nonzero", ["", "Cell type", "Batch"], rows
    )
    save_figure(figure, options.figure)


if __name__ == "__main__":
    main()
