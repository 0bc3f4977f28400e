"""Predict the protein content of corn from the spectra of an instrument that was not calibrated.

Three near-infrared spectrometers measured the same 80 samples. The data are distributed by
Eigenvector Research as corn.mat, at https://eigenvector.com/resources/data-sets/.
"""

import sys

import numpy as np
import scipy.io
import sklearn
from _shared import create_figure, parse_options, print_table, save_figure
from sklearn.metrics import root_mean_squared_error
from sklearn.pipeline import make_pipeline

import anchorpca_native as ap

INSTRUMENTS, PROTEIN_COLUMN, FOLD_COUNT = ["m5", "mp5", "mp6"], 2, 5
WAVELENGTHS = np.arange(1100, 2500, 2)

options = parse_options(__doc__, data_file="corn.mat")
try:
    variables = scipy.io.loadmat(str(options.data_file))
    spectra = [variables[f"{name}spec"]["data"][0, 0] for name in INSTRUMENTS]
    protein = variables["propvals"]["data"][0, 0][:, PROTEIN_COLUMN]
except (OSError, ValueError, KeyError, scipy.io.matlab.MatReadError) as error:
    sys.exit(f"Cannot read the corn data from {options.data_file}: {error}")
X, y = np.vstack(spectra), np.tile(protein, len(INSTRUMENTS))
instrument = np.repeat(INSTRUMENTS, len(protein))
sample = np.tile(np.arange(len(protein)), len(INSTRUMENTS))


def predict_held_out_rows(is_new, is_held_out):
    """Calibrate without the new instrument and without the held-out samples."""
    train, test, register = ~is_new & ~is_held_out, is_new & is_held_out, is_new & ~is_held_out
    plain = ap.PCRCV(30).fit(X[train], y[train], groups=sample[train])

    pipeline = make_pipeline(ap.DomainCenterer(unseen="estimate"), ap.PCRCV(30))
    pipeline.fit(X[train], y[train], domains=instrument[train], groups=sample[train])
    estimated = pipeline.predict(X[test], domains=instrument[test])
    # The new instrument's offset needs spectra, but no protein values.
    pipeline[0].partial_fit(X[register], domains=instrument[register])
    return plain.predict(X[test]), estimated, pipeline.predict(X[test], domains=instrument[test])


methods = ["No centring", "Mean of the 16 predicted rows", "Mean of 64 registered rows"]
predictions = np.empty((len(methods), len(y)))
with sklearn.config_context(enable_metadata_routing=True):
    for name in INSTRUMENTS:
        for fold in range(FOLD_COUNT):
            is_new, is_held_out = instrument == name, sample % FOLD_COUNT == fold
            predictions[:, is_new & is_held_out] = predict_held_out_rows(is_new, is_held_out)

row_masks = {name: instrument == name for name in INSTRUMENTS}
print_table(
    "RMSE of the protein content in percent, with the instrument and the samples held out",
    ["Offset of the new instrument", *INSTRUMENTS, "All"],
    [
        [
            method,
            *(
                f"{root_mean_squared_error(y[rows], values[rows]):.3f}"
                for rows in row_masks.values()
            ),
            f"{root_mean_squared_error(y, values):.3f}",
        ]
        for method, values in zip(methods, predictions, strict=True)
    ],
)

figure, (offset_ax, *prediction_axes) = create_figure(1, 3)
centerer = ap.DomainCenterer().fit(X, domains=instrument)
offset_ax.plot(WAVELENGTHS, (centerer.domain_means_ - centerer.mean_).T, label=INSTRUMENTS)
offset_ax.set(title="Instrument offsets", xlabel="Wavelength (nm)", ylabel="Absorbance")
offset_ax.legend()
prediction_axes[1].sharey(prediction_axes[0])
titles = ["Without centring", "With DomainCenterer"]
for ax, title, values in zip(prediction_axes, titles, predictions[[0, 2]], strict=True):
    for (name, rows), marker in zip(row_masks.items(), "osD", strict=True):
        ax.plot(y[rows], values[rows], marker, markersize=3, alpha=0.7, label=name)
    ax.axline((y.mean(), y.mean()), slope=1, color="0.4", linestyle="--", linewidth=1)
    ax.set_title(f"{title}: RMSE {root_mean_squared_error(y, values):.2f}")
    ax.set(xlabel="Measured protein (%)", ylabel="Predicted protein (%)")
prediction_axes[1].legend(title="Unseen instrument", loc="upper left")
save_figure(figure, options.figure)
