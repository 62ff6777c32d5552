"""Which regions are to blame, and in what order."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from inspector.base.progress import Progress
from inspector.diff.causes.cause import Cause, PassedTrial
from inspector.diff.causes.examination import Examination
from inspector.diff.causes.trials import Trials
from inspector.diff.measures.nearness import value_error
from inspector.diff.pairing.previews import rounding
from inspector.diff.pairing.thresholds import ROUNDING
from inspector.diff.pairs import TensorPair
from inspector.diff.region import Region
from inspector.diff.regions.partition import Partition
from inspector.diff.results import Pair
from inspector.diff.statement import Statement
from inspector.graph.value_type import declared_type
from inspector.runtime.flow import Flow, Step

_FLOAT64_ROUNDING = 1e-12


# Faulty values overflow freely, and numpy's warnings would only clutter the report.


@np.errstate(all="ignore")
def find_causes(
    partition: Partition, tolerance: float, progress: Progress, earlier: Iterable[Cause] = ()
) -> list[Cause]:
    """A cause for each region that creates error, in the order of the graph.

    `tolerance` is the smallest error that the user minds, where that is less than a type's own.
    The `earlier` causes, of another partition, hold for the regions that have not changed.
    """
    known = {(c.region.outputs[0].candidate, c.region.created): c for c in earlier}
    types = {preview.dtype for preview in partition.trace.evaluation.previews.values()}
    least = min(tolerance, _FLOAT64_ROUNDING if "float64" in types else ROUNDING)
    creating = [ends for ends in partition.ends() if partition.created(ends[0]) > least]
    overflowing: set[str | None] = set()
    causes = []
    for done, ends in enumerate(creating):
        progress.report("Testing causes", done, len(creating))
        cause = known.get((ends[0], partition.created(ends[0])))
        cause = cause or _cause_of(partition, partition.region(ends), tolerance)
        if cause is None or _only_converts_back(cause):
            continue
        region = cause.region
        # A tensor that its type cannot hold does harm again wherever it is read.
        is_echo = any(pair.reference in overflowing for pair in region.inputs) and (
            cause.overflowing is not None
            or not (cause.is_rounding or (cause.proof and region.reference_nodes))
        )
        if not is_echo:
            causes.append(cause)
        if is_echo or cause.overflowing is not None:
            overflowing |= {cause.overflowing, *(pair.reference for pair in region.outputs)}
    return merged(causes, lambda cause: _lost_step(partition, cause) or cause)


def _lost_step(partition: Partition, cause: Cause) -> Step | None:
    """The first step whose result, in the candidate, no longer depends on the inputs.

    Such a result has no partner, so the one loss shows again in each region below it.
    """
    end, flow = cause.region.outputs[0].candidate, partition.evaluation.flow
    for step in partition.reference_steps[end] if cause.kind == "unexplained" else ():
        if step.outputs[0] in flow.maker and step.outputs[0] not in flow.level:
            return step
    return None


def value_causes(flow: Flow, pairs: Sequence[Pair]) -> list[Cause]:
    """The same for a candidate that has values, but no nodes."""
    paired = {pair.reference for pair in pairs}
    causes = []
    for pair in pairs:
        if pair.created and pair.created > rounding(pair.reference_dtype, pair.candidate_dtype):
            steps, _ = flow.ancestors([pair.reference], paired.__contains__, live_only=True)
            end = TensorPair(pair.reference, pair.candidate, pair.paired_by)
            region = Region(tuple(s.node for s in steps), (), (), (), (), (end,), pair.created)
            causes.append(Cause(region, "unexplained", [Statement("no_nodes")]))
    return causes


def worst_first(causes: Iterable[Cause]) -> list[Cause]:
    """Of equals, the earlier stays first: an infinity is passed on by all that follows it.

    A fault that shows in several regions, as before a tensor's readers, is listed once.
    """

    def fault(cause: Cause) -> Hashable:
        nodes = tuple(map(id, cause.reference or cause.candidate))
        return (nodes, *cause.statements) if nodes and not cause.is_rounding else cause

    causes = merged(sorted(causes, key=lambda cause: -cause.region.created), fault)
    has_flattening = any(cause.flattens for cause in causes)

    def rank(cause: Cause) -> int:
        if cause.flattens:
            return 1
        # A range may only have been stretched by a proved fault, which then comes before it.
        if has_flattening and cause.kind == "fault":
            return 0
        return 3 if cause.is_meant else 2

    return sorted(causes, key=rank)


def merged(causes: Iterable[Cause], key: Callable[[Cause], Hashable]) -> list[Cause]:
    """The first cause of each key. The regions of the others repeat its own."""
    groups: dict[Hashable, list[Cause]] = {}
    for cause in causes:
        groups.setdefault(key(cause), []).append(cause)
    return [
        replace(first, region=first.region.repeated_by(cause.region for cause in others))
        for first, *others in groups.values()
    ]


def _cause_of(partition: Partition, region: Region, tolerance: float) -> Cause | None:
    bar = min(_rounding_in(region), tolerance)
    if region.created <= min(bar, ROUNDING):
        return None
    return Examination(Trials(region, partition), bar).cause()


def _only_converts_back(cause: Cause) -> bool:
    """The rounding that a DequantizeLinear shows was made, and is listed, before it."""
    ops = [node.op for node in cause.region.candidate_nodes]
    return cause.is_rounding and not cause.region.reference_nodes and ops == ["DequantizeLinear"]


def _rounding_in(region: Region) -> float:
    types = [t for border in region.borders for t in (border.reference_type, border.candidate_type)]
    nodes = (*region.reference_nodes, *region.candidate_nodes)
    types += [declared_type(tensor) for node in nodes for tensor in node.inputs]
    floats = {t.dtype for t in types if t.dtype and "float" in t.dtype}
    return _FLOAT64_ROUNDING if floats == {"float64"} else rounding(*floats)


def with_crossed_outputs(
    causes: Sequence[Cause], expected: Mapping[str, Any], got: Mapping[str, Any]
) -> list[Cause]:
    """The causes, with outputs that have the right values under each other's names told as such.

    Their regions are held against another branch, whose weights would all seem to differ.
    `expected` and `got` are the outputs, both by the reference's names.
    """

    @cache
    def held(name: str) -> tuple[float, str] | None:
        """The error against the other output that the partner of `name` holds, and its name."""
        errors = {
            other: value_error(expected[other], got[name]) for other in expected if other in got
        }
        error, other = min((error, other) for other, error in errors.items())
        return (error, other) if error < min(errors[name], 1) / 10 else None

    def told(cause: Cause) -> Cause:
        end = cause.region.outputs[0]
        if cause.is_rounding or end.reference not in expected.keys() & got.keys():
            return cause
        # If the other output is in its place, this one has lost a node, and is not misnamed.
        if (found := held(end.reference)) is None or held(found[1]) is None:
            return cause
        error, other = found
        said = Statement("crossed", output=end.candidate, other=other)
        undone = Statement("other_partner", other=other)
        proof = PassedTrial(undone, error, ("wiring",), cause.region.candidate_nodes)
        return replace(cause, kind="fault", statements=[said], proof=proof, untested=(), weights=())

    return list(map(told, causes))
