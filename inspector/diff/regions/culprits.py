"""Which regions are to blame, and in what order."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from inspector.analysis.operands import converted_input, plain_op, result_of
from inspector.base.progress import Progress
from inspector.diff.causes.cause import Cause, Examination
from inspector.diff.causes.lost_channels import (
    flattened_channels,
    has_constant_channels,
    has_lost_channels,
    ruined_output,
)
from inspector.diff.causes.trials import Bench, inconclusive_on_error
from inspector.diff.causes.unexercised import CLEAR
from inspector.diff.findings import Suspect
from inspector.diff.pairing.previews import rounding
from inspector.diff.pairing.thresholds import ROUNDING
from inspector.diff.regions.offsets import settle_offsets
from inspector.diff.regions.partition import Partition
from inspector.diff.regions.region import Region
from inspector.diff.results import Amplifier, Culprit, Pair
from inspector.graph.node import Node
from inspector.graph.value_type import declared_type
from inspector.runtime.flow import Flow, Step

_MOST_AMPLIFIERS = 5
_AMPLIFYING = 5
_EPSILON = 1e-7
_FLOAT64_ROUNDING = 1e-12
# Each costs a run of the rest of the reference.
_MOST_FLATTENED = 8
_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "LSTM", "MatMul")


class Suspects:
    """The regions that create error, with their causes. Finding them may change the partition.

    `tolerance` is the smallest error that the user minds, where that is less than a type's own.
    """

    # Faulty values overflow freely, and numpy's warnings would only clutter the report.
    @np.errstate(all="ignore")
    def __init__(self, partition: Partition, tolerance: float, progress: Progress) -> None:
        self.partition, self._tolerance, self._progress = partition, tolerance, progress
        self.warnings: list[str] = []
        self._known: dict[Any, tuple[Region, Cause | None]] = {}
        self._found = self._examine()
        ranged = _ends(region for region, cause in self._found if cause.expected and cause.proof)
        if settle_offsets(partition, self.faulty, ranged):
            self.partition = Partition(partition.trace, partition.evaluation, partition.pairing)
            self._found = self._examine()

    @property
    def faulty(self) -> set[str]:
        """The candidate's tensors at which a fault ends."""
        return _ends(region for region, cause in self._found if not cause.expected)

    @property
    def exercised(self) -> set[str]:
        """Those at which a fault is plain to see. A slight one may be graver on other values."""
        return _ends(r for r, cause in self._found if not cause.expected and r.created > CLEAR)

    def ranked(self, passes: bool = False) -> list[Suspect]:
        """A fault that shows in several regions, as before a tensor's readers, is one suspect.

        Where the candidate `passes`, the noise that any two runs in float32 have is none.
        """
        merged: dict[Hashable, Suspect] = {}
        for region, cause in sorted(self._found, key=lambda found: -found[0].created):
            if passes and cause.is_noise:
                continue
            nodes = tuple(map(id, cause.reference or cause.candidate))
            key = (nodes, cause.sentence) if nodes and not cause.expected else region
            if (first := merged.get(key)) is None or first.region is None:
                merged[key] = _suspect(region, cause)
            else:
                repeats = (*first.region.repeats, region)
                merged[key] = first._replace(region=replace(first.region, repeats=repeats))
        return worst_first(merged.values())

    @inconclusive_on_error()
    def find_flattened_channels(self, expected: Mapping[str, Any], got: Mapping[str, Any]) -> None:
        """Only channels that the outputs have lost start a search. Both go by the same names."""
        lost = {k: v for k, v in expected.items() if has_lost_channels(v, got.get(k))}
        # Every product has a range that is set at run time, so those wait for a surer sign.
        is_sure = any(has_constant_channels(value, got[name]) for name, value in lost.items())
        tried = 0
        for index, (region, cause) in enumerate(self._found if lost else ()):
            if not (cause.expected and (is_sure or any(map(result_of, region.candidate_nodes)))):
                continue
            bench = self._bench(region)
            for grave, name, damaged in flattened_channels(bench):
                if (tried := tried + 1) > _MOST_FLATTENED:
                    return
                if output := ruined_output(bench, name, damaged, lost):
                    self._found[index] = region, grave
                    self.warnings = self.warnings or [
                        f"{grave.sentence} That alone ruins channels of the output {output!r}, "
                        "however small the overall error is."
                    ]

    def _examine(self) -> list[tuple[Region, Cause]]:
        partition, found = self.partition, []
        types = {preview.dtype for preview in partition.trace.evaluation.previews.values()}
        least = min(self._tolerance, _FLOAT64_ROUNDING if "float64" in types else ROUNDING)
        groups = [spans for spans in partition.groups() if partition.created(spans[0]) > least]
        overflowing: set[str | None] = set()
        for done, spans in enumerate(groups):
            self._progress.report("Testing causes", done, len(groups))
            created = partition.created(spans[0])
            key = spans[0].link.candidate, created
            if key not in self._known:
                region = partition.region(spans, created)
                bar = min(_rounding_in(region), self._tolerance)
                is_nothing = created <= min(bar, ROUNDING)
                cause = None if is_nothing else Examination(self._bench(region), bar).cause()
                self._known[key] = region, cause
            region, cause = self._known[key]
            if cause is None or (cause.expected and _only_converts_back(region)):
                continue
            # A tensor that its type cannot hold does harm again wherever it is read.
            is_echo = any(link.reference in overflowing for link in region.inputs) and (
                cause.overflowing is not None
                or not (cause.expected or (cause.proof and region.reference_nodes))
            )
            if not is_echo:
                found.append((region, cause))
            if is_echo or cause.overflowing is not None:
                overflowing |= {cause.overflowing, *(link.reference for link in region.outputs)}
        return found

    def _bench(self, region: Region) -> Bench:
        return Bench(region, self.partition.trace, self.partition.evaluation)


