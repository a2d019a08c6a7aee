"""From an item to a judge's requests, and from the replies to a verdict, with no I/O.

Tuning and the gate run this code, and the python export holds a copy of it, so they cannot differ.
It may use only the standard library.
"""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

# What chat templates take for the start or end of a turn.
_TURN_MARK = re.compile(r"<(?=[|\uff5c]|/?s>|(?:start|end)_of_turn>)|\[(?=/?INST\])")
_LINE_BREAK = re.compile("[\x85\u2028\u2029]")
_SLOT = re.compile(r"\{\{\s*([^\W\d]\w*)\s*\}\}")
_GAP = r"[\s*]{0,20}"
_NO_PROBABILITY = "this judge has a cutoff, and the reply has no log-probabilities"


class Procedure:
    """All that decides a verdict. `judge` is a frozen judge, as plain data.

    `clauses` are those that a reply can cite by number. `explained` are the labels whose reason is
    asked for in a second request, if it did not come with the first.
    """

    def __init__(
        self, judge: Mapping[str, Any], clauses: Sequence[str] = (), explained: Sequence[str] = ()
    ) -> None:
        self.judge, self.clauses, self.explained = judge, clauses, explained
        self._template, self._scale = judge["template"], judge.get("scale")
        self._checks = judge.get("checks", ())

    def requests(self, item: Mapping[str, object]) -> list[list[dict[str, str]]]:
        """The messages of each request that an item's label takes."""
        if self._checks:
            return [render_check(self._template, each["question"], item) for each in self._checks]
        asked, judge = orders(item, self._scale == "pairwise"), self.judge
        return [render(self._template, judge["rubric"], judge["demos"], each) for each in asked]

    def read(
        self, reply: str, logprobs: Sequence[Mapping[str, Any]] | None = None, at: int = 0
    ) -> dict[str, Any]:
        """The model's own answer to request number `at`. Raises ValueError if it is of no use."""
        if form := self._template.get("own_reply"):
            found = _read_own(reply, form, json.loads(self._template["own_labels"]))
            return found | {"probability": None, "clause": None}
        if self._checks:
            answer, cutoff = (
                _read_check(self._template, reply, logprobs),
                self._checks[at]["cutoff"],
            )
        else:
            answer, cutoff = self._read_whole(reply, logprobs), self.judge["cutoff"]
        if cutoff is not None and answer["probability"] is None:
            raise ValueError(_NO_PROBABILITY)
        return answer

    def decide(self, answers: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """The verdict that the answers to all of `requests` make."""
        for answer in answers:
            if answer["label"] == "ERROR":
                return dict(answer)
        try:
            if self._checks:
                return _any_clause(self._checks, answers)
            if self._scale == "pairwise":
                given, swapped = answers
                return _settle(given, swapped)
            (answer,) = answers
            return cut_off(answer, self.judge["cutoff"])
        except ValueError as error:
            return no_verdict(error)

    def lacks_reason(self, label: str, reason: str) -> bool:
        return not reason and label in self.explained

    def reason_request(self, item: Mapping[str, object], label: str) -> list[dict[str, str]]:
        """The messages that ask for the reason of a label that came with none."""
        question = self._follow_up["question"].replace("{label}", label)
        template = {**self._template, "question": question}
        return render(template, self.judge["rubric"], self.judge["demos"], item)

    def reason_schema(self, label: str) -> dict[str, Any]:
        schema = self._follow_up["response_schema"]
        if "{label}" not in self._follow_up["question"]:
            return schema
        fixed = {**schema["properties"], "label": {"type": "string", "enum": [label]}}
        return {**schema, "properties": fixed}

    def read_reason(self, reply: str, label: str) -> str:
        """A model that now gives another label has named no reason for this one."""
        again = read_verdict(reply, self._scale)
        return again["reason"] if again["label"] == label else ""

    @property
    def _follow_up(self) -> Mapping[str, Any]:
        if found := self.judge.get("follow_up") or self.judge["cutoff"]:
            return found
        raise ValueError("this judge has no second question; its FAIL comes with its reason")

    def _read_whole(
        self, reply: str, logprobs: Sequence[Mapping[str, Any]] | None
    ) -> dict[str, Any]:
        answer = read_verdict(reply, self._scale) | {"probability": None, "clause": None}
        if self._scale == "pairwise":
            answer["probability"] = probability(logprobs, "label", "A", "B")
        elif not self._scale:
            answer["probability"] = probability(logprobs, "label", "FAIL", "PASS")
        asked = self.judge["response_schema"].get("properties", {}).keys() - {"label", "reason"}
        said = read_object(reply)[0] if asked else {}
        more = {name: said.get(name) for name in asked}
        if self.clauses:
            cited = {str(number): text for number, text in enumerate(self.clauses, start=1)}
            answer["clause"] = cited.get(str(more.pop("clause")).strip("[] "))
        return answer | {"more": more} if more else answer


def no_verdict(cause: object) -> dict[str, Any]:
    return {"label": "ERROR", "reason": str(cause), "probability": None, "clause": None}


def passes(judge: Mapping[str, Any], label: str) -> bool:
    """Whether an output with this label may be served."""
    if not (lowest := judge.get("pass_from")):
        return not judge.get("scale") and label == "PASS"
    return label in judge["scale"][judge["scale"].index(lowest) :]


def quote(value: object) -> str:
    """The value as JSON on one line, so that it cannot end its field or the model's turn."""
    text = json.dumps(value, ensure_ascii=False)
    for pattern in (_TURN_MARK, _LINE_BREAK):
        text = pattern.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
    return text


def render(
    template: Mapping[str, str],
    instruction: str,
    demos: Sequence[Mapping[str, Any]],
    item: Mapping[str, object],
) -> list[dict[str, str]]:
    """The chat messages: the instruction, any demos, and last the item."""
    if "numbered" in template:
        instruction = numbered(instruction, [int(at) for at in template["numbered"].split()])
    if "slots" in template:
        instruction = _filled(instruction, item)
    if "prompt" in template:
        own = _filled(template["prompt"], item, instruction)
        return _chat(template, [own, *filter(None, [template.get("question")])])
    shown = [f"{_fields(template, demo['item'])}\n{quote(demo['reply'])}" for demo in demos]
    return _chat(template, [instruction, *shown, _fields(template, item), template["question"]])


def numbered(rubric: str, starts: Sequence[int]) -> str:
    """The rubric with `[n]`, counting from 1, at each place where a clause starts."""
    for number, at in reversed(list(enumerate(starts, start=1))):
        rubric = f"{rubric[:at]}[{number}] {rubric[at:]}"
    return rubric


def render_check(
    template: Mapping[str, str], question: str, item: Mapping[str, object]
) -> list[dict[str, str]]:
    """The chat messages that ask one clause. The item is first, so a server reads it once."""
    if "prompt" in template:
        return render(template, question, (), item)
    if "slots" in template:
        question = _filled(question, item)
    return _chat(template, [_fields(template, item), question])


def orders(item: Mapping[str, object], pair: bool) -> list[Mapping[str, object]]:
    """The item as it was given and, if it is a pair, the other way round."""
    if not pair:
        return [item]
    return [item, {**item, "output_a": item["output_b"], "output_b": item["output_a"]}]


def read_object(reply: str) -> tuple[dict[str, Any], str]:
    """The one JSON object in a reply, and the text around it. Raises ValueError if unsure."""
    # Some chat templates open the thinking themselves, so the reply holds only its end.
    opened = reply.lstrip().startswith("<think>")
    if opened or ("</think>" in reply and not _is_object(reply)):
        reply = reply.partition("</think>")[2]
    start, end = reply.find("{"), reply.rfind("}") + 1
    try:
        found = json.loads(reply[start:end], strict=False, object_pairs_hook=_each_key_once)
        # JSON can spell half of a surrogate pair, which no file can hold.
        json.dumps(found, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        found = None
    if start < 0 or found is None:
        raise ValueError("the reply is not one JSON object")
    return found, reply[:start] + reply[end:]


def read_verdict(reply: str, scale: Sequence[str] | None = None) -> dict[str, Any]:
    """The `label` and `reason` of a judge's reply. Raises ValueError if it has no one label.

    `scale` is a list of grades, or "pairwise". With none, the label is PASS or FAIL.
    """
    found, around = read_object(reply)
    if scale:
        return _on_scale(found, ["A", "B"] if scale == "pairwise" else scale)
    label, reason = str(found.get("label")).strip().upper(), found.get("reason") or ""
    if label not in ("PASS", "FAIL") or not isinstance(reason, str):
        raise ValueError('the reply needs a "label" of PASS or FAIL, and a "reason" in text')
    # Prose may well say "pass" on its way to a FAIL. But no doubt may stand beside a PASS.
    if re.search("(?i:fail)" if label == "PASS" else r"PASS|(?i:\bpass\W*$)", around):
        raise ValueError("the reply gives both labels")
    return {"label": label, "reason": reason.strip()}


def _read_own(reply: str, form: str, labels: Mapping[str, str]) -> dict[str, Any]:
    """The `label` and `reason` of a reply in a user's `form`. `labels` has each word's label."""
    if _is_object(form):
        keys = {str(slot): key for key, slot in read_object(form)[0].items()}
        found = read_object(reply)[0]
        words, reason = [found.get(keys.get("{label}", ""))], found.get(keys.get("{reason}", ""))
    else:
        words, reason = _in_text(reply.rpartition("</think>")[2].strip(), form, labels)
    known = {word.casefold(): label for word, label in labels.items()}
    # A reply may quote a verdict that the item planted, so two that differ are none.
    said = {known.get(str(word).strip().casefold()) for word in words}
    if len(said) != 1 or None in said:
        raise ValueError(f"the reply needs one of {', '.join(labels)}, in the form {form!r}")
    return {"label": said.pop(), "reason": str(reason or "").strip()}


def _in_text(reply: str, form: str, words: Iterable[str]) -> tuple[list[str], str]:
    """Each of the `words` that stands where the form has its label, and the rest as the reason."""

    def beside(slot: str, other: str) -> tuple[str, str]:
        """Patterns for the form's text on each side of a slot, in any spacing or emphasis."""
        before, _, after = form.partition(slot)
        lead = before.rpartition(other)[2].strip().rpartition("\n")[2]
        trail = after.partition(other)[0].partition("\n")[0]
        left, right = (_GAP.join(map(re.escape, "".join(s.split()))) for s in (lead, trail))
        return left, right

    left, right = beside("{label}", "{reason}")
    if not (left or right):
        first = form.strip().startswith("{label}")
        left, right = (r"\A", "") if first else ("", r"[.*\s]*\Z")
    choice = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
    gaps = _GAP * bool(left), _GAP * bool(right)
    verdict = rf"(?i){left}{gaps[0]}(?<!\w)({choice})(?!\w|\.\d){gaps[1]}{right}"
    reason = reply
    if "{reason}" in form:
        left, right = beside("{reason}", "{label}")
        inside = re.search(f"(?is){left or '^'}(.*){right}", reply)
        reason = inside[1] if inside else reply
    return re.findall(verdict, reply), re.sub(verdict, "", reason).strip("*.,:- \n")


def log_odds(chance: float) -> float:
    inside = min(max(chance, 1e-7), 1 - 1e-7)
    return math.log(inside / (1 - inside))


def probability(
    logprobs: Sequence[Mapping[str, Any]] | None, key: str, word: str, other: str
) -> float | None:
    """How likely the model was to give `key` the value `word` and not `other`, if that is known.

    `logprobs` is the `logprobs.content` list of an OpenAI-style reply.
    """
    value, text = re.compile(rf'"{key}"\s*:\s*"?\s*([a-z]+)'), ""
    starts: list[tuple[str, float]] = []
    alone = False
    # The last place counts, since a model may draft its answer while it thinks.
    for step in logprobs or ():
        if value.search(text + step["token"].lower()):
            tops: Sequence[Mapping[str, Any]] = step.get("top_logprobs") or [step]
            alone = not step.get("top_logprobs")
            found = [(value.search(text + top["token"].lower()), top["logprob"]) for top in tops]
            starts, text = [(start[1], math.exp(log)) for start, log in found if start], ""
        else:
            text = (text + step["token"].lower())[-100:]
    first, second = (
        sum(chance for start, chance in starts if whole.lower().startswith(start))
        for whole in (word, other)
    )
    if not first + second:
        return None
    # Some servers leave out a token's alternatives. What it lacks then goes to the other word.
    return (first or 1 - second) if alone else first / (first + second)


def _read_check(
    template: Mapping[str, str], reply: str, logprobs: Sequence[Mapping[str, Any]] | None
) -> dict[str, Any]:
    """One clause's `label`, `reason` and `probability` of FAIL. Raises ValueError if unsure."""
    if template.get("reply") != "answer":
        chance = probability(logprobs, "label", "FAIL", "PASS")
        return {**read_verdict(reply), "probability": chance}
    found, around = read_object(reply)
    answer = str(found.get("answer")).strip().lower()
    if answer not in ("yes", "no") or re.search(r"(?i)\b(yes|no)\b", around):
        raise ValueError('the reply needs one "answer" of yes or no')
    chance = probability(logprobs, "answer", "yes", "no")
    return {"label": "FAIL" if answer == "yes" else "PASS", "reason": "", "probability": chance}


def _any_clause(
    checks: Sequence[Mapping[str, Any]], answers: Sequence[Mapping[str, Any]]
) -> dict[str, Any]:
    """FAIL if any clause fires, citing the one that is furthest over its cutoff.

    `probability` is a half where that clause is at its cutoff. Raises ValueError if a clause has
    a cutoff and its answer has no probability.
    """
    ranked: list[tuple[bool, float, int]] = []
    for at, (check, answer) in enumerate(zip(checks, answers, strict=True)):
        cutoff, chance = check["cutoff"], answer["probability"]
        if cutoff is not None and chance is None:
            raise ValueError(_NO_PROBABILITY)
        margin = 0 if chance is None else log_odds(chance) - log_odds(cutoff or 0.5)
        ranked.append((answer["label"] == "FAIL" if cutoff is None else margin > 0, margin, at))
    fires, margin, at = max(ranked)
    known = all(answer["probability"] is not None for answer in answers)
    chance = 1 / (1 + math.exp(-margin)) if known else None
    if not fires:
        return {"label": "PASS", "reason": "", "probability": chance, "clause": None}
    clause, said = checks[at]["clause"], answers[at]
    reason = (
        f"{said['reason']} [{clause}]" if said["label"] == "FAIL" and said["reason"] else clause
    )
    return {"label": "FAIL", "reason": reason, "probability": chance, "clause": clause}


def cut_off(answer: Mapping[str, Any], cutoff: Mapping[str, Any] | None) -> dict[str, Any]:
    """FAIL if its probability is over the cutoff. An overturned label loses what argued for it."""
    if cutoff is None:
        return dict(answer)
    if answer["probability"] is None:
        raise ValueError(_NO_PROBABILITY)
    label = "FAIL" if answer["probability"] > cutoff["value"] else "PASS"
    overturned = {"label": label, "reason": "", "clause": None}
    return dict(answer) if label == answer["label"] else {**answer, **overturned}


def _settle(given: Mapping[str, Any], swapped: Mapping[str, Any]) -> dict[str, Any]:
    """One verdict from a pair's two orders. `probability` is that of A.

    Where they disagree the surer one decides, or with no probabilities the given order.
    """
    flipped, label, chance = given["label"] == swapped["label"], given["label"], None
    if given["probability"] is not None and swapped["probability"] is not None:
        odds = (log_odds(given["probability"]) - log_odds(swapped["probability"])) / 2
        chance = 1 / (1 + math.exp(-odds))
        if flipped and odds:
            label = "A" if odds > 0 else "B"
    kept = label == given["label"]
    return {
        "label": label,
        "reason": given["reason"] if kept else "",
        "probability": chance,
        "clause": (given if kept else swapped)["clause"],
        "flipped": flipped,
    }


def _on_scale(found: Mapping[str, Any], labels: Sequence[str]) -> dict[str, Any]:
    said, reason = str(found.get("label")).strip().casefold(), found.get("reason") or ""
    label = next((each for each in labels if each.casefold() == said), None)
    if label is None or not isinstance(reason, str):
        raise ValueError(
            f'the reply needs a "label" of {", ".join(labels)}, and a "reason" in text'
        )
    return {"label": label, "reason": reason.strip()}


def _filled(text: str, item: Mapping[str, object], rubric: str = "") -> str:
    """In one pass, so that an item's own braces stay text. A user's template may use tags."""

    def value(slot: re.Match[str]) -> str:
        if slot[1] in item:
            return quote(item[slot[1]]).replace("</", "<\\/")
        return rubric if rubric and slot[1] == "rubric" else slot[0]

    return _SLOT.sub(value, text)


def _fields(template: Mapping[str, str], values: Mapping[str, object]) -> str:
    return template["item"].format_map({name: quote(value) for name, value in values.items()})


def _chat(template: Mapping[str, str], parts: Sequence[str]) -> list[dict[str, str]]:
    system = [{"role": "system", "content": template["system"]}] if "system" in template else []
    return [*system, {"role": "user", "content": "\n\n".join(parts)}]


def _is_object(reply: str) -> bool:
    """Whether a `</think>` is only quoted, inside the reply's own JSON."""
    try:
        json.loads(reply.strip().removeprefix("```json").strip("`"), strict=False)
    except (ValueError, RecursionError):
        return False
    return True


def _each_key_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len({key.strip().lower() for key, _ in pairs}) < len(pairs):
        raise ValueError("a key is given twice")
    return dict(pairs)
