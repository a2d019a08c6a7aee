"""Reasoning-Aligned Rubric Tuning."""

from .teleprompter import RART

__all__ = ["RART"]
