"""The result of a sweep."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from ..metrics.intervals import sign_test
from .comparison import Board, Comparison, Entry, paired_over_seeds
from .tuned import Tuned
from .wording import assigned, interval, named, printed

_CURVE_POINTS = 40


@dataclass(frozen=True)
class Swept:
    """`stopped` says why each run that is not in `runs` gave no result."""

    run_id: str
    runs: tuple[Tuned, ...]
    comparison: Comparison
    stopped: tuple[str, ...] = ()
    report: str | None = None

    @property
    def unfinished(self) -> list[str]:
        found = (f"{assigned(r.overrides)}: {cause}" for r in self.runs for cause in r.unfinished)
        return [*self.stopped, *found]

    def __repr__(self) -> str:
        rows = [
            [entry.name, board.on_validation(entry), interval(board.figure(entry))]
            for board in self.comparison.boards
            for entry in board.ranked
        ]
        header = [[named(run.scale.headline), "validation", "test"] for run in self.runs[:1]]
        more = (f"Warning: {text}" for text in self.comparison.cautions)
        return printed(self.comparison.answer, header + rows, more)

    def as_json(self) -> dict[str, object]:
        compared, boards = self.comparison.as_json(), self.comparison.boards
        found = {
            **{key: compared[key] for key in ("answer", "groups", "warnings")},
            "run_id": self.run_id,
            "leaders": [run.run_id for board in boards for run in board.leaders],
            "runs": self.runs,
            "unfinished": self.unfinished,
            "report": self.report,
        }
        return found | (self._arms(boards[0]) if boards and "arm" in self.runs[0].overrides else {})

    def _arms(self, board: Board) -> dict[str, object]:
        """An ablation's figures by arm. The guideline's is named `seed`."""
        tuned = {run.run_id: run for run in self.runs}
        runs = {e.run_id: [tuned[each.run_id] for each in e.runs] for e in board.entries}
        names = {i: str(tuned[i].overrides["arm"]).replace("guideline", "seed") for i in runs}
        arms = {names[entry.run_id]: entry for entry in board.entries}

        def gain(old: Entry | None, new: Entry | None) -> object:
            if not (old and new):
                return None
            pairs = list(zip(old.runs, new.runs, strict=False))
            return {
                name: vars(change) | {"sign_p": sign_test(_changes(pairs, name))}
                for name, change in paired_over_seeds(old, new, board.scale, board.weights).items()
            }

        best, *others = board.ranked
        lead = others and {"winner": names[best.run_id], "runner_up": names[others[0].run_id]}
        return {
            "n": self.runs[0].test.n,
            "lead": lead or None,
            "arms": {
                name: _arm(runs[entry.run_id])
                | {"errors": entry.errors, "metrics": entry.metrics}
                | {"gain": gain(arms.get("seed"), entry)}
                | {"rart_gain": None if name == "rart" else gain(entry, arms.get("rart"))}
                for name, entry in arms.items()
            },
        }


def _changes(pairs: Sequence[tuple[Entry, Entry]], metric: str) -> list[float]:
    values = ((old.figure(metric).value, new.figure(metric).value) for old, new in pairs)
    return [new - old for old, new in values if old is not None and new is not None]


def _arm(runs: Sequence[Tuned]) -> dict[str, object]:
    def best_by(run: Tuned, calls: int) -> float:
        ended = [each for each in run.tuning.rounds if each.calls <= calls or not each.number]
        return (ended[-1].best.metrics[run.scale.headline] or 0) if ended else 0

    most = max((each.calls for run in runs for each in run.tuning.rounds), default=0)
    steps = [round(most * point / _CURVE_POINTS) for point in range(_CURVE_POINTS + 1)]
    return {
        "calls": fmean(run.tuning.requests or 0 for run in runs),
        "warnings": list(dict.fromkeys(text for run in runs for text in run.warnings)),
        "curve": [[calls, fmean(best_by(run, calls) for run in runs)] for calls in steps],
        "seeds": [
            {
                "seed": run.overrides["seed"],
                "score": run.test.after and run.test.after.metrics["score"].value,
                "calls": run.tuning.requests,
                "rubric": run.rubric,
            }
            for run in runs
        ],
    }
