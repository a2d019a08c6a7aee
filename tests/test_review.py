"""`rart review`, in a real browser."""

import json
import queue
import re
import shlex
import subprocess
import threading
from contextlib import contextmanager

import pytest
import uvicorn
from fastapi.testclient import TestClient
from helpers import RART, configure, read, stored
from hypothesis import example, given, reject, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

from rart.cli.main import run
from rart.data.errors import InputError
from rart.data.project import Project
from rart.data.readers.read_options import ReadOptions
from rart.data.scales import Scale
from rart.lifecycle.monitor.drift import Week
from rart.web.review import owner_token, private_links
from rart.web.review_layout import laid_out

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
PHONE = {"viewport": {"width": 375, "height": 667}, "has_touch": True, "is_mobile": True}
FAULTS = []
expect.set_options(timeout=20_000)


@pytest.fixture
def browser(chromium):
    yield chromium
    for context in chromium.contexts:
        context.close()
    faults, FAULTS[:] = list(FAULTS), []
    assert not faults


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


@contextmanager
def hosting(folder, *words, raters="a", port=0):
    """The same command in a thread, which starts sooner. The last link is the owner's."""
    started = queue.Queue()

    def serve(app, listener):
        server = uvicorn.Server(uvicorn.Config(app, log_level="error", ws="none"))
        started.put((server, listener.getsockname()[1]))
        with listener:
            server.run([listener])

    words = ["review", folder.root / "in.jsonl", "--rater", ",".join(raters), *words]
    words = list(map(str, ["-C", folder.root, *words, "--port", port]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("rart.web.guards.run_server", serve)
        thread = threading.Thread(target=lambda: started.put((None, run(words))))
        thread.start()
        server, port = started.get()
    assert server, f"exit code {port}"
    project, out = Project.open(folder.root), folder.root / "in.ratings.jsonl"
    tokens = [*private_links(project, out, raters), owner_token(project, out)]
    try:
        yield [f"http://127.0.0.1:{port}/{token}/" for token in tokens]
    finally:
        server.should_exit = True
        thread.join()


def press(page, *keys):
    """A key, or text in quotes. Like a person, it waits for the page."""
    for key in (*keys, None):
        page.locator("body[aria-busy=false]").wait_for()
        if key:
            page.keyboard.insert_text(key[1:-1]) if key[0] == '"' else page.keyboard.press(key)


def opened(browser, link, hurried=True, **device):
    page = browser.new_page(**device)
    if hurried:
        page.add_init_script("{ const s = setTimeout; setTimeout = (f, ms) => s(f, ms / 8); }")
    page.on("pageerror", FAULTS.append)
    page.goto(link)
    press(page)
    return page


def reload(page):
    page.reload()
    press(page)


def lines(folder, *names):
    rows = read(folder.root / "in.ratings.jsonl")
    return [tuple(row.get(name) for name in names) for row in rows]


def rate(browser, link, *answers):
    """Answers through the routes, each a label and perhaps a rationale."""
    ask = browser.new_context().request
    for item, answer in zip(ask.get(f"{link}batch").json()["items"], answers, strict=False):
        label, _, why = answer.partition(" ")
        body = {"label": label, "rationale": why, "guideline": ""}
        assert ask.post(f"{link}items/{item['key']}", data=body).ok


def port_of(link):
    return re.search(r":(\d+)/", link)[1]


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
    press(a, "t", '"obeys, but dull"', "Escape", "p")
    expect(a.locator("#message")).to_contain_text("not saved")
    folder.write("guidelines/tone.md", "New wording.")
    with hosting(folder, raters=raters, port=port_of(links[0])) as again:
        assert again[:3] == links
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
        press(
            c,
            "p",
            "Enter",
            "w",
            '"my context"',
            "Tab",
            '"my case"',
            "Escape",
            "f",
            '"why"',
            "Enter",
        )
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
    with hosting(folder) as (link, _):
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
    with hosting(project) as (link, _):
        page = opened(browser, link)
        expect(page.locator("#shown-human_reason")).to_contain_text("RATIONALE")
        press(page, "f", "b", "p", "p", "f")
    checked = project("meta-check", project.root / "in.ratings.jsonl", "--json").json
    assert (checked["n"], checked["metrics"]["accuracy"]["value"]) == (3, pytest.approx(2 / 3))


def test_a_stopped_server_is_in_sight_and_the_answer_is_sent_after_a_reload(browser, folder):
    folder.rows([{"id": "long", "output": "line\n" * 200}, *ITEMS], "in.jsonl")
    with hosting(folder) as (link, _):
        page = opened(browser, link, **PHONE)
    press(page, "f", '"결말을 말한다"', "Enter")
    expect(page.locator("#state")).to_have_text("Not saved")
    assert page.evaluate("scrollY") > 1000
    for part in ("#state", "#message"):
        expect(page.locator(part)).to_be_in_viewport(ratio=1)
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto("about:blank")
    with hosting(folder, port=port_of(link)):
        page.goto(link)
        expect(page.locator("#state")).to_have_text("Saved")
        expect(page.locator("#position")).to_have_text("Item 2")
        press(page)
    press(page, "p")
    expect(page.locator("#state")).to_have_text("Not saved")
    with hosting(folder, port=port_of(link)):
        expect(page.locator("#count")).to_have_text("2 of 4 rated")
        expect(page.locator("#message")).to_be_hidden()
    assert lines(folder, "id", "label", "rationale") == [
        ("long", "FAIL", "결말을 말한다"),
        ("007", "PASS", ""),
    ]


def test_a_save_that_hangs_times_out_and_a_proxys_page_is_no_success(browser, folder):
    folder.rows(ITEMS, "in.jsonl")
    with hosting(folder) as (link, _):
        page, held = opened(browser, link, hurried=False), []
        page.evaluate(
            """() => { const real = AbortSignal.timeout; window.timer = new AbortController();
            AbortSignal.timeout = (ms) => (AbortSignal.timeout = real, timer.ms = ms, timer.signal);
            }"""
        )
        page.route("**/items/*", lambda route: held.append(route), times=1)
        page.keyboard.press("p")
        expect(page.locator("#state")).to_have_text("Saving…")
        page.route("**/items/*", lambda route: route.fulfill(body="<h1>Sign in</h1>"), times=1)
        assert page.evaluate("timer.ms") == 8000
        page.evaluate("timer.abort(new DOMException('', 'TimeoutError'))")
        expect(page.locator("#message")).to_contain_text("does not answer")
        page.evaluate("dispatchEvent(new Event('online'))")
        expect(page.locator("#message")).to_contain_text("cannot be reached")
        expect(page.locator("#state")).to_have_text("Saved")
    assert lines(folder, "id", "label") == [("007", "PASS")]


def test_a_double_click_or_typing_on_answers_no_other_item(browser, folder):
    folder.rows(ITEMS, "in.jsonl")
    with hosting(folder) as (link, _):
        page = opened(browser, link, hurried=False)
        press(page, "n")
        page.locator("#FAIL").dblclick()
        page.keyboard.type("plain rude")
        expect(page.locator("#rationale")).to_have_value("plain rude")
        press(page, "Enter", "b", "b")
        # The second click lands on the next item's PASS, however late it comes.
        page.locator("#PASS").click()
        expect(page.locator("#position")).to_have_text("Item 2")
        press(page)
        page.locator("#PASS").hover()
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)
        press(page, "n", "t", '"first"', "Enter")
        page.keyboard.type("people pass")
        expect(page.locator("#note")).to_have_value("first\npeople pass")
        press(page, "Escape", "b")
        # With the clock stopped, the keys follow each other at once on a machine of any speed.
        page.clock.install(time=0)
        page.clock.pause_at(1000)
        press(page, "f")
        page.keyboard.press("Enter")
        expect(page.locator("#position")).to_have_text("Item 3")
        for letter in "people pass":
            page.clock.run_for(250)
            page.keyboard.press(letter)
        page.clock.run_for(1000)
        press(page)
        expect(page.locator("#count")).to_have_text("2 of 3 rated")
    assert lines(folder, "id", "label") == [("b", "FAIL"), ("007", "PASS"), ("b", "FAIL")]


def test_the_ratings_file_may_be_replaced_while_serving(browser, folder):
    folder.rows(ITEMS, "in.jsonl")
    path = folder.root / "in.ratings.jsonl"
    with hosting(folder) as (link, _):
        page = opened(browser, link)
        press(page, "f", '"tpyo"', "Enter")
        folder.write("new", earlier := path.read_text().replace("tpyo", "typo")).replace(path)
        press(page, "p")
        assert lines(folder, "id", "rationale") == [("007", "typo"), ("b", "")]
        folder.write("new", f"<<<<<<< HEAD\n{earlier}").replace(path)
        press(page, "p")
        expect(page.locator("#state")).to_have_text("Not saved")
        expect(page.locator("#message")).to_contain_text("ratings file")
        folder.write("new", earlier).replace(path)
        expect(page.locator("#state")).to_have_text("Saved")
        press(page, "n")
        expect(page.locator("#position")).to_have_text("Item 2")
    assert lines(folder, "id") == [("007",), ("c",)]
    assert [row["id"] for row in read(folder.root / "in.ratings.removed.jsonl")] == ["b"]


def test_the_labels_map_reads_the_batch_and_not_the_raters_answers(browser, folder):
    configure(folder, '[labels.map]\nlabel = "old"\nrationale = "why"\noutput = "summary"\n')
    folder.rows([{"id": "a", "summary": "text", "old": "PASS", "why": "stale"}], "in.jsonl")
    with hosting(folder) as (link, _):
        press(opened(browser, link), "f", '"fresh"', "Enter")
    folder("labels", "add", folder.root / "in.ratings.jsonl")
    (row,) = stored(folder)
    assert (row["output"], row["label"], row["rationale"]) == ("text", "FAIL", "fresh")


def test_a_batch_begun_before_the_map_was_set_keeps_its_answers(browser, folder):
    folder.rows([{"id": "a", "output": "text", "summary": "other"}], "in.jsonl")
    with hosting(folder) as (link, _):
        rate(browser, link, "PASS")
    configure(folder, '[labels.map]\noutput = "summary"\n')
    with hosting(folder) as (link, _):
        expect(opened(browser, link).locator("#finished")).to_be_visible()


def test_edits_to_a_note_or_a_hard_case_are_kept_with_their_criterion(browser, folder):
    folder.write("guidelines/cost.md", "Judge the cost.")
    folder.rows([ITEMS[1] | {"criterion": "tone"}, ITEMS[2] | {"criterion": "cost"}], "in.jsonl")
    with hosting(folder) as (link, _):
        page = opened(browser, link)
        press(page, "t", '"no answer yet"', "Escape", "n")
        reload(page)
        press(page, "b")
        expect(page.locator("#note")).to_have_value("no answer yet")
        expect(page.locator("#state")).to_have_text("Draft")
        press(page, "p", "b", "t", "End", '", now edited"')
        expect(page.locator("#state")).to_have_text("Saved")
        assert lines(folder, "note")[-1] == ("no answer yet, now edited",)

        press(page, "Escape", "w", "Tab", '"my case"', "Escape", "f", "Escape", "n", "n")
        reload(page)
        expect(page.locator("#state")).to_have_text("1 unsent")
        press(page, "w")
        expect(page.locator("#own-criterion")).to_have_value("tone")
        expect(page.locator("#own-output")).to_have_value("my case")
        press(page, "Escape", "f", '"why"', "Enter", "l")
        page.get_by_role("button", name="my case").click()
        press(page, "Escape", "t", '"second thought"', "Escape", "n")
    assert lines(folder, "criterion", "output", "rationale", "note", "source")[2:] == [
        ("tone", "my case", "why", "", "adversarial"),
        ("tone", "my case", "why", "second thought", "adversarial"),
    ]


def test_a_second_device_asks_before_it_replaces_an_answer(browser, folder):
    folder.rows(ITEMS, "in.jsonl")
    with hosting(folder) as (link, _):
        phone = opened(browser, link, **PHONE)
        rate(browser, link, "FAIL from the laptop")
        phone.locator("#PASS").tap()
        expect(phone.locator("#stuck")).to_contain_text("from the laptop")
        expect(phone.locator("#state")).to_have_text("Not saved")
        phone.get_by_text("Keep that answer").tap()
        expect(phone.locator("#rationale")).to_have_value("from the laptop")
        press(phone)
        rate(browser, link, "FAIL again")
        press(phone, "p", "Enter")
        assert lines(folder, "label") == [("FAIL",), ("FAIL",)]
        phone.get_by_text("Save this one instead").tap()
        expect(phone.locator("#state")).to_have_text("Saved")
    assert lines(folder, "label")[-1] == ("PASS",)


def test_errors_are_sentences(browser, folder):
    folder.rows(ITEMS, "in.jsonl")
    with hosting(folder) as (link, _):
        page = opened(browser, link)
        (folder.root / "guidelines/tone.md").write_text("")
        press(page, "n")
        expect(page.locator("#message")).to_contain_text("Tell the project's owner.")
        for address in (link[:-2] + "/", f"{link}nothing", f"{link}no/such/page", f"{link}batch"):
            assert not page.goto(address).ok
            expect(page.locator("h1")).to_have_text("This page cannot be shown")
            assert "{" not in page.locator("body").inner_text()


def test_chats_passages_code_and_numbers_are_shown_as_they_are_on_a_phone(browser, folder):
    arguments = {"n": 12345678901234567890, "city": "서울 😀", "path": "\\uac00\u202e"}
    call = {"id": "k1", "function": {"name": "book", "arguments": json.dumps(arguments)}}
    table = f"|{' heading |' * 9}\n|{'---|' * 9}\n|{' 1,200.50 |' * 9}\n"
    chat = [
        {"role": "user", "content": MARKUP},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "k1", "content": '{"error": "full"}'},
        {"role": "assistant", "content": f"{table}Run:\n```html\n  {MARKUP}\n```\n{'x' * 300}"},
    ]
    order = {"number": 9007199254740993, "stars": 3.0, "2": None, "1": False}
    row = {"order": order, "passages": ["one", MARKUP], "messages": chat, "hint": "SECRET"}
    configure(folder, '[criteria.tone]\ninputs = ["order", "passages", "messages"]\n')
    folder.write("guidelines/tone.md", f"{MARKUP} ![x](y)\n\n" + "- A rule.\n" * 40 + "- Last.")
    folder.rows([row], "in.jsonl")
    with hosting(folder) as (link, _):
        page = opened(browser, link, **PHONE)
        assert page.locator("#shown-order dl > div").all_inner_texts() == [
            "number: 9007199254740993",
            "stars: 3.0",
            "2: null",
            "1: false",
        ]
        assert page.locator("#shown-passages li").all_inner_texts() == ["one", MARKUP]
        assert page.locator(".turn > .role").all_inner_texts() == [turn["role"] for turn in chat]
        assert page.locator(".turn pre code").all_text_contents() == [
            r'{"n": 12345678901234567890, "city": "서울 😀", "path": "\\uac00\u202e"}',
            '{"error": "full"}',
            f"  {MARKUP}",
        ]
        expect(page.locator("#guideline p")).to_have_text(f"{MARKUP} ![x](y)")
        assert (page.locator("img, main b").count(), "SECRET" in page.content()) == (0, False)
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        assert page.locator("aside").evaluate("e => e.scrollHeight <= e.clientHeight")
        for wide in (page.locator(".turn table"), page.locator(".turn pre").last):
            assert wide.evaluate("e => e.scrollWidth > e.clientWidth && e.clientHeight < 90")
        press(page, "f", '"it was full"')
        expect(page.get_by_text("Your answer on tone")).to_be_in_viewport()
        press(page, "Enter")
    folder("labels", "add", folder.root / "in.ratings.jsonl")
    (added,) = stored(folder)
    inputs = Project.open(folder.root).shape("tone").inputs
    assert inputs.join(added["context"], added["output"]) | {"hint": added["hint"]} == row


