"""The steps that lead to a pair in each graph, back to the pairs before it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from inspector.diff.pairing.pairing import Pairing
from inspector.diff.pairing.trace import ReferenceTrace
from inspector.diff.pairs import TensorPair
from inspector.runtime.flow import Flow, Step


class Borders:
    """Both graphs, with the paired tensors as the places where a search upwards stops."""

    def __init__(
        self, trace: ReferenceTrace, candidate: Flow, pairs: Mapping[str, TensorPair]
    ) -> None:
        self._trace, self._candidate, self._pairs = trace, candidate, pairs
        self._by_leader: defaultdict[str, list[str]] = defaultdict(list)
        for name, pair in pairs.items():
            self._by_leader[trace.leader(pair.reference)].append(name)
        inputs = {tensor.name for tensor in candidate.model.graph.inputs}
        # The candidate's paired tensors, but for its inputs.
        self.ends = [name for name in pairs if name not in inputs]

    def pairs_of(self, reference: str) -> list[TensorPair]:
        """The pairs of a tensor of the reference, and of those that repeat it."""
        return [self._pairs[name] for name in self._by_leader[self._trace.leader(reference)]]

    def candidate_steps(
        self, ends: Sequence[TensorPair], *, live_only: bool = True
    ) -> tuple[list[Step], list[TensorPair]]:
        """The steps, and the pairs that they read."""
        names, is_paired = [pair.candidate for pair in ends], self._pairs.__contains__
        steps, reads = self._candidate.ancestors(names, is_paired, live_only=live_only)
        return steps, [self._pairs[name] for name in reads]

    def reference_steps(
        self,
        ends: Sequence[TensorPair],
        reads: Iterable[TensorPair],
        whole: Sequence[Step] | None = None,
    ) -> tuple[list[Step], list[str]]:
        """The live steps or, beside the candidate's `whole` side of a region, all steps."""
        leader = self._trace.leader
        starts = {leader(pair.reference) for pair in reads}
        names = [pair.reference for pair in ends if leader(pair.reference) not in starts]
        # A fused node may give out a tensor that it also goes on with. That is no border.
        made = (self._pairs.get(name) for step in whole or () for name in step.outputs)
        inside = {leader(pair.reference) for pair in made if pair is not None} - starts

        def is_border(name: str) -> bool:
            return leader(name) in self._by_leader and leader(name) not in inside

        return self._trace.flow.ancestors(names, is_border, live_only=whole is None)


def with_repeats_told_apart(trace: ReferenceTrace, candidate: Flow, pairing: Pairing) -> Pairing:
    """Where the reference computes one value several times, its readers tell which is meant."""
    pairs = dict(pairing.pairs)
    borders = Borders(trace, candidate, pairs)
    for end in map(pairs.__getitem__, reversed(borders.ends)):
        _, reads = borders.candidate_steps([end])
        for read in reads:
            is_settled = read.reference == read.candidate or read.candidate in pairing.given
            if is_settled or len(group := trace.group(read.reference)) == 1:
                continue
            steps, names = borders.reference_steps([end], reads)
            members = [name for name in (names if steps else [end.reference]) if name in group]
            if len(members) == 1:
                pairs[read.candidate] = replace(read, reference=members[0])
    return replace(pairing, pairs=pairs)
