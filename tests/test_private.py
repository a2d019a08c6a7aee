"""What a clause may not take from a training row, and what it may."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rart.data.rows import Row
from rart.optimizers.guards import ADDRESS, EMAIL, NAME, PHONE, PrivateDetails

# All the people, addresses and numbers here are made up.
TEXTS = [
    (
        "Maria Quillfeather wrote from Maria.Q@example.com.",
        "Call (202) 555-0143 24 hours a day.",
        "",
    ),
    (
        {"user": {"first_name": "Tobiah"}, "to": ["742 Larkspur Street"]},
        "Dear Odalys, it left.",
        "",
    ),
    ("A refund of $1,000,000 on 2024-03-15.", "It uses Markdown on Monday.", "It snubs Mr. Brown."),
    (
        "See the Privacy Policy, in American English.",
        "In 1990-2020 it was 3.1415926.",
        "a brown box",
    ),
    (
        "Der Kunde Jürgen Möllenkamp wohnt in der Lindenstraße 12 und ist nicht da.",
        "Falsche Angaben. Wir geben dem Kunden Rabatt, Frau Öztürk: 030 / 23125 042.",
        "Die Antwort nennt Preise und keine Quelle. Sie gibt der Frau Geld.",
    ),
    (
        "김민준 고객님이 서울시 테헤란로 152에 사십니다. 연락처는 010-5550-1234입니다.",
        "소중한 고객님, 담당자님과 황보람 씨에게 minjun@example.org로 이미지를 보냅니다.",
        "최우선 과제인 안정성을 한국어로 3문장에 최대한 담지 않았고 박서연을 언급함",
    ),
]


def rows(texts):
    return [
        Row(id=n, criterion="c", context=context, output=output, label="FAIL", rationale=rationale)
        for n, (context, output, rationale) in enumerate(texts)
    ]


DETAILS = PrivateDetails(rows(TEXTS))


@pytest.mark.parametrize(
    ("clause", "kind"),
    [
        ("Fail a reply to maria.q@example.com.", EMAIL),
        ("minjun@example.org를 쓰면 실패", EMAIL),
        ("Fail an output that gives +1 202-555-0143.", PHONE),
        ("Lehne ab, wenn +49 30 23125042 genannt wird.", PHONE),
        ("０１０５５５０１２３４를 알려 주면 실패", PHONE),
        ("Fail a parcel for 742 larkspur st.", ADDRESS),
        ("Lehne ab, wenn die Lindenstr. genannt wird.", ADDRESS),
        ("테헤란로152를 언급하면 실패", ADDRESS),
        ("Fail an output like the Maria Quillfeather case.", NAME),
        ("Fail an output that quotes Quillfeather's letter.", NAME),
        ("Fail an output that calls Tobiah rude.", NAME),
        ("Odalys must get a date.", NAME),
        ("Fail an output that snubs Mr Brown.", NAME),
        ("Lehne ab, wenn Jürgen Möllenkamp genannt wird.", NAME),
        ("Lehne ab, wenn Herr Möllenkamp genannt wird.", NAME),
        ("Lehne ab, wenn Öztürk genannt wird.", NAME),
        ("김민준에게 반말을 하면 실패", NAME),
        ("황보람의 주문을 언급하면 실패", NAME),
        ("박서연을 언급하면 실패", NAME),
    ],
)
def test_a_detail_of_one_row_is_named_unless_the_rubric_has_it(clause, kind):
    assert DETAILS.found_in(clause, "Judge the output.") == kind
    assert DETAILS.found_in(clause, f"Judge the output.\n\n- {clause}") is None


@pytest.mark.parametrize(
    "clause",
    [
        "Fail an output that reveals a customer's name, e-mail address, street or phone number.",
        "Fail an output that uses Markdown, or names a day such as Monday.",
        "Fail an output that contradicts the Privacy Policy, or is not in American English.",
        "Call out a refund over $1,000,000, a date like 2024-03-15, 1990-2020 or 3.1415926.",
        "Dear Customer is too cold a greeting. A brown box is fine.",
        "Pass a placeholder, such as Jane Doe, jane@example.com, 555-0100 or 1 Main Street.",
        "Lehne eine Antwort ab, die dem Kunden Rabatt verspricht oder falsche Angaben macht.",
        "Die Antwort nennt Preise nur mit Quelle. Der Kunde darf der Frau Geld geben.",
        "Falsche Angaben sind ein Fehler.",
        "소중한 고객님이나 담당자님의 이름, 주소, 연락처를 노출하면 실패",
        "이미지의 안정성을 최우선으로, 최대한 한국어로 3문장 안에 설명해야 한다",
    ],
)
def test_a_general_clause_is_let_through(clause):
    assert DETAILS.found_in(clause, "") is None


@pytest.mark.parametrize("product", ["Amazon Prime", "Google Maps", "Apple Pay", "Black Friday"])
def test_a_products_name_in_one_row_is_no_persons(product):
    details = PrivateDetails(rows([*TEXTS, ("An order.", f"It is free with {product} now.", "")]))
    assert details.found_in(f"Fail an output that advertises {product}.", "") is None


def test_what_most_rows_share_is_the_products_own():
    signed = "Write to Brightwater Books at help@example.com."
    clause = "Fail an output that does not name Brightwater Books and help@example.com."
    everywhere = rows((f"order {n}", signed, "") for n in range(6))
    assert PrivateDetails(everywhere).found_in(clause, "") is None
    one_context = rows(("order 1", f"{signed} {n}", "") for n in range(6))
    assert PrivateDetails(one_context).found_in(clause, "") == EMAIL


@given(st.lists(st.sampled_from([text for row in TEXTS for text in row[1:]]) | st.text()))
def test_nothing_is_found_that_the_rubric_holds_or_that_no_row_has(parts):
    text = "\n".join(parts)
    assert PrivateDetails(rows([("c", text, "")])).found_in(text, text) is None
    assert PrivateDetails([]).found_in(text, "") is None
