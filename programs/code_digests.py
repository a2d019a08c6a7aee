"""Digests of the user's own code that a program reaches: functions, classes and constants.

They are read from the source and not from live values, so every machine gets the same ones.
"""

import ast
import inspect
import symtable
import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

from ..data.files import digest

_LIBRARIES = {"dspy", "rart", *sys.stdlib_module_names}
_INSTALLED = {"site-packages", "dist-packages"}
_DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
# A name or a module, and the attributes that are read from it.
Dotted = tuple[str, ...]


def helper_digests(
    program: str, rubric: str, known: Collection[str] | None = None
) -> dict[str, str]:
    """By `module:name`, for a program named so. Comments, layout and `rubric` do not count.

    Packages that are installed are not followed, but for the program's own. With the names that
    are `known` from earlier, the same packages are, however they are installed here.
    """
    module, colon, rest = program.partition(":")
    path = (module, *rest.split(".")) if colon else tuple(program.split("."))
    packages = {_package(name) for name in (program, *(known or ()))}
    walk = _Walk(rubric, packages, discovers=known is None)
    walk.follow(path)
    return dict(sorted(walk.digests.items()))


@dataclass(frozen=True)
class _Module:
    name: str
    package: str
    body: list[ast.stmt]

    def imports(self, nodes: list[ast.stmt]) -> Iterator[tuple[str, Dotted]]:
        """Each name that these statements import, with what it stands for."""
        for node in (each for top in nodes for each in ast.walk(top)):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    top = _package(alias.name)
                    yield (alias.asname, (alias.name,)) if alias.asname else (top, (top,))
            elif isinstance(node, ast.ImportFrom):
                origin = "." * node.level + (node.module or "")
                if self.package or not node.level:
                    source = resolve_name(origin, self.package)
                    yield from ((a.asname or a.name, (source, a.name)) for a in node.names)

    def meanings(self, name: str, within: list[ast.stmt]) -> list[Dotted]:
        """What a name may be imported as, at the module's top or within these statements."""
        tops = [node for node in self.body if not isinstance(node, _DEFINITIONS)]
        found = self.imports([*tops, *within])
        return [
            (*path[:-1], name) if alias == "*" else path
            for alias, path in found
            if alias in (name, "*")
        ]


class _Walk:
    def __init__(self, rubric: str, packages: set[str], *, discovers: bool) -> None:
        self._rubric, self._packages, self._discovers = rubric.strip(), packages, discovers
        self._modules: dict[str, _Module | None] = {}
        self._seen: set[Dotted] = set()
        self.digests: dict[str, str] = {}

    def follow(self, path: Dotted) -> None:
        if path in self._seen or not self._own(_package(path[0])):
            return
        self._seen.add(path)
        module, rest = self._module(path[0]), path[1:]
        while module and rest:
            # `package.name` may be a module, or something that the package defines or imports.
            self._define(module, rest)
            inner = (
                self._module(f"{module.name}.{rest[0]}") if module.package == module.name else None
            )
            module, rest = inner, rest[1:]
        for name in {name for node in module.body for name in _changes(node)} if module else ():
            # The module is passed around whole, so any of it may be used.
            self.follow((*path, name))

    def _define(self, module: _Module, path: Dotted) -> None:
        name, key = path[0], f"{module.name}:{path[0]}"
        for meaning in module.meanings(name, []):
            self.follow((*meaning, *path[1:]))
        nodes = [node for node in module.body if name in _changes(node)]
        if key in self.digests or not nodes or (key,) in self._seen:
            return
        self._seen.add((key,))
        source = "\n".join(map(ast.unparse, nodes))
        reads = global_names(symtable.symtable(source, key, "exec"))
        reads |= {alias for alias, _ in module.imports(nodes)}
        used = sorted({each for node in nodes for each in _uses(node) if each[0] in reads})
        imported = [(*m, *each[1:]) for each in used for m in module.meanings(each[0], nodes)]
        if not all(map(_is_plain_signature, nodes)):
            self.digests[key] = digest([source, imported])[:16]
        for each in used:
            self._define(module, each)
        for each in imported:
            self.follow(each)

    def _own(self, package: str) -> bool:
        if package in _LIBRARIES or not (package in self._packages or self._discovers):
            return False
        if package in self._packages:
            return True
        spec = _spec(package)
        places = [spec.origin or "", *(spec.submodule_search_locations or ())] if spec else []
        return bool(spec) and not any(_INSTALLED & {*Path(each).parts} for each in places)

    def _module(self, name: str) -> _Module | None:
        if name not in self._modules:
            self._modules[name] = None
            if spec := _spec(name):
                source = Path(spec.origin or "")
                tree = ast.parse(source.read_bytes() if source.suffix == ".py" else "")
                self._drop_prose(tree)
                body = [node for node in tree.body if not _is_script(node)]
                self._modules[name] = _Module(name, spec.parent or "", body)
        return self._modules[name]

    def _drop_prose(self, tree: ast.Module) -> None:
        for node in ast.walk(tree):
            if isinstance(node, _DEFINITIONS) and ast.get_docstring(node) is not None:
                node.body = node.body[1:] or [ast.Pass()]
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                is_rubric = inspect.cleandoc(node.value).strip() == self._rubric
                node.value = "" if is_rubric else node.value


def _package(name: str) -> str:
    return name.replace(":", ".").partition(".")[0]


def _spec(name: str) -> Any:
    try:
        return find_spec(name)
    except (ImportError, ValueError):
        return None


def _changes(node: ast.AST) -> set[str]:
    """The names that a statement at a module's top binds or alters, as in `WORDS.add("x")`."""
    if isinstance(node, _DEFINITIONS):
        return {node.name}
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        return _root(node.value.func) if isinstance(node.value.func, ast.Attribute) else set()
    if isinstance(getattr(node, "ctx", None), ast.Store) and (found := _root(node)):
        return found
    if isinstance(node, ast.comprehension):
        return set()
    return {name for child in ast.iter_child_nodes(node) for name in _changes(child)}


def _root(node: ast.AST) -> set[str]:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return {node.id} if isinstance(node, ast.Name) else set()


def _uses(node: ast.AST) -> Iterator[Dotted]:
    inner, attributes = node, list[str]()
    while isinstance(inner, ast.Attribute):
        inner, attributes = inner.value, [inner.attr, *attributes]
    if isinstance(inner, ast.Name):
        yield inner.id, *attributes
    else:
        for child in ast.iter_child_nodes(inner):
            yield from _uses(child)


def global_names(table: symtable.SymbolTable) -> set[str]:
    found = {symbol.get_name() for symbol in table.get_symbols() if symbol.is_global()}
    return found.union(*map(global_names, table.get_children()))


def _is_script(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"


def _is_plain_signature(node: ast.stmt) -> bool:
    """One that holds only fields, which a program's `code` covers."""
    return (
        isinstance(node, ast.ClassDef)
        and [ast.unparse(base).removeprefix("dspy.") for base in node.bases] == ["Signature"]
        and not any(isinstance(each, _DEFINITIONS) for each in node.body)
    )
