"""The difference between two rubrics."""

from difflib import unified_diff


def rubric_diff(old: str, new: str, old_name: str, new_name: str) -> str:
    """A unified diff that shows the whole rubric, since rubrics are short. Empty if equal."""
    before, after = old.split("\n"), new.split("\n")
    context = len(before) + len(after)
    lines = list(unified_diff(before, after, old_name, new_name, n=context, lineterm=""))
    return "\n".join(lines[:2] + lines[3:])
