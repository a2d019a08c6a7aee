"""How far a tune got and what to do next, from its summary, for the report and the terminal."""

from collections.abc import Mapping
from typing import Any

from .wording import STOPPED, plural


def measured_on(run: Mapping[str, Any]) -> str:
    """The rows behind the figures, to follow "On"."""
    return plural(run["n"], "test row")


def searched(run: Mapping[str, Any]) -> str:
    cause = STOPPED[run["stopped"]]
    if not run["rounds"]:
        return f"The search finished no round of edits, because {cause}."
    return f"The search ran {plural(run['rounds'], 'round')}, and stopped because {cause}."


def status(run: Mapping[str, Any]) -> str:
    """What is live. If there is a `next_step`, it ends by leading up to that."""
    version, live = run["version"], run.get("live")
    now = f"Version {live} is live" if live else "No version is live"
    if run.get("worse"):
        made = f"Version {version}" if version else "This trial's judge"
        return f"{now}. {made} did worse on the test rows, so it should not be approved."
    if version is None:
        return f"{now}, and this trial made none. To make its judge a candidate:"
    if version == live:
        return f"This is version {live}, which is live already, so there is nothing to approve."
    return f"{now}. This is version {version}, which goes live only when a person approves it:"


def next_step(criterion: str, run: Mapping[str, Any]) -> list[str]:
    """The words of the command that takes the result further, if any does."""
    if run.get("worse"):
        return []
    if run["version"] is None:
        return ["rubric", "import", criterion, run["export"]]
    if run["version"] == run.get("live"):
        return []
    return ["rubric", "approve", criterion, "--version", str(run["version"])]
