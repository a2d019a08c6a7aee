"""What keeps a rubric short and general."""

import re
from collections.abc import Iterator, Sequence

from ..data.files import to_json
from ..data.rows import Row
from ..data.settings import TuneSettings
from .edits import Change, Draft, Refused
from .faults import POSITION
from .private import PrivateDetails
from .vetoes import Vetoes

# Scripts with no spaces are taken a character at a time, two to a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")
_HALF_WORD = re.compile(f"[{_UNSPACED}]")
_SHORTEST_QUOTED_OUTPUT = 5


class Guards:
    """Refuses edits that outgrow the length budget, or that quote or expose a training row.

    It also refuses the clauses that a person has `rejected`, in any words that it can recognise.
    """

    def __init__(
        self, train: Sequence[Row], settings: TuneSettings, rejected: Sequence[str] = ()
    ) -> None:
        self._vetoes = Vetoes(rejected, train)
        self._settings, self._private = settings, PrivateDetails(train)
        self._pairs = any(row.on_scale.kind == "pairwise" for row in train)
        outputs = [_spaced(row.output) for row in train]
        contexts = (row.context for row in train)
        texts = (_spaced(c if isinstance(c, str) else to_json(c)) for c in contexts)
        self._text = "|".join([*outputs, *texts])
        self._outputs = {o for o in outputs if _length(o.split()) >= _SHORTEST_QUOTED_OUTPUT}

    def apply(self, draft: Draft, change: Change) -> Draft:
        """The draft after the change. Raises `Refused`."""
        limit = self._settings.max_rubric_characters
        if change.op != "remove" and not change.new:
            raise Refused("it has no text")
        revised = draft.apply(change)
        if veto := self._vetoes.against(change, draft.rubric):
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


def _spaced(text: str) -> str:
    """The words alone, so that a search for a run of them ignores case and punctuation."""
    return f" {' '.join(_WORD.findall(text.casefold()))} "


def _length(words: Sequence[str]) -> float:
    return sum(0.5 if _HALF_WORD.match(word) else 1 for word in words)
