"""Tensors that another framework computed: a side that has values, but no nodes."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np

from inspector.base.errors import InputError
from inspector.base.files import expanded
from inspector.base.progress import Progress
from inspector.base.terms import option
from inspector.base.text import did_you_mean
from inspector.diff.interface.interface import Interface
from inspector.diff.options import CompareOptions
from inspector.diff.pairing.thresholds import ROUNDING
from inspector.diff.pairs import Relation, TensorPair
from inspector.diff.sides.onnx_model import ModelSide
from inspector.diff.sides.side import Side, ValuePairs, paired_values
from inspector.diff.statement import Statement
from inspector.helpers.arrays import as_array
from inspector.runtime.decoding import Run
from inspector.runtime.inputs import Inputs, prepare_inputs
from inspector.runtime.inputs.data.dataset import Dataset
from inspector.runtime.inputs.entries import Sample, Values, Workload
from inspector.runtime.inputs.formats import read_npz

_PARAMETERS = ("weight", "bias", "running_mean", "running_var", "num_batches_tracked")
_ONLY_WEIGHTS = (
    "has only weights, and not the code that uses them. "
    "Give the module itself as the reference, after load_state_dict()."
)


class SavedSide(Side):
    """Saved tensors as the candidate.

    Only values tell which tensor is an output, so `interface` pairs them all.
    """

    own_inputs: Inputs

    def __init__(self, source: Any) -> None:
        self.name = "the saved tensors"
        self.path = None if isinstance(source, Mapping) else source
        if not isinstance(source, Mapping):
            path = expanded(source)
            try:
                self.name, source = path.name, read_npz(path)
            except OSError as error:
                cause = f"cannot be read: {error.strerror}"
                raise InputError(f"{path}: {cause}. Check the path.") from error
        elif any(hasattr(part, "_metadata") for part in (source, *source.values())):
            # What `state_dict()` returns has it.
            raise InputError(f"A state_dict {_ONLY_WEIGHTS}")
        self._tensors: Values = {key: as_array(value) for key, value in source.items()}

    def loaded(self, progress: Progress) -> AbstractContextManager[Run]:
        return nullcontext(lambda _: self._tensors)

    def inner_values(self, sample: Sample, progress: Progress) -> Values:
        return self._tensors

    def workload(self, inputs: Inputs) -> Workload:
        return (inputs.first,)

    def value_pairs(self, *_: object) -> ValuePairs:
        return self._pairs

    def interface(
        self, reference: ModelSide, options: CompareOptions, progress: Progress
    ) -> Interface:
        self._check_mapping(reference, options.mapping)
        inputs = self.own_inputs = self._take_inputs(reference, options)
        self._pairs = paired_values(reference, inputs.first, self._tensors, options, progress)
        _, pairs, self._tensors = self._pairs
        named = [key for key in self._tensors if str(key).endswith(_PARAMETERS)]
        if not pairs and 2 * len(named) > len(self._tensors):
            raise InputError(f"{self.name}: seems to be a state_dict, which {_ONLY_WEIGHTS}")
        if not pairs:
            raise InputError(
                f"{self.name}: none of its tensors has the name or the values of one of "
                f"{reference.name}. Check {option('inputs')}, or use {option('mapping')}."
            )
        by_candidate = {
            p.reference: TensorPair(p.reference, p.candidate, p.paired_by, Relation(p.axes))
            for p in pairs
        }
        outputs = reference.flow.outputs
        lost = tuple(name for name in outputs if name not in by_candidate)
        paired = {pair.candidate: self._tensors[pair.candidate] for pair in pairs}
        # A module often returns the very tensor that its last child did.
        unpaired = [
            key
            for key, value in self._tensors.items()
            if key not in paired and not any(_repeats(value, other) for other in paired.values())
        ]
        if unpaired:
            self.warnings = (Statement("unpaired", names=unpaired),)
        # `run -o` generates the same inputs, and a tensor that agrees then bears them out.
        agreeing = [
            pair.reference
            for pair in pairs
            if pair.error <= ROUNDING and _is_varied(self._tensors[pair.candidate])
        ]
        if not (inputs.made_up and _reads_drawn_input(reference, agreeing, inputs)):
            self.guessed_inputs = inputs.generated
        found = tuple(by_candidate[name] for name in outputs if name in by_candidate)
        return Interface(self.name, outputs=found, lost=lost)

    def _check_mapping(self, reference: ModelSide, mapping: Mapping[str, str]) -> None:
        inputs = {tensor.name for tensor in reference.model.graph.inputs}
        for name, key in mapping.items():
            reference.model.tensor(name)
            if key not in self._tensors and name not in inputs:
                advice = did_you_mean(key, self._tensors, "Check the name.")
                given = option("mapping", {name: key})
                raise InputError(f"{given}: {self.name} has no such tensor. {advice}")

    def _take_inputs(self, reference: ModelSide, options: CompareOptions) -> Inputs:
        """The inputs to run on.

        The file may hold the inputs too. They are then no tensors to compare.
        """
        keys = {t.name: options.mapping.get(t.name, t.name) for t in reference.model.graph.inputs}
        held = {name: self._tensors[k] for name, k in keys.items() if k in self._tensors}
        self._tensors = {k: value for k, value in self._tensors.items() if k not in keys.values()}
        data = Dataset.of(options.inputs.source)
        if held and data.inputs is None and not data.texts:
            data = data._replace(inputs=held)
        inputs = prepare_inputs(reference.model, replace(options.inputs, source=data))
        if not inputs.made_up and any(sample.index for sample in inputs):
            raise InputError(
                f"{self.name}: holds one run, but there are several samples. Give its inputs."
            )
        return inputs


def _is_varied(value: Any) -> bool:
    """A mask or a position is alike for many inputs."""
    return bool(value.dtype.kind == "f" and np.unique(value).size > 2)


def _reads_drawn_input(reference: ModelSide, names: list[str], inputs: Inputs) -> bool:
    """Generated positions are those of any run, and so is their embedding."""
    again, feeds = inputs.generator().complete({}, 1), inputs.first.feeds
    drawn = {name for name in again if not np.array_equal(again[name], feeds.get(name, ()))}
    return bool(reference.flow.ancestors(names, drawn.__contains__, live_only=True)[1])


def _repeats(value: Any, other: Any) -> bool:
    is_alike = value.shape == other.shape and np.array_equal(value.flat[:8], other.flat[:8])
    return value is other or bool(is_alike and np.array_equal(value, other))
