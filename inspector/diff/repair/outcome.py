"""The end of every repair: the model is measured, written and described."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from inspector.base.progress import Progress
from inspector.base.terms import option
from inspector.diff.outputs.whole import ModelSides, Outputs
from inspector.diff.remedies.overflow import WideStretch
from inspector.diff.remedies.restored import in_effect, in_one_file, remedied
from inspector.diff.remedies.working_copy import Edit
from inspector.diff.repair.before_after import MeasuredModel, file_bytes
from inspector.diff.repair.converter_settings import nodes_to_exclude, settings_for, settings_notes
from inspector.diff.repair.destinations import Destination, with_long_lists_written
from inspector.diff.repair.samples import RememberingSide
from inspector.diff.repair_results import ConverterCall, Remedy, Standing
from inspector.diff.results import Repair
from inspector.diff.sides.onnx_model import ModelSide
from inspector.graph.loader import load
from inspector.graph.model import Model
from inspector.runtime.inputs.entries import Sample


@dataclass(frozen=True)
class EditedFile:
    """One file of the candidate, and the edits that were chosen for it."""

    reference: ModelSide
    candidate: ModelSide
    edits: tuple[Edit, ...] = ()
    # Only the files of an export need one.
    name: str | None = None

    @cached_property
    def mended(self) -> ModelSide:
        model = in_one_file(remedied(self.candidate.flat.original, self.edits))
        model.name = self.candidate.name
        return RememberingSide(model, self.candidate.options)


def measured_models(sides: ModelSides, mended: ModelSide, first: Sample) -> list[MeasuredModel]:
    """The reference, the candidate and its repair, where each is one file."""
    converted = sides.interface.for_candidate(first)
    fed = (sides.reference.whole, first), (sides.candidate.whole, converted), (mended, converted)
    return [MeasuredModel(side, [side.model], [(side, sample.feeds)]) for side, sample in fed]


def described(
    files: Sequence[EditedFile],
    standings: Sequence[Standing],
    outputs: Outputs,
    path: Path,
    generated: Sequence[str],
) -> Repair:
    """The report. Nothing is written yet, so a model that does not run never is."""
    reference, before, after = standings
    warnings = []
    if generated:
        warnings.append(
            "These figures are on generated inputs, and the repair may be worse on real ones. "
            f"Give some with {option('inputs')}."
        )
    warnings += _speed_warnings(reference, before, after)
    remedies: list[Remedy] = []
    settings: list[ConverterCall] = []
    excluded, notes, every = list[str](), list[str](), list[Edit]()
    for file in (file for file in files if file.edits):
        edits, flat, model = in_effect(file.edits), file.reference.flat, file.candidate.whole.model
        remedies += _remedies(edits, file.name)
        settings += (replace(call, model=file.name) for call in settings_for(edits, flat, model))
        excluded += nodes_to_exclude(edits, flat)
        notes += _opset_notes(model, file.mended.model)
        every += edits
    notes += settings_notes(every)
    if any(isinstance(edit, WideStretch) for edit in every) and before.error <= 2 * after.error:
        notes.append(
            "These figures hardly show the overflow. "
            "A provider hides it where it computes float16 nodes in float32."
        )
    return Repair(
        path=path,
        nodes_to_exclude=tuple(excluded),
        met=outputs.passes,
        goal=str(outputs.standard),
        reference=reference,
        before=before,
        after=after,
        samples=outputs.samples,
        remedies=tuple(remedies),
        settings=tuple(settings),
        warnings=tuple(warnings),
        notes=tuple(dict.fromkeys(notes)),
    )


def _speed_warnings(reference: Standing, before: Standing, after: Standing) -> Iterator[str]:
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


def written(
    repair: Repair, files: Sequence[EditedFile], destination: Destination, progress: Progress
) -> Repair:
    """The last step. Once the models have their names, nothing can cancel it."""
    destination.write([file.mended.model for file in files], progress)
    size = sum(file_bytes(load(path)) for path in destination.models)
    settings = with_long_lists_written(repair.settings, destination)
    return replace(repair, after=replace(repair.after, bytes=size), settings=settings)


def _remedies(edits: Sequence[Edit], file: str | None) -> Iterator[Remedy]:
    """Edits that say the same are one remedy."""
    alike: dict[tuple[str, str], list[str]] = defaultdict(list)
    for edit in edits:
        alike[edit.kind, edit.detail] += edit.nodes
    for (kind, detail), nodes in alike.items():
        yield Remedy(kind, tuple(dict.fromkeys(nodes)), detail, file)


def _opset_notes(candidate: Model, repaired: Model) -> Iterator[str]:
    if (old := candidate.opsets.get("")) != (new := repaired.opsets.get("")) and old:
        yield (
            f"The opset went from {old} to {new}, which a scale for each channel needs. "
            f"Export at opset {new} or later before you convert again."
        )
