"""What commands and Python print: the answer first, the next step last, and within a screen."""

import re
from pathlib import Path

import pytest
import scripted
from helpers import LAPTOP, items, opened, outputs
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect
from scripted import SEED, Raw, add

from rart.data.project import Project
from rart.data.sampling import Selection
from rart.lifecycle.evaluation import plan_evaluation, run_evaluation
from rart.lifecycle.measuring import measure_outputs
from rart.lifecycle.tuning.plan import plan_tune
from rart.lifecycle.tuning.tune import tune
from rart.lifecycle.workspace import Workspace
from rart.reports.wording import probability

NAMES = ("cost", "tone", "voice")
LONG_FIGURE = re.compile(r"\d\.\d{7}")


def screen(text):
    lines = text.strip().split("\n")
    assert len(lines) <= 30 and not LONG_FIGURE.search(text), text
    return lines


def table_of(lines):
    """The cells under the only table's rule."""
    (rule,) = (at for at, line in enumerate(lines) if line.startswith("──"))
    rows = [*lines, ""][rule + 1 :]
    return [re.split(r"\s\s+", line.strip()) for line in rows[: rows.index("")]]


@pytest.fixture
def three(project):
    """`voice` has nothing to learn."""
    project.settings(tune="cross_validate_under = 0")
    project.rows([row for n in NAMES for row in scripted.rows(criterion=n, groups=(6, 6, 18))])
    project.write("guidelines/cost.md", SEED)
    rules = map(scripted.rule, scripted.FAULTS)
    project.write("guidelines/voice.md", "\n- ".join(["Judge.\n", *rules]))
    return project


def test_three_criteria_end_in_one_table_at_each_step(three):
    guessed = screen(three("tune", "--dry-run").out)
    assert guessed[0].startswith("In all, about") and len(table_of(guessed)) == 3

    lines = screen(three("evaluate").out)
    assert lines[0] == (
        "The 3 judges disagree with people on 24 of 108 labels, most often on cost and tone."
    )
    assert [row[:3] for row in table_of(lines)] == [
        [name, "36", wrong] for name, wrong in zip(NAMES, ("12", "12", "0"), strict=True)
    ]
    checked = three("evaluate", "--fail-under", "specificity=0.9", code=1).out
    assert checked.startswith("Of 3 judges, the check fails for cost and tone.")
    assert "RATIONALE of test-17" in three("evaluate", "--details").out
    assert "".join(screen(three("evaluate", "tone").out)).count("RATIONALE") == 3

    three("rubric", "approve", "voice", "--yes")
    lines = screen(three("tune").out)
    assert lines[0] == "Of 3 judges, 2 are better and 1 is unchanged."
    assert [(row[0], row[2][:5], row[3][:5], row[-1]) for row in table_of(lines)] == [
        ("cost", "0.667", "1.000", "better"),
        ("tone", "0.667", "1.000", "better"),
        ("voice", "1.000", "1.000", "unchanged"),
    ]
    for name, line in zip(NAMES, lines[-2:], strict=False):
        assert line.endswith(f"rubric approve {name} --version 2")
        three("rubric", "approve", name, "--yes")

    old = three.rows(outputs(["fine", "so #rude"] * 20), "old.jsonl")
    new = three.rows(outputs(["#price"] * 30 + ["fine"] * 10), "new.jsonl")
    lines = screen(three("measure", new).out)
    assert lines[0] == "Of 3 criteria, the lowest pass rate is 25%, on cost."
    assert [(row[0], row[2][:5]) for row in table_of(lines)] == [(n, "25.0%") for n in NAMES]
    against = "measure", new, "--against", old
    lines = screen(three(*against, "--fail-under", "tone=0.5", code=1).out)
    assert lines[0] == "Of 3 criteria, the check fails on tone."
    assert [row[-1] == "failed" for row in table_of(lines)] == [False, True, False]
    assert "went from pass to fail" in "".join(screen(three(*against, "--criterion", "tone").out))
    assert three(*against, "--details").out.count("went from fail to pass") == 3
    assert "\n| `voice` | 40 | 25.0%" in three(*against, "--markdown").out.partition("###")[0]


def test_sweeps_of_several_criteria_end_in_their_winners(three):
    lines = screen(three("tune", "cost", "tone", "--set", "method=rart,vanilla").out)
    assert lines[0].startswith("The winners are") and len(table_of(lines)) == 2
    kept = three("compare", *lines[-1].split()[-3:], "--json").json["kept"]
    assert kept == {"cost": 2, "tone": 2}


def test_a_criterion_that_stops_the_command_does_not_hide_the_one_before(three, server):
    three.write("guidelines/tone.md", "Refused.")
    server.first = lambda call: Raw("no", 401) if "Refused." in call.text else None
    assert screen(three("tune", code=3).out)[-1].endswith("rubric approve cost --version 2")


