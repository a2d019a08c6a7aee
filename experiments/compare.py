"""Tuning runs and evaluations side by side."""

import ast
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

from ..data.errors import InputError
from ..data.project import Lost
from ..data.rows import Row
from ..data.scales import BINARY, PAIRWISE, Graded, Scale
from ..data.settings import Weights
from ..metrics.alignment import uneven
from ..metrics.intervals import ALPHA, Difference, Estimate
from ..metrics.measures import measures
from ..reports.comparison import Board, Entry
from ..reports.expense import Expense
from ..reports.results import as_json, stored_outcomes
from ..reports.wording import direction, plural
from ..tracking.records import RunRecord
from ..tracking.store import Store, named_run

RECENT = 10
Json = Mapping[str, Any]


@dataclass(frozen=True)
class Compared:
    """A run, with its judge's figures before and after tuning, and the rows behind the latter."""

    run: RunRecord
    summary: Json
    stored: Json

    @property
    def after(self) -> Json | None:
        return self.summary.get("after")

    @property
    def scale(self) -> Scale:
        """Without a grade's `pass_from`, which none of the figures that are compared depends on."""
        labels = tuple(self.stored.get("confusion", ()))
        if "agreement" in (self.after or ()):
            return PAIRWISE
        return Graded(labels=labels) if "weighted_kappa" in (self.after or ()) else BINARY

    @property
    def weights(self) -> Weights | None:
        """Evaluations by earlier releases did not record theirs."""
        try:
            return Weights(**ast.literal_eval(self.run.parameters["weights"]))
        except (KeyError, ValueError, SyntaxError, TypeError):
            return None

    @property
    def formula(self) -> str:
        if not (weights := self.weights):
            return f"weights not recorded by run {self.run.id[:8]}"
        reasoned = (self.after or {}).get(measures(self.scale).reasoned, {}).get("value")
        listed = ", ".join(f"{weight:g}" for _, weight in weights)
        return f"weights {listed}{', without reasons' * (reasoned is None)}"

    @property
    def rows(self) -> str:
        found = self.run.parameters
        count = found.get("test_rows") or found.get("rows") or "?"
        return f"{count} {found.get('split', 'test').replace('all', 'labelled')} rows"

    @property
    def digest(self) -> str:
        found = self.run.parameters
        return found.get("test_digest") or found.get("data_digest") or self.run.id

    @property
    def meta_judge(self) -> str | None:
        found = self.run.parameters
        return found.get("test_meta_judge") or found.get("meta_judge")

    def entry(self, *, with_model: bool) -> Entry:
        """Its name says which rubric it is and, if asked or if the run chose one, which model."""
        found, version = self.run.parameters, self.summary.get("version")
        overrides = found.get("overrides", "")
        rubric = [overrides or found.get("method"), version and f"v{version}"]
        named = with_model and "model=" not in overrides
        model = found.get("model") or (found.get("judge") if named else None)
        name = " on ".join(filter(None, [" ".join(filter(None, rubric)), model]))
        return Entry(
            self.run.id,
            f"{name or 'evaluation'} ({self.run.id[:8]})",
            {name: Estimate(**figure) for name, figure in (self.after or {}).items()},
            Expense.logged(self.run.metrics),
            self.stored.get("errors", 0),
            stored_outcomes(self.stored) if self.stored else None,
        )

    def as_json(self) -> dict[str, Any]:
        run, keys = self.run, ("version", "stopped", "before", "after", "gain")
        return {
            "run_id": run.id,
            "name": run.name,
            "kind": run.kind,
            "parent": run.parent,
            "status": run.status,
            "started": run.started.isoformat(timespec="seconds"),
            "parameters": run.parameters,
            "metrics": run.metrics,
            "cost": asdict(Expense.logged(run.metrics)),
            **{key: self.summary.get(key) for key in keys},
        }


@dataclass(frozen=True)
class Comparison:
    """A board has runs whose scores can share a column. That of the latest run is first."""

    runs: Sequence[Compared]
    boards: Sequence[Board]
    warnings: Sequence[str]

    @property
    def answer(self) -> str:
        if not self.boards:
            return "None of these runs got as far as a score."
        board = next((each for each in self.boards if len(each.entries) > 1), self.boards[0])
        return f"For {board.title}: {board.answer}" if len(self.boards) > 1 else board.answer

    def as_json(self) -> dict[str, Any]:
        standings = {
            entry.run_id: {"group": place, **board.standing(entry)}
            for place, board in enumerate(self.boards)
            for entry in board.entries
        }
        unscored = {"group": None, "best": False, "difference": None}
        return {
            "answer": self.answer,
            "runs": [each.as_json() | standings.get(each.run.id, unscored) for each in self.runs],
            "groups": [
                {"title": board.title, "answer": board.answer, "best": board.best.run_id}
                for board in self.boards
            ],
            "warnings": list(self.warnings),
        }


