"""Items and guidelines as trees of elements, in which a user's words are only ever text.

Numbers are spelled here, since a browser would round a large one and drop the .0 of another.
"""

import json
import re
from dataclasses import dataclass, field
from typing import Any, cast

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from ..data.files import as_text, to_json

_DEEPEST = 6
_FENCE = re.compile(r"(?ms)^ {0,3}(`{3,}+|~{3,}+)([^\n`]*+)\n(.*?)\n {0,3}\1[ \t\r]*$\n?")
_JSON = re.compile(r'(?s)\s*[\[{]\s*["\[{].*[\]}]\s*')
_CODE = re.compile(r"[:{(]\r?\n(?: {2,}|\t)[^\s*\d-]")
_TABLE = re.compile(r"(?m)^(\|.*+\n)\|[ :]*+-[-:| \r]*+\n((?:\|.*+\n?)++)")
_ESCAPES = re.compile(r"\\\\|(?:\\u(?!00[0-7])[0-9a-fA-F]{4})+")
_HUMAN = ("user", "human")
# Links and images stay as they were typed: the page loads nothing, and leads nowhere.
_MARKDOWN = MarkdownIt("zero").enable(
    ["list", "heading", "emphasis", "backticks", "fence", "blockquote", "table", "newline"]
)


@dataclass(frozen=True)
class Node:
    tag: str
    kind: str = ""
    children: "list[Node | str]" = field(default_factory=list["Node | str"])
    start: int | None = None


def laid_out(value: Any, depth: int = 0) -> Node:
    """Text, code, a chat, a list or an object. Nothing of the value is left out."""
    if isinstance(value, str):
        return _text(value)
    if not value or not isinstance(value, dict | list):
        return Node("div", "text", [to_json(value)])
    if depth > _DEEPEST:
        return _code(to_json(cast(Any, value), 2))
    if isinstance(value, dict):
        return _fields(cast(dict[str, Any], value), depth)
    members = cast(list[Any], value)
    if all(map(_speaker, members)):
        return Node("div", "chat", [_turn(turn, depth) for turn in members])
    short = all(isinstance(m, str | int | float) and len(str(m)) <= 30 for m in members)
    listed: list[Node | str] = [Node("li", "", [laid_out(m, depth + 1)]) for m in members]
    return Node("ol", "short" if short and depth else "passages", listed)


def guideline_laid_out(text: str) -> Node:
    return Node("div", "prose", _prose(SyntaxTreeNode(_MARKDOWN.parse(text))))


def unescaped(text: str) -> str:
    """JSON with its letters in place of their `\\u` escapes. Numbers keep their spelling."""

    def letters(escapes: re.Match[str]) -> str:
        found: str = json.loads(f'"{escapes[0]}"')
        return found if found.isprintable() and not found.isascii() else escapes[0]

    return _ESCAPES.sub(letters, text) if _JSON.fullmatch(text) else text


def _prose(parent: SyntaxTreeNode) -> list[Node | str]:
    found: list[Node | str] = []
    for node in parent.children:
        if node.type in ("text", "softbreak", "hardbreak"):
            found.append(node.content if node.type == "text" else "\n")
        elif node.type == "fence":
            found.append(_code(node.content.removesuffix("\n")))
        elif node.type == "inline" or node.hidden:
            found += _prose(node)
        else:
            start = int(node.attrs["start"]) if "start" in node.attrs else None
            tag = "h4" if node.type == "heading" else node.tag
            found.append(Node(tag, "", _prose(node) or [node.content], start))
    return found


def _text(text: str) -> Node:
    if _JSON.fullmatch(text):
        return _code(text)
    parts: list[Node | str] = []
    end = 0
    for fence in _FENCE.finditer(text) if text.count("```") + text.count("~~~") < 200 else ():
        parts += [*_with_tables(text[end : fence.start()]), _code(fence[3], fence[2])]
        end = fence.end()
    if not parts and _CODE.search(text):
        return _code(text)
    return Node("div", "text", [part for part in (*parts, *_with_tables(text[end:])) if part])


