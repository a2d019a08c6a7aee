"""What a criterion's rows are like, and what they can show."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...data.files import as_text
from ...data.rows import SPLITS, Row
from ...data.sampling import MIN_OF_EACH_LABEL
from ...data.scales import BINARY, Scale
from ...metrics.intervals import margin
from ...metrics.likeness import near_duplicates, without_boilerplate
from ...metrics.panels import Agreement, agreement

TYPICAL_RATE = 0.8


@dataclass(frozen=True)
class ModelLabels:
    n: int
    train: int


@dataclass(frozen=True)
class Stats:
    """Counts are by label, in the order of `labels`. `too_few` names splits that cannot measure.

    Each of `near_duplicates` has two ids, by split. `margins` are those of `TYPICAL_RATE`.
    """

    n: int
    groups: int
    scale: str
    labels: Sequence[str]
    splits: Mapping[str, Mapping[str, int]]
    too_few: Sequence[str]
    sources: Mapping[str, int]
    by_source: Mapping[str, Mapping[str, int]]
    fails_without_rationale: int
    agreement: Agreement
    unanimous: int
    ties: int
    model_labels: ModelLabels
    near_duplicates: Sequence[Mapping[str, str]]
    margins: Mapping[str, float | None]


def describe(rows: Sequence[Row], scale: Scale = BINARY, ties: Sequence[Row] = ()) -> Stats:
    """A model's labels are only counted."""
    by_model = [row for row in rows if row.by_model]
    rows = [row for row in rows if not row.by_model]
    panels = [[rating.label for rating in row.ratings or ()] for row in (*rows, *ties)]
    labels = scale.offered
    counts = Counter((row.split, row.label) for row in rows)
    by_source = Counter((row.source or "", row.label) for row in rows)
    sources = Counter(row.source or "" for row in rows)
    contexts = without_boilerplate([as_text(row.context) for row in rows])
    texts = [f"{context} {row.preview}" for context, row in zip(contexts, rows, strict=True)]
    test = [row for row in rows if row.split == "test"]
    behind = {"agreement": len(test)}
    if scale.binary:
        behind = {scale.rate_of(label): counts["test", label] for label in scale.labels}
        behind[scale.reasoned] = sum(row.explained for row in test)
    # A rare grade may be absent. Telling judges apart takes two labels.
    thin = [s for s in SPLITS if sum(counts[s, n] >= MIN_OF_EACH_LABEL for n in labels) < 2]
    return Stats(
        n=len(rows),
        groups=len({row.cluster for row in rows}),
        scale=scale.kind,
        labels=list(labels),
        splits={s: {label: counts[s, label] for label in labels} for s in SPLITS},
        too_few=thin,
        sources=dict(sources),
        by_source={s: {label: by_source[s, label] for label in labels} for s in sources},
        fails_without_rationale=sum(
            scale.needs_reason(row.label) and not row.explained for row in rows
        ),
        agreement=agreement(panels, scale),
        unanimous=sum(len(panel) > 1 and len(set(panel)) == 1 for panel in panels),
        ties=len(ties),
        model_labels=ModelLabels(len(by_model), sum(row.split == "train" for row in by_model)),
        near_duplicates=[
            {str(rows[at].split): rows[at].id for at in pair}
            for pair in near_duplicates(texts, [str(row.split) for row in rows])
        ],
        margins={name: margin(TYPICAL_RATE, n) if n else None for name, n in behind.items()},
    )