def test_grades_need_a_rationale_below_the_top(browser, folder):
    configure(folder, '[criteria.tone]\nscale = ["Rude", "Curt", "Kind"]\n')
    folder.rows(ITEMS[1:], "in.jsonl")
    with hosting(folder) as (link, _):
        page = opened(browser, link)
        press(page, "3", "2", "Enter")
        expect(page.locator("#message")).to_have_text("Say why.")
        press(page, '"too short"', "Enter")
        key = page.request.get(f"{link}batch").json()["items"][0]["key"]
        refused = page.request.post(f"{link}items/{key}", data={"label": "PASS", "guideline": ""})
        assert refused.json() == {"detail": "The answer must be Rude or Curt or Kind."}
    folder("labels", "add", folder.root / "in.ratings.jsonl")
    assert [(r["label"], r["rationale"]) for r in stored(folder)] == [
        ("Kind", ""),
        ("Curt", "too short"),
    ]


def test_pairs_are_shuffled_for_each_rater_and_item_and_stored_unshuffled(browser, folder):
    configure(folder, '[criteria.tone]\nscale = "pairwise"\n')
    pairs = [{"id": n, "output_a": f"worse {n}", "output_b": f"better {n}"} for n in range(20)]
    folder.rows(pairs, "in.jsonl")
    with hosting(folder, raters="ab") as (*links, _):
        page = opened(browser, links[0])
        orders = [
            ["better" in i["preview"] for i in page.request.get(f"{link}batch").json()["items"]]
            for link in links
        ]
        assert orders[0] != orders[1] and all(5 <= sum(order) <= 15 for order in orders)
        for link, order in zip(links, orders, strict=True):
            rate(browser, link, *(f"{2 - first} clearer" for first in order))
        for first in (True, False):
            press(page, "l")
            page.locator("#lines button").nth(orders[0].index(first)).click()
            press(page)
            left, right = (page.locator(f"#shown-output_{n}") for n in (1, 2))
            expect(left if first else right).to_contain_text("better")
            assert left.bounding_box()["y"] == right.bounding_box()["y"]
            expect(page.locator("[aria-pressed=true]")).to_contain_text(f"Output {2 - first}")
        press(page, "1", "Enter")
    *answers, last = lines(folder, "label", "shown_first")
    assert answers == [("B", "AB"[first]) for order in orders for first in order]
    assert last == ("A", "A")
    folder("labels", "add", folder.root / "in.ratings.jsonl")
    assert [row["label"] for row in stored(folder)] == ["B"] * 19
    assert json.loads(stored(folder)[-1]["output"])["output_b"].startswith("better")


