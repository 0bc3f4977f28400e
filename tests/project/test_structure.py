"""The script that checks the C++ layering and the Python imports, on small source trees."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / ".ci" / "check_structure.py"
VALID_TREE = {
    "cpp/include/anchorpca/detail/types.hpp": "#include <vector>",
    "cpp/include/anchorpca/pca.hpp": '#include "anchorpca/detail/types.hpp"',
    "cpp/src/kernels/product.hpp": '#include "anchorpca/detail/types.hpp"',
    "cpp/src/linalg/cholesky.hpp": '#include "kernels/product.hpp"',
    "cpp/bindings/convert.hpp": '#include "linalg/cholesky.hpp"',
    "python/package/__init__.py": "from .first import value",
    "python/package/first.py": "import sys\nfrom . import second\nvalue = 1",
    "python/package/second.py": "from . import extension",
    "python/package/extension.pyi": "",
    "python/package/nested/__init__.py": "from .. import first",
    "python/package/nested/third.py": "",
}


def run_check(root_directory, files):
    for name, text in files.items():
        (root_directory / name).parent.mkdir(parents=True, exist_ok=True)
        (root_directory / name).write_text(text)
    command = [sys.executable, SCRIPT, root_directory]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def test_valid_tree_passes(tmp_path):
    result = run_check(tmp_path, VALID_TREE)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("cpp/src/kernels/pack.cpp", '#include "linalg/cholesky.hpp"', "later layer"),
        ("cpp/src/kernels/pack.cpp", '#include "../linalg/cholesky.hpp"', "later layer"),
        ("cpp/src/kernels/pack.cpp", "#include <anchorpca/pca.hpp>", "later layer"),
        ("cpp/src/methods/pca.cpp", '#include "../../bindings/convert.hpp"', "later layer"),
        ("cpp/src/other/pack.cpp", "", "none of the layers"),
        ("cpp/include/anchorpca/pca.hpp", '#include "kernels/product.hpp"', "not a public header"),
        ("python/package/second.py", "import package.first", "Import cycle"),
        ("python/package/second.py", "lazy from .first import value", "Import cycle"),
        ("python/package/second.py", "def run():\n    from . import first", "Import cycle"),
        ("python/package/second.py", "from . import value", "Import cycle"),
        ("python/package/second.py", "from .nested import third", "Import cycle"),
    ],
)
def test_violation_fails_the_check(tmp_path, name, text, message):
    result = run_check(tmp_path, VALID_TREE | {name: text})
    assert result.returncode == 1
    assert message in result.stderr
