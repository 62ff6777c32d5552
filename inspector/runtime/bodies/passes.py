"""What a Loop or a Scan does around its body, as plain nodes."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from inspector.graph.names import STEP
from inspector.runtime.bodies.builder import Builder, resolved
from inspector.runtime.bodies.flat import Place

_AXES_AS_INPUT = 13
_IDENTITY_OF_SEQUENCES = 14


class Passes:
    """The passes of one node, in order. Each is laid out, or runs in a node with its neighbours."""

    # How many of the body's inputs and outputs come before the carried values.
    _leading_inputs = _leading_outputs = 0

    def __init__(self, builder: Builder, node: NodeProto, place: Place, opset: int) -> None:
        self._builder, self._node, self._place, self._opset = builder, node, place, opset
        self._attributes = {
            attribute.name: helper.get_attribute_value(attribute)
            for attribute in resolved(node.attribute, place.scope.attributes)
        }
        self.body = self._attributes["body"]
        names = place.scope.names
        self._inputs = [names.get(name, name) for name in node.input]
        outputs = [names.get(name, name) for name in node.output]
        self._outputs = outputs + [""] * (
            len(self.body.output) - self._leading_outputs - len(outputs)
        )
        carried = slice(self._leading_inputs, len(node.input) - self._scanned_count)
        self._carried = self._inputs[carried]
        self._pieces: list[list[str]] = [[] for _ in self._outputs[len(self._carried) :]]

    def question(self) -> tuple[str, int]:
        """Adds the whole node. The number of passes is this element of this tensor."""
        raise NotImplementedError

    def arguments(self, number: int, count: int) -> list[str]:
        """What the body's inputs stand for in a pass."""
        raise NotImplementedError

    def add_starts(self) -> dict[str, int]:
        """Hand the carried values to the first pass by a node each. Returns `Choice.starts`."""
        starts = {}
        for index, name in enumerate(self._carried):
            slot = self._leading_inputs + index
            value = self.body.input[slot]
            if value.type.HasField("tensor_type") or self._opset >= _IDENTITY_OF_SEQUENCES:
                key = self._key(value, "0")
                self._carried[index] = self._builder.add_glue("Identity", [name], self._place, key)
                starts[key] = slot
        return starts

    @property
    def final_names(self) -> list[str]:
        """The names for the body's outputs in the last pass."""
        return [""] * self._leading_outputs + self._outputs[: len(self._carried)]

    def varying(self, number: int, arguments: Sequence[str]) -> frozenset[str]:
        """The names that are for this pass alone."""
        return frozenset(arguments).difference(self._carried if number else ())

    def take(self, number: int, results: Sequence[str]) -> None:
        """The body's outputs in a pass."""
        values = results[self._leading_outputs :]
        self._carried, slices = list(values[: len(self._carried)]), values[len(self._carried) :]
        for index, name in enumerate(slices):
            axes = [self._setting("scan_output_axes", index)]
            piece = self._key(self.body.output[index - len(slices)], f"{number}{STEP}stacked")
            if self._opset < _AXES_AS_INPUT:
                self._builder.add_glue("Unsqueeze", [name], self._place, piece, axes=axes)
            else:
                self._builder.add_glue("Unsqueeze", [name, self._value(axes)], self._place, piece)
            self._pieces[index].append(piece)

    def run_together(self, passes: range, count: int) -> None:
        """Add these passes as one node."""
        inputs = self._inputs_for(passes, count)
        node = self._builder.add_copy(self._node, self._place, STEP + _span(passes))
        node.input[:] = inputs
        final = self._outputs[: len(self._carried)] if passes.stop == count else []
        node.output[:] = [
            name or self._key(value, _span(passes))
            for name, value in zip_longest(final, self.body.output[self._leading_outputs :])
        ]
        self._carried = list(node.output[: len(self._carried)])
        for pieces, name in zip(self._pieces, node.output[len(self._carried) :], strict=True):
            pieces.append(name)
        self._start_at(node, passes.start)

    def finish(self) -> None:
        for index, name in enumerate(self._outputs[len(self._carried) :]):
            pieces = self._pieces[index][
                :: -1 if self._setting("scan_output_directions", index) else 1
            ]
            if name:
                axis = self._setting("scan_output_axes", index)
                self._builder.add_glue("Concat", pieces, self._place, name, axis=axis)

    @property
    def _scanned_count(self) -> int:
        return int(self._attributes.get("num_scan_inputs", 0))

    def _inputs_for(self, passes: range, count: int) -> list[str]:
        raise NotImplementedError

    def _start_at(self, node: NodeProto, number: int) -> None:
        """Make a loop's count start at this pass.

        Only a Loop's body can tell which pass it is in.
        """

    def _setting(self, name: str, index: int) -> int:
        return int(self._attributes[name][index]) if name in self._attributes else 0

    def _key(self, value: ValueInfoProto, step: str) -> str:
        """The key for what is made of, or for, an input or an output of the body."""
        steps = f"{self._place.scope.steps}{STEP}{step}"
        return self._builder.tensor_key(value.name, f"{self._place.id}/body", steps)

    def _length_of(self, name: str, axis: int) -> tuple[str, int]:
        shape = self._builder.fresh(f"{self._place.key}{STEP}shape")
        return self._builder.add_glue("Shape", [name], self._place, shape), axis

    def _value(self, value: Any, dtype: type = np.int64) -> str:
        stored = self._builder.graph.initializer
        name = self._builder.fresh(f"{self._place.key}{STEP}value.{len(stored)}")
        stored.append(numpy_helper.from_array(np.array(value, dtype), name))
        return name


