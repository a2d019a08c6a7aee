"""`rart review`, in a real browser."""

import os
import re
import shutil
import subprocess
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright
from test_bulk import RART, read
from test_labels import stored

MARKUP = '<img src=x onerror="document.title=1"> <b>결말</b> &amp; {{x}}'
ITEMS = [
    {
        "id": "007",
        "context": {"제목": MARKUP},
        "output": MARKUP,
        "label": "PASS",
        "reason": "SECRET",
    },
    {"id": "b", "context": "two", "output": "second", "rationale": "SECRET"},
    {"id": "c", "context": "three", "output": "third"},
]


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        (pytest.fail if os.environ.get("RART_NEEDS_BROWSER") else pytest.skip)("no chromium")
    with sync_playwright() as playwright:
        flags = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=path, args=flags)


@contextmanager
def serving(folder, raters, port=0):
    """Gives each rater's link. Leaving it kills the server."""
    words = [*RART, "-C", folder.root, "review", folder.root / "in.jsonl", "--port", str(port)]
    with subprocess.Popen(
        [*words, "--rater", ",".join(raters)], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield [re.search(r"http\S+", process.stdout.readline())[0] for _ in raters]
        finally:
            process.kill()


def press(page, *keys):
    """A key, or text in quotes. Like a person, it waits for the page."""
    for key in keys:
        expect(page.locator("body")).to_have_attribute("aria-busy", "false")
        page.keyboard.insert_text(key[1:-1]) if key[0] == '"' else page.keyboard.press(key)
    expect(page.locator("body")).to_have_attribute("aria-busy", "false")


def opened(browser, link):
    page = browser.new_page()
    page.goto(link)
    press(page)
    return page


def test_three_raters_finish_by_keyboard_and_a_kill_loses_nothing(browser, folder):
    folder.rows(ITEMS, "in.jsonl")
    raters = ["a", "b", "다"]
    with serving(folder, raters) as links:
        a, b, c = pages = [opened(browser, link) for link in links]
        assert a.locator("#shown-output").text_content() == MARKUP
        assert a.locator("#shown-context").text_content() == f"제목: {MARKUP}"
        assert (a.locator("img").count(), a.title()) == (0, "rart review")
        press(a, "f", "Enter")
        expect(a.locator("#message")).to_have_text("Say why it fails.")
        press(a, '"<i>무례하다"', "Enter")
        press(b, "f", '"pfnb"', "Enter")
        c.reload()
        press(c)
        assert c.locator("[aria-pressed=true]").count() == 0
        press(c, "p")
    press(a, "t", '"obeys, but dull"', "Enter", "p")
    expect(a.locator("#message")).to_contain_text("not saved")
    folder.write("guidelines/tone.md", "New wording.")
    with serving(folder, raters, re.search(r":(\d+)/", links[0])[1]) as again:
        assert again == links
        b.reload()
        press(b)
        assert [b.locator(i).text_content() for i in ("#count", "#guideline")] == [
            "1 of 3 rated",
            "New wording.",
        ]
        press(a, "p", "p")
        press(b, "n", "p", "p", "b")
        press(c, "p", "f", '"slip"', "Enter", "b")
        expect(c.locator("#rationale")).to_have_value("slip")
        press(c, "p", "w", '"my context"', "Tab", '"my case"', "Escape", "f", '"why"', "Enter")
        press(b, "n", "n")
        for page in pages:
            expect(page.locator("#finished")).to_be_visible()

    assert (
        folder("labels", "add", folder.root / "in.ratings.jsonl", "--json").json["conflicts"] == []
    )
    rows = {row["output"]: row for row in stored(folder)}
    assert {name: [r["label"][0] for r in row["ratings"]] for name, row in rows.items()} == {
        MARKUP: ["F", "F", "P"],
        "second": ["P", "P", "P"],
        "third": ["P", "P", "P"],
        "my case": ["F"],
    }
    assert (rows[MARKUP]["id"], rows[MARKUP]["rationale"]) == ("007", "<i>무례하다")
    assert (rows["my case"]["source"], rows["second"]["ratings"][0]["note"]) == (
        "adversarial",
        "obeys, but dull",
    )
    assert rows[MARKUP]["ratings"][0]["guideline"] != rows["third"]["ratings"][0]["guideline"]


def test_a_request_needs_a_link_and_the_pages_origin_and_sees_no_answer(browser, folder):
    folder.rows(ITEMS, "in.jsonl")
    with serving(folder, ["a"]) as (link,):
        ask, home = browser.new_context().request, link.rsplit("/", 2)[0]
        keys = [item["key"] for item in ask.get(f"{link}batch").json()["items"]]
        assert not [
            key for key in keys if re.search("SECRET|PASS", ask.get(f"{link}items/{key}").text())
        ]
        for path in ("/", "/batch", f"/{'0' * 32}/batch", "/é/", "/openapi.json"):
            assert ask.get(home + path).status == 403
        url, body = f"{link}items/{keys[0]}", {"label": "PASS", "guideline": ""}
        assert ask.post(url, data=body, headers={"Origin": "http://other.test"}).status == 403
        assert ask.post(url, data=body | {"label": "FAIL", "rationale": " "}).status == 422
        assert ask.get(f"{link}review.py").status == 404
        assert "Another rart" in folder("review", folder.root / "in.jsonl", code=2).err
    assert not read(folder.root / "in.ratings.jsonl")


def test_pairs_are_drawn_from_a_run_rated_and_checked(browser, project):
    run = project("tune", "--json").tone["run_id"]
    project("meta-check", "--draw", run[:8], "--sample", 3, "--out", project.root / "in.jsonl")
    assert not [pair for pair in read(project.root / "in.jsonl") if "test" in pair["id"]]
    with serving(project, ["a"]) as (link,):
        page = opened(browser, link)
        expect(page.locator("#shown-human_reason")).to_contain_text("RATIONALE")
        press(page, "f", "b", "p", "p", "f")
    checked = project("meta-check", project.root / "in.ratings.jsonl", "--json").json
    assert (checked["n"], checked["metrics"]["accuracy"]["value"]) == (3, pytest.approx(2 / 3))
