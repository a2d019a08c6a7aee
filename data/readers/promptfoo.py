"""promptfoo's results, as `promptfoo eval --output` writes them in JSON or JSON Lines."""

from ..nested import as_list, as_object
from .assessed import Assessed, Form
from .read_options import ReadOptions, Record
from .turns import context_of, output_of


def fits(keys: set[str]) -> bool:
    return keys >= {"success", "prompt"} and bool(keys & {"gradingResult", "testCase", "vars"})


def exported(record: Record, reading: ReadOptions) -> Assessed:
    """A person's rating in the viewer holds over what the assertions found."""
    variables = record.get("vars") or as_object(record.get("testCase")).get("vars")
    inputs = {name: v for name, v in as_object(variables).items() if not name.startswith("__")}
    prompt = as_object(record["prompt"]).get("raw", "")
    item: Record = {"id": record.get("id"), "context": context_of(inputs) or prompt}
    item |= {"prompt": prompt} if inputs else {}
    if (output := as_object(record.get("response")).get("output")) is None:
        return Assessed(item, [], ["the provider gave no output"])
    item["output"] = output_of(output)
    grading = as_object(record.get("gradingResult"))
    parts: list[Record] = as_list(grading.get("componentResults"))
    rated = [part for part in parts if as_object(part.get("assertion")).get("type") == "human"]
    if rated:
        more = {"rationale": _comment(grading) or _comment(rated[-1])}
        return Assessed(item, [Form({"label": rated[-1]["pass"]}, more)])
    # The viewer leaves these behind after a comment, and after a rating that was cleared.
    if str(grading.get("reason")).startswith(("Manual result", "Manual rating cleared")):
        failed = [str(part.get("reason", "")) for part in parts if not part["pass"]]
        grading = {"pass": not failed, "reason": "\n".join(failed)} if parts else {}
    # A test with no assertions succeeds, and one whose grader broke has a failureReason of 2.
    if not grading or grading.get("reason") == "No assertions" or record.get("failureReason") == 2:
        return Assessed(item, [])
    more = {"rationale": "" if grading["pass"] else grading.get("reason")}
    return Assessed(item, [Form({"label": grading["pass"]}, more, by="model")])


def _comment(grading: Record) -> str:
    return (grading.get("comment") or "").removeprefix("!highlight").strip()
