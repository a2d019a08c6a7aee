"""What one person's page shows of a batch, and how their answers become lines of the ratings."""

from dataclasses import asdict, dataclass
from typing import Any

from ..data.files import as_text
from ..data.inputs import PAIR
from ..data.readers.read_options import Record
from ..lifecycle.labelling.batch import Batch
from ..lifecycle.labelling.ratings import Ratings, key_of, texts_of
from .review_layout import Node, guideline_laid_out, laid_out, unescaped

_TITLES = {"human_reason": "The person's reason", "judge_reason": "The judge's reason"}
_PLACES = ("1", "2")
_PREVIEW = 90
# How the id of a hard case starts. The rest is the page's name for it.
OWN = "own-"


@dataclass(frozen=True)
class Choice:
    """An answer's button. With `asks`, it needs a rationale, and that is the question."""

    label: str
    title: str
    shortcut: str
    asks: str = ""


@dataclass(frozen=True)
class Shown:
    """One input. It is `judged` if it is the output, or one of the two that are compared."""

    name: str
    title: str
    judged: bool
    layout: Node


@dataclass(frozen=True)
class Box:
    """Where a rater types one input of a hard case."""

    name: str
    title: str
    needed: bool
    takes_json: bool


@dataclass(frozen=True)
class Said:
    label: str
    rationale: str = ""
    note: str = ""


