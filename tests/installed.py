"""Tunes with the installed `rart` command. Run a copy in an empty folder, with scripted.py."""

import json
import re
import subprocess
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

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

# The raters' page, and every file that it or one of its scripts names.
review = ["rart", "-C", "trial", "review", "rows.jsonl", "--port", "0"]
with subprocess.Popen(review, stdout=subprocess.PIPE, text=True) as serving:
    try:
        link = re.search(r"http\S+", serving.stdout.readline())[0]
        direct, wanted = build_opener(ProxyHandler({})), [""]
        for name in wanted:
            with direct.open(link + name, timeout=60) as reply:
                named = re.findall(r'"(?:\./)?(\w+\.(?:js|css))"', reply.read().decode())
            wanted += sorted(set(named) - set(wanted))
    finally:
        serving.terminate()
assert {"review.css", "review.js", "review_outbox.js"} <= set(wanted), wanted
print("The installed package tunes, and serves the raters' page.")
