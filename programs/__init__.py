"""The judge, the meta-judge, the reflector, the generator and the gate, as DSPy modules."""

from .frozen import FrozenJudge
from .gate import Gate
from .generator import Generator
from .judge import Judge
from .meta_judge import MetaJudge
from .metric import JudgeMetric
from .reflector import Reflector

__all__ = ["FrozenJudge", "Gate", "Generator", "Judge", "JudgeMetric", "MetaJudge", "Reflector"]