def test_the_list_shows_what_is_left_and_jumps(browser, folder):
    folder.rows(ITEMS, "in.jsonl")
    with hosting(folder) as (link, _):
        rate(browser, link, "PASS")
        page = opened(browser, link)
        press(page, "f", "Escape", "l")
        expect(page.locator("#left")).to_have_text("1 done, 2 left")
        assert page.locator("#lines .tag").all_inner_texts() == ["PASS", "Draft", "To do"]
        page.get_by_label("Only what is left").check()
        expect(page.locator("#lines button:visible")).to_have_count(2)
        page.get_by_role("button", name="third").click()
        expect(page.locator("#shown-output")).to_have_text("third")


def test_the_owner_settles_a_disagreement_and_the_ratings_stay(browser, folder):
    folder.rows(ITEMS, "in.jsonl")
    with hosting(folder, raters="abc") as (a, b, c, owner):
        rate(browser, a, "PASS", "PASS", "FAIL curt")
        rate(browser, b, "PASS", "PASS", "FAIL brusque")
        page = opened(browser, owner)
        press(page, "b", "n")
        expect(page.locator("#outcome")).to_contain_text("not complete")
        expect(page.locator("#message")).to_be_hidden()
        rate(browser, c, "PASS", f"FAIL {MARKUP}", "PASS")
        reload(page)
        expect(page.locator("#outcome")).to_contain_text("disagree on 2 of 3 items")
        page.locator("#settle").click()
        expect(page.locator("#ratings .text")).to_have_text(MARKUP)
        assert len({card.bounding_box()["y"] for card in page.locator(".said").all()}) == 1
        page.get_by_text("Settle on this").last.click()
        expect(page.locator("#position")).to_have_text("Disagreement 2")
        press(page, "p", "b", "f", '"the owner’s words"', "Enter")
        expect(page.locator("#outcome")).to_contain_text("all are settled")
        key = page.request.get(f"{a}batch").json()["items"][2]["key"]
        assert not re.search("brusque|owner", page.request.get(f"{a}items/{key}").text())
    with hosting(folder, raters="abc") as (*_, owner):
        expect(opened(browser, owner).locator("#count")).to_have_text("2 of 2 settled")
    added = folder("labels", "add", folder.root / "in.ratings.jsonl", "--json").json
    assert added["conflicts"] == []
    assert [
        (row["label"], row["rationale"], "".join(r["label"][0] for r in row["ratings"]))
        for row in stored(folder)
    ] == [("PASS", "", "PPP"), ("FAIL", MARKUP, "PPF"), ("FAIL", "the owner’s words", "FFP")]
    said = folder.rows([row | {"criterion": "tone", "label": "PASS"} for row in ITEMS], "v.jsonl")
    week = Week.read([folder.root / "in.ratings.jsonl"], said, ReadOptions(), None)
    assert [(each.decided().label, sorted(each.ratings)) for each in week.panels] == [
        (label, ["a", "b", "c"]) for label in ("PASS", "PASS", "FAIL")
    ]


