"""Text comes through in each encoding that users save it in, and none is guessed."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rart.data.errors import InputError
from rart.data.files import read_text
from rart.data.instructions import read_instruction
from rart.data.project import Project

ENGLISH = "1,The shop opens at nine and closes at five.,PASS\n" * 300
SENTENCES = {
    "gbk": "如果回答包含上下文中没有的信息，则判定为不合格。",
    "shift_jis": "文脈にない情報を含む回答は不合格とする。",
    "cp949": "답변이 문맥에 없는 내용을 말하면 실패입니다.",
    "cp1252": "Les réponses déjà données échouent – c’est sûr.",
}


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\ufeff")),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_no_unicode_text_is_taken_for_another_encoding(tmp_path, capsys, text, encoding):
    (tmp_path / "a").write_bytes((text := f"id,output\n1,{text}").encode(encoding))
    assert read_text(tmp_path / "a") == text
    assert not capsys.readouterr().err


@pytest.mark.parametrize("encoding", SENTENCES)
def test_a_guideline_in_a_legacy_encoding_is_refused_until_it_names_it(folder, encoding):
    text = SENTENCES[encoding].encode(encoding)
    folder.write("guidelines/tone.md", text)
    with pytest.raises(InputError, match=r"tone\.md, line 1: not utf-8 .*<!-- encoding:"):
        Project.open(folder.root).guideline("tone")
    folder.write("guidelines/tone.md", f"<!-- encoding: {encoding} -->\n".encode() + text)
    assert Project.open(folder.root).guideline("tone") == SENTENCES[encoding]


@pytest.mark.parametrize("encoding", ["big5", "gbk", "utf-16"])
def test_a_guideline_can_name_its_encoding(tmp_path, encoding):
    (path := tmp_path / "a.md").write_bytes(
        f"<!-- Encoding: {encoding} -->\r\n不合格".encode(encoding)
    )
    assert read_instruction(path) == "不合格"


@pytest.mark.parametrize(
    ("name", "message"), [("klingon", "is no encoding"), ("ascii", "line 2: not ascii text")]
)
def test_a_wrongly_named_encoding_is_refused(tmp_path, name, message):
    (path := tmp_path / "a.md").write_bytes(f"<!-- encoding: {name} -->\né".encode())
    with pytest.raises(InputError, match=message):
        read_instruction(path)


@pytest.mark.parametrize("encoding", SENTENCES)
@pytest.mark.parametrize(("name", "line"), [("a.csv", 302), ("a.json", 1)])
def test_rows_in_a_legacy_encoding_need_its_name(folder, name, line, encoding):
    text = '[{{"output": "{}", "label": true}}]'
    if name == "a.csv":
        text = f"context,output,label\n{ENGLISH}2,{{}},PASS"
    path = folder.write(name, text.format(SENTENCES[encoding]).encode(encoding))
    words = ["labels", "add", path, "--criterion", "tone"]
    told = folder(*words, code=2).err
    assert f"line {line}: not utf-8" in told and "--encoding" in told
    folder(*words, "--encoding", encoding)
    assert SENTENCES[encoding] in (folder.root / "labels.jsonl").read_text()
