"""The interface: which input and output of the candidate stands for which of the reference."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from inspector.analysis.layouts import permuted
from inspector.base.errors import InputError
from inspector.base.terms import option
from inspector.base.text import did_you_mean, listed
from inspector.diff.interface.layouts import input_layout, moved_on_one_end, output_layout
from inspector.diff.interface.partners import (
    against_order,
    end_pair,
    making_op,
    partners,
    reading_ops,
)
from inspector.diff.pairs import TensorPair
from inspector.graph.model import Model
from inspector.graph.signature import defaulted_inputs
from inspector.graph.tensor import Tensor
from inspector.graph.value_type import declared_type, numpy_dtype
from inspector.runtime.flow import Flow
from inspector.runtime.inputs.elements import converted
from inspector.runtime.inputs.entries import Sample
from inspector.runtime.inputs.generator import Generator
from inspector.runtime.inputs.needs import Needs
from inspector.runtime.inputs.roles import role_of
from inspector.runtime.inputs.sizes import named_dims


@dataclass(frozen=True)
class Interface:
    """The pairs between the two sides' inputs, and between their outputs."""

    candidate_name: str
    inputs: tuple[TensorPair, ...] = ()
    outputs: tuple[TensorPair, ...] = ()
    # The outputs that only the reference has, and those that only the candidate has.
    lost: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    # The reference's inputs that the candidate has no use for.
    unused: tuple[str, ...] = ()
    # Inputs that follow from the tokens and the cache: the reference's alone, and the candidate's.
    counted: tuple[str, ...] = ()
    told: tuple[str, ...] = ()
    # Guesses that would hide a fault if they were wrong: partners against their order, and
    # channels that are moved on one end of the model only.
    crossing: tuple[TensorPair, ...] = ()
    moved: tuple[TensorPair, ...] = ()
    # The candidate's inputs that nothing of the reference stands for.
    unfed: tuple[str, ...] = ()
    # Inputs with a default on either side, and whether the candidate takes a value for each.
    defaulted: Mapping[str, bool] = field(default_factory=dict)
    # Adds what the reference works out for itself, and the candidate must be told.
    implied: Generator | None = None

    @property
    def dims(self) -> dict[str, int]:
        """Dimensions that are free in the reference, and that the candidate fixes."""
        fixed: dict[str, int] = {}
        for pair in self.inputs:
            reference, candidate = pair.reference_type.shape, pair.candidate_type.shape
            if reference is not None and candidate is not None and len(reference) == len(candidate):
                named = named_dims(pair.reference, pair.reference_type)
                for dim, size in zip(named, permuted(candidate, pair.relation.axes), strict=True):
                    if isinstance(dim, str) and isinstance(size, int):
                        fixed[dim] = size
        return fixed

    def for_candidate(self, sample: Sample) -> Sample:
        for name in self.unfed:
            if name not in self.defaulted:
                raise InputError(
                    f"{self.candidate_name}: no input of the reference stands for its input "
                    f"{name!r}. Name one with {option('mapping', {'REFERENCE': name})}."
                )
            if name not in sample.feeds:
                raise InputError(
                    f"{self.candidate_name}: has no default for {name!r}, though the reference "
                    f"has. Give its value with {option('inputs')}."
                )
        feeds = {k.candidate: self._converted(k, sample.feeds[k.reference]) for k in self.inputs}
        for name in self.defaulted.keys() & sample.feeds.keys():
            if not self.defaulted[name]:
                raise InputError(
                    f"{self.candidate_name}: has no input {name!r}, so only the reference would "
                    f"get its value. Leave it out of {option('inputs')}."
                )
            feeds[name] = sample.feeds[name]
        if self.implied is not None:
            feeds = self.implied.complete(feeds)
        return replace(sample, feeds=feeds)

    def given_pairs(
        self, mapping: Mapping[str, str], reference: Flow, candidate: Flow
    ) -> list[TensorPair]:
        """These pairs, and those between inner tensors that the user gave."""
        pairs = [*self.outputs, *self.inputs]
        settled = {(pair.reference, pair.candidate) for pair in pairs}
        for names in mapping.items():
            if names in settled:
                continue
            for flow, name in zip((reference, candidate), names, strict=True):
                if name not in flow.level:
                    raise InputError(
                        f"{option('mapping', dict([names]))}: {name!r} is not computed from the "
                        f"inputs in the main graph of {flow.model.name}. Name a tensor that is."
                    )
            pairs.insert(0, TensorPair(*names, "map"))
        return pairs

    def _converted(self, pair: TensorPair, value: Any) -> Any:
        wanted = pair.candidate_type
        value, dtype = pair.relation.to_candidate(value), numpy_dtype(wanted.dtype)
        if not isinstance(value, np.ndarray) or dtype is None:
            return value
        if value.size == 1 and wanted.shape in ((), (1,)) and value.shape != wanted.shape:
            value = value.reshape((1,) * len(wanted.shape or ()))
        try:
            return value if value.dtype == dtype else converted(value, dtype)
        except ValueError as error:
            raise InputError(
                f"{self.candidate_name}: the value for its input {pair.candidate!r} {error}. "
                f"Give {option('inputs')} that suit both models."
            ) from error


