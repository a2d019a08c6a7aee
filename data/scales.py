"""What a judge may answer: PASS or FAIL, one of several grades, or which of two is better."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from .errors import InputError

PASS, FAIL, ERROR = "PASS", "FAIL", "ERROR"
MAX_GRADES = 20


@dataclass(frozen=True)
class Scale:
    """`labels` run from worst to best. `pass_from` is the lowest that a gate lets through."""

    kind: Literal["binary", "graded", "pairwise"]
    labels: tuple[str, ...]
    pass_from: str | None = None

    @classmethod
    def of(cls, given: "Scale | Sequence[object] | None", pass_from: object = None) -> "Scale":
        """From `scale` and `pass_from` as `[criteria.NAME]` has them."""
        if isinstance(given, Scale):
            return given
        if isinstance(given, str) and given != "pairwise":
            raise InputError('a scale is a list of grades, worst first, or "pairwise"')
        labels = tuple(str(each).strip() for each in given or ())
        folded = set(map(_folded, labels))
        if given is None or given == "pairwise" or folded == {"pass", "fail"}:
            if pass_from is not None:
                raise InputError("`pass_from` is for a scale of grades")
            return PAIRWISE if given == "pairwise" else BINARY
        if not 2 <= len(folded) == len(labels) <= MAX_GRADES or folded & {"", "error"}:
            raise InputError(f"a scale needs 2 to {MAX_GRADES} different grades, none named ERROR")
        scale = cls("graded", labels)
        return scale if pass_from is None else cls("graded", labels, scale.read(pass_from))

    @property
    def binary(self) -> bool:
        return self.kind == "binary"

    @property
    def listed(self) -> str:
        """The labels in words, the best first for PASS and FAIL."""
        *first, last = self.labels[::-1] if self.binary else self.labels
        return f"{', '.join(first)} or {last}"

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
        """Whether its reason is compared: for a FAIL, a grade under the top, or a choice."""
        return label in self.labels and (self.kind == "pairwise" or label != self.labels[-1])

    def passes(self, label: str) -> bool:
        """Whether a gate lets it through. With no `pass_from`, none is."""
        known = self.pass_from is not None and label in self.labels
        return known and self.rank(label) >= self.rank(self.pass_from or "")


def _folded(value: object) -> str:
    return unicodedata.normalize("NFC", str(value).strip()).casefold().removesuffix(".0")


BINARY = Scale("binary", (FAIL, PASS), PASS)
PAIRWISE = Scale("pairwise", ("A", "B"))
