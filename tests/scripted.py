"""A scripted model behind a real OpenAI-style server, and a small world for it to judge.

An output holds features, written as `#name`. The judge fails the first feature that its rubric
has a rule for. The reflector writes a rule for the feature that a rationale names or, with no
rationale to read, for the first feature of each FAIL that the rubric does not catch.
"""

import json
import math
import re
import sys
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SEED = "Judge the output.\n\n- Fail an output that has #rude."
FAULTS = ("rude", "price", "spoiler")


def rule(feature):
    return f"Fail an output that has #{feature}."


def add(text, **more):
    return {"op": "add", "clause": None, "text": text, **more}


def rows(decoy=False, criterion="tone", groups=(6, 6, 6)):
    """Each group has a PASS and a FAIL. With `decoy`, every FAIL also has #loud, which is fine."""
    found = []
    for split, count in zip(("train", "validation", "test"), groups, strict=True):
        for number in range(count):
            name, fault = f"{split}-{number}", FAULTS[number % 3]
            shared = {"criterion": criterion, "context": f"scene {name}", "split": split}
            found.append({**shared, "id": f"{name}-p", "output": f"{name} #kind", "label": "PASS"})
            found.append(
                {
                    **shared,
                    "id": f"{name}-f",
                    "output": f"{name} {'#loud ' * decoy}#{fault}",
                    "label": "FAIL",
                    "rationale": f"RATIONALE of {name}: it has #{fault}",
                }
            )
    return found


@dataclass
class Call:
    body: dict
    headers: dict
    sent: bytes = field(default=b"", compare=False)

    @property
    def text(self):
        return "\n".join(message["content"] for message in self.body["messages"])

    @property
    def role(self):
        system = self.body["messages"][0]["content"]
        keys = {'"edits"': "reflector", '"agree"': "meta_judge", '{"output"': "generator"}
        keys |= {'"components"': "scorer", '"contradictions"': "proofreader"}
        return next((role for key, role in keys.items() if key in system), "judge")

    @property
    def is_check(self):
        """Whether one clause is asked alone, which puts the item first."""
        return self.body["messages"][-1]["content"].startswith("Context: ")

    @property
    def rubric(self):
        """For a check, its rule, or the whole question that a small model is asked."""
        asked = self.body["messages"][-1]["content"]
        if not self.is_check:
            return asked.partition("\n\nContext: ")[0]
        question = asked.partition("\n\n")[2]
        return question.removeprefix("The rule: ").partition("\n\nFAIL only if ")[0]

    @property
    def drafts(self):
        return "the judge has not been asked about" in self.text

    def field(self, name):
        return json.loads(re.findall(rf"(?m)^{name}: (.*)$", self.text)[-1])

    @property
    def cases(self):
        return [json.loads(line) for line in self.text.split("\n") if line.startswith('{"row"')]


@dataclass
class Raw:
    """A reply other than a finished JSON object."""

    text: str = ""
    status: int = 200
    headers: dict = field(default_factory=dict)
    finish: str = "stop"
    logprobs: list | None = None
    document: dict | None = None


def features(text):
    return re.findall(r"#(\w+)", text)


def judge(call):
    found = _verdict(call)
    if '{"answer"' in call.body["messages"][0]["content"]:
        return {"answer": "yes" if found["label"] == "FAIL" else "no"}
    return found


def _verdict(call):
    if "everything" in call.rubric:
        label = "FAIL" if "Fail everything" in call.rubric else "PASS"
        return {"label": label, "reason": f"it has #{features(call.field('Output'))[-1]}"}
    for feature in reversed(features(call.rubric)):
        if feature in features(call.field("Output")):
            cited = re.findall(rf"\[(\d+)\] .*#{feature}\b", call.rubric)
            found = {"label": "FAIL", "reason": f"it has #{feature}"}
            return found | ({"clause": int(cited[0])} if cited else {})
    return {"label": "PASS", "reason": "fine"}