def _ends(regions: Iterable[Region]) -> set[str]:
    return {link.candidate for region in regions for link in region.outputs}


def _suspect(region: Region, cause: Cause) -> Suspect:
    end = region.outputs[0]
    in_candidate = not cause.reference and bool(cause.candidate or not region.reference_nodes)
    at_fault = cause.reference or cause.candidate
    nodes = at_fault or region.reference_nodes or region.candidate_nodes
    culprit = Culprit(
        _labels(region.reference_nodes),
        _labels(region.candidate_nodes),
        region.created,
        None,
        cause.sentence,
        cause.expected,
        end.reference,
        end.candidate,
        node=(at_fault[0] if at_fault else _main_node(nodes)).label if nodes else "",
        in_candidate=in_candidate,
        proof=cause.proof,
        untested=cause.untested,
    )
    return Suspect(culprit, region, cause.is_grave, cause.reference, cause.weights)


def _main_node(nodes: Sequence[Node]) -> Node:
    """Failing a node at fault: the product, or the last that does more than convert."""
    working = [node for node in nodes if converted_input(node) is None]
    products = [node for node in working if plain_op(node.op) in _PRODUCTS]
    return (products or working[::-1] or nodes)[0]


def _only_converts_back(region: Region) -> bool:
    """The rounding that a DequantizeLinear shows was made, and is listed, before it."""
    return not region.reference_nodes and [n.op for n in region.candidate_nodes] == [
        "DequantizeLinear"
    ]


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
                node=_main_node([step.node for step in steps]).label,
            )
            suspects.append(Suspect(culprit))
    return worst_first(suspects)


def worst_first(suspects: Iterable[Suspect]) -> list[Suspect]:
    """Of equals, the earlier stays first: an infinity is passed on by all that follows it."""

    suspects = list(suspects)
    has_grave = any(suspect.is_grave for suspect in suspects)

    def rank(suspect: Suspect) -> tuple[Any, ...]:
        culprit = suspect.culprit
        if suspect.is_grave:
            return (-1,)
        # A range may only have been stretched by a proved fault, which then comes before it.
        is_first = has_grave and culprit.proof is not None and not culprit.expected
        return (
            -2 if is_first else culprit.recovered is None,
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


def _rounding_in(region: Region) -> float:
    borders = (*region.inputs, *region.outputs)
    types = [t for border in borders for t in (border.reference_type, border.candidate_type)]
    nodes = (*region.reference_nodes, *region.candidate_nodes)
    types += [declared_type(tensor) for node in nodes for tensor in node.inputs]
    floats = {t.dtype for t in types if t.dtype and "float" in t.dtype}
    return _FLOAT64_ROUNDING if floats == {"float64"} else rounding(*floats)


def _labels(nodes: Iterable[Node]) -> tuple[str, ...]:
    return tuple(node.label for node in nodes)


def _step_labels(steps: Sequence[Step]) -> tuple[str, ...]:
    return _labels(step.node for step in steps)