def _with_tables(text: str) -> list[Node | str]:
    """Not by Markdown's rules, which drop the cells that a row has too many."""

    def row(line: str, tag: str) -> Node:
        cells = re.split(r"(?<!\\)\|", line.strip()[1:].removesuffix("|"))
        return Node("tr", "", [Node(tag, "", [cell.strip()]) for cell in cells])

    first, *rest = _TABLE.split(text)
    parts: list[Node | str] = [first]
    for head, body, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        rows = (row(line, "td") for line in body.removesuffix("\n").split("\n"))
        parts += [Node("table", "", [row(head, "th"), *rows]), after]
    return parts


def _code(text: str, language: str = "") -> Node:
    named = [Node("span", "language", [language])] if language.strip() else []
    kind = "json" if _JSON.fullmatch(text) else ""
    return Node("pre", kind, [*named, Node("code", "", [unescaped(text)])])


def _fields(fields: dict[str, Any], depth: int, kind: str = "") -> Node:
    rows: list[Node | str] = []
    for name, value in fields.items():
        shown = laid_out(value, depth + 1)
        pair: list[Node | str] = [Node("dt", "", [f"{name}: "]), Node("dd", "", [shown])]
        rows.append(Node("div", "" if shown.kind in ("text", "short") else "nested", pair))
    return Node("dl", kind, rows)


def _speaker(turn: Any) -> tuple[str, str] | None:
    """The keys of a turn's speaker and of its words, as OpenAI, ShareGPT or LangChain have them."""
    match turn:
        case {"role": str(), "parts": _}:
            return "role", "parts"
        case {"role": str(), "content": _} | {"role": "assistant" | "tool"}:
            return "role", "content"
        case {"from": str(), "value": _}:
            return "from", "value"
        case {"type": "human" | "ai" | "system" | "tool", "content": _}:
            return "type", "content"
        case _:
            return None


def _turn(turn: dict[str, Any], depth: int) -> Node:
    who, words = _speaker(turn) or ("", "")
    role, said = turn[who], turn.get(words)
    calls = _listed(turn.get("tool_calls")) + _listed(turn.get("function_call"))
    body = [_part(part, depth) for part in _listed(said)] + [_call(c, depth) for c in calls]
    kind = "user" if role in _HUMAN else role if role in ("system", "tool") else "assistant"
    rest = _rest(turn, depth, who, words, "tool_calls", "function_call")
    return Node("div", f"turn {kind}", [Node("div", "role", [role]), *body, *rest])


def _part(part: Any, depth: int) -> Node:
    match part:
        case {"type": "text" | "input_text" | "output_text", "text": str(text)}:
            return Node("div", "", [_text(text), *_rest(part, depth, "type", "text")])
        case {"text": str(text), **others} if not others:
            return _text(text)
        case {"type": "tool_use" | "function_call"}:
            return _call(part, depth)
        case _:
            return laid_out(part, depth + 1)


def _call(call: Any, depth: int) -> Node:
    match call:
        case {"function": {"name": str()}}:
            outer = cast(dict[str, Any], call)
            flat = {name: value for name, value in outer.items() if name != "function"}
            if flat.keys() & outer["function"].keys():
                return laid_out(outer, depth + 1)
            fields: dict[str, Any] = flat | outer["function"]
        case {"name": str()}:
            fields = cast(dict[str, Any], call)
        case _:
            return laid_out(call, depth + 1)
    key = next((name for name in ("arguments", "input", "args") if name in fields), "")
    given = fields.get(key, "")
    arguments = [_code(as_text(given, 2))] if given != "" else []
    usual = ["type"] * (fields.get("type") in ("function", "tool_use", "function_call"))
    rest = _rest(fields, depth, "name", key, *usual)
    title = Node("div", "role", ["calls ", Node("code", "", [fields["name"]])])
    return Node("div", "call", [title, *arguments, *rest])


def _rest(fields: dict[str, Any], depth: int, *shown: str) -> list[Node]:
    rest = {n: value for n, value in fields.items() if n not in shown and value is not None}
    return [_fields(rest, depth + 1, "small")] if rest else []


def _listed(value: Any) -> list[Any]:
    return cast(list[Any], value) if isinstance(value, list) else [value] * (value is not None)
