"""A live DSPy program as Python code that builds it again, for one that cannot be imported.

What can be imported is. What was defined in a script, a notebook or a function is written out.
"""

import ast
import inspect
import symtable
import sys
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from re import Pattern
from types import FunctionType, ModuleType, NoneType, UnionType
from typing import Any, Union, cast, get_args, get_origin

import dspy
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from ..data.errors import InputError
from ..models.faults import without_keys
from ..models.wire import CLIENT_KEYS
from .code_digests import global_names

_dspy: Any = dspy
_NAME_IT = 'Put the program in a file, and name it, as in program="my_judges:Faithful".'
# A module's record of its past, which shapes no prompt.
_PAST = {"_compiled", "callbacks", "history", "stage", "traces", "train", "tuning"}
_OF_A_FIELD = ("default", "default_factory", "alias", "title", "description", "examples")
_OPENING = """\
import dspy


def restored(module, **state):
    if isinstance(module, type):
        module = object.__new__(module)
        dspy.Module.__init__(module)
    vars(module).update(state)
    return module"""


def program_source(program: Any, lm: Any) -> str:
    """Statements that leave a copy of the module in `program`, with no LM.

    `lm` is the judge's. The copy runs on one model, so a predictor on another is refused.
    """
    writer = _Writer(lm)
    last = f"program = {writer.expression(program)}"
    source = "\n\n\n".join([_OPENING, *writer.statements, last]) + "\n"
    key = str(lm.kwargs.get("api_key") or "")
    if without_keys(source) != source or (len(key) > 7 and key in source):
        raise InputError(f"The program holds a key, which rart writes to no file. {_NAME_IT}")
    return source


