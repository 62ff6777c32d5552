"""The warnings and notes that follow from the inputs and the whole runs."""

from collections.abc import Iterator, Sequence

import numpy as np

from inspector.base.progress import Progress
from inspector.base.terms import option
from inspector.base.text import listed, plural, share_text
from inspector.diff.caveats import Caveats
from inspector.diff.caveats.levels import levels_warning
from inspector.diff.outputs.whole import Outputs
from inspector.diff.sides.onnx_model import ModelSide
from inspector.diff.sides.side import Side
from inspector.graph.model import Model
from inspector.graph.operators import is_random_node
from inspector.graph.value_type import shape_text
from inspector.runtime.inputs import Inputs, absurd_values_warning
from inspector.runtime.inputs.entries import Sample

# A match is warned of if a measure that nobody asked about is below this.
_POOR = 0.8


def about_verdict(
    reference: ModelSide, candidate: Side, inputs: Inputs, outputs: Outputs, progress: Progress
) -> Caveats:
    standard = outputs.standard
    # Of a recording, only the candidate has operators that draw.
    graphs = (
        (candidate.model, None)
        if reference.editable is None
        else (reference.model, candidate.model)
    )
    label_warnings, label_notes = standard.meter.classes.remarks()
    warnings = (
        *inputs.warnings,
        absurd_values_warning(inputs, outputs.expected),
        *reference.warnings,
        _tracing_warning(inputs.first, outputs) if reference.editable is None else None,
        levels_warning(reference, candidate, outputs, progress),
        _random_warning(*graphs),
        *label_warnings,
        *_untested(outputs),
        *_empty_outputs(outputs, inputs),
        *poor_measures(outputs, inputs.generated),
    )
    notes = (
        *label_notes,
        *standard.notes(),
        *_worst_sample(outputs, looks_inside=candidate.model is not None),
        *reference.notes,
        *_tf32_note(reference, candidate),
    )
    return Caveats(list(filter(None, warnings)), notes)


def _untested(outputs: Outputs) -> Iterator[str]:
    for name, goal in outputs.standard.unmeasured(outputs.tallies)[:1]:
        cause = {"boxes": "neither model finds a box", "accuracy": "no label suits it"}
        yield (
            f"{goal} could not be shown for {name}: "
            f"{cause.get(goal.measure, 'it has no such measure')}."
        )
    if outputs.refused:
        (sample, reason), *others = outputs.refused
        more = f" and {plural(len(others), 'other')}" if others else ""
        yield (
            f"The candidate fails on the sample {sample.label!r}{more}, which its declared shapes "
            f"allow and the reference takes: {reason}."
        )


def _worst_sample(outputs: Outputs, looks_inside: bool) -> Iterator[str]:
    if outputs.samples > 1 or outputs.decoding is not None:
        failing = sum(not result.match for result in outputs.by_sample)
        count = f"{failing:,} of {plural(outputs.samples, 'sample')} differ. "
        is_worst = outputs.decoding or outputs.by_sample[0]._index == outputs.worst.index
        compared = f"Inner tensors were compared on{' the worst' if is_worst else ''}:"
        where = compared if looks_inside else "The worst sample is"
        yield f"{count * (outputs.samples > 1)}{where} {outputs.worst.title}."


def _empty_outputs(outputs: Outputs, inputs: Inputs) -> Iterator[str]:
    judged = (pair.reference for pair in outputs.pairs if pair.judged)
    if names := [name for name in judged if outputs.tallies[name].is_empty]:
        what, it = ("are", "them") if names[1:] else ("is", "it")
        advice = f"Give real inputs with {option('inputs')}" if inputs.generated else "Add a sample"
        yield (
            f"{listed(names)} {what} empty in every sample, so no value in {it} was compared. "
            f"{advice}, to fill {it}."
        )


def poor_measures(outputs: Outputs, generated: Sequence[str]) -> Iterator[str]:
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


def _tracing_warning(first: Sample, outputs: Outputs) -> str | None:
    if outputs.passes or not any(r.match for r in outputs.by_sample if r._index == first.index):
        return None
    for name, value in first.feeds.items():
        shapes = np.shape(value), np.shape(outputs.worst.feeds[name])
        if shapes[0] != shapes[1]:
            return (
                f"They agree where {name} is {shape_text(shapes[0])}, and not where it is "
                f"{shape_text(shapes[1])}. Tracing fixes each `if`, loop and `int()` as the "
                "example had it."
            )
    return None


def _tf32_note(*sides: Side) -> Iterator[str]:
    runs = [side.options for side in sides if isinstance(side, ModelSide)]
    names = {str(run.provider).casefold() for run in runs if run.uses_tf32}
    if names:
        switch = option("provider_options", {"use_tf32": 0})
        if any("tensorrt" in name for name in names):
            switch = "NVIDIA_TF32_OVERRIDE=0 in the environment"
        yield (
            "Recent NVIDIA GPUs compute float32 products in TF32, which alone can make errors "
            f"near 0.001. {switch} turns that off."
        )


def _random_warning(reference: Model | None, candidate: Model | None) -> str | None:
    graphs = (graph for model in (reference, candidate) if model for graph in model.graphs())
    ops = ", ".join(sorted({n.op for graph in graphs for n in graph.nodes if is_random_node(n)}))
    if not ops:
        return None
    if candidate is None:
        return f"Random operators ({ops}) draw other values on another runtime."
    return (
        f"Random operators ({ops}) were given the same values on both sides. "
        "Left alone, such a model differs from itself."
    )