def with_probabilities(clean, faulty):
    """The judge, giving FAIL one of these probabilities where it is asked for them."""

    def answer(call):
        fail = faulty if _verdict(call)["label"] == "FAIL" else clean
        reply = judge(call)
        key, words = ("answer", ("yes", "no")) if "answer" in reply else ("label", ("FAIL", "PASS"))
        if "The label is FAIL" not in call.text:
            reply[key] = words[fail <= 0.5]
        tops = [
            {"token": word, "logprob": math.log(chance)}
            for word, chance in zip(words, (fail, 1 - fail), strict=True)
        ]
        steps = [
            {"token": f'{{"{key}": "', "logprob": 0, "top_logprobs": []},
            tops[fail <= 0.5] | {"top_logprobs": tops},
        ]
        return Raw(json.dumps(reply), logprobs=steps if call.body.get("logprobs") else None)

    return answer


def meta_judge(call):
    small = "Complaint 1: " in call.text
    names = ("Complaint 1", "Complaint 2") if small else ("Person's reason", "Judge's reason")
    reasons = [call.field(name) for name in names]
    return {"agree": set(features(reasons[0])) == set(features(reasons[1])), "reason": "compared"}


def reflector(call):
    found, known = {}, features(call.text.partition("Rubric:")[2].partition("Focus rows:")[0])
    for case in call.cases:
        drafted = call.drafts and case["human_label"] == "FAIL"
        if drafted or case.get("mistake") in ("missed_fail", "wrong_reason"):
            named = features(case.get("rationale") or case["output"])
            if named and not {*named} & {*known}:
                found.setdefault(named[0], []).append(case["row"])
    return {"edits": [add(rule(name), rows=at, fault=name) for name, at in sorted(found.items())]}


def generator(call):
    """Takes out the feature that the first critique names, unless the output is #stuck."""
    if "Rejected attempts: " not in call.text:
        return {"output": f"about {call.field('Context')}"}
    last = call.field("Rejected attempts")[-1]
    named = features(" ".join(last["critiques"].values()))
    if "#stuck" in last["output"] or not named:
        return {"output": f"{last['output']}!"}
    return {"output": last["output"].replace(f" #{named[0]}", "")}


def scorer(call):
    """0.9 and sure, but for the last mark of each dimension, like `clarity=0.4` or `clarity=1?`."""
    text = call.text.replace("\\n", " ")
    marks = {
        name: (score, doubt) for name, score, doubt in re.findall(r"(\w+)=([\d.]+)(\??)", text)
    }
    components = {}
    for name in re.findall(r"(?m)^- (\w+): ", call.text):
        score, doubt = marks.get(name, (0.9, ""))
        components[name] = {
            "score": float(score),
            "confidence": 0.2 if doubt else 0.9,
            "justification": f"About {name}.",
        }
    return {"components": components}


class Server:
    """Set `judge`, or another role's name, to change that role; `first` may answer any call."""

    def __init__(self):
        self.judge, self.meta_judge, self.reflector = judge, meta_judge, reflector
        self.generator, self.scorer = generator, scorer
        self.proofreader = lambda call: {"contradictions": []}
        self.first = lambda call: None
        self.calls = []
        self._http = _Http(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()

    def of(self, role):
        return [call for call in self.calls if call.role == role]

    def close(self):
        self._http.shutdown()
        self._http.server_close()


class _Http(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        """Clients hang up on purpose here."""
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        owner = self.server.owner
        sent = self.rfile.read(int(self.headers["Content-Length"]))
        body = json.loads(sent)
        call = Call(body, {name.lower(): value for name, value in self.headers.items()}, sent)
        owner.calls.append(call)
        reply = owner.first(call) or getattr(owner, call.role)(call)
        if reply == "hang up":
            self.wfile.write(b'HTTP/1.1 200 OK\r\nContent-Length: 900\r\n\r\n{"id": ')
            self.close_connection = True
            return
        reply = reply if isinstance(reply, Raw) else Raw(json.dumps(reply))
        choice = {
            "index": 0,
            "message": {"role": "assistant", "content": reply.text},
            "finish_reason": reply.finish,
            "logprobs": reply.logprobs and {"content": reply.logprobs},
        }
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        answer = {"id": "1", "model": body["model"], "choices": [choice], "usage": usage}
        answer = reply.document or answer | {"object": "chat.completion", "created": 0}
        data = json.dumps(answer if reply.status == 200 else {"error": {"message": reply.text}})
        self.send_response(reply.status)
        for name, value in {"Content-Type": "application/json", **reply.headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data.encode())

    def log_message(self, *_):
        pass
