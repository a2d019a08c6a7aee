"""The code that an export carries with it."""

import ast
import inspect
from types import ModuleType


def joined(*modules: ModuleType) -> str:
    """The modules' code as that of one: their imports first, less those of each other."""
    imports: set[str] = set()
    parts: list[str] = []
    for source in map(inspect.getsource, modules):
        found = [n for n in ast.parse(source).body if isinstance(n, ast.Import | ast.ImportFrom)]
        imports |= {ast.unparse(node) for node in found if not getattr(node, "level", 0)}
        parts.append("\n".join(source.split("\n")[found[-1].end_lineno :]).strip())
    ordered = sorted(imports, key=lambda line: (line.startswith("from"), line))
    return "\n\n\n".join(["\n".join(ordered), *parts])
