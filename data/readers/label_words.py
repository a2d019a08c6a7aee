"""The words that files use for labels and their columns, and what unknown ones suggest."""

import re
from collections.abc import Collection, Iterable
from shlex import quote
from typing import NamedTuple

from ..errors import InputError
from ..files import to_json
from ..rows import normal_name
from ..scales import FAIL, MAX_GRADES, PAIRWISE, PASS

PASS_OR_FAIL = {"pass": PASS, "passed": PASS, "fail": FAIL, "failed": FAIL}
# These answer a question, so which of them is bad depends on what was asked.
YES, NO = ("yes", "y", "true"), ("no", "n", "false")
OPPOSITE = dict(zip((*YES, "1", *NO, "0"), (*NO, "0", *YES, "1"), strict=True))
BLANKS = ("", "?", "n/a", "#n/a", "na", "-", "–", "—")

_FAULT = re.compile(
    r"(hallucinat|fabricat|toxic|harmful|bias|offens|abus|violat|fail|error|mistake|defect|flag"
    r"|problem|leak|jailbr|contradict|mislead|refus|reject|spam|spoiler|plagiari|profan|fault)\w*"
    r"|(un|in|ir|im|dis|non)(safe|correct|accura|relevan|faithful|grounded|supported|helpful|fair"
    r"|appropriate|consisten|complete|valid|polite|honest|acceptable|true|clear|complian)\w*"
    r"|bad|wrong|rude|issues?|bugs?|buggy|broken|pii|nsfw|harm|hate|hateful|off|fake|missing|too"
)
_DENIALS = {"no", "not", "non", "free", "without", "avoids", "never"}
_REASONS = {
    *("comment", "reason", "reasoning", "rationale", "explanation", "critique", "feedback"),
    *("justification", "remark", "note", "why", "wrong"),
}
# With only these beside it, such a word names what a rater wrote. `finish_reason` does not.
_OF_A_RATER = {
    *("expert", "reviewer", "review", "rater", "annotator", "labeler", "labeller", "human", "sme"),
    *("qa", "label", "fail", "failed", "failure", "rejection", "my", "our", "your", "optional"),
    *("any", "if", "for", "what", "is", "it", "the", "was", "went", "did", "not", "no", "s"),
}


class Written(NamedTuple):
    """A label as the file has it: the name of its column or assessment, and its folded value."""

    column: str
    word: str


class UnknownLabel(InputError):
    """A label that is no PASS or FAIL, of a criterion that has no other scale."""


def folded(value: object) -> str:
    return normal_name(str(value)).casefold().removesuffix(".0")


def words_of(name: str) -> list[str]:
    """Those of `On topic?`, `on_topic` and `onTopic` are the same."""
    return re.findall(r"[^\W_]+", folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


def names_a_fault(name: str) -> bool:
    """`hallucinated` and `not grounded` do, and `spoiler free` does not."""
    words = words_of(name)
    is_fault = any(map(_FAULT.fullmatch, words))
    return not _DENIALS.intersection(words) if is_fault else "not" in words


def may_be_rationale(column: str) -> bool:
    return any(word.removesuffix("s") in _REASONS for word in words_of(column))


def is_rationale(column: str) -> bool:
    """Such as `Expert comment`. Notes alone may be what the output was written from."""
    words = words_of(column)
    rest = {word for word in words if word.removesuffix("s") not in _REASONS}
    is_bare = words in (["note"], ["notes"], ["wrong"])
    return may_be_rationale(column) and rest <= _OF_A_RATER and not is_bare


def is_rationale_for(column: str, *names: str) -> bool:
    """Whether it is the comment on one criterion, as `Voice comment` is on `Voice?`."""
    words = words_of(column)
    rest = [word for word in words if word.removesuffix("s") not in _REASONS]
    return rest != words and rest in map(words_of, names)


def scale_to_write(labels: Iterable[object], criterion: str | None, skips: Collection[str]) -> str:
    """The table for rart.toml, if these labels look like grades or choices. Otherwise nothing."""
    seen: dict[str, str] = {}
    for label in labels:
        if label is not None and (word := folded(label)) not in (*BLANKS, "error", *skips):
            seen.setdefault(word, str(label).strip()[:60])
        if len(seen) > MAX_GRADES:
            return ""
    name = criterion or "NAME"
    table = f"[criteria.{name if re.fullmatch(r'[A-Za-z0-9_-]+', name) else to_json(name)}]"
    choices = seen.keys() - set(PAIRWISE.ties)
    if choices and choices <= {"a", "b", *PAIRWISE.spellings}:
        return (
            "\nIf each label says which of two outputs is better, add this to rart.toml:\n\n"
            f'{table}\nscale = "pairwise"'
        )
    if len(seen) < 2 or (len(seen) == 2 and seen.keys() <= {"0", "1"}):
        return ""
    grades: list[str] | list[int] = list(seen.values())
    order = "put them in order, worst first"
    which = ""
    if len(seen) == 2:
        good, bad = sorted(seen.values(), key=names_a_fault)
        which = (
            f"\nThe labels are `{good}` and `{bad}`. If `{bad}` is the bad one, give "
            f"--pass {quote(good)} --fail {quote(bad)}."
        )
    if all(re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", word) for word in seen):
        words, order = sorted(seen, key=float), "worst first"
        grades = words if "." in "".join(words) else list(map(int, words))
    return (
        f"{which}\nIf the labels are grades, add this to rart.toml:\n\n"
        f"{table}\nscale = {to_json(grades)}  # {order}"
    )
