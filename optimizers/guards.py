"""What keeps a rubric short and general, and keeps out what a person has rejected."""

import re
from collections.abc import Iterator, Sequence
from statistics import fmean

from ..data.files import as_text
from ..data.rejected import RejectedChange, RejectedText
from ..data.rows import Row
from ..data.settings import TuneSettings
from .edits import Change, Draft, Refused
from .private_details import PrivateDetails

# Scripts with no spaces are taken a character at a time, two to a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")
_HALF_WORD = re.compile(f"[{_UNSPACED}]")
_SHORTEST_QUOTED_OUTPUT = 5
# One text of a pair: a letter after a word for an output or a word that compares, or one that is
# a sentence's subject. After any other word it is part of a term, as in "hepatitis B".
POSITION = re.compile(
    r"(?:\b(?i:output|response|answer|reply|argument|option|text|summary|model)[ _]"
    r"|(?P<before>\b(?i:than|prefer|choose|pick|over|while|whereas|but|because|unlike|if) |[,;] )"
    r"|^(?=B|A (?:is|has|was|does|gives)\b))(?P<letter>[AB])(?![A-Za-z0-9-])"
)
# The `likeness` from which two wordings are one clause.
_ALIKE = 0.6
_OF_ANY_CLAUSE = re.compile(
    "an?|the|that|which|if|when|it|its|is|are|of|to|in|for|or|and|any|with|s|fail(s|ed)?|pass(es)?"
    "|rejects?|mark|flag|outputs?|repl(y|ies)|responses?|answers?|text|contains?|includes?"
    "|mentions?|states?|says?|makes?|gives?|uses?|has|does|실패.*|통과|출력.?|답변.?|경우|처리한다"
)
_PASSES = re.compile(r"^\W*(?:pass|allow|accept|do not fail|don't fail|never fail)\b", re.I)
_DENIES = re.compile(
    r"\b(?:not?|never|without|unless|lacks?|omits?|missing|fails to|nicht|keine?[nmrs]?|ohne)\b"
    r"|n['’]t\b|않|없",
    re.IGNORECASE,
)


class Guards:
    """Refuses edits that outgrow the length budget, or that quote or expose a training row.

    It also refuses the clauses that a person has `rejected`, in any words that it can recognise.
    """

    def __init__(
        self, train: Sequence[Row], settings: TuneSettings, rejected: Sequence[str] = ()
    ) -> None:
        self._vetoes = [
            each.change if isinstance(each, RejectedText) else RejectedChange(text=each)
            for each in rejected
            if each.strip()
        ]
        self._settings, self._private = settings, PrivateDetails(train)
        self._pairs = any(row.on_scale.paired for row in train)
        texts = (as_text(value) for row in train for value in (row.preview, *row.inputs.values()))
        self._text = "|".join(map(_spaced, texts))
        outputs = (_spaced(row.preview) for row in train)
        self._outputs = {o for o in outputs if _length(o.split()) >= _SHORTEST_QUOTED_OUTPUT}

    def apply(self, draft: Draft, change: Change) -> Draft:
        """The draft after the change. Raises `Refused`."""
        limit = self._settings.max_rubric_characters
        if change.op != "remove" and not change.new:
            raise Refused("it has no text")
        revised = draft.apply(change)
        if veto := next((v for v in self._vetoes if _repeats(change, v, draft.rubric)), None):
            what = "removing it" if veto.op == "remove" else f'"{veto.text}", which is like it'
            raise Refused(f"a person has rejected {what}")
        if len(revised.rubric) > max(limit, len(draft.rubric)):
            raise Refused(f"the rubric would be over its {limit:,} characters")
        if self._pairs and POSITION.search(change.new) and not POSITION.search(change.old):
            raise Refused("it names A or B, and each pair is asked in both orders")
        known = _spaced(draft.rubric)
        if any(quote not in known for quote in self._quotes(change.new)):
            raise Refused("it quotes a training row")
        if detail := self._private.found_in(change.new, draft.rubric):
            raise Refused(f"it carries {detail} from a training row")
        return revised

    def _quotes(self, clause: str) -> Iterator[str]:
        spaced = _spaced(clause)
        yield from (output for output in self._outputs if output in spaced)
        words = spaced.split()
        end = 0
        for start in range(len(words)):
            while _length(words[start:end]) <= self._settings.max_quoted_words:
                end += 1
                if end > len(words):
                    return
            if (run := f" {' '.join(words[start:end])} ") in self._text:
                yield run


def _repeats(change: Change, veto: RejectedChange, rubric: str) -> bool:
    """Whether it says what was rejected: in like words, or from mostly the same rows."""
    if "remove" in (veto.op, change.op):
        return (veto.op, veto.text) == (change.op, change.old)
    shared = len({*change.rows} & {*veto.rows})
    same_rows = 2 * shared > max(len(change.rows), len(veto.rows))
    alike = _likeness(change.new, veto.text, rubric) >= _ALIKE
    return _sense(change.new) == _sense(veto.text) if alike else same_rows


def _sense(clause: str) -> bool:
    """A clause and its opposite have nearly the same words, but one of them passes or denies."""
    rule = re.split(r"[.:;] ", clause)[0]
    return bool(_PASSES.search(rule)) != bool(_DENIES.search(_PASSES.sub("", rule)))


def _likeness(first: str, second: str, rubric: str) -> float:
    """From 0 to 1. Words of the rubric, which its clauses tend to share, do not count."""

    def words(text: str, known: set[str]) -> list[set[str]]:
        """Each as its runs of letters, which outlast a change of ending."""
        found = set(re.findall(r"\w+", text.casefold())) - known
        sized = (
            (w, 2 if max(w) >= "\u3040" else 3) for w in found if not _OF_ANY_CLAUSE.fullmatch(w)
        )
        return [{f" {w}"[at : at + n] for at in range(max(1, len(w) + 2 - n))} for w, n in sized]

    def nearest(these: list[set[str]], those: list[set[str]]) -> list[float]:
        return [max((2 * len(a & b) / (len(a) + len(b)) for b in those), default=0) for a in these]

    for known in (set(re.findall(r"\w+", rubric.casefold())), set[str]()):
        if theirs := words(second, known):
            ours = words(first, known)
            return fmean([*nearest(ours, theirs), *nearest(theirs, ours)])
    return float(first == second)


def _spaced(text: str) -> str:
    """The words alone, so that a search for a run of them ignores case and punctuation."""
    return f" {' '.join(_WORD.findall(text.casefold()))} "


def _length(words: Sequence[str]) -> float:
    return sum(0.5 if _HALF_WORD.match(word) else 1 for word in words)
