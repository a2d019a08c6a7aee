"""Each kind of judge that the second release (commit b5a46c4) stored. Never make the file again.

For each, `second_release.json.xz` has its json `export`, an `item`, and the `verdict` on it, with
the bytes that were `sent` to the scripted server at `ADDRESS` and the entries of the call `cache`.
"""

import json
import lzma
from pathlib import Path

import own_judges
import pytest
import scripted

from rart.models.loop import run
from rart.programs import FrozenJudge

# It is part of a cache's keys. Nothing is sent there: a missing key stops any call first.
ADDRESS = "http://127.0.0.1:47311/v1"
KINDS = json.loads(lzma.decompress(Path(__file__).with_name("second_release.json.xz").read_bytes()))


@pytest.fixture(params=KINDS)
def then(request):
    return KINDS[request.param]


@pytest.fixture
def judge(then, tmp_path):
    (tmp_path / "judge.json").write_text(json.dumps(then["export"]))
    return FrozenJudge.load(tmp_path / "judge.json")


def verdict(judge, models, item):
    found = run(judge.verdict(models.frozen(judge.model, judge.parameters), item))
    return [found.label, found.reason]


def test_it_is_answered_from_the_cache(then, judge, pool):
    models = pool(base_url=ADDRESS, api_key_env="RART_TEST_UNSET")
    for key, reply in then["cache"].items():
        models.cache.put(key, reply)
    assert verdict(judge, models, then["item"]) == then["verdict"]


def test_it_sends_the_same_bytes(then, judge, pool, server):
    # With no reason, a judge that has a second question asks it.
    asks_why = len(then["sent"]) > len(judge.requests(then["item"]))
    server.first = own_judges.as_dspy_asks
    server.judge = scripted.with_probabilities(0.05, 0.3) if judge.cutoff else own_judges.by_rubric
    if asks_why and not judge.cutoff:
        server.judge = lambda call: {"label": "FAIL"}
    verdict(judge, pool(), then["item"])
    assert sorted(call.sent.decode() for call in server.calls) == then["sent"]


def test_a_small_models_version_with_no_probabilities_calls_for_no_candidate(project):
    # That release asked for them only if `calibrate` was set.
    project.settings('profile.help = "some"', "calibrate = false")
    project("rubric", "approve", "tone", "--yes")
    project.settings('profile.help = "some"')
    listed = project("rubric", "list", "--json")
    assert (listed.tone["newest"], listed.err) == (1, "")
    assert project("status", "--json").tone["candidate"] is None
    project("status", "--check")
