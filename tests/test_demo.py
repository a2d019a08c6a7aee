"""`rart demo`, with a scripted model in the embedded one's place."""

import re
import shutil
from pathlib import Path

from rart.cli import demo
from rart.data import project

WORDS = {"discount": "off|voucher|coupon|discount|price", "call": "call|ring|phone|dial"}


def test_the_demo_learns_rules_that_only_the_rationales_hold(
    folder, server, empty_store, monkeypatch
):
    def judge(call):
        for name, words in WORDS.items():
            if name in call.rubric and re.search(rf"(?i)\b({words})\b", call.field("Output")):
                return {"label": "FAIL", "reason": name}
        return {"label": "PASS", "reason": ""}

    def reflector(call):
        said = " ".join(case.get("rationale", "") for case in call.cases)
        return {"edits": [{"op": "add", "text": f"No {name}."} for name in WORDS if name in said]}

    server.judge, server.reflector = judge, reflector
    server.meta_judge = lambda call: {
        "agree": call.field("Judge's reason") in call.field("Person's reason")
    }
    embedded = 'name = "local/HuggingFaceTB/SmolLM3-3B"'
    assert embedded in project.STARTER
    served = f'name = "scripted"\nbase_url = "{server.url}"'
    monkeypatch.setattr(project, "STARTER", project.STARTER.replace(embedded, served))
    (folder.root / "rart-demo/.rart").mkdir(parents=True)
    shutil.copy(empty_store, folder.root / "rart-demo/.rart")

    result = folder("demo", "--json").json["criteria"][demo.CRITERION]
    assert {change["new"] for change in result["changes"]} == {"No discount.", "No call."}
    assert result["n"] == 40 and result["gain"]["balanced_accuracy"]["value"] > 0.1
    assert "No discount." in Path(result["export"]).read_text()
    server.calls.clear()
    assert "+No call." in folder("demo").out and not server.calls
