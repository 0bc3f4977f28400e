"""Every example runs from its command line, draws its figure and prints the expected results."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pytest

from anchorpca_native import reference as ref
from gas_files import format_batch_file

matplotlib.use("agg")

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)

    def capture_output(name, *arguments):
        monkeypatch.setattr(sys, "argv", [f"{name}.py", *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        if name != "quickstart":
            assert "</svg>" in Path("figures", f"{name}.svg").read_text(encoding="utf-8")
        return capsys.readouterr().out

    return capture_output


@pytest.fixture(scope="module")
def gas_directory(gas, tmp_path_factory):
    return write_gas_files(gas, tmp_path_factory.mktemp("gas"))


def write_gas_files(gas, directory, row_step=1):
    for batch in range(1, 11):
        rows = np.flatnonzero(gas["batch"] == batch)[::row_step]
        (directory / f"batch{batch}.dat").write_text(
            format_batch_file(gas["X"][rows], gas["gas"][rows])
        )
    return directory


def parse_row_numbers(output, prefix):
    """The numbers after `prefix`, in the first table row that begins with it."""
    row = re.search(rf"^(?:\| )?{prefix} (.*)$", output, re.MULTILINE)[1]
    return [float(number) for number in re.findall(r"\d+\.?\d*", row)]


def test_quickstart_anchor_pca_explains_less_training_and_more_test_variance(run_example):
    output = run_example("quickstart")
    pooled, anchor = (
        parse_row_numbers(output, "Pooled PCA"),
        parse_row_numbers(output, "Anchor PCA"),
    )
    assert anchor[0] < pooled[0]
    assert anchor[1] > pooled[1] + 1
    assert "finds 4 directions" in output


def test_gas_example_gives_the_published_table(run_example, gas_directory):
    output = run_example("gas_sensor_drift", "--data-home", gas_directory)
    assert "Row 9871 holds 93% of the variance of batch 9" in output
    assert parse_row_numbers(output, "Pooled PCA")[:3] == [98.13, 75.51, 36.99]
    assert parse_row_numbers(output, "Anchor PCA, λ = 1")[:3] == [95.75, 80.59, 48.91]
    assert parse_row_numbers(output, "Anchor PCA, λ = ∞")[:3] == [92.80, 87.32, 70.35]


def test_gas_example_names_missing_files(run_example, tmp_path):
    (tmp_path / "batch1.dat").touch()
    with pytest.raises(SystemExit, match=r"but not batch2\.dat"):
        run_example("gas_sensor_drift", "--data-home", tmp_path)


def test_rolling_splits_agree_with_the_reference(run_example, gas_directory, gas):
    output = run_example("gas_rolling_splits", "--data-home", gas_directory)
    batches = ref.split_domains(gas["X"], gas["batch"])
    reports = [
        ref.evaluate(ref.anchor_pca(batches[:last], 10, scale=True), batches[last:])
        for last in range(3, 10)
    ]
    expected = np.mean([100 * report.explained_variance_ratio.mean() for report in reports])
    assert parse_row_numbers(output, "Anchor PCA, λ = ∞")[1] == round(expected, 1)


def test_motivating_example_gives_the_published_path(run_example):
    output = run_example("motivating_example")
    assert parse_row_numbers(output, "Pooled PCA")[:2] == [93.3, 243.3]
    assert parse_row_numbers(output, "Worst-case PCA")[2:] == pytest.approx([6.1, 9.79], abs=0.05)
    assert parse_row_numbers(output, "Anchor PCA, λ = 25") == [98.5, 163.4, 9.79, 371.83]
    assert parse_row_numbers(output, "Anchor PCA, λ = ∞") == [113.8, 172.5, 371.83]


def test_first_block_is_recovered_from_many_rows(run_example):
    output = run_example("recovery_simulation", "--draws", 3)
    *_, rate, error = parse_row_numbers(output, r"hard, mixture +\| +First block")
    assert rate == 1
    assert error < 0.08


def test_calibration_shows_where_chi_squared_fails(run_example):
    output = run_example("invariance_calibration", "--draws", 3)
    *_, bootstrap, chi_squared, _ = parse_row_numbers(output, "p = 64, n = 500")
    assert bootstrap < 50 < chi_squared
    assert parse_row_numbers(output, "p = 32, n = 500")[-1] == 100


def test_sir_lowers_and_pca_raises_the_regression_error(run_example):
    output = run_example("sliced_regression", "--draws", 2)
    assert (
        parse_row_numbers(output, "SIR")
        < parse_row_numbers(output, "All ten features")
        < parse_row_numbers(output, "PCA")
    )
    assert (
        parse_row_numbers(output, "SIR, ridge 0.1")[-1]
        < parse_row_numbers(output, "SIR, ridge 0")[-1]
    )


def test_cross_validated_pcr_has_lower_error_than_least_squares(run_example):
    output = run_example("principal_component_regression")
    assert parse_row_numbers(output, "PCA, alternating solver") == parse_row_numbers(
        output, "Eckart–Young minimum"
    )
    chosen = parse_row_numbers(output, "PCR, minimum cross-validated error")
    assert chosen[1] < parse_row_numbers(output, "Least squares")[1]


def test_denoising_error_decreases_from_pca_to_aca_to_stacked_aca(run_example):
    output = run_example("additive_denoising")
    assert parse_row_numbers(output, "Surface, ACA")[1] < 0.04
    assert (
        parse_row_numbers(output, "Discs, Stacked ACA")[1]
        < parse_row_numbers(output, "Discs, ACA")[1] / 2
        < 0.115
    )


def test_single_cell_anchor_pca_separates_cell_types_better_than_pooled_pca(run_example):
    output = run_example("single_cell")
    pooled, anchor = (parse_row_numbers(output, name) for name in ("Pooled PCA", "Anchor PCA"))
    assert anchor[0] > pooled[0] + 0.2


def test_imputing_and_trimming_help_on_a_sample_of_the_gas_data(run_example, gas, tmp_path):
    output = run_example("imperfect_data", "--data-home", write_gas_files(gas, tmp_path, 6))
    with_column_means, with_imputer = parse_row_numbers(output, "10%")
    assert with_imputer > with_column_means + 0.1
    plain, trimmed = parse_row_numbers(output, "15%")
    assert trimmed > plain + 10
