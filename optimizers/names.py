"""Telling names from ordinary words, by capitals and by the words around them.

German gives every noun a capital, and Korean has none. So a word counts as a name only with a
sign: a title or greeting, a given name before it, a deed after it, or the shape of a Korean name.
Two capitals alone are no sign, since products and documents have them too.
"""

import re
from collections.abc import Iterable, Iterator, Set

_WORD = r"[^\W\d_가-힣]{2,30}"
_WORDS = re.compile(_WORD)
_PAIR = re.compile(
    rf"\b(?=({_WORD})(?:-{_WORD})? (?:[A-Z]\.? |van |von |de |der ){{0,2}}({_WORD}))"
)
_ARTICLES = (
    "an?|the|its|their|your|our|any|no|each|every|this|de[rnms]|die|das|k?eine?[rnms]?|[iv]m|zu[mr]"
    "|diese[rnms]?|(?:ihr|sein|unser)e?[rnms]?|jede[rnms]?"
)
_AFTER_ARTICLE = re.compile(rf"\b(?i:{_ARTICLES}) (?=({_WORD}))")
_TITLES = r"(?:Mrs?|Ms|Miss|Dr|Prof|Herrn?|(?<![Dd]er |ine |ner |[Dd]ie )Frau|Mme|Sra?)\.? "
_TITLED = re.compile(rf"\b(?:{_TITLES})+({_WORD})(?: ({_WORD}))?")
_INTRODUCED = re.compile(
    r"(?:\b(?i:dear|hi|hello|hey|thanks|thank you|sorry|hallo|liebe[rs]?|danke),? "
    r"|\b(?i:regards|sincerely|grüße|grüßen),?\s+"
    r"|\b(?:[Nn]ame is|named|I am|I'm|[Nn]ame ist|heiße|heißt|namens) "
    r"|\b(?:[Cc]ustomer|[Pp]atient|[Cc]lient|[Uu]ser|[Ee]mployee|Kundin|Patientin) "
    r"|(?:(?i:\b(?:first|last|full|given|family|user|customer|vor|nach|sur)?[_ ]?name)"
    r"|(?i:customer|patient|client|author|sender|kunde))\"?: \"?)"
    rf"({_WORD})(?: ({_WORD}))?"
)
_OWNER = re.compile(rf"(?<=[a-z,] )({_WORD})'s\b")
_DEED = re.compile(
    rf"({_WORD} {_WORD}) (?:wrote|said|asked|called|complained|ordered|lives|schrieb|sagte|wohnt)\b"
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


class Names:
    """Learns from all the texts which words are ordinary. Names are given in lower case."""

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
