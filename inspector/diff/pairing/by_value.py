"""Pairing for tensors that come with no nodes: by name, module or value, or as the user says."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Any

from inspector.analysis.layouts import channel_moves, permuted
from inspector.analysis.modules import path_key
from inspector.analysis.source_lines import module_path
from inspector.diff.pairing.pairing import Pairing
from inspector.diff.pairing.previews import Form, form_of, is_distinctive
from inspector.diff.pairing.proposals import Proposal, Unpaired
from inspector.diff.pairing.thresholds import CLOSE, LEAD
from inspector.diff.pairing.trace import ReferenceTrace
from inspector.diff.pairs import SAME, TensorPair
from inspector.runtime.flow import Flow
from inspector.runtime.held import Held


def pair_by_value(
    trace: ReferenceTrace, held: Mapping[str, Held], mapping: Mapping[str, str]
) -> Pairing:
    """The pairing of saved tensors.

    With no candidate to feed, the reference is fed the candidate's values to get `created`.
    """
    tensors = {key: Unpaired(trace, value, turned=True) for key, value in held.items()}
    pairs = _Partners(trace, tensors, mapping).pairs
    errors = {}
    evaluation = trace.evaluation.restarted()
    for step in trace.flow.varying_steps:
        evaluation.advance(step, look=False)
        for name in step.outputs:
            if (pair := pairs.get(name)) is None or (made := evaluation.made(name)) is None:
                continue
            got = pair.relation.held_to_reference(held[pair.candidate])
            errors[pair.candidate] = made.error_of(got)
            if got.preview().shape == made.preview().shape:
                evaluation.replace(name, partial(got.converted, made.type))
    by_key = {pair.candidate: pair for pair in pairs.values()}
    return Pairing(by_key, errors, given={*mapping.values()})


def with_batch_axes(trace: ReferenceTrace, values: Mapping[str, Any]) -> dict[str, Any]:
    """The values, with a first axis of 1 for those that were saved without it."""
    shapes = {shape for shape, _ in trace.forms}

    def fits(key: str, shape: tuple[int, ...]) -> bool:
        known = {trace.preview(key).shape} if trace.is_pairable(key) else shapes
        return any(permuted(shape, axes) in known for axes in (None, *channel_moves(len(shape))))

    return {
        key: value[None] if fits(key, (1, *value.shape)) and not fits(key, value.shape) else value
        for key, value in values.items()
    }


class _Partners:
    """The search for partners.

    `pairs` are by the graph's name. Each rule sees only what the surer ones have left.
    """

    def __init__(
        self, trace: ReferenceTrace, tensors: Mapping[str, Unpaired], mapping: Mapping[str, str]
    ) -> None:
        self._trace, self._tensors = trace, tensors
        self._results = _module_results(trace.flow)
        pool: defaultdict[Form, list[str]] = defaultdict(list)
        for name in filter(trace.is_pairable, trace.flow.maker):
            pool[form_of(trace.preview(name))].append(name)
        self._left = {
            key: sorted(tensor.proposals(pool), key=lambda p: (not p.exact, p.exact or p.distance))
            for key, tensor in tensors.items()
        }
        self.pairs: dict[str, TensorPair] = {}
        for name, key in mapping.items():
            self._pair(name, key, "map")
        # Of a module and its last child, which give one tensor, the child has it.
        for rule in (self._by_name, self._by_equal_values, self._by_module, self._by_near_values):
            for key in sorted(tensors, key=lambda key: -key.count(".")):
                rule(key)
        for name in trace.flow.outputs:
            fitting = [k for k, left in self._left.items() if name in (p.reference for p in left)]
            if len(fitting) == 1:
                self._pair(name, fitting[0], "type")

    def _by_name(self, key: str) -> None:
        """A name gives way to another tensor that has exactly these values."""
        equal = self._equal(key) if is_distinctive(self._tensors[key].preview) else []
        fits = any(proposal.reference == key for proposal in self._free(key))
        if key in self._trace.flow.outputs or (fits and (key in equal or not equal)):
            self._pair(key, key, "name")

    def _by_equal_values(self, key: str) -> None:
        equal = self._equal(key)
        if own := [name for name in _results_of(key, self._results) if name in equal]:
            self._pair(own[0], key, "module")
        elif equal and is_distinctive(self._tensors[key].preview):
            self._pair(_clear_winner(self._trace, self._free(key)) or equal[0], key, "value")

    def _by_module(self, key: str) -> None:
        """A module that was folded into this one has no node, and its key may fit better."""
        alike = {proposal.reference for proposal in self._left.get(key, ())}
        for name in [name for name in _results_of(key, self._results) if name in alike][:1]:
            keys = [key, *(k for k in self._left if not _results_of(k, self._results))]
            gaps = {k: p.distance for k in keys for p in self._free(k)[::-1] if p.reference == name}
            self._pair(name, min(gaps, key=gaps.__getitem__, default=key), "module")

    def _by_near_values(self, key: str) -> None:
        """Pair a key with the clearly nearest tensor.

        Not among keys that are modules: those that are left repeat a neighbour's values.
        """
        by_module = any(pair.paired_by == "module" for pair in self.pairs.values())
        best = None if by_module else _clear_winner(self._trace, self._free(key))
        if best and is_distinctive(self._tensors[key].preview):
            self._pair(best, key, "value")

    def _pair(self, name: str, key: str, how: str) -> None:
        if name not in self.pairs and key in self._left and name in self._trace.flow.maker:
            relation = next((p.relation for p in self._left.pop(key) if p.reference == name), SAME)
            self.pairs[name] = TensorPair(name, key, how, relation)

    def _free(self, key: str) -> list[Proposal]:
        return [p for p in self._left.get(key, ()) if p.reference not in self.pairs]

    def _equal(self, key: str) -> list[str]:
        return [proposal.reference for proposal in self._free(key) if proposal.exact]


def _module_results(flow: Flow) -> dict[str, list[str]]:
    """The tensors that leave each module that the graph names, the last first."""
    modules = {step: module_path(step.node) for step in flow.steps}
    results = defaultdict(list)
    for name, step in reversed(flow.maker.items()):
        path = modules[step]
        outside = [f"{modules[reader]}." for reader in flow.readers.get(name, ())]
        while path and (name in flow.outputs or any(not o.startswith(f"{path}.") for o in outside)):
            results[path].append(name)
            path = path.rpartition(".")[0]
    return dict(results)


def _results_of(key: str, results: Mapping[str, list[str]]) -> list[str]:
    """The results of the module that a key names.

    The export may have been made of a wrapper, which adds to the start of each path.
    """
    wanted = path_key(key)
    paths = [wanted] if wanted in results else [p for p in results if p.endswith(f".{wanted}")]
    return results[paths[0]] if len(paths) == 1 else []


def _clear_winner(trace: ReferenceTrace, proposals: list[Proposal]) -> str | None:
    if not proposals or proposals[0].distance >= CLOSE:
        return None
    best = proposals[0]
    rivals = [p for p in proposals if p.distance <= LEAD * best.distance or p.exact]
    outputs = [p.reference for p in rivals if p.reference in trace.flow.outputs]
    if best.exact or all(p.distance == best.distance for p in rivals):
        return outputs[0] if outputs else best.reference
    return None
