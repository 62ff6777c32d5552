"""What onnxruntime's optimisation levels do to one side of a comparison."""

from contextlib import suppress

from inspector.base.progress import Progress
from inspector.diff.causes.fusions import Fusion, find_fusion, level_of
from inspector.diff.outputs.whole import Outputs
from inspector.diff.sides.onnx_model import ModelSide
from inspector.diff.sides.side import Side
from inspector.diff.wording.causes import fusion_sentence
from inspector.runtime.connection import ModelError
from inspector.runtime.options import OPTIMIZE_LEVELS


def levels_warning(
    reference: ModelSide, candidate: Side, outputs: Outputs, progress: Progress
) -> str | None:
    """The warning for sides that fail at two levels: what the higher level does to its side."""
    if outputs.passes or reference.editable is None or not isinstance(candidate, ModelSide):
        return None
    if level_of(reference) == level_of(candidate):
        return None
    plain, side = sorted((reference, candidate), key=lambda s: OPTIMIZE_LEVELS.index(level_of(s)))
    fusion = fusion_in(side, side is candidate, level_of(plain), outputs, progress)
    return None if fusion is None else f"{side.name}: {fusion_sentence(fusion)}"


def fusion_in(
    side: ModelSide, is_candidate: bool, plain_level: str, outputs: Outputs, progress: Progress
) -> Fusion | None:
    """`find_fusion` for one side of a verdict, on its worst sample and by its tolerances."""
    standard = outputs.standard
    sample = standard.interface.for_candidate(outputs.worst) if is_candidate else outputs.worst
    tolerances = {
        pair.candidate if is_candidate else pair.reference: standard.tolerances[pair.reference]
        for pair in outputs.pairs
        if pair.judged
    }
    with suppress(ModelError):
        return find_fusion(side, sample, plain_level, tolerances, progress)
    return None