def test_a_long_rubric_with_many_edits_still_fits(project, server):
    filler = [f"Mind point {number}." for number in range(40)]
    project.write("guidelines/tone.md", "\n- ".join([SEED, *filler]))
    more = [add(f"Ignore {word}.") for word in ("age", "name", "hue", "size", "mood", "tense")]
    server.reflector = lambda call: {"edits": scripted.reflector(call)["edits"] + more}
    lines = screen(project("tune").out)
    assert lines[0].startswith("tone: The tuned judge") and "rubric approve" in lines[-1]
    assert "… and 4 more lines, in the report." in lines


def test_results_are_readable_in_python(project):
    with Workspace(Project.open(project.root)) as space:
        plan = plan_evaluation(space, "tone", None, None, (), Selection("test"), True, {})
        found = run_evaluation(space, plan)
        tuned = tune(space, plan_tune(space, "tone", "rart", 0, space.settings.tune))
        project("rubric", "approve", "tone", "--yes")
        measured = measure_outputs(space, project.rows(outputs(["fine", "#rude"]), "out.jsonl"))
    for result in (found, found.result, tuned, measured["tone"]):
        assert screen(str(result))[0].endswith(result.answer) and repr(result) == str(result)
    assert re.search(r"\nspecificity +0.333 \[", str(found))
    assert f"+- {scripted.rule('price')}" in str(tuned)


@given(st.floats(1e-9, 1 - 1e-9))
def test_a_probability_is_short_and_keeps_its_distance_from_either_end(value):
    shown = probability(value)
    assert abs(float(shown) - value) <= 0.006 * min(value, 1 - value)
    assert len(shown) <= 6 or not 0.01 < value < 0.99


def test_a_cutoff_is_nowhere_printed_in_full(project, server):
    project.settings(tune="calibrate = true")
    server.judge = scripted.with_probabilities(clean=0.61234567, faulty=0.93456789)
    result = project("tune", "--json").tone
    assert LONG_FIGURE.search(str(result["cutoff"]))
    page = Path(result["report"]).read_text()
    for text in (page, *(project("rubric", c, "tone").out for c in ("show", "diff"))):
        assert probability(result["cutoff"]) in text and not LONG_FIGURE.search(text)


def test_a_report_says_what_it_started_from_and_claims_no_earlier_change(project, server, chromium):
    rows = scripted.rows()
    del rows[1]["rationale"]
    project.rows(rows)
    project.settings(tune="max_rounds = 1")

    def report(*edits):
        server.reflector = lambda call: {"edits": [add(scripted.rule(each)) for each in edits]}
        (project.root / ".rart/calls.sqlite").unlink(missing_ok=True)
        done = project("tune")
        project("rubric", "approve", "tone", "--yes")
        page = opened(chromium, Path(re.search("Report: +(.*)", done.out)[1]).read_text())
        return done, page

    done, page = report("price")
    expect(page.locator("body")).to_contain_text("started from: version 1, which is the guideline.")
    expect(page.locator("#status")).to_contain_text(re.compile(r"As of 20\d\d-\d\d-\d\d .* UTC"))
    warning = "1 FAIL row(s) have no rationale"
    assert warning in done.err
    expect(page.locator(".warning", has_text=warning)).to_be_visible()

    done, page = report("nothing")
    assert "No edit was better" in done.out and "#price" not in done.out
    expect(page.locator(".change, .added")).to_have_count(0)

    _, page = report("spoiler")
    expect(page.locator("body")).to_contain_text("version 2, which is the guideline with the edits")
    expect(page.locator(".change")).to_have_text([re.compile("#spoiler")])


def test_section_links_work_in_a_frame_like_mlflows_and_outside_one(project, server, chromium):
    report = Path(project("tune", "--json").tone["report"])
    page = chromium.new_page(viewport=LAPTOP)

    def follow(frame):
        for name, text in (("cost", "Cost"), ("rubric", "The rubric"), ("wrong", "Still wrong")):
            frame.locator("nav").get_by_text(text).click()
            top = frame.locator(f"#{name}").evaluate("part => part.getBoundingClientRect().top")
            assert -5 < top < 60, (name, top)

    page.goto(report.as_uri())
    follow(page)
    home = server.url.replace("/v1", "/viewer")
    frame = '<iframe sandbox="allow-scripts" width="900" height="500"></iframe>'
    page.route(home, lambda route: route.fulfill(body=frame, content_type="text/html"))
    page.goto(home)
    page.locator("iframe").evaluate(
        "(frame, html) => frame.src = URL.createObjectURL(new Blob([html], {type: 'text/html'}))",
        report.read_text(),
    )
    follow(page.frame_locator("iframe"))


def test_the_retries_page_has_the_terminals_warning(gated, server):
    server.generator = lambda call: Raw("not JSON")
    done = gated("experiment", "retries", gated.rows(items(8), "in.jsonl"), "--json", code=3)
    count = re.search(r"(\d+) item\(s\) ended in error", done.err)[1]
    assert f"{count} items ended in error" in Path(done.json["report"]).read_text()
