"""What all reports share: the template engine, and plots as inline images."""

import base64
import io
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2

from ..data.files import as_text
from .wording import change, dollars, finding, interval, named, plural, probability, term

# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")


def render_page(template: str, **values: Any) -> str:
    """Every value is escaped, so that users' text stays text."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters: dict[str, Any] = {
        "interval": _unbroken(interval),
        "change": _unbroken(change),
        "named": named,
        "dollars": dollars,
        "finding": finding,
        "plural": plural,
        "probability": probability,
        "term": term,
        "text": as_text,
    }
    environment.filters.update(filters)
    return environment.get_template(template).render(values)


def new_panel(height: float = 2.9) -> tuple[Any, Any]:
    """A plot that can be read on a phone. In `<div class="plots">`, several share a wide page."""
    import matplotlib.figure

    figure: Any = matplotlib.figure.Figure(figsize=(4.2, height), layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return figure, axes


def as_image(figure: Any) -> str:
    """The figure as the `src` of an image."""
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=160)
    return f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"


def _unbroken(write: Callable[[Any], str]) -> Callable[[Any], str]:
    """No line ends inside an interval's brackets."""
    return lambda figure: re.sub(r" (?=\S+\])(?!\[)", "\N{NO-BREAK SPACE}", write(figure))
