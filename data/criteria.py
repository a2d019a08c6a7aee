"""A `[criteria.NAME]` table: a judge's inputs, scale and prompt, and the slots in that prompt."""

import re
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from keyword import iskeyword
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from .errors import InputError, suggest
from .files import read_text, refuse_conflict
from .inputs import PAIR, Inputs
from .progress import note
from .scales import BINARY, Scale
from .validation import Section

SLOT = re.compile(r"\{\{\s*([^\W\d]\w*)\s*\}\}")
# Not the braces of `${HOME}`, `x^{n}` or `\frac{a}{b}`.
_SINGLE = re.compile(r"(?<![{}$^_\\A-Za-z])\{([^\W\d]\w*)\}(?!\})")
_CODE = re.compile(r"(?<!`)`[^`\n]+`(?!`)")
_BRACES = re.compile(f"{SLOT.pattern}|{_CODE.pattern}|{_SINGLE.pattern}|" + r"(\{\{|\}\})")
_OURS = {
    "id",
    "criterion",
    "label",
    "rationale",
    "reason",
    "rubric",
    "split",
    "group",
    "rater",
    "send",
}


@dataclass(frozen=True)
class Shape:
    """What a judge reads, and what it answers."""

    inputs: Inputs = field(default_factory=Inputs)
    scale: Scale = BINARY

    @classmethod
    def of(cls, names: tuple[str, ...] | None, scale: Scale) -> "Shape":
        names = names or (("context", *PAIR) if scale.paired else Inputs().names)
        if len(set(names)) < len(names) or not all(map(_is_name, names)):
            raise InputError("give each input a name of its own, of letters, digits and _")
        if taken := sorted(_OURS.intersection(names)):
            raise InputError(
                f"`{taken[0]}` is a name that rart uses, so give the input another name"
            )
        if scale.paired != (Inputs(names).judged == PAIR):
            raise InputError('the inputs output_a and output_b go with scale = "pairwise"')
        return cls(Inputs(names), scale)


class CriterionSettings(Section):
    """What one criterion's judge reads and answers.

    The table is optional: `guidelines/NAME.md` alone makes a PASS/FAIL criterion on `context` and
    `output`.
    """

    inputs: Annotated[tuple[str, ...], Field(min_length=1, max_length=50)] | None = None
    """The fields that the judge reads. By default the template's slots or the program's input
    fields, or else `context` and `output`."""
    template: str | None = None
    """The file with your own prompt, from the project's folder. It has `{{rubric}}`, and a
    slot for each input, in single or double braces."""
    reply: str | None = None
    """The reply that your template asks for, with `{label}` and perhaps `{reason}`, such as
    "Verdict: {label}". With it, rart asks for no JSON of its own."""
    reply_labels: dict[str, str | int] = {}
    """The label that each word of that reply stands for, as in `{ yes = "PASS", no = "FAIL" }`.
    By default the words are the scale's own."""
    program: str | None = None
    """Your own `dspy.Signature` or `dspy.Module`, as `module:Name`, in place of a template."""
    predictor: str | None = None
    """The program's predictor that holds the rubric, if it has several."""
    label: str | None = None
    """The program's output field that is the verdict, if its type does not tell."""
    reason: str | None = None
    """The program's output field that is the reason, if its type does not tell."""
    scale: tuple[str | int, ...] | Literal["pairwise"] | None = None
    """A list of 2 to 20 grades, worst first, or "pairwise" to choose between `output_a` and
    `output_b`. By default PASS and FAIL."""
    pass_from: str | int | None = None
    """The lowest grade that the gate lets through."""

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.template and self.program:
            raise ValueError("give a `template` or a `program`, not both")
        if not self.program and (self.predictor or self.label or self.reason):
            raise ValueError("`predictor`, `label` and `reason` name the parts of a `program`")
        scale = Scale.of(self.scale, self.pass_from)
        if (self.reply is not None and not self.template) or (self.reply_labels and not self.reply):
            raise ValueError("`reply` goes with a `template`, and `reply_labels` with a `reply`")
        if self.reply is not None:
            reply_words(self.reply, self.reply_labels, scale)
        if self.inputs:
            Shape.of(self.inputs, scale)
        return self

    def shape(self, root: Path) -> Shape:
        names = self.inputs
        if not names and (text := self.read_template(root)):
            names = tuple(name for name in slots(text) if name != "rubric")
        if not names and self.program:
            names = program_inputs(load_program(self.program))
        try:
            return Shape.of(names, Scale.of(self.scale, self.pass_from))
        except InputError as error:
            raise InputError(f"{self.template or self.program}: {error}.") from None

    def program_rubric(self) -> str:
        """The instruction that the program's own code gives the tuned predictor."""
        predictors = dict(load_program(self.program or "").named_predictors())
        chosen = predictors.get(self.predictor) or next(iter(predictors.values()), None)
        return chosen.signature.instructions.strip() if chosen else ""

    def read_template(self, root: Path) -> str | None:
        if not self.template:
            return None
        text = read_text(path := root / self.template).replace("\r\n", "\n")
        refuse_conflict(path, text, "Keep the lines that you want, and delete the markers.")
        return as_template(text, self.inputs, str(path))


def _is_name(name: str) -> bool:
    return name.isidentifier() and not iskeyword(name)


