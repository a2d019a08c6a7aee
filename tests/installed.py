"""Tunes with the installed `rart` command. Run a copy in an empty folder, with scripted.py."""

import json
import subprocess
from pathlib import Path

import scripted

import rart.data


def run(*words):
    return subprocess.run(
        ["rart", "-C", "trial", *words], check=True, stdout=subprocess.PIPE
    ).stdout


assert "site-packages" in rart.data.__file__, rart.data.__file__
server = scripted.Server()
run("init", "--example")
Path("trial/rart.toml").write_text(f'[model]\nname = "scripted"\nbase_url = "{server.url}"\n')
Path("trial/guidelines/tone.md").write_text(scripted.SEED)
Path("rows.jsonl").write_text("\n".join(map(json.dumps, scripted.rows())))
run("labels", "add", "rows.jsonl")
assert json.loads(run("labels", "stats", "--json"))["criteria"]["grounded"]["n"] == 132
result = json.loads(run("tune", "tone", "--json"))["criteria"]["tone"]
assert result["after"]["score"]["value"] > result["before"]["score"]["value"]
assert Path(result["report"]).stat().st_size
assert json.loads(run("experiment", "separation", "--json"))["planted"] == 10
assert len(list(Path(rart.data.__file__).parent.parent.glob("web/review.*"))) == 4
print("The installed package tunes.")