def test_grades_and_pairs_are_settled_and_a_hard_case_takes_passages(browser, folder):
    configure(folder, '[criteria.tone]\nscale = "pairwise"\n')
    configure(folder, '[criteria.true]\ninputs = ["passages", "answer"]\nscale = [1, 2, 3]\n')
    pair = {"criterion": "tone", "output_a": "worse", "output_b": "better"}
    folder.rows([pair, {"criterion": "true", "passages": ["p"], "answer": "x"}], "in.jsonl")
    with hosting(folder, raters="ab") as (a, b, owner):
        page = opened(browser, a)
        for link, chosen, grade in ((a, "worse", "1 false"), (b, "better", "3")):
            first = page.request.get(f"{link}batch").json()["items"][0]["preview"]
            rate(browser, link, f"{2 - (first == chosen)} why {chosen}", grade)
        press(page, "n", "w", '"["one", "둘"]"', "Tab", '"mine"', "Escape", "3")
        page.goto(owner)
        page.locator("#settle").click()
        expect(page.locator("#ratings .tag")).to_have_text([f"Output {n} is better" for n in "AB"])
        page.get_by_text("Settle on this").last.click()
        press(page, "2", '"half true"', "Enter")
        expect(page.locator("#outcome")).to_contain_text("all are settled")
    folder("labels", "add", folder.root / "in.ratings.jsonl")
    rows = stored(folder)
    assert [(r["label"], r["rationale"], [x["label"] for x in r["ratings"]]) for r in rows] == [
        ("B", "why better", ["A", "B"]),
        ("2", "half true", ["1", "3"]),
        ("3", "", ["3"]),
    ]
    assert rows[2]["context"] == {"passages": ["one", "둘"]}


