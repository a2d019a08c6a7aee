"""The package's shape."""

import ast
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent
LAYERS = [
    "data",
    "metrics",
    "models",
    "programs",
    "optimizers",
    "tracking",
    "reports",
    "lifecycle",
    "integrations",
    "experiments",
    "web",
    "cli",
]
SOURCES = [path.relative_to(ROOT) for layer in LAYERS for path in (ROOT / layer).rglob("*.py")]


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


def test_modules_that_moved_keep_their_paths_and_names():
    code = (
        "from rart.experiments.store import Store\n"
        "from rart.experiments.reports.tuning import tuning_report\n"
        "from rart.experiments.genai import RARTAligner\n"
        "from rart.programs.lm.pool import ModelPool\n"
        "from rart.programs.recipe import Recipe\n"
        "from rart.data.reading import Reading\n"
        "from rart.optimizers.bench import Bench\n"
        "print(Store.__module__, ModelPool.__module__, Recipe.__name__, Bench.__name__)\n"
        "import rart.programs.lm.nothing"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.split() == [
        "rart.tracking.store",
        "rart.models.pool",
        "GateSpec",
        "Evaluator",
    ]
    assert "ModuleNotFoundError" in done.stderr
