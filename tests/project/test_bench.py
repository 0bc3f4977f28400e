"""The benchmark commands run and report consistent results. No test depends on a timing."""

import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run_python(*arguments):
    # In a subprocess, since importing `bench` changes the environment.
    command = [sys.executable, "-X", "utf8", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, encoding="utf-8", check=False)


def test_ratios_are_written_with_the_machine_description(tmp_path):
    json_path, chart_path = tmp_path / "ratios.json", tmp_path / "ratios.svg"
    options = ["--rounds", 1, "--baseline", "NumPy", "--json", json_path, "--chart", chart_path]
    result = run_python("-m", "bench.ratios", "5x500x10/inf", *options)
    assert "| anchor/5x500x10/inf | NumPy" in result.stdout, result.stderr
    written = json.loads(json_path.read_text())
    (row,) = written["results"]
    assert row["ratio"] == row["baseline_seconds"] / row["our_seconds"]
    assert result.returncode == 0
    assert set(written["machine"]) >= {"processor", "library", "BLAS"}
    assert "anchor/5x500x10/inf" in chart_path.read_text(encoding="utf-8")


def test_sweep_baselines_compute_the_same_results(tmp_path):
    json_path = tmp_path / "sweep.json"
    filters = ["^tiny/", "^tiny-.*/anchor", "^wide/anchor-(inf|finite)"]
    result = run_python("-m", "bench.sweep", *filters, "--rounds", 1, "--json", json_path)
    assert json_path.exists(), result.stderr
    results = json.loads(json_path.read_text())["results"]
    differences = [row["difference"] for row in results if row["difference"] is not None]
    assert len(differences) > 30
    assert max(differences) < 1e-6


def test_result_mismatch_fails_regardless_of_speed():
    script = """
from bench.case import Baseline, Case, make_relative_difference
from bench.timing import TimingBudget, compare_with_baselines
case = Case("sum", lambda: [1, 2], max, [Baseline("exact", [sum], make_relative_difference())])
(row,) = compare_with_baselines(case, TimingBudget(1, 0, 1))
print(row.has_mismatch, f"{row.difference:.0e}")
"""
    assert run_python("-c", script).stdout == "True 3e-01\n"


def test_filter_that_matches_nothing_is_an_error():
    result = run_python("-m", "bench.memory", "no-such-case")
    assert result.returncode == 2
    assert "no case matches 'no-such-case'" in result.stderr


def test_dense_baselines_agree_in_both_dtypes(tmp_path):
    json_path = tmp_path / "dense.json"
    result = run_python(
        "-m",
        "bench.ratios",
        "^dense/6x1000x128/.*/(anchor|transform)",
        "--rounds",
        1,
        "--json",
        json_path,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    results = json.loads(json_path.read_text())["results"]
    assert len(results) == 5
    assert all(row["gemm_fraction"] > 0 for row in results)


def test_scaling_model_list_schedules_the_tasks():
    script = """
from bench import scaling
print(scaling.compute_makespan([3, 1, 1, 4], 2))
scaling.main()
"""
    result = run_python("-c", script, "pca/6x1000x128", "--threads", 16, "--rounds", 1)
    assert result.stdout.startswith("6.0\n"), result.stderr
    assert "Modelled speed-up" in result.stdout