def test_a_picked_batch_opens_with_no_guideline_and_keeps_its_fields(browser, folder):
    (folder.root / "guidelines/tone.md").unlink()
    folder.rows([ITEMS[2] | {"criterion": "fresh", "source": "picked", "app": 2}], "in.jsonl")
    with hosting(folder) as (link, _):
        page = opened(browser, link)
        expect(page.locator("#guideline")).to_contain_text("no guideline yet")
        folder.write("guidelines/fresh.md", "Written meanwhile.")
        reload(page)
        expect(page.locator("#guideline")).to_have_text("Written meanwhile.")
        press(page, "p")
    assert lines(folder, "criterion", "source", "app") == [("fresh", "picked", 2)]
    said = folder("review", folder.rows(ITEMS, "2.jsonl"), "--criterion", "fresch", code=2).err
    assert "Did you mean `fresh`?" in said


def test_a_stray_key_drops_no_rationale_and_ten_is_typed_as_ten(browser, folder):
    configure(folder, f"[criteria.tone]\nscale = {list(range(1, 11))}\n")
    folder.rows(ITEMS, "in.jsonl")
    with hosting(folder) as (link, _):
        page = opened(browser, link)
        press(page, "1", '"0 manners"', "Enter", "1", "0", "b", "b", "1", "0")
        expect(page.locator("#message")).to_contain_text("drop your rationale")
        press(page, "n", "b", "1")
        expect(page.locator("#rationale")).to_have_value("0 manners")
        assert lines(folder, "label", "rationale") == [("1", "0 manners"), ("10", "")]
        press(page, "0", "Enter")
    assert lines(folder, "id", "label", "rationale")[2:] == [("007", "10", "")]


