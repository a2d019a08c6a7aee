"""Tuning runs and evaluations side by side, and keeping the winner."""

import ast
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from pydantic import BaseModel

from ..data.errors import InputError
from ..data.progress import note
from ..data.project import Lost
from ..data.rows import Row
from ..data.scales import BINARY, PAIRWISE, Graded, Scale
from ..data.settings import Weights
from ..lifecycle.importing import as_candidate
from ..lifecycle.workspace import Workspace
from ..metrics.alignment import Outcome, uneven
from ..metrics.intervals import ALPHA, Difference, Estimate, estimates, paired
from ..optimizers.edits import Change
from ..programs.frozen import FrozenJudge
from ..reports.comparison import Board, Comparison, Entry, ListedRun
from ..reports.expense import Expense
from ..reports.wording import direction, plural
from ..tracking.records import RunRecord, Version, VersionTest
from ..tracking.store import Store, named_run
from .simulation import MODEL as SIMULATED

RECENT = 10
# Parameters in which the runs of one setting may differ.
_BY_SEED = ("seed", "overrides", "max_calls", "train_rows", "validation_rows")
_SEED = re.compile(r"\bseed=\S+|\barm=")
_WORSE = "A run did worse on the test rows than the judge that it started from."


class _Summary(BaseModel):
    """What a comparison reads of a run's summary."""

    version: int | None = None
    stopped: str | None = None
    before: Mapping[str, Estimate] | None = None
    after: Mapping[str, Estimate] | None = None
    gain: Mapping[str, Difference] | None = None
    warnings: Sequence[str] = ()
    unfinished: Sequence[str] = ()
    worse: bool = False


class _Lineage(BaseModel):
    """What a trial's export says beside its judge."""

    guideline: str
    changes: tuple[Change, ...]


@dataclass(frozen=True)
class _Read:
    """A run, with the `labels` of its scale and its judge's `outcomes`, unless they are lost."""

    run: RunRecord
    summary: _Summary
    labels: tuple[str, ...] = ()
    outcomes: Sequence[Outcome] = ()
    errors: int = 0

    @property
    def criterion(self) -> str:
        return self.run.parameters.get("criterion", "")

    @property
    def scale(self) -> Scale:
        """Without a grade's `pass_from`, which none of the figures that are compared depends on."""
        names = {
            *(self.summary.after or ()),
            *(n.removeprefix("val_best_") for n in self.run.metrics),
        }
        if PAIRWISE.headline in names:
            return PAIRWISE
        return Graded(labels=self.labels) if Graded.headline in names else BINARY

    @property
    def weights(self) -> Weights:
        """Evaluations by earlier releases did not record theirs."""
        try:
            return Weights(**ast.literal_eval(self.run.parameters["weights"]))
        except (KeyError, ValueError, SyntaxError, TypeError):
            return Weights()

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

    @property
    def setting(self) -> object:
        """Equal for tunes that differ in their seed alone, if they recorded where they started."""
        found = self.run.parameters
        if "start_digest" not in found:
            return self.run.id
        same = sorted(pair for pair in found.items() if pair[0] not in _BY_SEED)
        # Some overrides, such as a model's temperature, have no parameter of their own.
        return *same, *(said for said in self._overrides.split() if said.split("=")[0] not in found)

    @property
    def failure(self) -> str | None:
        """To follow the run's name."""
        run, summary = self.run, self.summary
        if not run.finished or summary.stopped == "failed":
            cause = run.tags.get("failure") or next(reversed(summary.unfinished), None)
            did = {"RUNNING": "is still running", "KILLED": "was killed"}.get(run.status, "failed")
            return f"{did}: {cause}" if cause else f"{did}."
        if not summary.after and run.parameters.get("test_rows") != "0":
            return " ".join(["was not measured.", *summary.unfinished[:1]])
        return None

    @property
    def _overrides(self) -> str:
        return _SEED.sub("", self.run.parameters.get("overrides", "")).strip()

    def name(self, *, with_model: bool = False) -> str:
        """It says which setting this is and, if asked or if the run chose one, which model."""
        found, overrides = self.run.parameters, self._overrides
        named = with_model and "model=" not in overrides
        model = found.get("model") or (found.get("judge") if named else None)
        version = self.run.kind == "evaluate" and self.summary.version
        rubric = f"v{version}" if version else overrides or found.get("method")
        return " on ".join(filter(None, [rubric, model])) or "evaluation"

    def listed(self) -> ListedRun:
        figures = {key: getattr(self.summary, key) for key in ("before", "after", "gain")}
        about = self.run, self.name(), self.scale, self.summary.version, self.summary.stopped
        return ListedRun(*about, **figures, failure=self.failure)

    def entry(self, name: str) -> Entry:
        metrics = self.run.metrics
        floor = float(self.run.parameters.get("min_recall", 0))
        return Entry(
            self.run.id,
            name,
            self.summary.after or {},
            Expense.logged(metrics),
            self.errors,
            self.outcomes,
            self.listed().validation,
            metrics.get("val_best_recall", floor) - floor,
        )


