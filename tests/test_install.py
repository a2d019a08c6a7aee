"""An install with no engine: what it still does, and how it says to add one."""

import json
import sys
from types import SimpleNamespace

import pytest

from rart.data import extras
from rart.data.models import Models
from rart.models import weights

ENGINES = ("openvino", "llguidance", "ml_dtypes", "safetensors", "xllamacpp")


@pytest.fixture
def light(monkeypatch, tmp_path):
    for name in ENGINES:
        monkeypatch.setitem(sys.modules, name, None)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.model_info", lambda name: pytest.fail("asked the Hub"))


@pytest.mark.parametrize(
    ("model", "extra"),
    [
        ("", "local"),
        ('name = "local"', "local"),
        ('name = "local/mine.gguf"', "gguf"),
        ('name = "local/owner/SmolLM3-GGUF"', "gguf"),
    ],
)
def test_a_missing_engine_is_named_before_any_download(project, light, model, extra):
    project.write("rart.toml", f"[model]\n{model}\n")
    project.write("mine.gguf", b"GGUF")
    said = project("evaluate", code=2).err
    assert f"extra `{extra}`" in said and f"{sys.executable} -m pip install" in said


@pytest.mark.parametrize(
    ("origin", "words"),
    [
        ({"url": "file:///a%20b", "dir_info": {}}, '"rart[local] @ file:///a%20b"'),
        ({"url": "file:///a%20b", "dir_info": {"editable": True}}, '-e "/a b[local]"'),
        (
            {"url": "https://git.example/rart", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            '"rart[local] @ git+https://git.example/rart@abc"',
        ),
        ({}, '".[local]"  # in a clone of rart'),
    ],
)
def test_the_command_installs_from_where_rart_came(monkeypatch, origin, words):
    found = SimpleNamespace(read_text=lambda name: json.dumps(origin))
    monkeypatch.setattr(extras, "distribution", lambda name: found)
    assert str(extras.missing("local", "It")).endswith(f"pip install {words}")


def test_a_version_of_the_bare_name_keeps_its_model_under_the_new_default(pool, tmp_path):
    assert Models().name == "local/HuggingFaceTB/SmolLM3-3B"
    model = pool(name=Models().name, base_url=None).frozen("local", {})
    source = weights.fingerprint(model.endpoint.settings.name, tmp_path)
    assert source == ["HuggingFaceTB/SmolLM2-1.7B-Instruct"]


def test_a_stored_third_level_of_help_is_read_as_some(project, server):
    for level in ("much", "some"):
        project.settings(model=f'profile.help = "{level}"')
        calls = project("evaluate", "--no-reasons", "--json").tone["calls"]["judge"]
        assert bool(calls) == (level == "much")
