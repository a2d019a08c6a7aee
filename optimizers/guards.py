"""What keeps a rubric short and general, and free of private details and of what was rejected."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from statistics import fmean
from typing import cast

from ..data.files import as_text
from ..data.rejected import RejectedChange, RejectedText
from ..data.rows import Row
from ..data.settings import TuneSettings
from .edits import Change, Draft, Refused

# Scripts with no spaces are taken a character at a time, two to a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")
_HALF_WORD = re.compile(f"[{_UNSPACED}]")
_SHORTEST_QUOTED_OUTPUT = 5
# One text of a pair: a letter after a word for an output or a word that compares, or one that is
# a sentence's subject. After any other word it is part of a term, as in "hepatitis B".
POSITION = re.compile(
    r"(?:\b(?i:output|response|answer|reply|argument|option|text|summary|model)[ _]"
    r"|(?P<before>\b(?i:than|prefer|choose|pick|over|while|whereas|but|because|unlike|if) |[,;] )"
    r"|^(?=B|A (?:is|has|was|does|gives)\b))(?P<letter>[AB])(?![A-Za-z0-9-])"
)
# The `likeness` from which two wordings are one clause.
_ALIKE = 0.6
_OF_ANY_CLAUSE = re.compile(
    "an?|the|that|which|if|when|it|its|is|are|of|to|in|for|or|and|any|with|s|fail(s|ed)?|pass(es)?"
    "|rejects?|mark|flag|outputs?|repl(y|ies)|responses?|answers?|text|contains?|includes?"
    "|mentions?|states?|says?|makes?|gives?|uses?|has|does|실패.*|통과|출력.?|답변.?|경우|처리한다"
)
_PASSES = re.compile(r"^\W*(?:pass|allow|accept|do not fail|don't fail|never fail)\b", re.I)
_DENIES = re.compile(
    r"\b(?:not?|never|without|unless|lacks?|omits?|missing|fails to|nicht|keine?[nmrs]?|ohne)\b"
    r"|n['’]t\b|않|없",
    re.IGNORECASE,
)


class Guards:
    """Refuses edits that outgrow the length budget, or that quote or expose a training row.

    It also refuses the clauses that a person has `rejected`, in any words that it can recognise.
    """

    def __init__(
        self, train: Sequence[Row], settings: TuneSettings, rejected: Sequence[str] = ()
    ) -> None:
        self._vetoes = [
            each.change if isinstance(each, RejectedText) else RejectedChange(text=each)
            for each in rejected
            if each.strip()
        ]
        self._settings, self._private = settings, PrivateDetails(train)
        self._pairs = any(row.on_scale.paired for row in train)
        texts = (as_text(value) for row in train for value in (row.preview, *row.inputs.values()))
        self._text = "|".join(map(_spaced, texts))
        outputs = (_spaced(row.preview) for row in train)
        self._outputs = {o for o in outputs if _length(o.split()) >= _SHORTEST_QUOTED_OUTPUT}

    def apply(self, draft: Draft, change: Change) -> Draft:
        """The draft after the change. Raises `Refused`."""
        if change.op != "remove" and not change.new:
            raise Refused("it has no text")
        revised = draft.apply(change)
        self._check_vetoes(change, draft.rubric)
        self._check_text(change, draft.rubric, revised.rubric)
        return revised

    def check_rewrite(self, old: str, new: str, changes: Sequence[Change]) -> None:
        """For a rubric that was written whole, and the `changes` to its clauses. Raises `Refused`.

        All its text is read: a row may stand in a code block, and a rejected clause in a paragraph.
        """
        sentences = re.split(r"(?<=[.!?])\s+|\s*\n\s*", new)
        runs = (" ".join(sentences[at : at + n]) for n in (1, 2, 3) for at in range(len(sentences)))
        known = _spaced(old)
        for change in (*changes, *(Change("add", "", r) for r in runs if _spaced(r) not in known)):
            self._check_vetoes(change, old)
        self._check_text(Change("replace", old, new), old, new)

    def _check_vetoes(self, change: Change, rubric: str) -> None:
        if veto := next((v for v in self._vetoes if _repeats(change, v, rubric)), None):
            what = "removing it" if veto.op == "remove" else f'"{veto.text}", which is like it'
            raise Refused(f"a person has rejected {what}")

    def _check_text(self, change: Change, before: str, after: str) -> None:
        limit = self._settings.max_rubric_characters
        if len(after) > max(limit, len(before)):
            raise Refused(f"the rubric would be over its {limit:,} characters")
        if self._pairs and POSITION.search(change.new) and not POSITION.search(change.old):
            raise Refused("it names A or B, and each pair is asked in both orders")
        known = _spaced(before)
        if any(quote not in known for quote in self._quotes(change.new)):
            raise Refused("it quotes a training row")
        if detail := self._private.found_in(change.new, before):
            raise Refused(f"it carries {detail} from a training row")

    def _quotes(self, clause: str) -> Iterator[str]:
        spaced = _spaced(clause)
        yield from (output for output in self._outputs if output in spaced)
        words = spaced.split()
        end = 0
        for start in range(len(words)):
            while _length(words[start:end]) <= self._settings.max_quoted_words:
                end += 1
                if end > len(words):
                    return
            if (run := f" {' '.join(words[start:end])} ") in self._text:
                yield run


def _repeats(change: Change, veto: RejectedChange, rubric: str) -> bool:
    """Whether it says what was rejected: in like words, or from mostly the same rows."""
    if "remove" in (veto.op, change.op):
        return (veto.op, veto.text) == (change.op, change.old)
    shared = len({*change.rows} & {*veto.rows})
    same_rows = 2 * shared > max(len(change.rows), len(veto.rows))
    alike = _likeness(change.new, veto.text, rubric) >= _ALIKE
    return _sense(change.new) == _sense(veto.text) if alike else same_rows


def _sense(clause: str) -> bool:
    """A clause and its opposite have nearly the same words, but one of them passes or denies."""
    rule = re.split(r"[.:;] ", clause)[0]
    return bool(_PASSES.search(rule)) != bool(_DENIES.search(_PASSES.sub("", rule)))


def _likeness(first: str, second: str, rubric: str) -> float:
    """From 0 to 1. Words of the rubric, which its clauses tend to share, do not count."""

    def words(text: str, known: set[str]) -> list[set[str]]:
        """Each as its runs of letters, which outlast a change of ending."""
        found = set(re.findall(r"\w+", text.casefold())) - known
        sized = (
            (w, 2 if max(w) >= "\u3040" else 3) for w in found if not _OF_ANY_CLAUSE.fullmatch(w)
        )
        return [{f" {w}"[at : at + n] for at in range(max(1, len(w) + 2 - n))} for w, n in sized]

    def nearest(these: list[set[str]], those: list[set[str]]) -> list[float]:
        return [max((2 * len(a & b) / (len(a) + len(b)) for b in those), default=0) for a in these]

    for known in (set(re.findall(r"\w+", rubric.casefold())), set[str]()):
        if theirs := words(second, known):
            ours = words(first, known)
            return fmean([*nearest(ours, theirs), *nearest(theirs, ours)])
    return float(first == second)


def _spaced(text: str) -> str:
    """The words alone, so that a search for a run of them ignores case and punctuation."""
    return f" {' '.join(_WORD.findall(text.casefold()))} "


def _length(words: Sequence[str]) -> float:
    return sum(0.5 if _HALF_WORD.match(word) else 1 for word in words)


# Private details of training rows, which a clause must not carry into a rubric or an export.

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
_TERM = r"[^\W\d_가-힣]{2,30}"
_WORDS = re.compile(_TERM)
_PAIR = re.compile(
    rf"\b(?=({_TERM})(?:-{_TERM})? (?:[A-Z]\.? |van |von |de |der ){{0,2}}({_TERM}))"
)
_ARTICLES = (
    "an?|the|its|their|your|our|any|no|each|every|this|de[rnms]|die|das|k?eine?[rnms]?|[iv]m|zu[mr]"
    "|diese[rnms]?|(?:ihr|sein|unser)e?[rnms]?|jede[rnms]?"
)
_AFTER_ARTICLE = re.compile(rf"\b(?i:{_ARTICLES}) (?=({_TERM}))")
_TITLES = r"(?:Mrs?|Ms|Miss|Dr|Prof|Herrn?|(?<![Dd]er |ine |ner |[Dd]ie )Frau|Mme|Sra?)\.? "
_TITLED = re.compile(rf"\b(?:{_TITLES})+({_TERM})(?: ({_TERM}))?")
_INTRODUCED = re.compile(
    r"(?:\b(?i:dear|hi|hello|hey|thanks|thank you|sorry|hallo|liebe[rs]?|danke),? "
    r"|\b(?i:regards|sincerely|grüße|grüßen),?\s+"
    r"|\b(?:[Nn]ame is|named|I am|I'm|[Nn]ame ist|heiße|heißt|namens) "
    r"|\b(?:[Cc]ustomer|[Pp]atient|[Cc]lient|[Uu]ser|[Ee]mployee|Kundin|Patientin) "
    r"|(?:(?i:\b(?:first|last|full|given|family|user|customer|vor|nach|sur)?[_ ]?name)"
    r"|(?i:customer|patient|client|author|sender|kunde))\"?: \"?)"
    rf"({_TERM})(?: ({_TERM}))?"
)
_OWNER = re.compile(rf"(?<=[a-z,] )({_TERM})'s\b")
_DEED = re.compile(
    rf"({_TERM} {_TERM}) (?:wrote|said|asked|called|complained|ordered|lives|schrieb|sagte|wohnt)\b"
)
_GIVEN_NAMES = re.compile(
    "aaron|adam|ahmed|aisha|alan|alberto?|alejandro|alex|alexander|ali|alice|amanda|amir|amy|ana"
    "|andr(ea|eas|ew)|angela|ann[ae]?|anthony|antonio|arjun|ashley|barbara|ben|benjamin|beth|bill"
    "|bob|brian|carlos?|carmen|carol|caroline|catherine|charles|charlotte|chen|chloe|chris"
    "|christ(ian|ina|ine|oph|opher)|claire|claudia|dan|daniela?|dave|david|deborah|dennis|diana"
    "|diego|dmitri|donald|donna|edward|elena|eli[sz]abeth|emily|emma|eri[ck]|eva|fatima|felix"
    "|francesc[ao]|frank|gabriel|gary|george|giulia|giuseppe|greg|hannah?|hans|harry|hassan|helen"
    "|henry|hiroshi|ian|isabel(la)?|ivan|jack|jacob|james|jan|jane|jason|javier|jean|jeff|jennifer"
    "|jessica|jim|joe|johann(es|a)?|john|jonas|jonathan|jorge|jos[eé]|joseph|joshua|juan|juli[ae]"
    "|jürgen|karen|karl|kate|katharina|kelly|kenji|kenneth|kevin|kim|klaus|laura|lena|leon|li|liam"
    "|linda|lisa|luca|lu[ck]as|lucy|luis|marco|margaret|mari[aeo]|mark|martin|mary|matt|matthew"
    "|matthias|megan|mehmet|mei|melissa|michael|michelle|miguel|mike|m[ou]hamm[ae]d|moni[ck]a|nancy"
    "|natalia|nicholas|nick|nicole|nina|noah|olga|oliver|olivia|omar|pablo|patricia|patrick|paula?"
    "|pedro|peter|petra|philipp?|pierre|priya|rachel|rahul|raj|rebecca|richard|robert|ronald|rosa"
    "|ruth|ryan|sabine|sam|samuel|sandra|sarah?|scott|sebastian|sergei|sharon|simon|so(f|ph)i[ae]"
    "|ste(f|ph)an(ie)?|stephen|steven?|susan(ne)?|thomas|tim|timothy|tom|ursula|victor|wei|william"
    "|wolfgang|yuki|yusuf"
)
_GERMAN = re.compile(r"\b(?:wenn|und|oder|nicht|eine[rnms]?|de[rnm]|das|dass|ist|wird|keine?)\b")
# English writes the first of these with a capital. The rest stand where a name could.
_NEVER = re.compile(
    "(mon|tues|wednes|thurs|fri|satur|sun)day|january|february|march|july|august|september"
    "|(octo|novem|decem)ber|english|german|korean|french|spanish|chinese|japanese|american|british"
    "|european|customer|user|sir|madam|team|support|service|there|all|dear|hi|hello|thanks|the|an"
    "|mrs?|ms|miss|dr|prof|herrn?|frau|kunden?|kundin|sie|ihre?[rnms]?|de[rnms]|die|das|k?eine?"
    "|street|avenue|road|lane|drive|internet|north|south|east|west"
    "|if|in|it|on|for|to|and|but|when|fail|pass|output|context|answer|antwort|ausgabe|wenn"
)

_SURNAMES = (
    "김이박최정강조윤장임한오서신권황안송류전홍고문양손"
    "배백허유남심노하곽성차주우구민진나엄채원천방공현함변염여추"
)
_GIVEN = (
    "민서지현준수영우진은연윤하예도재성주호희유혜미경철정훈원승태동상빈아소채시건석길숙순선나다"
)
_START, _SHAPED = "(?<![가-힣])", f"([{_SURNAMES}][가-힣][{_GIVEN}])"
_KOREAN = [
    re.compile(pattern)
    for pattern in (
        # Before an honorific, unless the word ends as those for kinds of people do.
        rf"{_START}([{_SURNAMES}][가-힣]{{2}})(?<![자사장생객들])(?<!조합원|연구원) ?[님씨]",
        rf"{_START}{_SHAPED} (?:고객|회원|환자|선생|[과부팀]장|대리|교수)",
        rf"(?:이름|성명|성함|고객명|name|customer)\"?(?:[은이]|:) \"?{_SHAPED}",
        rf"{_START}([김이박최윤][{_GIVEN}]{{2}})(?![^\W은는이가을를의에와과도께입한])",
    )
]
_KOREAN_WORDS = re.compile("이미지|최우.|최소.|최상.|최하.|이[상하].|..성|이유.|이동.|..도")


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
    return _plain("\n".join([*_lines(row.inputs), row.rationale]))


def _lines(value: object, key: str = "") -> Iterator[str]:
    """Each value after its key, which may say that it is a name."""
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


class Names:
    """Learns from all the texts which words are ordinary. Names are given in lower case.

    German gives every noun a capital, and Korean has none. So a word counts as a name only with a
    sign: a title or greeting, a given name before it, a deed after it, or a Korean name's shape.
    Two capitals alone are no sign, since products and documents have them too.
    """

    def __init__(self, texts: Iterable[str]) -> None:
        self._words, self._lower, self._nouns = set[str](), set[str](), set[str]()
        self._mid_sentence: set[str] = set()
        for text in texts:
            self._mid_sentence.update(pair for pair, inside in _pairs(text) if inside)
            words = _WORDS.findall(text)
            self._words.update(word.casefold() for word in words)
            # An address such as anna.schmidt@… does not make `anna` an ordinary word.
            spoken = (word.strip(".,;:!?\"'()") for word in text.split())
            self._lower.update(word.casefold() for word in spoken if word.islower())
            self._nouns.update(word.casefold() for word in _AFTER_ARTICLE.findall(text))

    def of_row(self, text: str) -> Iterator[str]:
        """Each name in the text: whole, and also its parts where they cannot be nouns."""
        german = bool(_GERMAN.search(text))
        yield from _korean(text)
        yield from _titled(text, german)
        for first, second in _INTRODUCED.findall(text):
            if self._is_proper(first):
                yield first.casefold()
                if self._is_proper(second):
                    yield (f"{first} {second}" if german else second).casefold()
        owners = (owner.casefold() for owner in _OWNER.findall(text) if self._is_proper(owner))
        yield from filter(_GIVEN_NAMES.fullmatch, owners)
        doers = {pair.casefold() for pair in _DEED.findall(text)}
        for pair, _ in _pairs(text):
            parts = pair.split()
            person = pair in doers or _GIVEN_NAMES.fullmatch(parts[0])
            if person and self._lower.isdisjoint(parts) and self._nouns.isdisjoint(parts):
                yield from [pair] if german else [pair, *parts]

    def of_clause(self, clause: str, names: Set[str]) -> Iterator[str]:
        """Those of `names` that the clause uses, and the rows' words that it gives a title."""
        for pair, inside in _pairs(clause):
            # A German sentence may open with an adjective and a noun, which look like a name.
            if pair in names and (inside or pair in self._mid_sentence):
                yield pair
        for word in _WORDS.findall(clause):
            if word[0].isupper() and word.casefold() in names:
                yield word.casefold()
        for word in re.findall("[가-힣]{3,}", clause):
            if word[:3] in names:
                yield word[:3]
        yield from self._words.intersection(_titled(clause, german=True))

    def _is_proper(self, word: str) -> bool:
        folded = word.casefold()
        return _has_capital(word) and folded not in self._lower and folded not in self._nouns


def _has_capital(word: str) -> bool:
    return word[:1].isupper() and not word.isupper() and not _NEVER.fullmatch(word.casefold())


def _pairs(text: str) -> Iterator[tuple[str, bool]]:
    """Each two neighbours with capitals, and whether they are inside a sentence."""
    for found in _PAIR.finditer(text):
        if _has_capital(found[1]) and _has_capital(found[2]):
            before = text[max(found.start() - 2, 0) : found.start()].strip()
            yield f"{found[1]} {found[2]}".casefold(), before[:1].isalpha()


def _titled(text: str, german: bool) -> Iterator[str]:
    for first, second in _TITLED.findall(text):
        if _has_capital(first):
            yield first.casefold()
            if _has_capital(second) and not german:
                yield second.casefold()


def _korean(text: str) -> Iterator[str]:
    addressed, *others = _KOREAN
    yield from addressed.findall(text)
    for pattern in others:
        yield from (name for name in pattern.findall(text) if not _KOREAN_WORDS.fullmatch(name))
