"""The judge, the meta-judge and the reflector, as DSPy modules."""

from .frozen import FrozenJudge
from .judge import Judge
from .meta_judge import MetaJudge
from .metric import JudgeMetric
from .reflector import Reflector

__all__ = ["FrozenJudge", "Judge", "JudgeMetric", "MetaJudge", "Reflector"]
