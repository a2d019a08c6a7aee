"""Figures and terms as people read them, in the terminal and in reports alike."""

from collections.abc import Mapping

Figure = Mapping[str, float | None]

METRICS = (
    "score",
    "specificity",
    "recall",
    "reasoned_specificity",
    "reason_agreement",
    "balanced_accuracy",
    "kappa",
)
STOPPED = {
    "targets": "every target was met",
    "rounds": "it reached max_rounds",
    "budget": "it reached its budget of calls",
    "no_mistakes": "no training row was left to learn from",
    "stalled": "its last rounds gained nothing",
    "meta_judge": "no label was left wrong, and the meta-judge could not check the reasons",
}
PARTS = {"new_week": "The new week alone", "older": "The older rows alone"}
MISTAKES = {
    "missed_fail": "missed FAIL",
    "false_fail": "false FAIL",
    "wrong_reason": "wrong reason",
    "error": "ERROR",
}


def interval(figure: Figure) -> str:
    if figure["value"] is None:
        return "undefined"
    if figure["low"] is None:
        return f"{figure['value']:.3f}"
    return f"{figure['value']:.3f} [{figure['low']:.2f}, {figure['high']:.2f}]"


def change(figure: Figure) -> str:
    if figure["value"] is None or figure["p"] is None:
        return "undefined"
    p = "p<0.001" if figure["p"] < 0.001 else f"p={figure['p']:.3f}"
    if (sign := figure.get("sign_p")) is not None:
        p += f", sign test p={sign:.3f}"
    return f"{figure['value']:+.3f} [{figure['low']:+.2f}, {figure['high']:+.2f}] {p}"


def serving(form: str, cost: Mapping[str, float | None]) -> str:
    how = "the whole rubric at once" if form == "whole" else "each clause alone"
    price = f", {dollars(cost['cost'])} for 1,000 items" if cost["cost"] else ""
    return (
        f"{how}: {cost['calls']} call(s) and about {cost['input_tokens']:,} tokens an item{price}"
    )


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    return f"${amount:.4f}" if amount >= 0.01 or not amount else f"${amount:.6f}"
