"""What a judge may answer: PASS or FAIL, one of several grades, or which of two is better.

Each kind is one class, with all that differs between them: words, mistakes, metrics and objective.
"""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Literal, NamedTuple, Self

from .errors import InputError

PASS, FAIL, ERROR = "PASS", "FAIL", "ERROR"
MAX_GRADES = 20
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")


@dataclass(frozen=True, kw_only=True)
class Prompts:
    """A scale's part of each prompt. Measurements rest on these bytes."""

    # For the judge: what it is asked, and what its reason should be.
    question: str
    reason: str
    # For the meta-judge: what the two reasons are for, what the judge did, and what they name.
    reasons_for: str
    verdict: str
    named: str = "fault"
    # For a small meta-judge: its opening, its title for each reason, and its question.
    brief: tuple[str, str, str] = (
        "Read two complaints about a text.",
        "Complaint",
        "Do they make the same kind of complaint?",
    )
    # For the reflector: what the judge does, what its labels mean, and what a draft should hold.
    judge: str
    legend: str = ""
    draft: str
    too_strict: str = ""
    # For a small reflector: sentences to finish, about a `{label}`, and one that eases the rubric.
    openings: tuple[str, ...]
    easing: str = ""
    # For the generator, after the guideline, when it writes cases near the line.
    line: str = ""


@dataclass(frozen=True, kw_only=True)
class Words:
    """What people read of a scale."""

    # The heading of a drafted guideline, and the question to a rater whose label needs a reason.
    task: str
    why: str
    # The rows that should have a rationale, and those that it takes to measure a judge.
    faulty_rows: str = "row(s)"
    varied_rows: str = "rows with different labels"
    # How to use the verdict of an exported judge.
    use: str
    # What a metric means here, where that is not what it usually means.
    terms: Mapping[str, str]


class Mistake(NamedTuple):
    """A way in which a label can be wrong."""

    name: str
    title: str
    meaning: str = ""
    too_strict: bool = False


_WRONG_REASON = Mistake(
    "wrong_reason", "wrong reason", "the label is right, but not for people's reason"
)
_NO_REPLY = Mistake("error", "ERROR", "the judge or the meta-judge gave no usable reply")


class Count(NamedTuple):
    """As in "catches 7 of 9 bad outputs"."""

    verb: str
    part: int
    whole: int
    noun: str


