"""The candidate with its most harmful regions restored."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from inspector.base.displayed import Report
from inspector.base.errors import EditError, InputError
from inspector.base.files import PathLike, refuse_to_overwrite
from inspector.base.progress import Progress
from inspector.base.terms import option
from inspector.diff.blame import Trials, measure_recovered, output_error, recovered_share
from inspector.diff.culprits import worst_first
from inspector.diff.differences.operators import is_quantised
from inspector.diff.regions import Region
from inspector.diff.request import DEFAULT_TRIALS
from inspector.diff.restoring.splicing import with_regions_restored
from inspector.diff.results import Comparison, Culprit
from inspector.diff.sides import Sides
from inspector.edit.cleanup import remove_dead_nodes, sort_nodes
from inspector.graph.loader import load
from inspector.graph.model import Model
from inspector.graph.storage.skeleton import skeleton_of
from inspector.runtime.connection import ModelError
from inspector.runtime.runs import run_samples

# A smaller gain may be the luck of one sample's roundings.
_HELPS = 0.97


@dataclass(frozen=True)
class Repair(Report):
    path: Path
    restored: tuple[Culprit, ...]
    # The output error on the sample where it is largest.
    error_before: float
    error_after: float
    # With external data.
    bytes_before: int
    bytes_after: int
    # For onnxruntime's quantiser: the reference's nodes to leave in float.
    nodes_to_exclude: tuple[str, ...]

    @property
    def recovered(self) -> float:
        return recovered_share(self.error_before, self.error_after)


def repair(comparison: Comparison, count: int, path: PathLike, progress: Progress) -> Repair:
    if count < 1:
        raise InputError(f"{option('count', count)}: restores nothing. Give 1 or more.")
    sides = sides_of(comparison, "repair")
    reference, candidate = sides.reference.model, sides.candidate.model
    refuse_to_overwrite(path, [reference.path, candidate.path])
    chosen = _best_together(_most_harmful(comparison, sides, progress), count, sides, progress)
    regions = [region_of(culprit) for culprit in chosen]
    restored = with_regions_restored(reference, candidate, regions)
    restored = remove_dead_nodes(sort_nodes(restored).model).model
    # Measured first, so that a model that does not run is never written.
    before, after = _worst_errors(sides, [candidate, restored], progress)
    restored.save(path, progress=progress)
    excluded = (name for region in regions for name in _to_exclude(region, reference))
    return Repair(
        Path(path).expanduser(),
        tuple(chosen),
        before,
        after,
        _size(candidate),
        _size(load(path)),
        tuple(dict.fromkeys(excluded)),
    )


def sides_of(comparison: Comparison, purpose: str) -> Sides:
    if comparison._sides is None:
        raise InputError(f"{comparison.candidate}: to {purpose} it, two models must have run.")
    if not comparison.culprits:
        raise InputError(f"{comparison.candidate}: has no culprit, so there is none to {purpose}.")
    return comparison._sides


def region_of(culprit: Culprit) -> Region:
    if culprit._region is None:
        raise InputError(f"{culprit.reference!r}: this culprit has no nodes in the candidate.")
    return culprit._region


def _most_harmful(comparison: Comparison, sides: Sides, progress: Progress) -> list[Culprit]:
    culprits = list(comparison.culprits)
    if any(culprit.recovered is not None for culprit in culprits):
        return culprits
    blame = measure_recovered(sides, list(map(region_of, culprits)), DEFAULT_TRIALS, progress)
    culprits = [replace(c, recovered=r) for c, r in zip(culprits, blame.recovered, strict=True)]
    return worst_first(culprits)


def _best_together(
    ranked: list[Culprit], count: int, sides: Sides, progress: Progress
) -> list[Culprit]:
    """The first `count`, unless others do clearly better together.

    Errors hide each other: while one range saturates, restoring the next may recover nothing. So
    those that create most are tried too, and each region is judged on top of those before it.
    """
    if count == 1 or count >= len(ranked):
        return ranked[:count]
    runs = Trials(sides, progress)

    def error_of(culprits: list[Culprit]) -> float:
        try:
            return runs.error([region_of(culprit) for culprit in culprits])
        except (EditError, ModelError):
            return math.inf

    creating = sorted(ranked, key=lambda culprit: (culprit.expected, -culprit.created))
    alternating = (culprit for both in zip(ranked, creating, strict=True) for culprit in both)
    waiting = list({id(c): c for c in alternating}.values())[1 : min(3 * count, DEFAULT_TRIALS)]
    kept, error = ranked[:1], error_of(ranked[:1])
    for done, culprit in enumerate(waiting):
        progress.report("Combining regions", done, len(waiting))
        if len(kept) < count and (after := error_of([*kept, culprit])) < error * _HELPS:
            kept, error = [*kept, culprit], after
    kept += [culprit for culprit in creating if culprit not in kept][: count - len(kept)]
    best = min(((error_of(plan), plan) for plan in (kept, creating[:count])), key=lambda p: p[0])
    return best[1] if best[0] < error_of(ranked[:count]) * _HELPS else ranked[:count]


def _worst_errors(sides: Sides, models: Sequence[Model], progress: Progress) -> Iterator[float]:
    reference, candidate = sides.reference, sides.candidate
    expected = run_samples(reference.model, reference.samples, None, reference.options, progress)
    for model in models:
        got = run_samples(model, candidate.samples, None, candidate.options, progress)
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
