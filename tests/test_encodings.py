"""Text comes through in each encoding that users save it in, and a guess is never silent."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rart.data.errors import InputError
from rart.data.files import read_text
from rart.data.project import Project, read_instruction

ENGLISH = "1,The shop opens at nine and closes at five.,PASS\n" * 300
SENTENCES = {
    "gbk": "如果回答包含上下文中没有的信息，则判定为不合格。",
    "shift_jis": "文脈にない情報を含む回答は不合格とする。",
    "cp949": "답변이 문맥에 없는 내용을 말하면 실패입니다.",
    "cp1252": "Les réponses déjà données échouent – c’est sûr.",
}
WESTERN = "It’s don’t we’re I’ll “Fine” naïve café Müller €5 £5 25°C – … ½ señor Größe São"
KOREAN = "비 답 예 결말 실패 통과 너무 무례함 틀림 환각 답변 똠방각하쀍"


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\ufeff")),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_no_unicode_text_is_taken_for_another_encoding(tmp_path, capsys, text, encoding):
    (tmp_path / "a").write_bytes((text := f"id,output\n1,{text}").encode(encoding))
    assert read_text(tmp_path / "a") == text
    assert not capsys.readouterr().err


@pytest.mark.parametrize("before", ["", ENGLISH], ids=["alone", "after English"])
@pytest.mark.parametrize(("words", "encoding"), [(WESTERN, "cp1252"), (KOREAN, "cp949")])
def test_a_few_western_or_korean_words_are_enough(tmp_path, before, words, encoding):
    wrong = []
    for word in [words, *(words.split() if encoding == "cp1252" else [SENTENCES[encoding]])]:
        text = f"id,output,label\n{before}1,{word},PASS\n"
        (tmp_path / "a").write_bytes(text.encode(encoding))
        wrong += [word] * (read_text(tmp_path / "a") != text)
    assert not wrong


@pytest.mark.parametrize("encoding", SENTENCES)
def test_a_guideline_in_a_legacy_encoding_is_read_and_the_user_told_once(folder, capsys, encoding):
    folder.write("guidelines/tone.md", SENTENCES[encoding].encode(encoding))
    project = Project.open(folder.root)
    assert project.guideline("tone") == project.guideline("tone") == SENTENCES[encoding]
    told = capsys.readouterr().err
    assert told.count("tone.md is read as") == 1
    assert SENTENCES[encoding][:10] in told and "<!-- encoding:" in told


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


@pytest.mark.parametrize("name", ["a.csv", "a.json"])
def test_rows_in_a_legacy_encoding_are_announced(folder, name):
    text = "output,label\n{},PASS" if name == "a.csv" else '[{{"output": "{}", "label": true}}]'
    path = folder.write(name, text.format(SENTENCES["gbk"]).encode("gbk"))
    told = folder("labels", "add", path, "--criterion", "tone").err
    assert "read as gb18030" in told and "--encoding" in told
    assert SENTENCES["gbk"] in (folder.root / "labels.jsonl").read_text()
