"""`rart demo`, with a scripted model in the embedded one's place."""

import re
import shutil
from pathlib import Path

from rart.cli.project import DEMO_CRITERION
from rart.data import project

# Each fault, with the words that show it in a reply, and in a rationale.
FAULTS = {
    "names the day of delivery": (r"\w+day|tomorrow|March|April|May|June", "deliver|arrive"),
    "offers money off": ("off|voucher|coupon|discount|price", "discount|money"),
    "asks the customer to call": ("call|ring|phone|dial", "call|phone"),
}


def teach_house_rules(server):
    """The judge finds a fault by its words, but only if its rubric names that fault."""

    def judge(call):
        for fault, (words, _) in FAULTS.items():
            if fault in call.rubric and re.search(rf"(?i)\b({words})\b", call.field("Output")):
                return {"label": "FAIL", "reason": f"It {fault}."}
        return {"label": "PASS", "reason": ""}

    def named(text):
        return [fault for fault, (_, words) in FAULTS.items() if re.search(words, text)]

    def reflector(call):
        said = " ".join(case.get("rationale", "") for case in call.cases)
        return {"edits": [{"op": "add", "text": f"Fail a reply that {f}."} for f in named(said)]}

    server.judge, server.reflector = judge, reflector
    server.meta_judge = lambda call: {
        "agree": named(call.field("Judge's reason")) == named(call.field("Person's reason"))
    }


def use_scripted_model(server, monkeypatch):
    embedded = 'name = "local/HuggingFaceTB/SmolLM3-3B"'
    assert embedded in project.STARTER
    served = f'name = "scripted"\nbase_url = "{server.url}"'
    monkeypatch.setattr(project, "STARTER", project.STARTER.replace(embedded, served))


def test_the_demo_learns_rules_that_only_the_rationales_hold(
    folder, server, empty_store, monkeypatch
):
    teach_house_rules(server)
    use_scripted_model(server, monkeypatch)
    (folder.root / "rart-demo/.rart").mkdir(parents=True)
    shutil.copy(empty_store, folder.root / "rart-demo/.rart")

    result = folder("demo", "--json").json["criteria"][DEMO_CRITERION]
    assert {c["new"] for c in result["changes"]} == {f"Fail a reply that {f}." for f in FAULTS}
    assert result["n"] == 40 and result["gain"]["balanced_accuracy"]["value"] > 0.1
    assert "offers money off" in Path(result["export"]).read_text()
    server.calls.clear()
    assert "+Fail a reply that offers money off." in folder("demo").out and not server.calls