def match_interfaces(
    reference: Model, candidate: Model, mapping: Mapping[str, str] | None = None
) -> Interface:
    """The interface of two models. Entries of `mapping` for inner tensors are passed over."""
    mapping = mapping or {}
    _check_mapping(mapping, reference.graph.inputs, candidate)

    def role(tensor: Tensor) -> Hashable:
        model = reference if tensor.graph is reference.graph else candidate
        return role_of(model, tensor, declared_type(tensor))

    inputs = [
        end_pair(tensor, partner, how, input_layout(tensor, partner))
        for tensor, partner, how in partners(
            reference.graph.inputs, candidate.graph.inputs, mapping, role, reading_ops
        )
    ]
    # On its own, a last Transpose that only the candidate has may be the very fault.
    relaid = any(pair.relation.axes for pair in inputs)
    outputs = [
        end_pair(tensor, partner, how, output_layout(tensor, partner) if relaid else None)
        for tensor, partner, how in partners(
            reference.graph.outputs, candidate.graph.outputs, mapping, making_op
        )
    ]
    optional = defaulted_inputs(candidate)
    unused = unpaired(reference.graph.inputs, {pair.reference for pair in inputs})
    unfed = unpaired(candidate.graph.inputs, {pair.candidate for pair in inputs})
    defaulted = {name: name in optional or name in unfed for name in defaulted_inputs(reference)}
    defaulted |= {name: True for name in unused if name in optional}
    counted, told = _implied(reference, unused), _implied(candidate, unfed)
    return Interface(
        candidate.name,
        tuple(inputs),
        tuple(outputs),
        lost=unpaired(reference.graph.outputs, {pair.reference for pair in outputs}),
        added=unpaired(candidate.graph.outputs, {pair.candidate for pair in outputs}),
        unused=tuple(name for name in unused if name not in (*counted, *defaulted)),
        counted=tuple(counted),
        told=tuple(told),
        crossing=(
            *against_order(inputs, candidate.graph.inputs),
            *against_order(outputs, candidate.graph.outputs),
        ),
        moved=tuple(k for k in moved_on_one_end(inputs, outputs) if k.paired_by != "map"),
        unfed=tuple(name for name in unfed if name not in told),
        defaulted=defaulted,
        implied=Generator(Needs(candidate), {}, 0) if told else None,
    )


def check_names(mapping: Mapping[str, str], reference: Model, candidate: Model) -> None:
    """A wrong name is refused before anything runs."""
    for name, partner in mapping.items():
        reference.tensor(name)
        candidate.tensor(partner)


def _implied(model: Model, names: Sequence[str]) -> list[str]:
    """The inputs that follow from the tokens and the cache: positions, and a branch's flag."""
    roles = Needs(model).roles if names else {}
    kinds = {role.kind for role in roles.values()}
    following = ("positions", "condition") if "cache" in kinds else ("positions",)
    return [name for name in names if "indices" in kinds and roles[name].kind in following]


def _check_mapping(mapping: Mapping[str, str], inputs: Sequence[Tensor], candidate: Model) -> None:
    names = [tensor.name for tensor in candidate.graph.inputs]
    for name in (tensor.name for tensor in inputs):
        if name in mapping and mapping[name] not in names:
            advice = did_you_mean(mapping[name], names, f"It takes {listed(names)}.")
            raise InputError(
                f"{option('mapping', {name: mapping[name]})}: {candidate.name} has no such input. "
                f"{advice}"
            )


def unpaired(tensors: Sequence[Tensor], paired: set[str]) -> tuple[str, ...]:
    return tuple(tensor.name for tensor in tensors if tensor.name not in paired)
