"""The warnings and notes that follow from the inputs and the whole runs."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from inspector.base.notes import Aside, private
from inspector.base.terms import option
from inspector.base.text import listed, plural, share_text
from inspector.diff.causes.fusions import Fusion
from inspector.diff.evidence import Evidence
from inspector.diff.measures.boxes import OVERLAP
from inspector.diff.outputs.standard import Standard
from inspector.diff.outputs.whole import Outputs
from inspector.diff.sides.side import Side
from inspector.diff.wording.statements import words
from inspector.graph.operators import is_random_node
from inspector.graph.value_type import shape_text
from inspector.runtime.inputs import absurd_values_warning
from inspector.runtime.inputs.entries import Sample
from inspector.runtime.options import RunOptions

# A match is warned of if a measure that nobody asked about is below this.
_POOR = 0.8


def outputs_warnings(evidence: Evidence, is_whole: bool) -> Iterator[str]:
    inputs, outputs = evidence.inputs, evidence.outputs
    yield from map(private, inputs.warnings)
    if absurd := absurd_values_warning(inputs, outputs.expected):
        yield absurd
    for side in _sides(evidence):
        yield from map(words, side.warnings)
    if evidence.reference.editable is None:
        yield from _tracing(inputs.first, outputs)
    if (gap := evidence.level_gap) is not None:
        yield f"{gap.side}: {_fusion(gap)}"
    yield from _random_operators(evidence)
    yield from map(words, outputs.standard.meter.classes.remarks()[0])
    if is_whole:
        yield from _poor_measures(outputs, inputs.generated)
    yield from (f"{side}: {sentence}" for side, sentence in evidence.nonfinite)


def outputs_notes(evidence: Evidence) -> Iterator[str]:
    outputs = evidence.outputs
    yield from map(words, outputs.standard.meter.classes.remarks()[1])
    # How an output was read matters where a goal rests on that.
    yield from map(str if outputs.standard.aim.goals else Aside, _readings(outputs.standard))
    # A made-up sample is in no table, and is needed to repeat a failure that depends on it.
    is_mixed = len({result.match for result in outputs.by_sample}) > 1
    is_faulty = not outputs.passes and not all(c.is_meant for c in evidence.findings.causes)
    is_needed = (evidence.inputs.generated or evidence.is_found) and (is_mixed or is_faulty)
    worst = _worst_sample(outputs, evidence.candidate.model is not None)
    yield from map(str if is_needed else Aside, worst)
    for side in _sides(evidence):
        yield from map(words, side.notes)
    runs = (graph.options for graph in evidence.graphs if graph is not None)
    yield from map(Aside if outputs.passes else str, _tf32(runs))


def _sides(evidence: Evidence) -> Iterator[Side]:
    return filter(None, (evidence.reference, evidence.candidate, *evidence.graphs))


def _readings(standard: Standard) -> Iterator[str]:
    if (detector := standard.meter.detector) is not None:
        layout = detector.layout
        masks = " Their masks must overlap as much." if layout.prototypes else ""
        least = f", from a score of {detector.least:g}" if detector.least else ""
        yield (
            f"Boxes are read from {listed(layout.names, 4)} as {layout.title}, and "
            f"matched by label and an overlap of {OVERLAP:g}{least}.{masks}"
        )
    for name in standard.tolerances:
        reading = standard.meter.readings[name]
        if reading.has_scores and reading.axis != -1:
            yield f"The classes of {name} are taken to be on axis {reading.axis}."
        if reading.is_assumed_binary:
            kind, edge = ("probability", 0.5) if reading.kind == "odds" else ("logit", 0)
            yield f"{name} is taken to be the {kind} of one class, which wins above {edge}."


def _fusion(fusion: Fusion) -> str:
    start = f"onnxruntime's level {fusion.level} gives other outputs than {fusion.plain_level}"
    if fusion.remaining is None:
        return f"{start}. No setting was found that removes the difference."
    setting = f"InferenceSession(..., disabled_optimizers={list(fusion.optimizers)})"
    if fusion.config_entry is not None:
        setting = f"SessionOptions.add_session_config_entry{fusion.config_entry}"
    change = _change(fusion.removed, fusion.added)
    return (
        f"{start}, because of {', '.join(fusion.optimizers)} ({change}). With {setting} they "
        f"match: on this sample the error falls from {fusion.error:.2g} to {fusion.remaining:.2g}."
    )


def _change(removed: Sequence[str], added: Sequence[str]) -> str:
    if added:
        return f"{listed(removed)} to {listed(added)}" if removed else f"adding {listed(added)}"
    return f"removing {listed(removed)}" if removed else "rewiring nodes"


def _worst_sample(outputs: Outputs, looks_inside: bool) -> Iterator[str]:
    if outputs.samples > 1 or outputs.decoding is not None:
        failing = sum(not result.match for result in outputs.by_sample)
        count = f"{failing:,} of {plural(outputs.samples, 'sample')} differ. "
        is_worst = outputs.decoding or outputs.by_sample[0]._index == outputs.worst.index
        compared = f"Inner tensors were compared on{' the worst' if is_worst else ''}:"
        where = compared if looks_inside else "The worst sample is"
        yield f"{count if outputs.samples > 1 else ''}{where} {outputs.worst.title}."


def _poor_measures(outputs: Outputs, generated: Sequence[str]) -> Iterator[str]:
    """A warning for a match that agrees poorly. Noise gives near ties, which are spared."""
    for pair in outputs.pairs if outputs.passes else ():
        asked = {goal.measure for goal in outputs.standard.tolerances[pair.reference].goals}
        for measure, what in (("top1", "its best class agrees"), ("boxes", "boxes agree")):
            share = pair.measures.get(measure, 1)
            is_telling = measure == "boxes" or not generated
            if pair.judged and share < _POOR and is_telling and not asked:
                yield (
                    f"{pair.reference} passes, yet {what} only {share_text(share)} of the time. "
                    f"{option(f'min_{measure}')} judges by that."
                )
                return


def _tracing(first: Sample, outputs: Outputs) -> Iterator[str]:
    if outputs.passes or not any(r.match for r in outputs.by_sample if r._index == first.index):
        return
    for name, value in first.feeds.items():
        shapes = np.shape(value), np.shape(outputs.worst.feeds[name])
        if shapes[0] != shapes[1]:
            yield (
                f"They agree where {name} is {shape_text(shapes[0])}, and not where it is "
                f"{shape_text(shapes[1])}. Tracing fixes each `if`, loop and `int()` as the "
                "example had it."
            )
            return


def _tf32(runs: Iterable[RunOptions]) -> Iterator[str]:
    names = {str(run.provider).casefold() for run in runs if run.uses_tf32}
    if names:
        switch = option("provider_options", {"use_tf32": 0})
        if any("tensorrt" in name for name in names):
            switch = "NVIDIA_TF32_OVERRIDE=0 in the environment"
        yield (
            "Recent NVIDIA GPUs compute float32 products in TF32, which alone can make errors "
            f"near 0.001. {switch} turns that off."
        )


def _random_operators(evidence: Evidence) -> Iterator[str]:
    reference, candidate = evidence.reference.editable, evidence.candidate.editable
    graphs = (graph for side in (reference, candidate) if side for graph in side.model.graphs())
    ops = ", ".join(sorted({n.op for graph in graphs for n in graph.nodes if is_random_node(n)}))
    if ops and reference and candidate and not evidence.draws_apart:
        yield (
            f"Random operators ({ops}) were given the same values on both sides. "
            "Left alone, such a model differs from itself."
        )