def compare(store: Store, rows: Sequence[Row], asked: Sequence[str] = ()) -> Comparison:
    """The runs whose ids start as asked, or the latest. A parent run stands for its children."""
    runs = [_weighted(store, _read(store, run), rows) for run in _chosen(store, asked)]
    groups: dict[tuple[str, str, str, Scale], list[Compared]] = {}
    for each in runs:
        if each.after:
            key = each.run.parameters.get("criterion", ""), each.digest, each.formula, each.scale
            groups[key] = [*groups.pop(key, ()), each]
    boards, warnings = list[Board](), list[str]()
    for (criterion, digest, formula, scale), some in reversed(groups.items()):
        others = [key for key in groups if key[0] == criterion]
        title = f"{criterion}, on {some[0].rows}"
        title += f" (set {digest[:6]})" * any(key[1] != digest for key in others)
        title += f", with {formula}" * any(key[2] != formula for key in others)
        several = len({each.run.parameters.get("judge") for each in some}) > 1
        entries = [each.entry(with_model=several) for each in some]
        boards.append(Board(title, scale, some[0].weights or Weights(), entries))
        if len({each.meta_judge for each in some}) > 1:
            warnings.append(f"Runs of `{criterion}` had different meta-judges to check reasons.")
    for criterion in dict.fromkeys(key[0] for key in groups):
        own = [key for key in groups if key[0] == criterion]
        causes = {1: "test rows", 2: "score formulas", 3: "scales"}
        if differ := [word for at, word in causes.items() if len({key[at] for key in own}) > 1]:
            warnings.append(
                f"Runs of `{criterion}` were measured on different {' and '.join(differ)}, so they "
                f"are in {plural(len(own), 'table')}. Compare scores only within one."
            )
    return Comparison(runs, boards, warnings)


def _chosen(store: Store, asked: Sequence[str]) -> list[RunRecord]:
    runs = store.records("tune", "evaluate", "sweep", "models")
    leaves = [run for run in runs if run.kind in ("tune", "evaluate")]
    if asked:
        named = [named_run(runs, start, "tuning runs or evaluations").id for start in asked]
        found = {run.id: run for id_ in named for run in leaves if id_ in (run.id, run.parent)}
        return list(found.values())
    usual = [run for run in leaves if run.kind == "tune" or "model" in run.parameters]
    if not usual:
        raise InputError(
            "This project has no tuning run yet. Make one with `rart tune`, "
            "or try models with `rart evaluate --model A --model B`."
        )
    # A sweep is shown whole.
    families = {run.parent or run.id for run in usual[-RECENT:]}
    return [run for run in usual if (run.parent or run.id) in families]


def _read(store: Store, run: RunRecord) -> Compared:
    if not run.finished:
        return Compared(run, {}, {})
    if run.kind == "evaluate":
        stored, version = store.summary(run.id, "result.json"), run.parameters.get("version", "")
        summary = {"after": stored.get("metrics"), "version": _number(version)}
        return Compared(run, summary, stored)
    summary, stored = store.summary(run.id) or _from_metrics(run), dict[str, Any]()
    with suppress(Lost):
        stored = store.read_json(run.id, "test/after.json")
    return Compared(run, summary, stored)


def _weighted(store: Store, found: Compared, rows: Sequence[Row]) -> Compared:
    """Figures that earlier releases worked out otherwise are made again from the rows.

    Those did not weight a weekly sample, and took a gain's p from another test than its interval.
    """
    own = [row for row in rows if row.criterion == found.run.parameters.get("criterion")]
    after = stored_outcomes(found.stored, own) if found.stored else []
    unweighted = uneven(after) and not uneven(stored_outcomes(found.stored))
    if not (unweighted or (after and _contradictory(found.summary.get("gain")))):
        return found
    measured, weights = measures(found.scale), found.weights or Weights()
    figures = {"after": as_json(measured.estimates(after, weights)), "before": None, "gain": None}
    with suppress(Lost):
        before = stored_outcomes(store.read_json(found.run.id, "test/before.json"), own)
        figures["before"] = as_json(measured.estimates(before, weights))
        figures["gain"] = as_json(measured.paired(before, after, weights))
    stored = {**found.stored, "outcomes": [outcome.stored() for outcome in after]}
    return Compared(found.run, {**found.summary, **figures}, stored)


def _contradictory(gain: Json | None) -> bool:
    score = Difference(**gain["score"]) if gain else Difference()
    return score.p is not None and (score.p < ALPHA) != bool(direction(score))


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() else None


def _from_metrics(run: RunRecord) -> dict[str, Any]:
    """What the run itself holds of a summary that is lost: the values, with no intervals."""
    metrics, score = run.metrics, run.tags.get("score_name", "score")

    def figure(prefix: str, name: str) -> dict[str, float | None]:
        value = metrics.get(f"{prefix}_{score if name == 'score' else name}")
        return {"value": value, "low": None, "high": None}

    found: dict[str, Any] = {
        "version": _number(run.tags.get("version", "")),
        "stopped": run.tags.get("stopped"),
    }
    if f"test_gain_{score}" in metrics:
        others = ("weighted_kappa", "agreement", "reasoned_accuracy")
        names = [*BINARY.logged, *(name for name in others if f"test_after_{name}" in metrics)]
        for side in ("before", "after"):
            found[side] = {name: figure(f"test_{side}", name) for name in names}
        found["gain"] = {"score": figure("test_gain", "score") | {"p": metrics.get("test_gain_p")}}
    return found
