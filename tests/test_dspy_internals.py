"""DSPy's private names are in one file, and rart works without any of them."""

import ast
import re
from pathlib import Path

import dspy
import pytest
from scripted import SEED, Raw
from test_layout import SOURCES

from rart.data import Stopped
from rart.models import catalogue, internals
from rart.models.ledger import Ledger
from rart.models.routes import EngineRoute, LMRoute
from rart.models.wire import chat_body
from rart.programs import Judge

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


def test_the_installed_dspy_has_every_private_name(pool):
    used = re.findall(r'private\("([\w.]+)", "(\w+)"\)', (ROOT / INTERNALS).read_text())
    assert len(used) > 6
    missing = [name for module, name in used if internals.private(module, name) is None]
    assert missing == (["_get_active_callbacks"] if dspy.__version__ == "3.5.0" else [])
    assert isinstance(pool().model("judge").endpoint.route, EngineRoute)


@pytest.mark.parametrize("found", [None, lambda: None], ids=["gone", "changed"])
def test_without_them_the_public_path_sends_the_same(pool, server, monkeypatch, request, found):
    def run(model):
        with dspy.context(lm=model, adapter=dspy.JSONAdapter()), Ledger().open() as ledger:
            assert Judge(SEED)(context="", output="#rude").label == "FAIL"
            server.first = lambda call: {"answer": "a"}
            assert dspy.Predict("question -> answer")(question="q").answer == "a"
            server.first = lambda call: None
        assert (ledger.calls, len(model.history)) == (2, 2)
        bodies = [call.body for call in server.calls[-2:]]
        for body in bodies:
            body.setdefault("max_completion_tokens", body.pop("max_tokens", None))
        return bodies, chat_body("openai/scripted", {"temperature": 0, "max_tokens": 9})

    direct = run(pool().model("judge").copy(cache=False))
    monkeypatch.setattr(internals, "private", lambda *name: found)
    request.addfinalizer(catalogue._entry.cache_clear)
    model = pool().model("judge")
    assert isinstance(model.endpoint.route, LMRoute)
    assert run(model) == direct
    server.first = lambda call: Raw("bad key", 401)
    with dspy.context(lm=model), pytest.raises(Stopped, match="Check the key"):
        Judge(SEED)(context="", output="new")
    error = internals.as_lm_error(dspy.lm15.ContextLengthError("long"), "m")
    assert isinstance(error, dspy.ContextWindowExceededError)
    assert internals.model_info("openai", "gpt-5") == {}
    assert internals.gepa_proposer(dspy.JSONAdapter()) is None
    assert not internals.is_cached(dspy.LM("openai/x"), "text", {})
    with dspy.context(callbacks=[object()]):
        assert internals.has_callbacks(model)
