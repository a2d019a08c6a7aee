"""The package's shape."""

import ast
import subprocess
import sys
import tomllib
from graphlib import TopologicalSorter
from pathlib import Path

from helpers import LAYERS, ROOT, SOURCES


def test_each_folder_imports_only_from_those_above_it():
    crossings = set()
    for path in SOURCES:
        for node in ast.walk(ast.parse((ROOT / path).read_bytes())):
            if isinstance(node, ast.ImportFrom):
                assert node.level or node.module.partition(".")[0] != "rart", path
                if node.level == len(path.parts) and node.module:
                    crossings.add((path.parts[0], node.module.partition(".")[0]))
    assert ("cli", "data") in crossings
    assert not [(a, b) for a, b in crossings if LAYERS.index(b) > LAYERS.index(a)]


def imported(path):
    """The files that it imports anywhere: in a function, or only for types, too."""
    for node in ast.walk(ast.parse((ROOT / path).read_bytes())):
        if isinstance(node, ast.ImportFrom) and node.level:
            module = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for name in node.names:
                inner = module / f"{name.name}.py", module / name.name / "__init__.py"
                homes = *inner, Path(f"{module}.py"), module / "__init__.py"
                yield next(home for home in homes if home in SOURCES)


def test_no_file_is_in_a_circle_of_imports():
    graph = {path: set(imported(path)) for path in SOURCES}
    assert Path("lifecycle/approval.py") in graph[Path("cli/rubric.py")]
    # It raises an error that names the circle.
    TopologicalSorter(graph).prepare()


def test_no_test_file_is_imported():
    files = [*ROOT.glob("tests/*.py"), *ROOT.glob("benchmarks/*.py")]
    nodes = [(path.name, node) for path in files for node in ast.walk(ast.parse(path.read_bytes()))]
    found = {(name, n.module) for name, n in nodes if isinstance(n, ast.ImportFrom)}
    found |= {(name, a.name) for name, n in nodes if isinstance(n, ast.Import) for a in n.names}
    assert ("test_layout.py", "helpers") in found
    assert not [pair for pair in found if pair[1].startswith(("test_", "conftest"))]


def test_every_package_is_listed_for_the_wheel():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert set(listed) == {".".join(["rart", *path.parent.parts]) for path in SOURCES}


def test_help_loads_no_heavy_library(tmp_path):
    code = "import sys; from rart.cli.main import run; run(['--help']); print(*sys.modules)"
    out = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    ).stdout
    assert "evaluate" in out
    assert not {"dspy", "mlflow", "numpy", "pydantic", "rich"} & set(out.split())
