"""A batch as Label Studio shows it: one form for all of its tasks, and inputs as plain text."""

from textwrap import indent

from ..data.errors import InputError
from ..data.readers.label_studio import config, task
from ..data.readers.read_options import Record
from ..lifecycle.labelling.batch import Batch
from .review_layout import Node, laid_out


def studio_config(batch: Batch) -> str:
    if batch.pairs:
        raise InputError("Pairs of reasons are rated on rart's own page. Leave out --label-studio.")
    first = batch.criteria[0]
    scale = batch.shape(first).scale
    for name in batch.criteria:
        if batch.shape(name).scale.paired:
            raise InputError(
                f"`{name}` compares two outputs, and Label Studio cannot shuffle them for each "
                "rater. Leave out --label-studio, or choose other criteria with --criterion."
            )
        if batch.shape(name).scale.labels != scale.labels:
            raise InputError(
                f"A Label Studio project has one set of labels, and those of `{first}` and "
                f"`{name}` differ. Write a folder for each, with --criterion."
            )
    keys = {label: key * (len(key) == 1) for label, key in scale.shortcuts.items()}
    return config(keys, scale.labels[-1])


def studio_tasks(batch: Batch) -> list[Record]:
    guidelines = {name: batch.guideline(name) for name in batch.criteria}
    tasks: list[Record] = []
    for item in batch.items.values():
        inputs, values = batch.shape(item["criterion"]).inputs, batch.inputs(item)
        others = {name: values[name] for name in inputs.others}
        context = others["context"] if inputs.others == ("context",) else others or ""
        context, output = (
            value if isinstance(value, str) else _text(laid_out(value))
            for value in (context, values[inputs.judged[0]])
        )
        tasks.append(task(item, context, output, *guidelines[item["criterion"]]))
    return tasks


def _text(node: Node | str) -> str:
    """The page's layout, with lines and indents in place of its boxes."""
    if isinstance(node, str):
        return node
    parts = [_text(child) for child in node.children]
    if node.tag == "ol":
        return "\n".join(_under(f"{number}. ", part) for number, part in enumerate(parts, 1))
    if node.tag == "tr":
        return " | ".join(parts)
    if node.kind.startswith("turn"):
        return _under(f"{parts[0]}: ", "\n".join(parts[1:]))
    if isinstance(first := next(iter(node.children), ""), Node) and first.tag == "dt":
        return _under(*parts)
    return ("" if node.kind == "role" else "\n").join(parts)


def _under(head: str, body: str) -> str:
    return f"{head.rstrip()}\n{indent(body, '    ')}" if "\n" in body else head + body
