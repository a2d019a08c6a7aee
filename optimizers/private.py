"""Private details of training rows, which a clause must not carry into a rubric or an export."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import cast

from ..data.rows import Row
from .names import Names

EMAIL, PHONE, ADDRESS, NAME = "an e-mail address", "a phone number", "a street address", "a name"

# A detail is the product's own, such as its brand or help line, if this share of clusters has it.
_COMMON = {EMAIL: 0.5, PHONE: 0.5, ADDRESS: 0.5, NAME: 0.1}
_FEWEST_COMMON = 3

_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})+", re.ASCII)
_NUMBER = re.compile(r"\d(?:[ ()./\u2010-\u2013-]{0,3}\d){6,19}")
_NO_PHONE = re.compile(
    r"\d{4}([./-] ?)\d\d?\1\d\d?\b.*|\d\d?([./-] ?)\d\d?\2\d{4}\b.*"  # dates
    r"|(19|20)\d\d\D+(19|20)\d\d|\d+\.\d+|\d{1,3}(\.\d{3})+|.*000|\d\d?(\D{2,3}\d\d?)+|\d(\D\d\d?)+"
)
# The end of a number is the same with or without the codes of its country and area.
_PHONE_DIGITS = 7
_CAPITAL = r"[A-ZÀ-ÖØ-Þ][\w'.-]{0,24}"
_STREET_KINDS = {
    "street": "st",
    "avenue": "ave",
    "road": "rd",
    "boulevard": "blvd",
    "lane": "ln",
    "drive": "dr",
    "court": "ct",
    "place": "pl",
    "terrace": "ter",
}
_KIND = "|".join([*_STREET_KINDS, *_STREET_KINDS.values(), "way"])
# Each pattern's group is what a clause must not repeat: the street's name, with the house number
# where the name alone could be an ordinary word.
_STREETS = [
    re.compile(pattern)
    for pattern in (
        rf"\b\d{{1,5}}[A-Za-z]? ((?:(?:{_CAPITAL}|\d{{1,3}}[a-z]{{2}}) ){{1,3}}(?i:{_KIND}))\b",
        r"\b(\d{1,5} (?:[a-z]{3,20} ){1,2}(?:street|avenue|boulevard|st|ave|blvd|rd))\b",
        rf"\b({_CAPITAL} ?(?i:stra(?:ß|ss)e|str\.|allee|gasse)) ?\d",
        rf"\b({_CAPITAL}(?:er )?(?i:weg|platz|damm|ufer) \d{{1,4}})",
        rf"\b((?i:rue|calle|avenida|rua|piazza) (?:[a-z]{{2,3}} ){{0,2}}{_CAPITAL})",
        r"(?<![가-힣])([가-힣]{2,10}(?<!으)(?:로|길) ?\d{1,4})"
        r"(?=번?길|번지|[^\d가-힣]|[에으로을를이가은는의입]|$)",
        r"(?<![가-힣])([가-힣]{2,6}[동리] \d{1,4})(?=-\d|번지)",
    )
]
_TOKEN = re.compile(r"\d+|[가-힣]+|[^\W\d_가-힣]+")


class PrivateDetails:
    """Finds details by their shape, so it is a net against accidents and no proof of privacy."""

    def __init__(self, train: Sequence[Row]) -> None:
        texts = [(row.cluster, _text(row)) for row in train]
        self._names = Names(text for _, text in texts)
        holders: dict[tuple[str, str], set[str]] = defaultdict(set)
        for cluster, text in texts:
            for detail in (*_contacts(text), *((NAME, n) for n in self._names.of_row(text))):
                holders[detail].add(cluster)
        clusters = len({cluster for cluster, _ in texts})
        self._private: dict[str, set[str]] = {kind: set() for kind in _COMMON}
        self._common: set[str] = set()
        for (kind, detail), held in holders.items():
            common = len(held) >= max(_FEWEST_COMMON, _COMMON[kind] * clusters)
            (self._common if common else self._private[kind]).add(detail)

    def found_in(self, clause: str, rubric: str) -> str | None:
        """The kind of detail that the clause takes from a row, unless the rubric holds it."""
        clause, rubric = _plain(clause), _plain(rubric)
        carried = set(_contacts(clause)) - set(_contacts(rubric))
        for kind in (EMAIL, PHONE):
            if any((kind, detail) in carried for detail in self._private[kind]):
                return kind
        words, known = _words(clause), _words(rubric)
        if any(street in words and street not in known for street in self._private[ADDRESS]):
            return ADDRESS
        names = set(self._names.of_clause(clause, self._private[NAME])) - self._common
        return NAME if any(name not in rubric.casefold() for name in names) else None


def _text(row: Row) -> str:
    return _plain("\n".join([*_lines(row.context), row.output, row.rationale]))


def _lines(value: object, key: str = "") -> Iterator[str]:
    """Each value of a context after its key, which may say that it is a name."""
    if isinstance(value, dict):
        for name, member in cast("dict[str, object]", value).items():
            yield from _lines(member, f"{name}: ")
    elif isinstance(value, list):
        for member in cast("list[object]", value):
            yield from _lines(member, key)
    else:
        yield f"{key}{value}"


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("’", "'")


def _contacts(text: str) -> Iterator[tuple[str, str]]:
    for address in _EMAIL.findall(text) if "@" in text else ():
        yield EMAIL, address.casefold()
    for number in _NUMBER.findall(text):
        # Another number may follow a phone number after a space.
        for end in (*(space.start() for space in re.finditer(" ", number)), len(number)):
            digits = re.sub(r"\D", "", number[:end])
            if len(digits) >= _PHONE_DIGITS and not _NO_PHONE.fullmatch(number[:end]):
                yield PHONE, digits[-_PHONE_DIGITS:]
    for pattern in _STREETS:
        for street in pattern.findall(text):
            yield ADDRESS, _words(street)


def _words(text: str) -> str:
    """The words alone, with one spelling for each kind of street."""
    words: list[str] = _TOKEN.findall(text.casefold().replace("strasse", "str"))
    return f" {' '.join(_STREET_KINDS.get(word, word) for word in words)} "
