"""What cross-validation shows of tuning on few labels."""

from dataclasses import dataclass

from ..data.sampling import MIN_OF_EACH_LABEL
from ..metrics.intervals import Difference, Estimate
from .wording import change, direction, plural

# A change this small is not worth the labels that it would take to prove.
SMALLEST_GAIN = 0.05


@dataclass(frozen=True)
class CrossValidation:
    """The guideline (`before`) against tuning it (`after`), on `n` rows.

    `changed` counts the folds whose search changed the judge. `picked` and `drafted` count the
    rows that were learned from and not scored. `more_labels` is None if the answer is clear, or if
    there is no figure to go by.
    """

    n: int
    test_rows: int
    folds: int
    changed: int
    picked: int
    drafted: int
    headline: str
    before: dict[str, Estimate] | None = None
    after: dict[str, Estimate] | None = None
    gain: dict[str, Difference] | None = None
    errors: int = 0
    more_labels: int | None = None
    same_verdicts: bool = False
    from_tuned: bool = False
    unfinished: tuple[str, ...] = ()

    @property
    def answer(self) -> str:
        """What the rows show, in one sentence."""
        if self.unfinished:
            return "Cross-validation did not finish, so it has no figures."
        if not self.n:
            return "No row can measure this tune, because none was drawn at random and kept back."
        rows, name = plural(self.n, "row"), self.headline.replace("_", " ")
        if not self.gain or self.gain[self.headline].value is None:
            return f"The {rows} that can be scored cannot measure this tune: a label is missing."
        if self.same_verdicts:
            return f"Tuning changed no verdict on {rows} that it did not learn from."
        figure = self.gain[self.headline]
        return {
            1: f"As a method, tuning beat the guideline on {rows} held out in turn",
            -1: f"As a method, tuning did worse than the guideline on {rows} held out in turn",
            0: f"{rows.capitalize()} cannot show whether tuning beats the guideline",
        }[direction(figure)] + f": {name} {change(figure)}."

    @property
    def notes(self) -> list[str]:
        """The answer, how far it goes, and what would take it further."""
        said = [self.answer]
        if self.gain and self.folds:
            said.append(
                f"Cross-validation: {plural(self.n - self.test_rows, 'row')} were judged by "
                f"{self.folds} more searches, each without the rows that it judged, and "
                f"{self.changed} of those changed the judge. The candidate judged the "
                f"{plural(self.test_rows, 'test row')}. So the figures describe tuning on about "
                "this many labels, and the candidate itself may be better or worse."
            )
        if self.gain and self.from_tuned:
            said.append(
                "This tune started from a tuned version, which may have learned from these rows. "
                "So this comparison is with the guideline, and the folds started from it."
            )
        if self.picked:
            said.append(f"Not scored: {plural(self.picked, 'row')} that `labels pick` chose.")
        if self.drafted:
            said.append(f"Not scored: {plural(self.drafted, 'row')} that `labels draft` read.")
        if self.errors:
            said.append(f"Left out of the figures: {plural(self.errors, 'row')} in ERROR.")
        if self.more_labels and self.gain:
            small = abs(self.gain[self.headline].value or 0) < SMALLEST_GAIN
            what = f"of {SMALLEST_GAIN}" if small else "of this size"
            said.append(
                f"About {self.more_labels:,} more labels, on rows drawn at random, would show a "
                f"change {what} four times in five."
            )
        elif not self.unfinished and not (self.gain and self.gain[self.headline].value is not None):
            said.append(
                f"Rate rows drawn at random, until each label has {MIN_OF_EACH_LABEL} or more: "
                "rart labels pick ITEMS --count 30 --random 1 --out FILE"
            )
        return said

    def as_json(self) -> dict[str, object]:
        return {**vars(self), "answer": self.answer, "notes": self.notes}
