"""`rart demo`, with a scripted model in the embedded one's place."""

import shutil
from pathlib import Path

from helpers import HOUSE_FAULTS, teach_house_rules, use_scripted_model

from rart.cli.project import DEMO_CRITERION


def test_the_demo_learns_rules_that_only_the_rationales_hold(
    folder, server, empty_store, monkeypatch
):
    teach_house_rules(server)
    use_scripted_model(server, monkeypatch)
    (folder.root / "rart-demo/.rart").mkdir(parents=True)
    shutil.copy(empty_store, folder.root / "rart-demo/.rart")

    result = folder("demo", "--json").json["criteria"][DEMO_CRITERION]
    assert {c["new"] for c in result["changes"]} == {
        f"Fail a reply that {f}." for f in HOUSE_FAULTS
    }
    assert result["n"] == 40 and result["gain"]["balanced_accuracy"]["value"] > 0.1
    assert "offers money off" in Path(result["export"]).read_text()
    server.calls.clear()
    assert "+Fail a reply that offers money off." in folder("demo").out and not server.calls
