"""Which regions are to blame, and in what order."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from inspector.diff.causes import find_cause
from inspector.diff.pairing.previews import rounding
from inspector.diff.pairing.thresholds import ROUNDING
from inspector.diff.regions.partition import Partition, Span
from inspector.diff.regions.region import Region
from inspector.diff.results import Amplifier, Culprit, Pair
from inspector.graph.node import Node
from inspector.graph.value_type import declared_type
from inspector.runtime.connection import ModelError
from inspector.runtime.evaluation import Evaluation
from inspector.runtime.flow import Flow, Step

_MOST_AMPLIFIERS = 5
_AMPLIFYING = 5
_EPSILON = 1e-7


class Suspect(NamedTuple):
    """A culprit, with the region that it names. Saved tensors have no region."""

    culprit: Culprit
    region: Region | None = None


def suspects_of(partition: Partition, meanwhile: Callable[[float], None]) -> list[Suspect]:
    """The regions that create error, worst first. `meanwhile` is told the share that is done."""
    regions = list(_regions_with_error(partition))
    values = _FetchedValues(partition.trace.evaluation)
    models = partition.trace.flow.model, partition.evaluation.flow.model
    suspects = []
    for done, region in enumerate(regions, 1):
        meanwhile(done / len(regions))
        got = partial(_result, partition.evaluation, region)
        # Faulty values overflow freely, and numpy's warnings would only clutter the report.
        with np.errstate(all="ignore"):
            cause = find_cause(region, values, got, *models)
        if not (cause.expected and region.created <= _rounding_in(region)):
            end = region.outputs[0]
            nodes = _labels(region.reference_nodes), _labels(region.candidate_nodes)
            culprit = Culprit(
                *nodes,
                region.created,
                None,
                cause.sentence,
                cause.expected,
                end.reference,
                end.candidate,
            )
            suspects.append(Suspect(culprit, region))
    return worst_first(suspects)


def value_suspects(flow: Flow, pairs: Sequence[Pair]) -> list[Suspect]:
    """The same for a candidate that has values, but no nodes."""
    paired = {pair.reference for pair in pairs}
    cause = "No cause was found: saved tensors come with no nodes to compare."
    suspects = []
    for pair in pairs:
        if pair.created and pair.created > rounding(pair.reference_dtype, pair.candidate_dtype):
            steps, _ = flow.ancestors([pair.reference], paired.__contains__, live_only=True)
            culprit = Culprit(
                _step_labels(steps),
                (),
                pair.created,
                None,
                cause,
                False,
                pair.reference,
                pair.candidate,
            )
            suspects.append(Suspect(culprit))
    return worst_first(suspects)


def worst_first(suspects: Iterable[Suspect]) -> list[Suspect]:
    """Of equals, the earlier stays first: an infinity is passed on by all that follows it."""

    def rank(suspect: Suspect) -> tuple[Any, ...]:
        culprit = suspect.culprit
        return (
            culprit.recovered is None,
            -(culprit.recovered or 0),
            culprit.expected,
            -culprit.created,
        )

    return sorted(suspects, key=rank)


def amplifiers_of(partition: Partition, pairs: Mapping[str, Pair]) -> list[Amplifier]:
    """The regions in which the error grows most, in the order of the graph."""
    growing = []
    for span in partition.spans:
        pair = pairs.get(span.link.candidate)
        if pair is None or pair.created is None or pair.error <= ROUNDING:
            continue
        errors = [pairs[read.candidate].error for read in span.inputs if read.candidate in pairs]
        error_in = max(errors, default=0.0)
        growth = pair.error / max(error_in, pair.created, _EPSILON)
        if error_in < math.inf and growth >= _AMPLIFYING:
            nodes = _step_labels(span.reference_steps), _step_labels(span.candidate_steps)
            growing.append((growth, Amplifier(*nodes, error_in, pair.error)))
    bar = min(sorted(growth for growth, _ in growing)[-_MOST_AMPLIFIERS:], default=0)
    return [amplifier for growth, amplifier in growing if growth >= bar][:_MOST_AMPLIFIERS]


def _regions_with_error(partition: Partition) -> Iterator[Region]:
    # The outputs of one node make one region.
    by_steps: defaultdict[Any, list[tuple[float, Span]]] = defaultdict(list)
    for span in partition.spans:
        if (created := partition.pairing.created(span.link.candidate)) is not None:
            steps = span.candidate_steps or span.link.candidate
            by_steps[steps, span.reference_steps].append((created, span))
    for found in by_steps.values():
        found.sort(key=lambda entry: -entry[0])
        if found[0][0] > ROUNDING:
            yield partition.region([span for _, span in found], found[0][0])


def _rounding_in(region: Region) -> float:
    borders = (*region.inputs, *region.outputs)
    types = [t for border in borders for t in (border.reference_type, border.candidate_type)]
    nodes = (*region.reference_nodes, *region.candidate_nodes)
    types += [declared_type(tensor) for node in nodes for tensor in node.inputs]
    return rounding(*(value_type.dtype for value_type in types))


def _result(candidate: Evaluation, region: Region) -> Any:
    end = region.outputs[0]
    held = candidate.recomputed(end.candidate)
    try:
        return None if held is None else end.relation.to_reference(held.fetch())
    except ModelError:
        return None


def _labels(nodes: Iterable[Node]) -> tuple[str, ...]:
    return tuple(node.label for node in nodes)


def _step_labels(steps: Sequence[Step]) -> tuple[str, ...]:
    return _labels(step.node for step in steps)


class _FetchedValues(Mapping[str, Any]):
    """The reference's values, brought from the child when they are asked for."""

    def __init__(self, evaluation: Evaluation) -> None:
        self._evaluation = evaluation
        # Neighbouring regions ask for the same ones.
        self._fetch = lru_cache(maxsize=4)(partial(_fetch, evaluation))

    def __getitem__(self, name: str) -> Any:
        return self._fetch(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._evaluation.flow.level)

    def __len__(self) -> int:
        return len(self._evaluation.flow.level)


def _fetch(evaluation: Evaluation, name: str) -> Any:
    held = evaluation.fork().value(name)
    try:
        if held is not None:
            return held.fetch()
    except ModelError:
        pass
    raise KeyError(name)
