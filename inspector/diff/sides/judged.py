"""Two models with the verdict on them."""

from dataclasses import dataclass

from inspector.diff.sides.onnx_model import ModelSides
from inspector.diff.verdict.verdict import Verdict


@dataclass(frozen=True, eq=False)
class JudgedSides(ModelSides):
    """What blame and repair start from: a changed candidate is held to the same standard."""

    verdict: Verdict
