"""The Python code in the README, the manual and the docstrings runs as it is written."""

import doctest
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import anchorpca_native as ap

ROOT = Path(__file__).parents[2]
CODE_BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PUBLIC_OBJECTS = {
    name: getattr(module, name) for module in (ap, ap.datasets) for name in module.__all__
}


@pytest.mark.parametrize(
    "page", [p for p in PAGES if CODE_BLOCK.search(p.read_text("utf-8"))], ids=lambda p: p.name
)
def test_page_code_blocks_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    exec("\n".join(CODE_BLOCK.findall(page.read_text("utf-8"))), {})
    plt.close("all")


@pytest.mark.parametrize(
    "name", [name for name, item in PUBLIC_OBJECTS.items() if ">>>" in (item.__doc__ or "")]
)
def test_docstring_example_gives_its_documented_output(name):
    example = doctest.DocTestParser().get_doctest(
        PUBLIC_OBJECTS[name].__doc__, dict(PUBLIC_OBJECTS), name, None, 0
    )
    assert doctest.DocTestRunner().run(example).failed == 0


def test_the_api_page_lists_every_public_name():
    listed = re.findall(r"::: anchorpca_native\.(\w+)", (ROOT / "docs/api.md").read_text("utf-8"))
    assert set(listed) == {*ap.__all__, "plot"} - {"__version__"}