def compare(store: Store, rows: Sequence[Row], asked: Sequence[str] = ()) -> Comparison:
    """The runs whose ids start as asked, or the latest. A parent run stands for its children."""
    runs = [_read(store, run, rows) for run in _chosen(store, asked)]
    groups: dict[tuple[str, str, Scale], list[_Read]] = {}
    for each in runs:
        if not each.failure:
            key = each.criterion, each.digest, each.scale
            groups[key] = [*groups.pop(key, ()), each]
    boards, warnings = list[Board](), list[str]()
    if any(each.run.parameters.get("judge") == SIMULATED for each in runs):
        warnings.append("This is a simulation. No language model was called.")
    for (criterion, digest, scale), some in reversed(groups.items()):
        title = f"{criterion}, on {some[0].rows}"
        title += f" (set {digest[:6]})" * any(k[0] == criterion and k[1] != digest for k in groups)
        boards.append(Board(title, scale, some[0].weights, _entries(some), some[0].rows))
        warnings += _warnings(boards[-1], some)
    for criterion in dict.fromkeys(key[0] for key in groups):
        if (count := sum(key[0] == criterion for key in groups)) > 1:
            warnings.append(
                f"Runs of `{criterion}` were measured on different rows or scales, so they are in "
                f"{plural(count, 'table')}. Compare figures only within one."
            )
    return Comparison(boards, warnings, [each.listed() for each in runs])


def keep_winners(space: Workspace, found: Comparison) -> list[Version]:
    """Make each criterion's winning tune its newest candidate, with its figures."""
    runs, winners = {run.record.id: run for run in found.runs}, dict[str, ListedRun]()
    for board in (board for board in found.boards if board.validated):
        winner = runs[board.best.run_id]
        winners.setdefault(winner.record.parameters["criterion"], winner)
    if not winners:
        raise InputError(
            "No tune among these runs has a figure on validation, so there is no winner to keep. "
            "Run `rart tune`; calls that it has made before are not paid for again."
        )
    return [_keep(space, criterion, winner) for criterion, winner in winners.items()]


def _keep(space: Workspace, criterion: str, winner: ListedRun) -> Version:
    run, versions = winner.record, space.versions(criterion)
    guideline = space.project.guideline(criterion)
    exported = None if winner.version else space.store.read_json(run.id, "judge.json")
    made = versions.get(winner.version) if winner.version else _Lineage.model_validate(exported)
    if made.guideline != guideline:
        raise InputError(
            f"The guideline of `{criterion}` has been edited since run {run.id[:8]}, whose judge "
            "would undo that edit. Tune again."
        )
    if isinstance(made, Version):
        with space.project.lock("versions"):
            return versions.bring_forward([made])
    judge, origin = FrozenJudge.model_validate(exported), f"tuned ({run.parameters['method']})"
    version = as_candidate(
        space, criterion, judge, made.changes, origin, f"Run {run.id[:8]}", run.id
    )
    if winner.after and "split" not in run.parameters:
        counts = int(run.parameters["test_rows"]), int(run.metrics["test_after_errors"])
        figures = *counts, run.parameters["test_digest"], winner.after
        versions.record_test(version, VersionTest(run.id, "test/after.json", *figures, True))
    # Approval looks for the tunes that ended on a version.
    space.store.client.set_tag(run.id, "version", str(version.number))
    return version


