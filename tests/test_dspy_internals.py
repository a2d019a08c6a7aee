"""DSPy's private names are in one file."""

import ast
import re
from pathlib import Path

from helpers import SOURCES

ROOT = Path(__file__).parent.parent
INTERNALS = Path("models/internals.py")
# The modules of the names that DSPy documents.
PUBLIC = {"dspy", "dspy.lm15", "dspy.utils", "dspy.utils.exceptions"}
PUBLIC |= {"dspy.teleprompt", "dspy.teleprompt.teleprompt"}


def test_no_other_file_reaches_into_dspy():
    reached = []
    for path in set(SOURCES) - {INTERNALS}:
        for node in ast.walk(ast.parse((ROOT / path).read_bytes())):
            names = []
            if isinstance(node, ast.Import):
                names = [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and not node.level:
                names = [
                    node.module,
                    *(f"{node.module}.{a.name}" for a in node.names if a.name[0] == "_"),
                ]
            elif isinstance(node, ast.Attribute):
                names = re.findall(
                    r"^_?(dspy\.(?:_[a-z]|clients|adapters|dsp\b).*)", ast.unparse(node)
                )
            reached += [(path, n) for n in names if n.split(".")[0] == "dspy" and n not in PUBLIC]
    assert not reached
