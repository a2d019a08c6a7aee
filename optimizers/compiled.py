"""What `RART.compile` leaves on a tuned program, as its `tuning`."""

from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Literal

from ..data.rows import Row
from ..data.scales import Scale
from ..data.settings import TuneSettings
from ..programs.parts import Parts
from .edits import Draft
from .record import Tuning

Method = Literal["rart", "vanilla"]


@dataclass(frozen=True)
class Run:
    """What a search was given."""

    method: Method
    seed: int
    settings: TuneSettings
    start: Draft
    train: list[Row]
    validation: list[Row]


@dataclass(frozen=True, kw_only=True)
class Compiled(Tuning):
    """A search, with what it takes to measure or log its result later."""

    run: Run = field(repr=False)
    scale: Scale
    parts: Parts

    def _repr_html_(self) -> str:
        # Only Jupyter calls this, so the reports are loaded then, and no search depends on them.
        return resolve_name("rart.reports.fragment:tuning_fragment")(
            self, self.run.settings.weights
        )