def _entries(runs: Sequence[_Read]) -> list[Entry]:
    """One for each setting. A later run takes the place of an earlier one with its seed."""
    settings: dict[object, dict[int, _Read]] = {}
    for each in runs:
        settings.setdefault(each.setting, {})[int(each.run.parameters.get("seed", 0))] = each
    several = len({each.run.parameters.get("judge") for each in runs}) > 1
    by_seed = [[seeds[seed] for seed in sorted(seeds)] for seeds in settings.values()]
    names = [seeds[0].name(with_model=several) for seeds in by_seed]
    entries: list[Entry] = []
    for name, seeds in zip(names, by_seed, strict=True):
        first = seeds[0]
        shown = f"{name} ({first.run.id[:8]})" if names.count(name) > 1 else name
        own = [each.entry(shown) for each in seeds]
        entries.append(Entry.pooled(shown, own, first.scale, first.weights) if own[1:] else own[0])
    return entries


def _warnings(board: Board, runs: Sequence[_Read]) -> list[str]:
    criterion, found = runs[0].criterion, list[str]()
    if len({each.meta_judge for each in runs}) > 1:
        found.append(f"Runs of `{criterion}` had different meta-judges to check reasons.")
    tunes = [each.run.parameters for each in runs if each.run.kind == "tune"]
    if len({(each.get("data_digest"), each.get("most_rows")) for each in tunes}) > 1:
        found.append(f"The tunes of `{criterion}` did not all have the same rows to go by.")
    if board.validated and (out := [e.name for e in board.entries if e.validation is None]):
        found.append(f"With no figure on validation, these cannot win: {', '.join(out)}.")
    said: dict[str, dict[str, None]] = {}
    summaries = {each.run.id: each.summary for each in runs}
    for entry in board.entries:
        for summary in (summaries[run.run_id] for run in entry.runs):
            for text in (*[_WORSE] * summary.worse, *summary.warnings, *summary.unfinished):
                said.setdefault(text, {})[entry.name] = None
    return found + [f"{', '.join(names)}: {text}" for text, names in said.items()]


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


def _read(store: Store, run: RunRecord, rows: Sequence[Row]) -> _Read:
    if not run.finished:
        return _Read(run, _Summary())
    evaluated = run.kind == "evaluate"
    try:
        stored = store.result(run.id, "result.json" if evaluated else "test/after.json")
    except Lost as error:
        stored = None
        if evaluated:
            note(f"Warning: {error} rart goes on without it.")
    if evaluated:
        version = _number(run.parameters.get("version", ""))
        summary = _Summary(after=stored and stored.metrics, version=version)
    else:
        summary = store.read(run.id, _Summary) or _from_metrics(run)
    if not stored:
        return _Read(run, summary)
    own = [row for row in rows if row.criterion == run.parameters.get("criterion")]
    after = stored.weighted(own)
    found = _Read(run, summary, tuple(stored.confusion), after, stored.errors)
    if not (_contradictory(summary) or (uneven(after) and not uneven(stored.outcomes))):
        return found
    # Earlier releases did not weight a weekly sample, and took a gain's p from another test than
    # its interval, so those figures are made again from the rows.
    scale, weights = found.scale, found.weights
    summary.after, summary.before, summary.gain = estimates(after, weights, scale=scale), None, None
    with suppress(Lost):
        before = store.result(run.id, "test/before.json").weighted(own)
        summary.before = estimates(before, weights, scale=scale)
        summary.gain = paired(before, after, weights, scale=scale)
    return found


def _contradictory(summary: _Summary) -> bool:
    changes = (summary.gain or {}).values()
    return any(each.p is not None and (each.p < ALPHA) != bool(direction(each)) for each in changes)


def _number(text: str) -> int | None:
    return int(text) if text.isdecimal() else None


def _from_metrics(run: RunRecord) -> _Summary:
    """What the run itself holds of a summary that is lost: the values, with no intervals."""
    score = run.tags.get("score_name", "score")

    def side(prefix: str) -> dict[str, float]:
        own = ((k.removeprefix(prefix), v) for k, v in run.metrics.items() if k.startswith(prefix))
        return {"score" if name == score else name: value for name, value in own}

    before, after = (side(prefix) for prefix in ("test_before_", "test_after_"))
    # Earlier releases logged the leading figure under this name alone.
    after |= side("headline_")
    names = [name for name in after if name != "errors"]
    return _Summary(
        version=_number(run.tags.get("version", "")),
        stopped=run.tags.get("stopped"),
        before={name: Estimate(before.get(name)) for name in names} or None,
        after={name: Estimate(after[name]) for name in names} or None,
        gain={n: Difference(after[n] - before[n]) for n in names if n in before} or None,
    )
