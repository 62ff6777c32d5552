"""Outputs in which nothing was compared, because they were empty or not finite in every sample."""

from inspector.base.progress import Progress
from inspector.diff.evidence import Evidence
from inspector.diff.sides.onnx_model import ModelSide


def blank_outputs(evidence: Evidence, progress: Progress) -> list[str]:
    """Equal nodes with equal weights, run the same way, need no values to be known to agree."""
    outputs = evidence.outputs
    blank = [p for p in outputs.pairs if p.judged and outputs.tallies[p.reference].is_empty]
    reference, candidate = evidence.reference.editable, evidence.candidate.editable
    if blank and reference and candidate and reference.runs_like(candidate):
        from inspector.diff.static.changes import changed_places

        interface = outputs.standard.interface
        changed = changed_places(reference.model, candidate.model, interface, progress)
        blank = [
            pair
            for pair in blank
            if _depends_on(reference, pair.reference, changed[0])
            or _depends_on(candidate, pair.candidate, changed[1])
        ]
    return [pair.reference for pair in blank]


def _depends_on(side: ModelSide, output: str, places: set[str]) -> bool:
    """A place that is no step of the main graph, as in a body or a function, may bear on any."""
    steps, _ = side.flow.ancestors([output], lambda _: False)
    apart = {step.node.id for step in side.flow.steps} - {step.node.id for step in steps}
    return not places <= apart | (set(side.flow.outputs) - {output})
