"""Keeps the earlier paths of modules, and the earlier names in them, working."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType

_HOMES = {
    "cli.reading": "cli.read_options",
    "data.readers": "data.row_files",
    "data.reading": "data.read_options",
    "experiments.approval": "lifecycle.approval",
    "experiments.cautions": "reports.cautions",
    "experiments.diff": "reports.diff",
    "experiments.gepa": "integrations.gepa",
    "experiments.live": "lifecycle.approved_gate",
    "experiments.reports": "reports",
    "experiments.results": "reports.results",
    "experiments.store": "tracking.store",
    "experiments.versions": "tracking.versions",
    "experiments.wording": "reports.wording",
    "experiments.workspace": "lifecycle.workspace",
    "lifecycle.live_gate": "lifecycle.reloading_gate",
    "optimizers.bench": "optimizers.evaluator",
    "optimizers.screened": "optimizers.whole",
    "programs.lm": "models",
    "programs.recipe": "programs.gate_spec",
}
_NAMES = {
    "Bench": "Evaluator",
    "LiveGate": "ReloadingGate",
    "Reading": "ReadOptions",
    "Recipe": "GateSpec",
    "hushed": "without_printing",
}


class _Forwarder(MetaPathFinder, Loader):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        for old, new in _HOMES.items():
            if f"{fullname}.".startswith(f"rart.{old}."):
                home = fullname.replace(old, new, 1)
                found = find_spec(home)
                return found and ModuleSpec(fullname, self, loader_state=home, is_package=True)
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        home = import_module(module.__spec__.loader_state)

        def forward(name: str) -> object:
            return getattr(home, _NAMES.get(name, name))

        vars(module)["__getattr__"] = forward


def forward_old_imports() -> None:
    sys.meta_path.insert(0, _Forwarder())