def slots(text: str) -> list[str]:
    """The names in a text's `{{slots}}`, each once."""
    return list(dict.fromkeys(SLOT.findall(text)))


def as_template(text: str, inputs: tuple[str, ...] | None, what: str) -> str:
    """A user's prompt with each slot in double braces. One that nothing fills is refused.

    With no `inputs` they are its double slots or, if it has none, its single ones. Such a prompt
    was written for `str.format`, where any other double brace stands for one.
    """
    double = [name for name in slots(text) if name != "rubric"]
    names = {"rubric", *(inputs or double or single_slots(text))}
    escapes = not double and "{{" in SLOT.sub("", text)
    refuse_single_braces(text := with_double_slots(text, names, escapes=escapes), what)
    return text


def with_double_slots(text: str, names: Container[str], *, escapes: bool = False) -> str:
    def spelled(found: re.Match[str]) -> str:
        _, single, brace = found.groups()
        if single and single in names:
            return f"{{{found[0]}}}"
        return brace[0] if brace and escapes else found[0]

    return _BRACES.sub(spelled, text)


def reply_words(reply: str, given: Mapping[str, object], scale: Scale) -> dict[str, str]:
    """The label for each word that a user's own `reply` may have in the place of `{label}`."""
    if reply.count("{label}") != 1 or reply.count("{reason}") > 1:
        raise InputError('`reply` needs {label} once, as in "Verdict: {label}"')
    words = {word.strip(): scale.find(label) or "" for word, label in given.items()}
    if words and ("" in words or set(words.values()) != set(scale.labels)):
        raise InputError(f"`reply_labels` needs words for {scale.listed}, and for no other label")
    return words or {label: label for label in scale.labels}


def single_slots(text: str) -> list[str]:
    """The names written as `{slot}`. In backticks they are meant as text."""
    return list(dict.fromkeys(_SINGLE.findall(_CODE.sub("", text))))


def refuse_single_braces(text: str, what: str, among: Container[str] | None = None) -> None:
    for name in single_slots(text):
        if among is None or name in among:
            raise InputError(
                f"{what} has {{{name}}}, which is filled by nothing: the judge would read it as it "
                "is. If it is a field of your rows, list it in `inputs` under [criteria.NAME]. If "
                "it is meant as text, put it in backticks."
            )


def load_program(name: str) -> Any:
    """The DSPy module that `module:Name` stands for."""
    import dspy

    library: Any = dspy
    try:
        found: Any = resolve_name(name)
        if isinstance(found, type) and issubclass(found, library.Signature):
            found = library.Predict(found)
        elif isinstance(found, type) and issubclass(found, library.Module):
            found = found()
    except Exception as error:
        raise InputError(
            f"The program `{name}` cannot be loaded ({type(error).__name__}: {error}). "
            "Name it as module:Name, in a module that is installed or in the project's folder."
        ) from None
    if not isinstance(found, library.Module):
        raise InputError(f"The program `{name}` is no dspy.Signature or dspy.Module. Name one.")
    return found


def program_inputs(program: Any) -> tuple[str, ...]:
    """The arguments of a module's `forward` or, if that takes any, its first predictor's inputs."""
    import inspect

    _, *given = inspect.signature(program.__class__.forward).parameters.values()
    named = tuple(p.name for p in given if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL))
    if (named and given[-1].kind != given[-1].VAR_KEYWORD) or not program.predictors():
        return named
    return tuple(program.predictors()[0].signature.input_fields)


def check_slots(text: str, names: Sequence[str], what: str) -> None:
    """On the usual inputs it only warns: such guidelines may speak of an output's own slots."""
    for slot in (slot for slot in slots(text) if slot not in names):
        if not Inputs(tuple(names)).usual:
            raise InputError(
                f"{what} has the slot {{{{{slot}}}}}, which nothing fills.{suggest(slot, names)} "
                f"Take it out{', or use one of ' * bool(names)}{', '.join(names)}."
            )
        _warn_once(slot)


@cache
def _warn_once(slot: str) -> None:
    note(
        f"Warning: nothing fills {{{{{slot}}}}} in the rubric, so the judge reads it as it is "
        "written. If it stands for a field of each row, list the `inputs` under [criteria.NAME]."
    )


def check_guideline(
    text: str, names: Sequence[str], what: str, fields: Callable[[], Collection[str]]
) -> None:
    """It may speak of an output's own braces, but not name an input or the rows' `fields`."""
    if not {*single_slots(text), *(slot for slot in slots(text) if slot not in names)}:
        return
    known = {*names, *fields()}
    refuse_single_braces(text, what, known if Inputs(tuple(names)).usual else None)
    for slot in (slot for slot in slots(text) if slot in known and slot not in names):
        raise InputError(
            f"{what} has the slot {{{{{slot}}}}}, which nothing fills, though the labels have "
            "such a field. List it in `inputs` under [criteria.NAME], or take the braces out."
        )


def check_template(template: str, names: Sequence[str], what: str) -> None:
    check_slots(template, ["rubric", *names], what)
    if absent := [name for name in ("rubric", *names) if name not in slots(template)]:
        raise InputError(
            f"{what} has no {{{{{absent[0]}}}}}, so the judge would not see it. Add that slot."
        )