def test_a_hard_case_is_checked_edited_and_removed_with_the_server_away_too(browser, folder):
    chat = [{"role": "user", "content": "안녕"}]
    folder.rows(ITEMS, "in.jsonl")
    with hosting(folder) as (link, _):
        page = opened(browser, link)
        page.on("dialog", lambda dialog: dialog.accept())
        press(page, "p", "w", f'"{json.dumps(chat)[:-1]}"', "Tab", '"{"broken"', "Escape", "p")
        expect(page.locator("#stuck")).to_contain_text("Context is not valid JSON")
        page.locator("#own-context").fill(json.dumps(chat))
        press(page, "Escape", "Enter", "w", "Tab", '"unwanted"', "Escape", "p")
        expect(page.locator("#state")).to_have_text("Saved")
    press(page, "w", "Tab", '"tpyo"', "Escape", "p", "w", "Escape", "l")
    page.get_by_role("button", name="unwanted").click()
    page.get_by_text("Remove this case").click()
    for preview, text in (("tpyo", "typo"), ("broken", '{"still broken')):
        press(page, "Escape", "l")
        page.get_by_role("button", name=preview).click()
        press(page)
        page.locator("#own-output").fill(text)
        press(page, "Escape", "Enter")
        expect(page.locator("#state")).to_have_text("Not saved")
    with hosting(folder, port=port_of(link)):
        expect(page.locator("#state")).to_have_text("Saved")
    folder("labels", "add", folder.root / "in.ratings.jsonl")
    cases = {row["output"]: row["context"] for row in stored(folder)[1:]}
    assert cases == {"typo": "", '{"still broken': chat}