@dataclass(frozen=True)
class Scale(ABC):
    """`labels` run from worst to best. `pass_from` is the lowest that a gate lets through."""

    kind: str
    labels: tuple[str, ...]
    pass_from: str | None = None

    # Only PASS and FAIL can have a cutoff, be asked clause by clause, or be read from yes and no.
    binary: ClassVar[bool] = False
    # Whether the judge reads two outputs, and so is asked in both orders.
    paired: ClassVar[bool] = False
    # A label that is too kind, and then one that is too harsh.
    mistakes: ClassVar[tuple[Mistake, Mistake]]
    # The search's objective: the metric that says best how well the labels agree, what guessing
    # gets, and the target for it where the settings have none that suits the scale.
    headline: ClassVar[str]
    chance: ClassVar[float] = 0.5
    target: ClassVar[float | None] = None
    # The share of rows with people's label and reason, and the rest of what the score is made of.
    reasoned: ClassVar[str] = "reasoned_accuracy"
    label_metrics: ClassVar[tuple[str, ...]]
    # In people's files: usual names of the label's column, other words for the labels, and ties.
    columns: ClassVar[tuple[str, ...]] = ()
    spellings: ClassVar[Mapping[str, str]] = {}
    ties: ClassVar[tuple[str, ...]] = ()

    @staticmethod
    def of(given: "Scale | Sequence[object] | None", pass_from: object = None) -> "Scale":
        """From `scale` and `pass_from` as `[criteria.NAME]` has them."""
        if isinstance(given, Scale):
            return given
        if not (given is None or isinstance(given, str)):
            given = tuple(str(each).strip() for each in given)
        if not (scale := next(filter(None, (kind.declared_by(given) for kind in KINDS)), None)):
            raise InputError('a scale is a list of grades, worst first, or "pairwise"')
        return scale if pass_from is None else scale.passing_from(pass_from)

    @staticmethod
    def stored(kind: str, labels: Sequence[str], pass_from: str | None = None) -> "Scale":
        """From the fields that a run's result keeps."""
        (found,) = (each for each in KINDS if each.kind == kind)
        return found(kind, tuple(labels), pass_from)

    @classmethod
    @abstractmethod
    def declared_by(cls, given: tuple[str, ...] | str | None) -> Self | None:
        """The scale, if that is how `rart.toml` asks for one of this kind."""

    @property
    def declared(self) -> list[str] | Literal["pairwise"] | None:
        """As `rart.toml` and a frozen judge have it."""
        return list(self.labels)

    def passing_from(self, label: object) -> Self:
        raise InputError("`pass_from` is for a scale of grades")

    @property
    @abstractmethod
    def prompts(self) -> Prompts: ...

    @property
    @abstractmethod
    def words(self) -> Words: ...

    @property
    @abstractmethod
    def metrics(self) -> tuple[str, ...]:
        """All that is measured, in order. `metrics/alignment.py` has a formula for each name."""

    @abstractmethod
    def counts(self, labels: Counter[tuple[str, str]]) -> list[Count]:
        """What a judge does, from the number of rows with each person's label and verdict."""

    @property
    def shown(self) -> tuple[str, ...]:
        """The metrics that a table lists, and a run logs."""
        return tuple(dict.fromkeys((self.headline, *self.metrics)))

    @property
    def brief(self) -> tuple[str, ...]:
        """The metrics that a summary lists."""
        return tuple(dict.fromkeys((self.headline, *self.label_metrics, self.reasoned)))

    @property
    def all_mistakes(self) -> dict[str, Mistake]:
        """Each way in which a verdict can be wrong, by name, in the order to show."""
        return {each.name: each for each in (*self.mistakes, _WRONG_REASON, _NO_REPLY)}

    @property
    def offered(self) -> tuple[str, ...]:
        """The labels in the order in which a person or a model is offered them."""
        return self.labels

    @property
    def listed(self) -> str:
        *first, last = self.offered
        return f"{', '.join(first)} or {last}"

    @property
    def shortcuts(self) -> dict[str, str]:
        """A rater's key for each label. The key 3 must never give the grade 2 or 30."""
        if any(map(_NUMBER.fullmatch, self.labels)):
            return {label: label * bool(_NUMBER.fullmatch(label)) for label in self.labels}
        return {label: str(at) for at, label in enumerate(self.labels, start=1)}

    def find(self, value: object) -> str | None:
        """The label that is spelled so, in any case."""
        if value in self.labels:
            return str(value)
        return next((label for label in self.labels if _folded(label) == _folded(value)), None)

    def read(self, value: object) -> str:
        if label := self.find(value):
            return label
        raise InputError(f"should be {self.listed}, not {value!r:.60}")

    def rank(self, label: str) -> int:
        return self.labels.index(label)

    def needs_reason(self, label: str) -> bool:
        """Whether the reason for it is compared with people's."""
        return label in self.labels[:-1]

    def passes(self, label: str) -> bool:
        """Whether a gate lets it through. With no `pass_from`, none is."""
        return self.pass_from is not None and label in self.labels[self.rank(self.pass_from) :]

    def side(self, label: str) -> str:
        """PASS or FAIL, as a gate would take the label."""
        return PASS if self.passes(label) else FAIL

    def why_no_sides(self, criterion: str) -> str | None:
        """Why its labels are neither passes nor fails, with the next step."""
        if self.pass_from is not None:
            return None
        return (
            f"`{criterion}` gives grades, and none is set to pass. Set `pass_from` in "
            f'[criteria.{criterion}], as in pass_from = "{self.labels[-1]}".'
        )

    def mistake(self, human: str, judge: str, flipped: bool) -> Mistake | None:
        """What is wrong with a usable verdict's label."""
        return None if judge == human else self.mistakes[self.rank(judge) < self.rank(human)]

    def miss(self, human: str) -> str:
        """The verdict that an ERROR is taken for when rubrics are ranked."""
        return ERROR

    def rate_of(self, human: str) -> str:
        """The metric that says how often a row with this label is right."""
        return "accuracy"

    def too_few(self, counts: Counter[str], least: int) -> tuple[str, str] | None:
        """What rows have and what they need, if a judge with one answer would look good on them."""
        if sum(count >= least for count in counts.values()) >= 2:
            return None
        *first, last = (f"{counts[label]} {label}" for label in self.labels[::-1])
        among = " of two grades" * (len(self.labels) > 2)
        return f"{', '.join(first)} and {last}", f"{least} of each{among}"


