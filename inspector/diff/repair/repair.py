"""The candidate with its most harmful regions restored."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from inspector.analysis.operands import is_quantised
from inspector.base.errors import EditError, InputError
from inspector.base.files import PathLike
from inspector.base.progress import Progress
from inspector.base.terms import option
from inspector.diff.options import DEFAULT_TRIALS
from inspector.diff.regions.culprits import Suspect
from inspector.diff.regions.region import Region
from inspector.diff.regions.splice import with_regions_restored
from inspector.diff.repair.blame import Trials, output_error, regions_of
from inspector.diff.results import Repair
from inspector.diff.sides.onnx_model import ModelSides
from inspector.edit.cleanup import remove_dead_nodes, sort_nodes
from inspector.graph.loader import load
from inspector.graph.model import Model
from inspector.graph.storage.skeleton import skeleton_of
from inspector.runtime.bodies.patch import patched
from inspector.runtime.connection import ModelError
from inspector.runtime.runs import run_samples

# A smaller gain may be the luck of one sample's roundings.
_HELPS = 0.97


def check_repair(count: int) -> None:
    """All that can be refused before the slow work."""
    if count < 1:
        raise InputError(f"{option('count', count)}: restores nothing. Give 1 or more.")


def repair(
    sides: ModelSides, ranked: Sequence[Suspect], count: int, path: PathLike, progress: Progress
) -> Repair:
    reference, candidate = sides.reference.model, sides.candidate.model
    chosen = _best_together(list(ranked), count, sides, progress)
    regions = regions_of(chosen)
    restored = with_regions_restored(reference, candidate, regions)
    restored = patched(sides.candidate.flat, remove_dead_nodes(sort_nodes(restored).model).model)
    candidate = sides.candidate.flat.original
    # Measured first, so that a model that does not run is never written.
    before, after = _worst_errors(sides, [candidate, restored], progress)
    restored.save(path, progress=progress)
    excluded = (name for region in regions for name in _to_exclude(region, reference))
    return Repair(
        Path(path).expanduser(),
        tuple(suspect.culprit for suspect in chosen),
        before,
        after,
        _size(candidate),
        _size(load(path)),
        tuple(dict.fromkeys(excluded)),
    )


def _best_together(
    ranked: list[Suspect], count: int, sides: ModelSides, progress: Progress
) -> list[Suspect]:
    """The first `count`, unless others do clearly better together.

    Errors hide each other: while one range saturates, restoring the next may recover nothing. So
    those that create most are tried too, and each region is judged on top of those before it.
    """
    if count == 1 or count >= len(ranked):
        return ranked[:count]
    runs = Trials(sides, progress)

    def error_of(suspects: list[Suspect]) -> float:
        try:
            return runs.error(suspects)
        except (EditError, ModelError):
            return math.inf

    creating = sorted(
        ranked, key=lambda suspect: (suspect.culprit.expected, -suspect.culprit.created)
    )
    alternating = (suspect for both in zip(ranked, creating, strict=True) for suspect in both)
    waiting = list({id(c): c for c in alternating}.values())[1 : min(3 * count, DEFAULT_TRIALS)]
    kept, error = ranked[:1], error_of(ranked[:1])
    for done, suspect in enumerate(waiting):
        progress.report("Combining regions", done, len(waiting))
        if len(kept) < count and (after := error_of([*kept, suspect])) < error * _HELPS:
            kept, error = [*kept, suspect], after
    kept += [suspect for suspect in creating if suspect not in kept][: count - len(kept)]
    best = min(((error_of(plan), plan) for plan in (kept, creating[:count])), key=lambda p: p[0])
    return best[1] if best[0] < error_of(ranked[:count]) * _HELPS else ranked[:count]


def _worst_errors(
    sides: ModelSides, models: Sequence[Model], progress: Progress
) -> Iterator[float]:
    expected = list(sides.reference.outputs(sides.workload, progress))
    feeds = [sides.interface.for_candidate(sample).feeds for sample in sides.workload]
    for model in models:
        got = run_samples(model, feeds, None, sides.candidate.options, progress)
        yield max(output_error(sides.interface, *both) for both in zip(expected, got, strict=True))


def _size(model: Model) -> int:
    skeleton = skeleton_of(model)
    if model.path is None:
        return int(skeleton.proto.ByteSize()) + sum(len(blob) for _, blob in skeleton.references())
    sources = {blob.source for _, blob in skeleton.references()}
    files = {model.path, *filter(None, (source.path_for_runtime() for source in sources))}
    return sum(file.stat().st_size for file in {file.resolve() for file in files})


def _to_exclude(region: Region, reference: Model) -> list[str]:
    if not any(map(is_quantised, region.candidate_nodes)):
        return []
    nodes = list(region.reference_nodes)
    if any(node.op == "QuantizeLinear" for node in region.candidate_nodes):
        # A tensor is quantised as long as one of the nodes at its ends is.
        for border in region.outputs:
            tensor = reference.graph.tensor(border.reference)
            nodes += [*tensor.inputs, *tensor.consumers]
    names = [node.name for node in nodes if node.name]
    # The dynamic quantiser rewrites a Gemm, and knows it by the new name only.
    rewritten = [f"{node.name}_MatMul" for node in nodes if node.op == "Gemm" and node.name]
    is_dynamic = any(node.op == "MatMulInteger" for node in region.candidate_nodes)
    return names + rewritten if is_dynamic else names
