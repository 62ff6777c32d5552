"""Faults that are in the models as they are written, and that onnxruntime's whole run hides."""

from dataclasses import replace

from inspector.base.errors import RunError
from inspector.base.progress import Progress
from inspector.base.terms import option
from inspector.diff.caveats.levels import fusion_in
from inspector.diff.findings import Findings
from inspector.diff.options import CompareOptions
from inspector.diff.outputs.figures import tallied
from inspector.diff.outputs.whole import ModelSides, Outputs
from inspector.diff.sides.onnx_model import ModelSide
from inspector.diff.wording.causes import culprits_of
from inspector.runtime.inputs.entries import Values

# As written, the models must be this many times farther apart than they are as deployed.
_FARTHER = 3


def hidden_fault(
    sides: ModelSides, findings: Findings, options: CompareOptions, progress: Progress
) -> str | None:
    """Why a match is none after all. A level that the user has named is all that is asked about."""
    outputs = sides.outputs
    fault = next((culprit for culprit in culprits_of(findings) if not culprit.expected), None)
    if fault is None or not outputs.passes or options.candidate_run.optimize is not None:
        return None

    standard = outputs.standard
    deployed = tallied(standard, outputs.worst, outputs.got)

    def differ(expected: Values, got: Values) -> bool:
        written = tallied(standard, replace(outputs.worst, expected=expected), got)
        failing = standard.failing(written)
        return any(written[name].error > _FARTHER * deployed[name].error for name in failing)

    if not differ(findings.expected, findings.got):
        return None
    start = f"The outputs pass only because onnxruntime hides the fault at {fault.node}"
    if fault.proof is not None and "overflow" in fault.proof.kinds:
        return f"{start}: on the CPU it computes float16 in float32. Elsewhere it will overflow."
    samples = sides.worst, sides.interface.for_candidate(sides.worst)
    unoptimised = []
    try:
        for side, sample in zip((sides.reference, sides.candidate), samples, strict=True):
            with _unoptimised(side).loaded(progress) as run:
                unoptimised.append(run(sample))
    except RunError:
        unoptimised = []
    if unoptimised and differ(*unoptimised):
        side = ModelSide(sides.candidate.flat.original, sides.candidate.options)
        fusion = fusion_in(side, True, "none", outputs, progress)
        which = f" ({', '.join(fusion.optimizers)})" if fusion and fusion.optimizers else ""
        plainly = option("optimize", "none")
        return f"{start}: its optimiser removes it{which}. With {plainly} they differ."
    return f"{start}: run node by node, as they are written, the models differ."


def other_suspect_sample(
    sides: ModelSides, findings: Findings, options: CompareOptions, progress: Progress
) -> Outputs | None:
    """The verdict of a match, about another sample that may have a hidden fault."""
    outputs = sides.outputs
    is_open = outputs.passes and outputs.samples > 1 and options.candidate_run.optimize is None
    is_half = any(pair.candidate_dtype == "float16" for pair in findings.pairs)
    if not (is_open and is_half) or sides.reference.editable is None:
        return None
    from inspector.diff.caveats.overflow_samples import verdict_at_overflow

    return verdict_at_overflow(sides, progress)


def _unoptimised(side: ModelSide) -> ModelSide:
    if side.editable is None:
        return side
    return ModelSide(side.flat.original, replace(side.options, optimize="none"))
