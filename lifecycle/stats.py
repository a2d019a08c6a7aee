"""What a criterion's rows are like, and what they can show."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from ..data.files import to_json
from ..data.rows import SPLITS, Row
from ..data.sampling import MIN_OF_EACH_LABEL
from ..metrics.intervals import margin
from ..metrics.likeness import near_duplicates, without_boilerplate
from ..metrics.panels import agreement

TYPICAL_RATE = 0.8


def describe(rows: Sequence[Row]) -> dict[str, Any]:
    counts = Counter((row.split, row.label) for row in rows)
    by_source = Counter((row.source or "", row.label) for row in rows)
    sources = Counter(row.source or "" for row in rows)
    contexts = without_boilerplate([_text(row.context) for row in rows])
    texts = [f"{context} {row.output}" for context, row in zip(contexts, rows, strict=True)]
    test = [row for row in rows if row.split == "test"]
    behind = {
        "specificity": counts["test", "FAIL"],
        "recall": counts["test", "PASS"],
        "reasoned_specificity": sum(row.explained for row in test),
    }
    return {
        "n": len(rows),
        "groups": len({row.cluster for row in rows}),
        "splits": {s: {"PASS": counts[s, "PASS"], "FAIL": counts[s, "FAIL"]} for s in SPLITS},
        "too_few": [
            s for s in SPLITS if min(counts[s, "PASS"], counts[s, "FAIL"]) < MIN_OF_EACH_LABEL
        ],
        "sources": dict(sources),
        "by_source": {
            s: {"PASS": by_source[s, "PASS"], "FAIL": by_source[s, "FAIL"]} for s in sources
        },
        "fails_without_rationale": sum(r.label == "FAIL" and not r.explained for r in rows),
        "agreement": agreement([rating.label for rating in row.ratings or ()] for row in rows),
        "near_duplicates": [
            {rows[at].split: rows[at].id for at in pair}
            for pair in near_duplicates(texts, [str(row.split) for row in rows])
        ],
        "margins": {name: margin(TYPICAL_RATE, n) if n else None for name, n in behind.items()},
    }


def _text(context: object) -> str:
    return context if isinstance(context, str) else to_json(context)
