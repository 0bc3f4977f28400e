"""Checks the layering of the C++ sources and the absence of Python import cycles.

Usage: check_structure.py [ROOT_DIRECTORY]
"""

import ast
import graphlib
import re
import sys
from collections.abc import Iterator
from importlib.util import resolve_name
from pathlib import Path

# The directories of cpp/src. Each may include only itself and earlier ones.
LAYERS = ["runtime", "kernels", "linalg", "data", "moments", "methods"]
# Every other documented header declares a method. Any layer may include those in detail/.
PUBLIC_HEADER_LAYERS = {"parallel.hpp": "runtime", "moments.hpp": "moments"}
INCLUDE = re.compile(r'^\s*#\s*include\s*["<](.+?)[">]', re.MULTILINE)


def find_included_files(path: Path, cpp_directory: Path) -> Iterator[Path]:
    """Yields the project's files that `path` includes, relative to `cpp_directory`."""
    for name in INCLUDE.findall(path.read_text("utf-8")):
        for directory in (path.parent, cpp_directory / "include", cpp_directory / "src"):
            if (directory / name).is_file():
                yield (directory / name).resolve().relative_to(cpp_directory)
                break


def get_layer_index(path: Path) -> int:
    """Returns len(LAYERS) for a file outside every layer, such as a binding."""
    match path.parts:
        case ("src", layer, _, *_) if layer in LAYERS:
            return LAYERS.index(layer)
        case ("include", _, "detail", *_):
            return 0
        case ("include", *_, name):
            return LAYERS.index(PUBLIC_HEADER_LAYERS.get(name, "methods"))
    return len(LAYERS)


def find_layering_violations(cpp_directory: Path) -> Iterator[str]:
    for path in sorted(cpp_directory.rglob("*.[ch]pp")):
        source = path.relative_to(cpp_directory)
        if source.parts[0] == "src" and get_layer_index(source) == len(LAYERS):
            yield f"{source.as_posix()} is in none of the layers {LAYERS}."
        for header in find_included_files(path, cpp_directory):
            prefix = f"{source.as_posix()} includes {header.as_posix()}"
            if source.parts[0] == "include" and header.parts[0] != "include":
                yield f"{prefix}, which is not a public header."
            elif get_layer_index(header) > get_layer_index(source):
                yield f"{prefix}, which is in a later layer."


def find_imported_names(path: Path, package: str) -> Iterator[str]:
    """Yields absolute dotted names, including those of function-level and lazy imports."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"), path)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def find_import_cycles(python_directory: Path) -> Iterator[str]:
    paths = {
        ".".join(path.relative_to(python_directory).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        # An extension module has only a stub. A source file replaces the stub of the same name.
        for pattern in ("*.pyi", "*.py")
        for path in sorted(python_directory.rglob(pattern))
    }
    graph: dict[str, list[str]] = {module: [] for module in paths}
    for module, path in paths.items():
        package = ".".join(path.parent.relative_to(python_directory).parts)
        for name in find_imported_names(path, package):
            # An import also runs the enclosing packages, except those that enclose the importer.
            targets = [target for target in paths if f"{name}.".startswith(f"{target}.")]
            graph[module] += [
                target
                for target in targets
                if target != module
                and (target == max(targets, key=len) or not module.startswith(f"{target}."))
            ]
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        yield "Import cycle: " + " -> ".join(reversed(error.args[1]))


if __name__ == "__main__":
    root_directory = Path(sys.argv[1] if sys.argv[1:] else Path(__file__).parents[1]).resolve()
    violations = [
        *find_layering_violations(root_directory / "cpp"),
        *find_import_cycles(root_directory / "python"),
    ]
    sys.exit("\n".join(violations) or None)