@dataclass(frozen=True)
class Binary(Scale):
    kind: str = "binary"
    labels: tuple[str, ...] = (FAIL, PASS)
    pass_from: str | None = PASS

    binary = True
    mistakes = (
        Mistake("missed_fail", "missed FAIL", "people failed it, and the judge passed it"),
        Mistake("false_fail", "false FAIL", "people passed it, and the judge failed it", True),
    )
    headline, reasoned = "balanced_accuracy", "reasoned_specificity"
    label_metrics = ("specificity", "recall")

    @classmethod
    def declared_by(cls, given: tuple[str, ...] | str | None) -> Self | None:
        return cls() if given is None or set(map(_folded, given)) == {"pass", "fail"} else None

    @property
    def declared(self) -> None:
        return None

    @property
    def prompts(self) -> Prompts:
        return Prompts(
            question=f"{self.listed}?",
            reason="one sentence, which for a FAIL names the fault",
            reasons_for="failing one output",
            verdict="failed the output",
            judge="labels outputs PASS or FAIL",
            draft="People failed the focus rows, and passed the anchors. Add a clause for each "
            "kind of fault that they fail, the commonest first. Then add clauses for what looks "
            "like a fault but passes. Study the anchors to find where the line is.",
            too_strict="Most pressing: the judge fails too many outputs that people pass.",
            openings=("Fail an output that", "Fail an output that says"),
            easing="Pass an output that",
        )

    @property
    def words(self) -> Words:
        return Words(
            task="an output passes unless it has a fault that is named here",
            why="Why does it fail? Name the fault.",
            faulty_rows="FAIL row(s)",
            varied_rows="PASS or FAIL rows",
            use='Serve the output only if `verdict["label"]` is PASS.',
            terms={"score": "a weighted mean of specificity, recall and reasoned specificity"},
        )

    @property
    def metrics(self) -> tuple[str, ...]:
        rates = ("specificity", "recall", "reason_agreement", self.reasoned)
        return (*rates, "score", self.headline, "accuracy", "kappa")

    @property
    def shown(self) -> tuple[str, ...]:
        reasons = (self.reasoned, "reason_agreement")
        return (self.headline, *self.label_metrics, *reasons, "score", "kappa")

    @property
    def offered(self) -> tuple[str, ...]:
        return PASS, FAIL

    @property
    def shortcuts(self) -> dict[str, str]:
        return {PASS: "p", FAIL: "f"}

    def counts(self, labels: Counter[tuple[str, str]]) -> list[Count]:
        rows = Counter(human for human, _ in labels.elements())
        return [
            Count("catches", labels[FAIL, FAIL], rows[FAIL], "bad output"),
            Count("rejects", labels[PASS, FAIL], rows[PASS], "good one"),
        ]

    def miss(self, human: str) -> str:
        return FAIL if human == PASS else PASS

    def rate_of(self, human: str) -> str:
        return "recall" if human == PASS else "specificity"


@dataclass(frozen=True)
class Graded(Scale):
    kind: str = "graded"
    labels: tuple[str, ...] = ()

    mistakes = (
        Mistake("grade_too_high", "graded too high"),
        Mistake("grade_too_low", "graded too low", too_strict=True),
    )
    headline, chance, target = "weighted_kappa", 0, 0.9
    label_metrics = (headline,)
    columns = ("grade", "score")

    @classmethod
    def declared_by(cls, given: tuple[str, ...] | str | None) -> Self | None:
        if not isinstance(given, tuple):
            return None
        folded = set(map(_folded, given))
        if not 2 <= len(folded) == len(given) <= MAX_GRADES or folded & {"", "error"}:
            raise InputError(f"a scale needs 2 to {MAX_GRADES} different grades, none named ERROR")
        return cls(labels=given)

    def passing_from(self, label: object) -> Self:
        return replace(self, pass_from=self.read(label))

    @property
    def prompts(self) -> Prompts:
        opening = "Give the grade {label} to an output that"
        return Prompts(
            question=f"Which grade, from worst to best: {self.listed}?",
            reason="one sentence, which names what keeps it from a better grade",
            reasons_for="giving one output the same grade",
            verdict="marked the output down",
            judge="grades outputs",
            legend="The grades, from worst to best: {labels}. Use these names.",
            draft="People marked the focus rows down, and gave the anchors the top grade. Add a "
            "clause for each kind of fault that they mark down, the commonest first, with the "
            "grade that it gets. Then add clauses for what looks like a fault but costs nothing. "
            "Study the rows of each grade to find where the lines are.",
            too_strict="Most pressing: the judge grades too many outputs lower than people do.",
            openings=(opening, f"{opening} says"),
            line=f"\n\nThe grades, worst first, are {self.listed}. An output passes, or is a PASS, "
            f"if it earns {self.pass_from} or better. Any other fails, or is a FAIL.",
        )

    @property
    def words(self) -> Words:
        same = "of the outputs that people graded {}, the share that the judge does too"
        return Words(
            task=f"grade an output {self.labels[-1]} unless it has a fault that is named here",
            why="Why not the top grade? Name the fault.",
            faulty_rows="row(s) under the top grade",
            use='`verdict["label"]` is a grade. `passes(JUDGE, label)` says if it may be served.',
            terms={
                "score": "a weighted mean of weighted kappa and reasoned accuracy",
                "specificity": same.format(f"under {self.pass_from}"),
                "recall": same.format(f"{self.pass_from} or higher"),
            },
        )

    @property
    def metrics(self) -> tuple[str, ...]:
        gated = () if self.pass_from is None else ("specificity", "recall")
        labels = (self.headline, "within_one", "accuracy", *gated)
        return (*labels, "reason_agreement", self.reasoned, "score")

    def counts(self, labels: Counter[tuple[str, str]]) -> list[Count]:
        right = sum(labels[label, label] for label in self.labels)
        return [Count("gives people's grade to", right, labels.total(), "output")]


