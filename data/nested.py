"""Lists and objects inside a row: those that a table holds as text, and dotted paths into them."""

import ast
import json
import re
import warnings
from typing import Any, cast

from pydantic_core import from_json

ABSENT: Any = object()

_STRING = re.compile(r"'(?:[^'\\\n]|\\.)*+'" + r'|"(?:[^"\\\n]|\\.)*+"')


def structure(cell: Any) -> Any:
    """The list or object that a cell spells as JSON, Python or NumPy do. Else the cell itself."""
    if not isinstance(cell, str) or (text := cell.strip())[:1] + text[-1:] not in ("[]", "{}"):
        return cell
    try:
        return from_json(text, allow_inf_nan=False)
    except ValueError:
        pass
    # NumPy puts no commas between texts, which Python would join into one.
    if text[0] == "[" and not _STRING.sub("", text)[1:-1].replace(",", "").strip():
        text = f"[{','.join(_STRING.findall(text))}]"
    try:
        with warnings.catch_warnings(action="ignore"):
            return from_json(json.dumps(ast.literal_eval(text)), allow_inf_nan=False)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return cell


def as_object(value: Any) -> dict[str, Any]:
    """The object that the value is or spells, or an empty one."""
    found = structure(value)
    return cast(dict[str, Any], found) if isinstance(found, dict) else {}


def as_list(value: Any) -> list[Any]:
    """The list that the value is or spells, or an empty one."""
    found = structure(value)
    return cast(list[Any], found) if isinstance(found, list) else []


def at_path(value: Any, path: str) -> Any:
    """What `a.b.0` leads to, or ABSENT. A key may hold dots, and -1 is a list's last member.

    A name that meets a list is looked up in each member.
    """
    step, _, rest = path.partition(".")
    if members := as_list(value := structure(value)):
        if not re.fullmatch(r"-?[0-9]{1,9}", step):
            return [got for each in members if (got := at_path(each, path)) is not ABSENT] or ABSENT
        if not -len(members) <= int(step) < len(members):
            return ABSENT
        return at_path(members[int(step)], rest) if rest else members[int(step)]
    fields = as_object(value)
    if path in fields:
        return fields[path]
    found = (at_path(fields[key], path[len(key) + 1 :]) for key in fields if leads(key, path))
    return next((each for each in found if each is not ABSENT), ABSENT)


def leads(key: str, path: str) -> bool:
    """Whether the path goes into that key."""
    return path.startswith(f"{key}.")


def under(record: dict[str, Any], prefix: str) -> dict[str, Any]:
    """The object that a table spread over columns, such as `input.a` and `input.b`."""
    return {name[len(prefix) :]: cell for name, cell in record.items() if name.startswith(prefix)}