class LoopPasses(Passes):
    _leading_inputs, _leading_outputs = 2, 1
    _condition = ""

    def question(self) -> tuple[str, int]:
        node = self._builder.add_copy(self._node, self._place, f"{STEP}counted")
        body = next(attribute.g for attribute in node.attribute if attribute.name == "body")
        number, numbers = (self._builder.fresh(f"{node.name}{STEP}{end}") for end in ("one", "all"))
        body.node.append(helper.make_node("Identity", [body.input[0].name], [number]))
        body.output.append(helper.make_tensor_value_info(number, TensorProto.INT64, None))
        node.output[:] = [*self._outputs, numbers]
        return self._length_of(numbers, 0)

    def arguments(self, number: int, count: int) -> list[str]:
        counter, condition = self.body.input[:2]
        going = self._condition or self._value(_as_declared(True, condition), bool)
        return [self._value(_as_declared(number, counter)), going, *self._carried]

    def take(self, number: int, results: Sequence[str]) -> None:
        self._condition = results[0]
        super().take(number, results)

    def _inputs_for(self, passes: range, count: int) -> list[str]:
        limit, condition = self._inputs[:2]
        if passes.stop < count:
            limit = self._value(len(passes))
        elif limit:
            # The node's own limit and condition still end it, so a fault in them stays in sight.
            left = self._key(self.body.input[0], f"{passes.start}{STEP}left")
            done = self._value(passes.start)
            limit = self._builder.add_glue("Sub", [limit, done], self._place, left)
        condition, self._condition = self._condition or condition, ""
        return [limit, condition, *self._carried]

    def _start_at(self, node: NodeProto, number: int) -> None:
        body = next(attribute.g for attribute in node.attribute if attribute.name == "body")
        counter = body.input[0].name
        body.input[0].name = f"{counter}{STEP}from 0"
        body.node.insert(
            0, helper.make_node("Add", [body.input[0].name, self._value(number)], [counter])
        )


class ScanPasses(Passes):
    def question(self) -> tuple[str, int]:
        self._builder.add_copy(self._node, self._place)
        first = self._inputs[len(self._carried)]
        return self._length_of(first, self._setting("scan_input_axes", 0))

    def arguments(self, number: int, count: int) -> list[str]:
        return self._gathered(str(number), number, count - 1 - number)

    def _inputs_for(self, passes: range, count: int) -> list[str]:
        backward = range(count - passes.stop, count - passes.start)
        return self._gathered(_span(passes), passes, backward)

    def _gathered(self, step: str, forward: int | range, backward: int | range) -> list[str]:
        slices = []
        for index, name in enumerate(self._inputs[len(self._carried) :]):
            at = self._value(backward if self._setting("scan_input_directions", index) else forward)
            axis = self._setting("scan_input_axes", index)
            key = self._key(self.body.input[len(self._carried) + index], step)
            slices.append(self._builder.add_glue("Gather", [name, at], self._place, key, axis=axis))
        return [*self._carried, *slices]


def _span(passes: range) -> str:
    return f"{passes[0]}-{passes[-1]}"


def _as_declared(value: int, declared: ValueInfoProto) -> int | list[int]:
    """A value in its declared shape.

    Some exporters give the counter and the condition the shape [1].
    """
    return [value] if declared.type.tensor_type.shape.dim else value
