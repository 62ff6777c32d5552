"""A converted model that an outside program runs: a side that gives only outputs."""

import os
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, Literal

from inspector.analysis.layouts import channels_first
from inspector.base.errors import InputError
from inspector.base.files import PathLike
from inspector.base.progress import Progress
from inspector.diff.interface.interface import Interface
from inspector.diff.options import CompareOptions
from inspector.diff.pairs import SAME, Relation, TensorPair
from inspector.diff.sides.onnx_model import ModelSide
from inspector.diff.sides.side import Side
from inspector.graph.model import Model
from inspector.runtime.decoding import Run
from inspector.runtime.inputs.entries import Sample, Values
from inspector.runtime.outside import exchange
from inspector.runtime.outside.driver import Driver

Layout = Literal["nhwc", "same"]
RELATIONS = {"nhwc": Relation(channels_first(4)), "same": SAME}


class DriverSide(Side):
    """A converted model and its driver.

    Its inputs and outputs are in the order of `source`'s. An output is named for its file.
    """

    def __init__(
        self, source: Model, converted: PathLike, driver: PathLike, layout: Layout, timeout: float
    ) -> None:
        if layout not in RELATIONS:
            raise InputError(f"{layout!r} is no layout. Give 'nhwc' or 'same'.")
        self.name = os.fspath(converted)
        self._source_name = source.name
        self._driver = Driver(driver, converted, timeout)
        relation = RELATIONS[layout]
        prefix = exchange.output_prefix(converted)
        self._interface = Interface(
            self.name,
            tuple(TensorPair(t.name, t.name, "position", relation) for t in source.graph.inputs),
            tuple(
                TensorPair(tensor.name, f"{prefix}{index}", "position", relation)
                for index, tensor in enumerate(source.graph.outputs)
            ),
        )

    def interface(
        self, reference: ModelSide, options: CompareOptions, progress: Progress
    ) -> Interface:
        return self._interface

    def loaded(self, progress: Progress) -> AbstractContextManager[Run]:
        return nullcontext(partial(self._outputs, progress=progress))

    def _outputs(self, sample: Sample, progress: Progress) -> Values:
        pairs = self._interface.outputs
        inputs = self._arrays(sample.feeds, self._interface.inputs)
        got = self._driver.run(inputs, self._arrays(sample.expected or {}, pairs), progress)
        return {pair.candidate: value for pair, value in zip(pairs, got, strict=True)}

    def _arrays(self, values: Values, pairs: Iterable[TensorPair]) -> list[Any]:
        names = [pair.reference for pair in pairs]
        for name in names:
            exchange.require_plain_array(values.get(name), f"{self._source_name}: {name!r}")
        return [values[name] for name in names]
