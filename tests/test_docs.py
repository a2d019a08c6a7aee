"""The manual: its reference is current, and what its pages name exists."""

import re
import runpy
from pathlib import Path

import click
import pytest

from rart.cli.main import rart

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(scope="module")
def reference():
    return runpy.run_path(str(ROOT / "docs/generate.py"))


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def test_the_reference_is_current(reference):
    stale = [page.name for page, text in reference["pages"]().items() if page.read_text() != text]
    assert not stale, "Run `python docs/generate.py`, and commit what it writes."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_each_link_leads_to_a_file_and_a_heading(page):
    broken = []
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / file if file else page
        if not target.exists():
            broken.append(file)
        elif anchor:
            titles = re.findall(r"(?m)^#+ (.*)", prose(target).lower())
            if anchor not in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]:
                broken.append(f"{file}#{anchor}")
    assert not broken


def test_the_index_lists_every_page():
    index = (ROOT / "docs/README.md").read_text()
    assert not [p.name for p in PAGES if p.name != "README.md" and f"({p.name})" not in index]


def test_the_files_that_the_developers_guide_names_exist():
    named = re.findall(r"`([a-z_]+/[a-z_/]*(?:\.py)?)`", prose(ROOT / "docs/development.md"))
    assert len(named) > 30 and not [path for path in named if not (ROOT / path).exists()]


def test_each_option_and_setting_is_described(reference):
    options = [
        f"{path} {option.opts[0]}"
        for path, command in reference["leaves"](rart, "rart")
        for option in command.params
        if isinstance(option, click.Option) and not option.help
    ]
    settings = re.findall(r"(?m)^\| (`.*?`) .*\|  \|$", (ROOT / "docs/settings.md").read_text())
    assert options + settings == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_commands_and_options_on_a_page_exist(page, reference):
    known = dict(reference["leaves"](rart, "rart"))
    lines = re.findall(r"(?m)(?:^|\$ |&& |`)rart (?:-C \S+ )?([a-z][^`#|&\n]*)", page.read_text())
    unknown = []
    for first, *rest in map(str.split, lines):
        # A sentence may begin with "rart", or name a group of commands.
        group = rart.commands.get(first)
        path = " ".join(["rart", first, *rest[: isinstance(group, click.Group)]])
        if group and rest and rest[0] != "--help":
            flags = known[path].params if path in known else ()
            flags = {"--help", *(flag for p in flags for flag in (*p.opts, *p.secondary_opts))}
            unknown += [path] * (path not in known)
            unknown += [f"{path} {w}" for w in rest if w.startswith("--") and w not in flags]
    assert not unknown


def test_each_python_name_that_a_page_imports_is_in_the_reference():
    listed = (ROOT / "docs/api.md").read_text()
    text = "".join(page.read_text() for page in PAGES)
    imports = re.findall(r"(?m)^from (rart\S*) import ([\w, ]+)", text)
    assert len(imports) > 5
    for module, names in imports:
        section = listed.partition(f"\n## `{module}`")[2].partition("\n## ")[0]
        assert all(f"### `{name.strip()}`" in section for name in names.split(",")), (module, names)