def test_an_item_that_is_corrected_meanwhile_is_rated_and_stored_as_corrected(browser, folder):
    folder.rows(ITEMS[1:], "in.jsonl")
    with hosting(folder, raters="ab") as (a, b, _):
        rate(browser, a, "FAIL a typo")
        rate(browser, b, "FAIL a typo")
        page = opened(browser, a)
        folder.rows([ITEMS[1] | {"output": "corrected"}, ITEMS[2]], "in.jsonl")
        press(page, "b")
        expect(page.locator("#shown-output")).to_have_text("corrected")
        folder.write("in.jsonl", "{half saved")
        press(page, "p")
    added = folder("labels", "add", folder.root / "in.ratings.jsonl", "--json").json
    assert (added["conflicts"], sum(added["skipped"].values())) == ([], 2)
    (row,) = stored(folder)
    assert (row["output"], row["label"], len(row["ratings"])) == ("corrected", "PASS", 1)


def test_a_settlement_overrules_until_it_is_withdrawn_or_a_rater_changes(browser, folder):
    def added():
        assert folder(*then, "--json").json["conflicts"] == []
        return [(row["label"], "settled_by" in row, len(row["ratings"])) for row in stored(folder)]

    columns = {"annotator": "x", "reviewer": "y", "Ratings": 4.5}
    folder.rows([item | columns for item in ITEMS], "in.jsonl")
    with hosting(folder, raters="abc") as (a, b, c, owner):
        then = shlex.split(folder._capsys.readouterr().out.partition("Then: ")[2])[3:]
        rate(browser, a, "PASS", "PASS", "PASS")
        rate(browser, b, "FAIL rude", "FAIL rude", "FAIL rude")
        rate(browser, c, "PASS", "PASS")
        assert added() == [("PASS", False, 3)] * 2
        rate(browser, owner, "FAIL mine", "FAIL mine", "FAIL mine")
        assert added() == [("FAIL", True, 3), ("FAIL", True, 3), ("FAIL", True, 2)]
        rate(browser, b, "PASS", "FAIL in other words")
        page = opened(browser, owner)
        page.on("dialog", lambda dialog: dialog.accept())
        page.locator("#settle").click()
        press(page, "n")
        page.get_by_text("Withdraw the settlement").click()
        expect(page.locator("#count")).to_have_text("1 of 2 settled")
    assert added() == [("PASS", False, 3), ("FAIL", True, 3)]
    assert [(t["id"], "settled_by" in t) for t in read(folder.root / "ties.jsonl")] == [
        ("c", False)
    ]


