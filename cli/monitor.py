"""`rart monitor`."""

import click

from .drift import drift
from .patterns import patterns
from .sample import sample
from .trend import trend


@click.group(commands=[sample, drift, trend, patterns])
def monitor() -> None:
    """Check each week that the judge still agrees with people."""
