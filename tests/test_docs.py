"""The manual: its reference is current, and its links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest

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
