"""A project with its labels, models and store, each opened when it is first needed."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from typing import Self, TypeVar

from ..data.benchmark import load_benchmark
from ..data.criteria import check_guideline, check_slots, check_template, load_program
from ..data.errors import InputError, suggest
from ..data.files import to_json
from ..data.models import RoleName
from ..data.progress import note
from ..data.project import Project
from ..data.rows import Row
from ..models.pool import ModelPool
from ..models.routes import Route
from ..optimizers.edits import Draft
from ..optimizers.teleprompter import SWITCHED_OFF, checked
from ..programs.adapter import PinnedModule
from ..programs.assess import Judged, judge_rows
from ..programs.frozen import FrozenJudge
from ..programs.judge import Judge, ProgramJudge
from ..programs.meta_judge import MetaJudge
from ..programs.program import Parts
from ..programs.reflector import Reflector
from ..tracking.store import Store
from ..tracking.versions import Versions, approved_criteria
from .candidates import add_candidate

Module = TypeVar("Module", bound=PinnedModule)


class Workspace:
    """A project with its labels, models and store, for a `with` block.

    Leaving the block stops any embedded model.
    """

    def __init__(self, project: Project, route: Route | None = None) -> None:
        """`route` answers for every model, in place of those in the settings."""
        self._route = route
        self.project, self.settings = project, project.settings
        self._opened = ExitStack()
        self._fitted: dict[tuple[str, bool], MetaJudge | None] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._opened.close()

    @cached_property
    def benchmark(self) -> list[Row]:
        return load_benchmark(self.project)

    @cached_property
    def pool(self) -> ModelPool:
        return self._opened.enter_context(
            ModelPool(self.settings.model, self.project.root, self.project.cache, self._route)
        )

    @cached_property
    def store(self) -> Store:
        return Store(self.project)

    def reload(self) -> None:
        """Read the labels again when they are next needed."""
        vars(self).pop("benchmark", None)
        self._fitted.clear()

    def rows(self, criterion: str, split: str = "all") -> list[Row]:
        """A criterion's rows in a split. There is at least one."""
        rows = [row for row in self.benchmark if row.criterion == criterion]
        if not rows:
            known = {row.criterion for row in self.benchmark}
            raise InputError(
                f"{self.project.labels} has no rows for `{criterion}`.{suggest(criterion, known)} "
                f"Add some: rart labels add FILE --criterion {criterion}"
            )
        if chosen := [row for row in rows if split in ("all", row.split)]:
            return chosen
        raise InputError(
            f"The {split} split of `{criterion}` is empty. Add rows with `rart labels add`."
        )

    def judge(self, rubric: str, criterion: str = "") -> Judge | ProgramJudge:
        """A criterion's judge with this rubric: on its inputs, scale and prompt."""
        said, shape = self.project.described(criterion), self.project.shape(criterion)
        if said.program:
            program = load_program(said.program)
            parts = Parts.of(program, said.predictor, said.label, said.reason)
            if said.scale is None and (own := parts.scale(program)) != shape.scale:
                wanted = to_json(own.declared)
                raise InputError(
                    f"`{said.program}` answers {own.listed}. "
                    f"Say so in rart.toml, under [criteria.{criterion}]: scale = {wanted}"
                )
            model = self.pool.model("judge")
            return ProgramJudge(program, parts, shape, said.program, model).with_rubric(rubric)
        names, template = shape.inputs.names, said.read_template(self.project.root)
        if template is not None:
            check_template(template, names, str(self.project.root / (said.template or "")))
        check_slots(rubric, names, f"The guideline of `{criterion}`")
        judge = Judge(
            rubric,
            inputs=names,
            scale=shape.scale,
            template=template,
            reply=said.reply,
            reply_labels=said.reply_labels,
        )
        if self.settings.tune.calibrates(self.pool.model("judge").profile):
            judge = judge.with_probabilities()
        return self._with_model(judge, "judge")

    def frozen(self, draft: Draft, criterion: str = "") -> FrozenJudge:
        return draft.of(self.judge(draft.rubric, criterion)).freeze()

    def judged(self, judge: FrozenJudge, rows: Sequence[Row], title: str) -> list[Judged]:
        """The rows with a frozen judge's verdicts, from its own model."""
        return judge_rows(judge, self.pool.frozen(judge.model, judge.parameters), rows, title)

    def fitted_meta_judge(self, criterion: str, for_test: bool = False) -> MetaJudge | None:
        """As tried on a criterion's rationales: None if it is plainly wrong."""
        if (criterion, for_test) not in self._fitted:
            train = [r for r in self.benchmark if (r.criterion, r.split) == (criterion, "train")]
            self._fitted[criterion, for_test] = found = checked(self.meta_judge(for_test), train)
            if not found:
                note(f"{criterion}: {SWITCHED_OFF}")
        return self._fitted[criterion, for_test]

    def meta_judge(self, for_test: bool = False) -> MetaJudge:
        """`for_test` takes the model of `[model.test_meta_judge]`, if there is one."""
        module, models = MetaJudge(self.project.meta_judge_instruction()), self.settings.model
        stronger = models.test_meta_judge if for_test else None
        module.predict.lm = self.pool.model("meta_judge", stronger and models.under(stronger))
        return module

    def reflector(self) -> Reflector:
        return self._with_model(Reflector(), "reflector")

    def versions(self, criterion: str, *, update: bool = True) -> Versions:
        """A criterion's versions, after adding a candidate for a changed guideline or model."""
        versions = Versions(self, criterion)
        if update:
            with self.project.lock("versions"):
                guideline = self.project.guideline(criterion)
                plain = self.judge(guideline, criterion).freeze()
                if not plain.program:
                    names, what = plain.shape.inputs.names, f"The guideline of `{criterion}`"
                    check_guideline(guideline, names, what, lambda: self._row_fields(criterion))
                add_candidate(versions, guideline, plain, partial(self.frozen, criterion=criterion))
        return versions

    def known_criteria(self, asked: Sequence[str] = ()) -> list[str]:
        """As `Project.criteria`, with those that have been approved and have no guideline now."""
        return self.project.criteria(asked, also=approved_criteria(self))

    def versions_of(self, criterion: str) -> Versions:
        """With a candidate for any change to the guideline, if there is a guideline."""
        (name,) = self.known_criteria([criterion])
        return self.versions(name, update=name in self.project.guidelines())

    def _row_fields(self, criterion: str) -> set[str]:
        """The names of the rows' own columns, and of the fields in their context."""
        rows = [row for row in self.benchmark if row.criterion == criterion]
        parts = (part for row in rows for part in (row.model_extra, row.context))
        return {name for part in parts if isinstance(part, dict) for name in part}

    def _with_model(self, module: Module, role: RoleName) -> Module:
        module.predict.lm = self.pool.model(role)
        return module
