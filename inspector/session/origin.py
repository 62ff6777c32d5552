"""A side that has no graph until it has been compared: a module, saved tensors or an export."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from onnx import GraphProto, helper

from inspector.base.exports import export_in
from inspector.graph.loader import load
from inspector.graph.model import Model
from inspector.runtime.graphless import is_module
from inspector.runtime.inputs import InputOptions


@dataclass(frozen=True, eq=False)
class UntracedReference:
    source: Any
    # Arguments of `forward`, which only the comparison can take.
    example: Any = None

    @classmethod
    def of(cls, source: Any, inputs: InputOptions) -> tuple["UntracedReference", InputOptions]:
        """With the inputs that are left for the candidate's own pages."""
        if not is_module(source) or isinstance(inputs.source, str | os.PathLike):
            return cls(source), inputs
        return cls(source, inputs.source), replace(inputs, source=None)

    @cached_property
    def is_export(self) -> bool:
        return export_in(self.source) is not None

    def inputs(self, chosen: InputOptions) -> InputOptions:
        return replace(chosen, source=self.example) if chosen.source is None else chosen

    def blank(self) -> Model:
        """What is shown until then."""
        model = load(helper.make_model(GraphProto(name="blank")))
        is_file = isinstance(self.source, str | os.PathLike)
        model.name = os.fspath(self.source) if is_file else type(self.source).__name__
        return model
