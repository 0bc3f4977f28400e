"""Denoise a surface and images of a translated disc, with two components of ACA and of PCA."""

import numpy as np
from _shared import create_figure, parse_options, print_table, save_figure

import anchorpca_native as ap
from anchorpca_native import plot
from anchorpca_native.datasets import make_surface, make_translated_circles

N_IMAGES = 8


def denoise_test_rows(model, make_dataset):
    """Fit on noisy rows; return new rows' reconstructions, and their error against clean ones."""
    test_data = make_dataset(1000, random_state=1)
    model.fit(make_dataset(2000, random_state=0).X)
    denoised = model.inverse_transform(model.transform(test_data.X))
    return denoised, np.mean((denoised - test_data.clean) ** 2)


options = parse_options(__doc__)
surface_models = {"PCA": ap.PCA(2), "ACA": ap.ACA(2)}
disc_models = {"PCA": ap.PCA(2), "ACA": ap.ACA(2), "Stacked ACA": ap.ACA((2, 6))}
surface_results = {
    name: denoise_test_rows(model, make_surface) for name, model in surface_models.items()
}
disc_results = {
    name: denoise_test_rows(model, make_translated_circles) for name, model in disc_models.items()
}

print_table(
    "Mean squared error of new rows against their clean points, with two components",
    ["Data and method", "Error", "Ratio to PCA's"],
    [
        [f"{data}, {name}", f"{error:.5f}", f"{error / results['PCA'][1]:.3f}"]
        for data, results in {"Surface": surface_results, "Discs": disc_results}.items()
        for name, (_, error) in results.items()
    ],
)

figure, default_axes = create_figure(figsize=(10, 9))
default_axes.remove()
top, bottom = figure.subfigures(2)
surface_axes = top.add_subplot(1, 2, 1, projection="3d")
plot.surface(surface_models["ACA"], make_surface(1000, random_state=1).X, ax=surface_axes)
surface_axes.set_title("The fitted surface and new rows")
plot.curves(surface_models["ACA"], 0, ax=top.add_subplot(1, 2, 2)).set_title("Its first curve")

test_data = make_translated_circles(1000, random_state=1)
image_rows = {
    "Clean": test_data.clean,
    "Noisy": test_data.X,
    **{name: rows for name, (rows, _) in disc_results.items()},
}
for axes, (name, rows) in zip(
    bottom.subplots(len(image_rows), N_IMAGES), image_rows.items(), strict=True
):
    for ax, row in zip(axes, rows, strict=False):
        ax.imshow(row.reshape(16, 16), cmap="gray", vmin=-0.2, vmax=1.2, interpolation="none")
        ax.set(xticks=[], yticks=[])
    axes[0].set_ylabel(name, rotation=0, ha="right", va="center")
bottom.suptitle("New discs, each reconstructed from two latents")
save_figure(figure, options.figure)
