"""Pairs of reasons, with people's finding on whether the two name one fault."""

from collections import defaultdict
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from ..errors import InputError
from ..files import digest
from ..rows import AnyContext, OptionalName, Text
from .read_options import ReadOptions, Record
from .row_files import read_rows

INPUTS = ("context", "output", "human_reason", "judge_reason")


class Pair(BaseModel):
    model_config = ConfigDict(frozen=True, extra="allow")

    id: OptionalName = None
    criterion: OptionalName = None
    context: AnyContext = ""
    output: Text = ""
    human_reason: Text
    judge_reason: Text
    agree: bool
    rater: OptionalName = None

    @property
    def inputs(self) -> Record:
        return self.model_dump(include=set(INPUTS))

    @property
    def cluster(self) -> str:
        return digest(self.context or self.output or self.human_reason)


def read_pairs(path: Path, reading: ReadOptions) -> list[Pair]:
    """Each pair once, with its raters' majority, in an order that the file's does not affect."""

    def rated(record: Record, _: str) -> Record | None:
        blank = record.get("agree", "absent") in (None, "")
        reading.skipped.update(["it is not rated"] * blank)
        return None if blank else record

    votes: dict[str, dict[str, Pair]] = defaultdict(dict)
    for found in read_rows(path, Pair, reading, rated):
        pair = found.row
        # A rater's later row is a correction.
        votes[digest([pair.id, pair.inputs])][pair.rater or found.place] = pair
    pairs: list[Pair] = []
    for key, given in sorted(votes.items()):
        if lead := sum(1 if pair.agree else -1 for pair in given.values()):
            pair = next(iter(given.values()))
            pairs.append(pair.model_copy(update={"agree": lead > 0, "id": pair.id or key[:12]}))
        else:
            reading.skipped["its raters tie"] += 1
    if not pairs:
        raise InputError(f"{path} holds no rated pair. Rate some with `rart review`.")
    return pairs
