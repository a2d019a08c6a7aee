"""The earlier home of `rart.integrations.genai`."""

from ..integrations.genai import JudgeScorer, RARTAligner

__all__ = ["JudgeScorer", "RARTAligner"]
