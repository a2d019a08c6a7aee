"""docs/tutorial.md, command by command, with a scripted model in the embedded one's place."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from helpers import teach_house_rules, use_scripted_model

from rart.cli.main import run

PAGE = (Path(__file__).parent.parent / "docs/tutorial.md").read_text()
# A block of commands, and the block of output that may follow it.
STEP = re.compile(r"(?s)```sh\n(.*?)```(?:\n\n```text\n(.*?)```)?")
COMMAND = re.compile(r"(?s)[^\n]*<<'END'\n.*?\nEND\n|[^\n]+\n")


def shows(printed, expected):
    """Whether the lines come in this order. … stands for any text, and spacing is ignored."""
    lines = iter(" ".join(line.split()) for line in printed.splitlines())
    patterns = (
        ".*".join(map(re.escape, " ".join(line.split()).split("…")))
        for line in expected.splitlines()
        if line.strip()
    )
    return all(any(re.fullmatch(pattern, line) for line in lines) for pattern in patterns)


def rate(sample):
    """Three raters pass everything that the gate served. The page has its own test."""
    items = map(json.loads, sample.read_text().splitlines())
    rows = (item | {"rater": rater, "label": "PASS"} for item in items for rater in "ABC")
    sample.with_suffix(".ratings.jsonl").write_text("".join(json.dumps(r) + "\n" for r in rows))


def test_each_command_runs_and_prints_what_the_page_shows(
    server, empty_store, tmp_path, monkeypatch, capsys
):
    teach_house_rules(server)
    use_scripted_model(server, monkeypatch)
    server.generator = lambda call: {"output": "Thank you. We will write again soon."}
    monkeypatch.setattr("click.confirm", lambda *_, **__: True)
    monkeypatch.setattr("rart.web.guards.run_server", lambda app, listener: listener.close())
    monkeypatch.chdir(tmp_path)
    Path("shop/.rart").mkdir(parents=True)
    shutil.copy(empty_store, "shop/.rart")

    def printed_by(command):
        name, *words = shlex.split(command.partition("\n")[0])
        if name == "cd":
            monkeypatch.chdir(*words)
            return ""
        if name != "rart":
            return subprocess.check_output(command, shell=True, text=True)
        rating = words[0] == "review"
        code, (out, err) = run(words + ["--port", "0"] * rating), capsys.readouterr()
        assert code == 0, command + out + err
        if rating:
            rate(Path(words[1]))
        return out

    for commands, expected in STEP.findall(PAGE):
        printed = "".join(map(printed_by, COMMAND.findall(commands)))
        assert shows(printed, expected), f"{commands}printed:\n{printed}"
    assert "money off" in (tmp_path / "shop/judge.py").read_text()
    assert (tmp_path / "shop/.rart/reports/trend.html").exists()
    assert len((tmp_path / "shop/labels.jsonl").read_text().splitlines()) > 120
