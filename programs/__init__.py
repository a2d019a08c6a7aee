"""The judge and the roles around it, the gate and the scorer, as DSPy modules."""

from .frozen import FrozenJudge
from .gate import Gate
from .generator import Generator
from .judge import Judge
from .meta_judge import MetaJudge
from .metric import JudgeMetric
from .reflector import Reflector
from .scorer import ScoreGate, Scorer
from .stand_ins import freeze

__all__ = [
    "FrozenJudge",
    "Gate",
    "Generator",
    "Judge",
    "JudgeMetric",
    "MetaJudge",
    "Reflector",
    "ScoreGate",
    "Scorer",
    "freeze",
]