@dataclass(frozen=True)
class Pairwise(Scale):
    kind: str = "pairwise"
    labels: tuple[str, ...] = ("A", "B")

    paired = True
    mistakes = (
        Mistake("wrong_choice", "wrong choice", "the judge preferred the other output"),
        Mistake(
            "order_flip",
            "order flip",
            "its choice is right, but changes when the two outputs are swapped",
        ),
    )
    headline, target = "agreement", 0.95
    label_metrics = (headline,)
    columns = ("winner", "preferred", "choice")
    spellings: ClassVar[Mapping[str, str]] = {
        **{"left": "A", "first": "A", "right": "B", "second": "B"},
        **{
            f"{word}{gap}{side.lower()}": side
            for word in ("output", "model", "response", "answer")
            for gap in "_ "
            for side in "AB"
        },
    }
    ties = ("tie", "tied", "tie (bothbad)", "draw", "equal", "same", "both", "neither")

    @classmethod
    def declared_by(cls, given: tuple[str, ...] | str | None) -> Self | None:
        return cls() if given == "pairwise" else None

    @property
    def declared(self) -> Literal["pairwise"]:
        return "pairwise"

    @property
    def prompts(self) -> Prompts:
        return Prompts(
            question=f"Which is better, output {self.listed}?",
            reason="one sentence, which says why that one is better",
            reasons_for="preferring the same one of two outputs",
            verdict="preferred that output",
            named="difference",
            brief=(
                "Read two reasons for preferring one text to another.",
                "Reason",
                "Do they give the same kind of reason?",
            ),
            judge="chooses the better of two outputs",
            legend="The label A means that output_a is better, and B that output_b is. The judge "
            "is asked in both orders, and an order_flip is a row on which the order changed its "
            "choice. So say what makes an output better, and never name A, B or a position.",
            draft="People chose the better output in each focus row. Add a clause for each kind "
            "of difference that decides their choice, the commonest first, and say which prevails "
            "when two conflict. Then add clauses for what looks important but does not sway them.",
            openings=("Prefer the output that", "Prefer the output that has"),
        )

    @property
    def words(self) -> Words:
        return Words(
            task="choose the better output by these rules",
            why="Why is it better?",
            use='`verdict["label"]` is A or B. `verdict["flipped"]` says if the order mattered.',
            terms={"score": "a weighted mean of agreement and reasoned accuracy"},
        )

    @property
    def metrics(self) -> tuple[str, ...]:
        labels = (self.headline, "order_flips", "longer_judge", "longer_people")
        return (*labels, "reason_agreement", self.reasoned, "score")

    def counts(self, labels: Counter[tuple[str, str]]) -> list[Count]:
        right = sum(labels[label, label] for label in self.labels)
        return [Count("prefers what people preferred in", right, labels.total(), "pair")]

    def needs_reason(self, label: str) -> bool:
        return label in self.labels

    def why_no_sides(self, criterion: str) -> str:
        return (
            f"`{criterion}` says which of two outputs is better, so it cannot pass or fail one. "
            "Choose other criteria."
        )

    def mistake(self, human: str, judge: str, flipped: bool) -> Mistake | None:
        return self.mistakes[judge == human] if judge != human or flipped else None

    def rate_of(self, human: str) -> str:
        return "agreement"

    def too_few(self, counts: Counter[str], least: int) -> tuple[str, str] | None:
        """Each pair is asked in both orders, so the better text may always be the first."""
        return (f"only {counts.total()}", str(2 * least)) if counts.total() < 2 * least else None


def _folded(value: object) -> str:
    return unicodedata.normalize("NFC", str(value).strip()).casefold().removesuffix(".0")


# The first that takes a declaration has it, and `Graded` takes any list.
KINDS: tuple[type[Scale], ...] = (Binary, Pairwise, Graded)
BINARY, PAIRWISE = Binary(), Pairwise()
