"""Finding the rubric, the verdict and the reason in a user's own DSPy program."""

from dataclasses import dataclass
from enum import Enum
from typing import Any, Literal, get_args, get_origin

from ..data.criteria import program_inputs
from ..data.errors import InputError
from ..data.inputs import PAIR
from ..data.scales import BINARY, FAIL, PAIRWISE, PASS, Scale

_REASONS = ("reason", "rationale", "explanation", "justification", "critique", "feedback")
# What ChainOfThought has named its own field.
_THOUGHTS = ("plan", "reasoning")
WORDS = {"pass": PASS, "yes": PASS, "true": PASS, "fail": FAIL, "no": FAIL, "false": FAIL}


@dataclass(frozen=True)
class Parts:
    """The predictor whose instruction is the rubric, and the prediction's two fields."""

    predictor: str
    label: str
    reason: str | None

    @classmethod
    def of(
        cls,
        program: Any,
        predictor: str | None = None,
        label: str | None = None,
        reason: str | None = None,
    ) -> "Parts":
        """What is not named is found by its type."""
        predictors = dict(program.named_predictors())
        # A ChainOfThought holds its predictor one level down.
        named = [n for n in predictors if predictor in (None, n, n.removesuffix(".predict"))]
        chosen = _one(named, list(predictors), "predictor", "holds the rubric")
        outputs = _outputs(program, chosen)
        if label is None:
            typed = [name for name, kind in outputs.items() if choices(kind)]
            own = [name for name in typed if name in predictors[chosen].signature.output_fields]
            found = ["label"] if "label" in outputs else own or typed
            label = _one(found, list(outputs), "label", "is the verdict")
        if reason is None:
            texts = [
                name
                for name, kind in outputs.items()
                if (kind is str or name in _THOUGHTS) and name != label
            ]
            found = [name for name in _REASONS if name in texts][:1]
            found = found or [name for name in texts if name not in _THOUGHTS] or texts
            reason = _one(found, texts, "reason", "is the reason") if texts else None
        return cls(chosen, label, reason)

    def scale(self, program: Any) -> Scale:
        """What the verdict's type allows. Grades are taken to be listed worst first."""
        words = choices(_outputs(program, self.predictor).get(self.label))
        if set(PAIR) <= set(program_inputs(program)):
            return PAIRWISE
        return BINARY if all(word.casefold() in WORDS for word in words) else Scale.of(words)


def choices(annotation: Any) -> list[str]:
    if annotation is bool:
        return ["False", "True"]
    if isinstance(annotation, type) and issubclass(annotation, Enum):
        return [str(member.value) for member in annotation]
    return list(map(str, get_args(annotation))) if get_origin(annotation) is Literal else []


def label_on(scale: Scale, value: object) -> str | None:
    """The label that a program's or an example's value stands for, such as PASS for True."""
    value = value.value if isinstance(value, Enum) else value
    return scale.find(value) or (WORDS.get(str(value).strip().casefold()) if scale.binary else None)


def _outputs(program: Any, first: str) -> dict[str, Any]:
    predictors = dict(program.named_predictors())
    fields = [p.signature.output_fields for p in (*predictors.values(), predictors[first])]
    return {name: info.annotation for each in fields for name, info in each.items()}


def _one(found: list[str], among: list[str], key: str, does: str) -> str:
    if len(found) != 1:
        raise InputError(
            f"Which part of the program {does}? It has: {', '.join(among) or 'none'}. "
            f'Name it, as in {key}="{(found or among or ["NAME"])[0]}".'
        )
    return found[0]
