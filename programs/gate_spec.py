"""All that makes a gate, as plain data that can be compared, or sent to another process."""

import runpy
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from ..data.errors import InputError
from ..data.files import digest, read_text
from ..data.items import Item
from ..data.models import Models
from ..data.progress import note
from ..data.project import read_instruction
from ..data.readers.read_options import ReadOptions
from ..data.readers.row_files import Located
from ..data.settings import GateSettings
from ..models.faults import without_keys
from ..models.pool import ModelPool, parameters
from .frozen import FrozenJudge
from .gate import Gate
from .generator import FunctionGenerator, Generator
from .intake import Expected, Intake
from .metric import ServedJudge


@dataclass(frozen=True)
class Writer:
    """A generator's instruction or, with `function`, the Python file that holds it."""

    text: str | None = None
    path: Path | None = None
    function: str | None = None

    @classmethod
    def read(cls, source: str | None, root: Path) -> Self:
        """`source` is `FILE` or `FILE.py:FUNCTION`. The default is generator.md, if it exists."""
        if source is None:
            return cls.read("generator.md", root) if (root / "generator.md").exists() else cls()
        file, _, function = source.rpartition(":") if ".py:" in source else (source, "", "")
        path = root / file
        if path.suffix == ".py" and not function:
            raise InputError(f"Name the generator's function, as in {file}:write.")
        if function:
            return cls(read_text(path), path.resolve(), function)
        return cls(read_instruction(path))

    def load(self) -> Callable[..., Any]:
        assert self.path and self.function
        # As for a script, the file's neighbours can be imported.
        sys.path.append(str(self.path.parent))
        try:
            found = runpy.run_path(str(self.path), run_name=self.path.stem).get(self.function)
        except Exception as error:
            cause = without_keys(f"{type(error).__name__}: {error}")
            raise InputError(f"{self.path} cannot be loaded ({cause}). Correct it.") from None
        if not callable(found):
            raise InputError(
                f"{self.path} has no function `{self.function}`. "
                f"Define `{self.function}(context, attempts)` there."
            )
        return found


def other_model(criterion: str, version: int | str, judge: FrozenJudge, served: str) -> str:
    return (
        f"Version {version} of `{criterion}` was measured on `{judge.model}`, and rart.toml names "
        f"`{served}`. Set the judge's model back, or approve a version for the new one: "
        f"rart rubric approve {criterion}"
    )


@dataclass(frozen=True)
class GateSpec:
    """`expected` has what is known of each judge's labels. It and the rest go to `Intake`."""

    root: Path
    cache: Path
    models: Models
    settings: GateSettings
    judges: Mapping[str, FrozenJudge]
    versions: Mapping[str, int | str]
    writer: Writer
    expected: Mapping[str, Expected] = field(default_factory=dict[str, Expected])
    habits: Mapping[str, str] = field(default_factory=dict[str, str])
    allowed: Collection[str] = ()

    def __post_init__(self) -> None:
        served = self.models.for_role("judge")
        for criterion, judge in self.judges.items():
            if why := judge.shape.scale.why_no_sides(criterion):
                approve = f" Then run `rart rubric approve {criterion}`."
                others = " Or choose other criteria with --criterion."
                raise InputError(why + (approve + others) * (not judge.shape.scale.paired))
            if judge.model != served.name:
                version = self.versions[criterion]
                raise InputError(other_model(criterion, version, judge, served.name))

    @cached_property
    def digest(self) -> str:
        """Changes with whatever can change a result, and not with where or how fast it runs."""
        model = self.models.for_role("generator")
        judges = {name: [judge.digest, self.versions[name]] for name, judge in self.judges.items()}
        rules = [rule.model_dump(exclude_defaults=True) for rule in self.settings.rules]
        writer = self.writer.function or [model.name, parameters(model, "generator")]
        retries = self.settings.retries or ("write once" if self.intake.writes_first else 0)
        return digest([judges, rules, retries, self.writer.text, writer])[:16]

    @property
    def described(self) -> str:
        return ", ".join(f"{name} version {number}" for name, number in self.versions.items())

    @property
    def width(self) -> int:
        """Items under way at once: enough that neither role's slots wait for the other's."""
        return sum(self.models.for_role(role).concurrency for role in ("judge", "generator"))

    def pool(self) -> ModelPool:
        return ModelPool(self.models, self.root, self.cache)

    def build(self, pool: ModelPool, job: str = "") -> Gate:
        """`job` names a bulk run, within which a function is not asked the same thing twice."""
        judges = {
            name: ServedJudge(
                judge, pool.frozen(judge.model, judge.parameters), self.versions[name]
            )
            for name, judge in self.judges.items()
        }
        settings = self.models.for_role("generator")
        if self.writer.function:
            generator = FunctionGenerator(self.writer.load(), settings.concurrency, pool.cache, job)
        else:
            generator = Generator(self.writer.text)
            generator.predict.lm = pool.model("generator", settings)
        return Gate(
            judges,
            generator,
            retries=self.settings.retries,
            rules=self.settings.rules,
            writes_first=self.intake.writes_first,
        )

    @cached_property
    def intake(self) -> Intake:
        judges = {n: self.expected.get(n) or Expected(j.shape) for n, j in self.judges.items()}
        return Intake(judges, self.settings.rules, self.settings.retries, self.habits, self.allowed)

    def read_items(self, path: Path, reading: ReadOptions) -> Iterator[Located[Item]]:
        bare = 0
        for found in self.intake.read(path, reading):
            bare += found.row.output is None
            yield found
        if bare and self.intake.writes_first and not self.writer.text:
            note(
                f"Warning: {bare:,} item(s) have no `output`, and the generator has no "
                "instruction of yours to write one by. Put it in generator.md, or give --generator."
            )
