"""The end of every repair: the model is measured, written and described."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from inspector.base.files import PathLike, expanded
from inspector.base.progress import Progress
from inspector.base.terms import option
from inspector.diff.outputs.whole import ModelSides
from inspector.diff.outputs.workload import Skip, never
from inspector.diff.remedies.overflow import WideStretch
from inspector.diff.remedies.ranges import FittedRange, FloatResidual
from inspector.diff.remedies.restored import (
    RestoredRegion,
    applicable,
    floated,
    in_one_file,
    remedied,
)
from inspector.diff.remedies.weights import ChannelScales, CorrectedBias, MoreBits
from inspector.diff.remedies.working_copy import Edit
from inspector.diff.repair.before_after import file_bytes, standings
from inspector.diff.repair.converter_settings import nodes_to_exclude, settings_for, settings_notes
from inspector.diff.repair.files import with_long_lists_written
from inspector.diff.repair_results import Remedy, Standing
from inspector.diff.results import Repair
from inspector.graph.loader import load
from inspector.graph.model import Model
from inspector.runtime.inputs.entries import Workload


def measured_repair(
    sides: ModelSides,
    edits: Sequence[Edit],
    path: PathLike,
    workload: Workload,
    generated: Sequence[str],
    progress: Progress,
    skip: Skip = never,
) -> tuple[Repair, Model]:
    """The report and the model. Nothing is written yet, so one that does not run never is."""
    model, edits = in_one_file(remedied(sides.candidate.flat.original, edits)), in_effect(edits)
    (reference, before, after), outputs = standings(sides, model, workload, progress, skip)
    warnings = []
    if generated:
        warnings.append(
            "These figures are on generated inputs, and the repair may be worse on real ones. "
            f"Give some with {option('inputs')}."
        )
    warnings += speed_warnings(reference, before, after)
    notes = [*_opset_notes(sides.candidate.flat.original, model), *settings_notes(edits)]
    if any(isinstance(edit, WideStretch) for edit in edits) and before.error <= 2 * after.error:
        notes.append(
            "These figures hardly show the overflow. "
            "A provider hides it where it computes float16 nodes in float32."
        )
    repair = Repair(
        path=expanded(path),
        nodes_to_exclude=nodes_to_exclude(edits, sides.reference.flat),
        met=outputs.passes,
        goal=str(outputs.standard),
        reference=reference,
        before=before,
        after=after,
        samples=outputs.samples,
        remedies=tuple(remedies_of(edits)),
        settings=settings_for(edits, sides.reference.flat, sides.candidate.flat.original),
        warnings=tuple(warnings),
        notes=tuple(notes),
    )
    return repair, model


def speed_warnings(reference: Standing, before: Standing, after: Standing) -> Iterator[str]:
    is_noisy = any(standing.latency.noisy for standing in (reference, before, after))
    # On a noisy machine, only quartiles that are apart show it.
    if (
        after.latency.low > reference.latency.high
        if is_noisy
        else after.seconds >= reference.seconds
    ):
        yield "The repair is no faster than the reference."
    if is_noisy:
        yield "The machine is too noisy for the latencies. Stop other programs."


def written(repair: Repair, model: Model, reads: Iterable[object], progress: Progress) -> Repair:
    """The last step. Once the model has its name, nothing can cancel it."""
    model.save(repair.path, progress=progress)
    return replace(
        repair,
        after=replace(repair.after, bytes=file_bytes(load(repair.path))),
        settings=with_long_lists_written(repair.settings, repair.path, reads),
    )


def in_effect(edits: Sequence[Edit]) -> list[Edit]:
    """Those that no other has replaced."""
    replaced = {n for e in edits if isinstance(e, MoreBits | RestoredRegion) for n in e.nodes}
    weights, grids = floated(edits)

    def is_replaced(edit: Edit) -> bool:
        if isinstance(edit, FittedRange):
            return edit.old in grids or replaced.issuperset(edit.nodes)
        if isinstance(edit, FloatResidual):
            return edit.grid in grids
        return isinstance(edit, ChannelScales | CorrectedBias) and (
            replaced.issuperset(edit.nodes) or edit.layer.node.inputs[1].name in weights
        )

    return [edit for edit in applicable(edits) if not is_replaced(edit)]


def remedies_of(edits: Sequence[Edit]) -> Iterator[Remedy]:
    """Edits that say the same are one remedy."""
    alike: dict[tuple[str, str], list[str]] = defaultdict(list)
    for edit in edits:
        alike[edit.kind, edit.detail] += edit.nodes
    return (
        Remedy(kind, tuple(dict.fromkeys(nodes)), detail) for (kind, detail), nodes in alike.items()
    )


def _opset_notes(candidate: Model, repaired: Model) -> Iterator[str]:
    if (old := candidate.opsets.get("")) != (new := repaired.opsets.get("")) and old:
        yield (
            f"The opset went from {old} to {new}, which a scale for each channel needs. "
            f"Export at opset {new} or later before you convert again."
        )
