"""The steps that lead to a pair in each graph, back to the pairs before it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from inspector.diff.links import Link
from inspector.diff.pairing.pairing import Pairing
from inspector.diff.pairing.trace import ReferenceTrace
from inspector.runtime.flow import Flow, Step


class Borders:
    """Both graphs, with the paired tensors as the places where a search upwards stops."""

    def __init__(self, trace: ReferenceTrace, candidate: Flow, links: Mapping[str, Link]) -> None:
        self._trace, self._candidate, self._links = trace, candidate, links
        self._by_leader: defaultdict[str, list[str]] = defaultdict(list)
        for name, link in links.items():
            self._by_leader[trace.leader(link.reference)].append(name)
        inputs = {tensor.name for tensor in candidate.model.graph.inputs}
        # The candidate's paired tensors, but for its inputs.
        self.ends = [name for name in links if name not in inputs]

    def pairs_of(self, reference: str) -> list[Link]:
        """The pairs of a tensor of the reference, and of those that repeat it."""
        return [self._links[name] for name in self._by_leader[self._trace.leader(reference)]]

    def candidate_steps(
        self, ends: Sequence[Link], *, live_only: bool = True
    ) -> tuple[list[Step], list[Link]]:
        """The steps, and the pairs that they read."""
        names, is_paired = [link.candidate for link in ends], self._links.__contains__
        steps, reads = self._candidate.ancestors(names, is_paired, live_only=live_only)
        return steps, [self._links[name] for name in reads]

    def reference_steps(
        self, ends: Sequence[Link], reads: Iterable[Link], whole: Sequence[Step] | None = None
    ) -> tuple[list[Step], list[str]]:
        """The live steps or, beside the candidate's `whole` side of a region, all steps."""
        leader = self._trace.leader
        starts = {leader(link.reference) for link in reads}
        names = [link.reference for link in ends if leader(link.reference) not in starts]
        # A fused node may give out a tensor that it also goes on with. That is no border.
        made = (self._links.get(name) for step in whole or () for name in step.outputs)
        inside = {leader(link.reference) for link in made if link is not None} - starts

        def is_border(name: str) -> bool:
            return leader(name) in self._by_leader and leader(name) not in inside

        return self._trace.flow.ancestors(names, is_border, live_only=whole is None)


def with_repeats_told_apart(trace: ReferenceTrace, candidate: Flow, pairing: Pairing) -> Pairing:
    """Where the reference computes one value several times, its readers tell which is meant."""
    links = dict(pairing.links)
    borders = Borders(trace, candidate, links)
    for end in map(links.__getitem__, reversed(borders.ends)):
        _, reads = borders.candidate_steps([end])
        for read in reads:
            is_settled = read.reference == read.candidate or read.candidate in pairing.given
            if is_settled or len(group := trace.group(read.reference)) == 1:
                continue
            steps, names = borders.reference_steps([end], reads)
            members = [name for name in (names if steps else [end.reference]) if name in group]
            if len(members) == 1:
                links[read.candidate] = replace(read, reference=members[0])
    return replace(pairing, links=links)