class _Writer:
    def __init__(self, lm: Any) -> None:
        self._lm = lm
        self.statements: list[str] = []
        self._names: dict[object, str] = {}
        self._bound: set[str] = set()

    def expression(self, value: Any) -> str:
        kind = cast("type[object]", type(value))
        if value is None or value is NoneType:
            return "None"
        if kind in (bool, int, str, bytes) or value is Ellipsis:
            return repr(value)
        if kind is float:
            return f"float({str(value)!r})"
        if kind is list:
            return f"[{self._listed(value)}]"
        if kind in (tuple, set, frozenset):
            ordered = value if kind is tuple else sorted(value, key=repr)
            return f"{kind.__name__}([{self._listed(ordered)}])"
        if kind is dict:
            pairs = (f"{self.expression(k)}: {self.expression(v)}" for k, v in value.items())
            return f"{{{', '.join(pairs)}}}"
        if origin := get_origin(value):
            generic = Union if origin is UnionType else origin
            return f"{self._named(generic)}[{self._listed(get_args(value))}]"
        if isinstance(value, type | FunctionType | ModuleType) or _importable(value):
            return self._named(value)
        return self._instance(value)

    def _instance(self, value: Any) -> str:
        kind = cast("type[object]", type(value))
        if issubclass(kind, dspy.Module):
            return self._module(value)
        if issubclass(kind, dspy.Example):
            return f"dspy.Example({self.expression(dict(value.items()))})"
        if issubclass(kind, Enum):
            return f"{self._named(kind)}[{value.name!r}]"
        if kind is Pattern:
            return f"{self._named(sys.modules['re'])}.compile({value.pattern!r}, {value.flags})"
        if issubclass(kind, FieldInfo):
            return self._field(value)
        if issubclass(kind, BaseModel):
            return f"{self._named(kind)}.model_construct({self._keywords(dict(value))})"
        if is_dataclass(kind) and _importable(kind):
            given = {each.name: getattr(value, each.name) for each in fields(kind) if each.init}
            return f"{self._named(kind)}({self._keywords(given)})"
        raise InputError(
            f"The program holds a `{kind.__name__}`, which rart cannot write as code. {_NAME_IT}"
        )

    def _module(self, module: Any) -> str:
        kind = module.__class__
        state = {name: value for name, value in _held(module).items() if name not in _PAST}
        if not issubclass(kind, dspy.Predict):
            return f"restored({self._named(kind)}, {self._keywords(state)})"
        lm = state.pop("lm") or _dspy.settings.lm or self._lm
        if lm.model != self._lm.model:
            raise InputError(f"The program also calls another model, `{lm.model}`. {_NAME_IT}")
        state["config"] = {k: v for k, v in state["config"].items() if k not in CLIENT_KEYS}
        made = f"{self._named(kind)}({self._named(state.pop('signature'))})"
        return f"restored({made}, {self._keywords(state)})"

    def _named(self, thing: Any) -> str:
        """The name of a class, function or module, after the statements that it needs."""
        if isinstance(thing, ModuleType):
            self._add(f"import {thing.__name__}")
            return thing.__name__
        if thing in self._names:
            return self._names[thing]
        # A signature is the prompt, so it is written out even where it could be imported.
        is_signature = isinstance(thing, type) and issubclass(thing, dspy.Signature)
        name = cast(Any, thing).__name__
        if _importable(thing) and not is_signature:
            home = "dspy" if getattr(dspy, name, None) is thing else thing.__module__
            return name if home == "builtins" else f"{self._named(sys.modules[home])}.{name}"
        while name in self._names.values():
            name += "_"
        self._names[thing] = name
        if isinstance(thing, type):
            self._add(self._class(thing, name))
        else:
            self._add(self._function(thing, name))
        return name

    def _class(self, kind: Any, name: str) -> str:
        bases, own = kind.__bases__, _held(kind)
        body = [f"__doc__ = {own.get('__doc__')!r}"]
        if issubclass(kind, dspy.Signature):
            bases, own = None, dict[str, Any]()
        elif issubclass(kind, Enum):
            own = {key: member.value for key, member in kind.__members__.items()}
        elif is_dataclass(kind):
            raise InputError(f"rart cannot write the dataclass `{name}` as code. {_NAME_IT}")
        for key, info in cast("dict[str, FieldInfo]", getattr(kind, "model_fields", {})).items():
            annotation = self.expression(info.rebuild_annotation())
            body.append(f"{key}: {annotation} = {self._field(info)}")
        for key, value in own.items():
            function = getattr(value, "__func__", None) or getattr(value, "fget", value)
            if isinstance(function, FunctionType) and function.__module__ == kind.__module__:
                # A module's state is written as it is now, so its `__init__` never runs.
                unused = key == "__init__" and issubclass(kind, dspy.Module)
                body += [] if unused else [self._function(function, key)]
            elif not key.startswith("__") and key != "_abc_impl":
                body.append(f"{key} = {self.expression(value)}")
        parents = self._listed(bases) if bases else "dspy.Signature"
        return f"class {name}({parents}):\n" + textwrap.indent("\n".join(body), "    ")

    def _function(self, function: Any, name: str) -> str:
        function = inspect.unwrap(function)
        try:
            (tree,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
        except (OSError, SyntaxError):
            tree = None
        if not isinstance(tree, ast.FunctionDef | ast.AsyncFunctionDef):
            raise InputError(f"The source of `{function.__name__}` is not at hand. {_NAME_IT}")
        tree.name = name
        source = ast.unparse(tree)
        seen = {**function.__globals__, **inspect.getclosurevars(function).nonlocals}
        for used in sorted(global_names(symtable.symtable(source, name, "exec")) & seen.keys()):
            if used not in self._bound and used != name:
                self._bound.add(used)
                if (value := self.expression(seen[used])) != used:
                    self._add(f"{used} = {value}")
        return source

    def _field(self, info: FieldInfo) -> str:
        blank = FieldInfo()
        said = {key: getattr(info, key) for key in (*_OF_A_FIELD, "json_schema_extra")}
        given = {key: value for key, value in said.items() if value is not getattr(blank, key)}
        return f"{self._named(sys.modules['pydantic'])}.Field({self._keywords(given)})"

    def _listed(self, values: Iterable[Any]) -> str:
        return ", ".join(map(self.expression, values))

    def _keywords(self, values: Mapping[str, Any]) -> str:
        return ", ".join(f"{name}={self.expression(value)}" for name, value in values.items())

    def _add(self, statement: str) -> None:
        if statement not in ("import dspy", *self.statements):
            self.statements.append(statement)


def _importable(thing: Any) -> bool:
    home, name = getattr(thing, "__module__", None), getattr(thing, "__name__", None)
    if not isinstance(home, str) or not isinstance(name, str) or home == "__main__":
        return False
    return getattr(sys.modules.get(home), name, None) is thing


def _held(thing: object) -> dict[str, Any]:
    return dict(vars(thing))