def test_hidden_columns_and_merged_rows_are_told_before_the_rating_starts(folder):
    folder.write("in.csv", "input,output,plan,empty\nq,same,free,\nq,same,paid,\nq,other,paid,\n")
    said = folder("review", folder.root / "in.csv", "--label-studio", folder.root / "studio").err
    assert "Raters will not see: plan. " in said and "--map context=input,COLUMN" in said
    assert re.search(r"1 row.* merged .*line 3 with line 2\.", said)


GRADES = ["Fail", "pass", "PASS", "Borderline", "yes", "No", "N/A", "-", "?", "0", "1", "2.0"]
GRADES += [
    "1.0.0",
    "-1",
    "A",
    "tie",
    "[1]",
    "{}",
    "null",
    "ß",
    "İ",
    "\u1112\u1161\u11ab",
    " so so ",
]


@settings(max_examples=25)
@example(["Fail", "Borderline", "Pass"])
@example(GRADES[4:])
@given(st.lists(st.sampled_from(GRADES) | st.text(min_size=1, max_size=4), min_size=2, max_size=6))
def test_any_grades_go_from_the_page_to_the_benchmark(folder, monkeypatch, grades):
    def answer(app, listener):
        listener.close()
        page = TestClient(app)
        for link in re.findall(r"http\S+", folder._capsys.readouterr().out)[:2]:
            batch = page.get(f"{link}batch").json()
            for item, choice in zip(batch["items"], batch["forms"]["tone"]["choices"], strict=True):
                said = {"label": choice["label"], "rationale": "why", "guideline": ""}
                assert page.post(f"{link}items/{item['key']}", json=said).is_success

    try:
        scale = Scale.of(grades)
    except InputError:
        reject()
    labels = ["PASS", "FAIL"] if scale.binary else scale.labels
    monkeypatch.setattr("rart.web.guards.run_server", answer)
    spelled = ", ".join('"' + "".join(f"\\U{ord(c):08x}" for c in each) + '"' for each in grades)
    folder.settings(tune=f"[criteria.tone]\nscale = [{spelled}]")
    for name in ("labels.jsonl", "in.ratings.jsonl"):
        folder.write(name, "")
    items = folder.rows([{"output": f"text {at}"} for at in range(len(labels))], "in.jsonl")
    folder("review", items, "--rater", "a,b", "--port", 0)
    for _ in range(2):
        assert not folder("labels", "add", folder.root / "in.ratings.jsonl", "--json").json[
            "conflicts"
        ]
    found = [{row["label"], *(each["label"] for each in row["ratings"])} for row in stored(folder)]
    assert found == [{label} for label in labels]


KEYS = [
    "role",
    "content",
    "parts",
    "from",
    "value",
    "type",
    "text",
    "tool_calls",
    "function",
    "name",
    "input",
]
WORDS = [
    "user",
    "assistant",
    "text",
    "tool_use",
    "ai",
    "MARK",
    "```\nMARK\n```\nMARK",
    '{"a": "MARK"}',
    "| MARK |\n|---|\n| 3.0 | MARK \\| MARK\nMARK",
]


def _nested(inner):
    objects = st.dictionaries(st.sampled_from(KEYS), inner, max_size=4)
    turns = st.builds(lambda more, said: {"role": "user", "content": said} | more, objects, inner)
    return objects | st.lists(inner, max_size=3) | st.lists(turns, max_size=2)


@given(st.recursive(st.sampled_from([*WORDS, 3.0, 2**64, None]), _nested, max_leaves=25))
def test_a_layout_leaves_out_no_text_and_alters_no_number(value):
    def text(node):
        return node if isinstance(node, str) else " ".join(map(text, node.children))

    for part in ("MARK", "3.0", str(2**64)):
        assert text(laid_out(value)).count(part) == json.dumps(value).count(part)
