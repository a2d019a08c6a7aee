"""The Score Gate: score, ask about the weakest dimension, and score afresh."""

from collections.abc import Callable
from typing import Any

import dspy

from ..data.errors import Stopped
from ..data.scorecard import blank_card
from ..models.loop import run
from ..models.replies import Failure
from .generator import Generator
from .scorer import Card, Scorer

Writer = Callable[[str, str], str | None]

_HEADING = "## Clarifications"
_ANSWERING = (
    "You wrote the document in the context, and a reviewer asks the question there. Answer it with "
    "the statements to add to the document: concrete, and in the document's language."
)


class ScoreGate(dspy.Module):
    """`writer` is a `dspy.LM`, or a `function(document, question)` that gives the mended document.

    A function that gives None, or the same text, ends the loop.
    """

    def __init__(self, scorer: Scorer, writer: Writer | dspy.BaseLM | None = None) -> None:
        module: Any = super()
        module.__init__()
        self.scorer = scorer
        self.writer = model_writer(writer) if isinstance(writer, dspy.BaseLM) else writer

    def forward(
        self,
        document: str,
        diff: str = "",
        rules: str = "",
        files: int | None = None,
        update: bool = False,
    ) -> dspy.Prediction:
        """The last scorecard, with the last `document`, and every scorecard in `rounds`."""
        scorer: Any = self.scorer
        if not self.scorer.settings.fires(files, update=update):
            return dspy.Prediction(**blank_card("SKIPPED"), document=document, rounds=[])
        document, cards = mend(
            document,
            lambda text: dict(scorer(text, diff, rules).items()),
            self.writer,
            scorer.settings.rounds,
        )
        return dspy.Prediction(**cards[-1], document=document, rounds=cards)


def mend(
    document: str, score: Callable[[str], Card], writer: Writer | None, rounds: int
) -> tuple[str, list[Card]]:
    cards = [score(document)]
    while writer and cards[-1]["verdict"] == "FAIL" and len(cards) <= rounds:
        mended = writer(document, cards[-1]["question"])
        if not mended or mended == document:
            break
        cards.append(score(document := mended))
    return document, cards


def with_answer(document: str, answer: str) -> str:
    """The question is left out, so that the next scoring does not see the last one's opinion."""
    heading = "" if _HEADING in document.split("\n") else f"\n{_HEADING}\n"
    return f"{document.rstrip()}\n{heading}\n{answer.strip()}\n"


def model_writer(lm: dspy.BaseLM) -> Writer:
    generator = Generator(_ANSWERING)
    generator.predict.lm = lm

    def write(document: str, question: str) -> str | None:
        answer = run(generator.write({"document": document, "question": question}, []))
        if isinstance(answer, Failure):
            raise Stopped(f"The writer gave no answer: {answer.cause}. Run this again.")
        return with_answer(document, answer) if answer.strip() else None

    return write
