"""The examples on a data directory print the figures of docs/results.md, for part of each table."""

import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def run_example(monkeypatch, capsys):
    monkeypatch.syspath_prepend(ROOT / "examples")

    def capture_rows(name, *arguments):
        monkeypatch.setattr(sys, "argv", [f"{name}.py", *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
        lines = capsys.readouterr().out.splitlines()
        return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]

    return capture_rows


def test_classification_example_gives_the_accuracy_of_the_paper(run_example, data_directory):
    options = ["--components", 15, "--alphas", 1000, 100, "--methods", "Anchor PCA"]
    rows = run_example("gas_classification", data_directory, *options)
    neighbours, regression = (row[1:] for row in rows if row[:1] == ["Anchor PCA"])
    assert float(neighbours[-1]) == pytest.approx(69.8, abs=0.1)
    assert regression[-2] == "100"
    assert float(regression[-1]) == pytest.approx(75.56, abs=0.1)


def test_held_out_example_gives_the_documented_scores(run_example, data_directory):
    options = ["--studies", "Gas, each batch", "--methods", "Pooled", "Soft"]
    rows = run_example("held_out_variance", data_directory, *options)
    assert ["Gas, each batch", "74.59", "79.40"] in rows


def test_missing_data_file_is_named(run_example, tmp_path):
    with pytest.raises(SystemExit, match=r"cell_lines\.npz does not exist"):
        run_example("held_out_variance", tmp_path, "--studies", "Cell lines")