@dataclass(frozen=True)
class View:
    """A rater's, or with `settling` the owner's, who sees every rating of the disputed items.

    A rater knows the outputs of a pair as 1 and 2, in an order of their own. Only the ratings file
    and the owner have A and B.
    """

    batch: Batch
    ratings: Ratings
    name: str
    settling: bool = False

    def items(self) -> dict[str, Record]:
        if not self.settling:
            return self.batch.items
        wanted = self.ratings.disputed() | self.ratings.settled.keys() | self.batch.tied.keys()
        return {key: item for key, item in self.batch.items.items() if key in wanted}

    def cases(self) -> list[Record]:
        """The lines of the hard cases that this rater wrote."""
        criteria = self.batch.criteria
        return [
            row
            for (rater, key), row in self.ratings.given.items()
            if rater == self.name and not self.settling and key not in self.batch.items
            if str(row.get("id")).startswith(OWN) and row.get("criterion") in criteria
        ]

    def line(self, key: str) -> Record | None:
        """This person's answer, as the file has it."""
        ratings = self.ratings
        return ratings.settled.get(key) if self.settling else ratings.given.get((self.name, key))

    def said(self, key: str, criterion: str | None) -> Said | None:
        """The same, with the label as their page has it."""
        if (row := self.line(key)) is None:
            return None
        label = str(row.get("label", ""))
        if self.batch.pairs:
            label = "PASS" if row.get("agree") else "FAIL"
        shown = {stored: shown for shown, stored in self.labels(key, criterion).items()}
        texts = (str(row.get(name) or "").strip() for name in ("rationale", "note"))
        return Said(shown.get(label, label), *texts)

    def labels(self, key: str, criterion: str | None) -> dict[str, str]:
        """Each label as the page has it, and as it is stored."""
        scale = self.batch.shape(criterion).scale
        if not scale.paired or self.settling:
            return {label: label for label in scale.labels}
        order = scale.labels[::-1] if self.batch.swapped(self.name, key) else scale.labels
        return dict(zip(_PLACES, order, strict=True))

    def choices(self, criterion: str | None) -> list[Choice]:
        scale = self.batch.shape(criterion).scale
        if self.batch.pairs:
            return [Choice("PASS", "Same fault", "p"), Choice("FAIL", "Another fault", "f")]
        asks = scale.words.why
        if not scale.paired:
            keys = scale.shortcuts.items()
            return [Choice(each, each, key, asks * scale.needs_reason(each)) for each, key in keys]
        asks += " Leave out its number, since others see another order." * (not self.settling)
        sides = zip(self.labels("", criterion), _PLACES, strict=True)
        return [Choice(side, f"Output {side} is better", key, asks) for side, key in sides]

    def fields(self, key: str, item: Record) -> list[Shown]:
        """The inputs in the judge's order, with those that are judged last."""
        values, inputs = self.batch.inputs(item), self.batch.shape(item["criterion"]).inputs
        judged = [(name, title(name), values[name]) for name in inputs.judged]
        if inputs.judged == PAIR:
            judged = [
                (f"output_{shown.lower()}", f"Output {shown}", values[f"output_{stored.lower()}"])
                for shown, stored in self.labels(key, item["criterion"]).items()
            ]
        before = [(name, title(name), values[name]) for name in inputs.others if values[name] != ""]
        after = [(name, title(name), values[name]) for name in _TITLES if self.batch.pairs]
        return [
            Shown(name, heading, part is judged, laid_out(value))
            for part in (before, judged, after)
            for name, heading, value in part
        ]

    def item(self, key: str, item: Record) -> Record:
        criterion = item["criterion"]
        paired = self.batch.shape(criterion).scale.paired
        shown: Record = {} if paired else texts_of(item, self.batch.pairs)
        if self.settling:
            names = ("rater", "label", "rationale", "note", "shown_first")
            given = {
                r.get("rater"): r for r in (*self.batch.tied.get(key, ()), *self.ratings.of(key))
            }
            shown["ratings"] = [{n: row.get(n) for n in names} for row in given.values()]
        return shown | {
            "criterion": criterion,
            "guideline": self.guideline(criterion),
            "answer": self.said(key, criterion),
            "fields": self.fields(key, item),
        }

    def listed(self, key: str, item: Record) -> Record:
        """An item's line in the list."""
        said, inputs = self.said(key, item["criterion"]), self.batch.shape(item["criterion"]).inputs
        text: Any = item["output"]
        if inputs.judged == PAIR:
            first = next(iter(self.labels(key, item["criterion"]).values()))
            text = self.batch.inputs(item)[f"output_{first.lower()}"]
        text = " ".join(unescaped(as_text(text))[: 4 * _PREVIEW].split())
        titles = {choice.label: choice.title for choice in self.choices(item["criterion"])}
        return {
            "key": key,
            "done": said is not None,
            "criterion": item["criterion"],
            "preview": text[:_PREVIEW] + "…" * (len(text) > _PREVIEW),
            "label": said and titles.get(said.label, said.label),
        }

    def listed_case(self, line: Record) -> Record:
        """With all that was typed, so that it can be edited while the server is away."""
        key, criterion = key_of(line), line["criterion"]
        inputs = {name: as_text(value, 2) for name, value in self.batch.inputs(line).items()}
        answer = asdict(self.said(key, criterion) or Said(""))
        answer |= {"criterion": criterion, "inputs": inputs}
        return self.listed(key, line) | {"key": line["id"].removeprefix(OWN), "answer": answer}

    def guideline(self, criterion: str | None) -> Record:
        text, digest = self.batch.guideline(criterion)
        return {"text": text, "digest": digest, "layout": guideline_laid_out(text)}

    def boxes(self, criterion: str) -> list[Box]:
        """An output is JSON only if the batch's are. Otherwise broken JSON may be its fault."""
        inputs = self.batch.shape(criterion).inputs
        item = next(each for each in self.batch.items.values() if each["criterion"] == criterion)
        texts = [name for name in inputs.judged if isinstance(self.batch.inputs(item)[name], str)]
        sides = dict[str, str](zip(PAIR, (f"Output {place}" for place in _PLACES), strict=True))
        return [
            Box(name, sides.get(name, title(name)), name != "context", name not in texts)
            for name in (*inputs.others, *inputs.judged)
        ]

    def form(self, criterion: str) -> Record:
        """What a rater fills in for a hard case."""
        return {"inputs": self.boxes(criterion), "choices": self.choices(criterion)}

    def record(self, key: str, item: Record, said: Said, guideline: str) -> None:
        labels = self.labels(key, item["criterion"])
        answer: Record = {"label": labels[said.label], "rationale": said.rationale}
        answer |= {"note": said.note, "guideline": guideline}
        if self.batch.pairs:
            answer = {"agree": said.label == "PASS", "note": said.note}
        elif _PLACES[0] in labels and self.batch.shape(item["criterion"]).scale.paired:
            answer["shown_first"] = labels[_PLACES[0]]
        (self.ratings.settle if self.settling else self.ratings.add)(self.name, item, answer)


def title(name: str) -> str:
    return _TITLES.get(name) or (name[:1].upper() + name[1:]).replace("_", " ")
