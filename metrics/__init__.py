"""Pure functions that measure a judge against people."""

from .alignment import Outcome, alignment
from .intervals import Difference, Estimate, estimates, paired

__all__ = ["Difference", "Estimate", "Outcome", "alignment", "estimates", "paired"]
