"""The package's shape, and the docs' hold on it."""

import ast
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import click
import pytest

from rart.cli.main import rart
from rart.data.rules import Rule
from rart.data.scorecard import Dimension, ScorecardSettings
from rart.data.settings import GateSettings, ModelSettings, MonitorSettings, TuneSettings

ROOT = Path(__file__).parent.parent
LAYERS = ["data", "metrics", "programs", "optimizers", "experiments", "lifecycle", "web", "cli"]
SOURCES = [path.relative_to(ROOT) for layer in LAYERS for path in (ROOT / layer).rglob("*.py")]


def test_each_folder_imports_only_from_those_above_it():
    crossings = set()
    for path in SOURCES:
        for node in ast.walk(ast.parse((ROOT / path).read_bytes())):
            if isinstance(node, ast.ImportFrom):
                assert node.level or node.module.partition(".")[0] != "rart", path
                if node.level == len(path.parts):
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


def commands(group=rart, prefix="rart"):
    for name, command in group.commands.items():
        if isinstance(command, click.Group):
            yield from commands(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}", command


@pytest.mark.parametrize(("name", "command"), list(commands()), ids=dict(commands()))
def test_the_docs_have_each_command_with_each_flag(name, command):
    lines = (ROOT / "docs/commands.md").read_text().split("\n")
    (line,) = [line for line in lines if line.startswith(f"| `{name}")]
    line = line.replace("LABELS`", "--pass --fail --skip ROWS`").replace(
        "ROWS`", "--map --encoding --sheet"
    )
    flags = {flag for option in command.params for flag in option.opts if flag.startswith("--")}
    assert not [flag for flag in flags - {"--json"} if flag not in line]


def test_the_docs_have_each_setting():
    text = (ROOT / "docs/settings.md").read_text()
    keys = [
        key
        for table in (
            ModelSettings,
            TuneSettings,
            GateSettings,
            Rule,
            MonitorSettings,
            ScorecardSettings,
            Dimension,
        )
        for key in table.model_fields
    ]
    assert not [key for key in keys if f"`{key}`" not in text]


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *(ROOT / "docs").glob("*.md")], ids=lambda p: p.name
)
def test_each_link_in_the_docs_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
