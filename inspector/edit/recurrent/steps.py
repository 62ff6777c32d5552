"""Runs a cell over a sequence: directions, initial states, lengths and outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from inspector.edit.recurrent.activations import Activation, read_activations
from inspector.edit.recurrent.builder import StepBuilder
from inspector.edit.recurrent.cells import CELLS, Cell, Weights

_DIRECTIONS = {
    "forward": ("forward",),
    "reverse": ("reverse",),
    "bidirectional": ("forward", "reverse"),
}
_INPUTS = ("X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P")


@dataclass(frozen=True)
class Recurrence:
    """A recurrent node, with the sizes that unrolling needs."""

    op: str
    scope: str
    inputs: Sequence[str]
    outputs: Sequence[str]
    attributes: Mapping[str, Any]
    dtype: np.dtype[Any]
    steps: int
    batch: int | None
    hidden: int

    def __post_init__(self) -> None:
        self.activations()  # A malformed node is refused before anything is built.

    @property
    def time_axis(self) -> int:
        """Also the axis of the directions in a state."""
        return 1 if self.attributes.get("layout") else 0

    @property
    def directions(self) -> tuple[str, ...]:
        direction = self.attributes.get("direction", "forward")
        if direction not in _DIRECTIONS:
            raise ValueError(f"its direction {direction!r} is not in the ONNX specification")
        return _DIRECTIONS[direction]

    def input(self, role: str) -> str:
        position = _INPUTS.index(role)
        return self.inputs[position] if position < len(self.inputs) else ""

    def activations(self) -> list[list[Activation]]:
        """The functions of each direction."""
        defaults = CELLS[self.op].DEFAULT_ACTIVATIONS
        needed = len(defaults) * len(self.directions)
        functions = read_activations(
            self.attributes.get("activations") or defaults * len(self.directions),
            self.attributes.get("activation_alpha", ()),
            self.attributes.get("activation_beta", ()),
        )
        if len(functions) < needed:
            raise ValueError(f"it needs {needed} activations and names {len(functions)}")
        return [functions[i : i + len(defaults)] for i in range(0, needed, len(defaults))]


class Unroller:
    """Inserts, at `position`, plain nodes that compute the outputs of `node`."""

    def __init__(self, build: StepBuilder, position: int, node: Recurrence) -> None:
        build.start(position, node.scope, node.dtype)
        self.build = build
        self.node = node
        self.wants_sequence = bool(node.outputs and node.outputs[0])
        # For each step, which rows of the batch have not ended yet. Empty when all are full.
        self.running: list[str] = []
        if node.input("sequence_lens"):
            counts = build.as_counts(node.input("sequence_lens"))
            self.running = [build.exceeds(counts, step) for step in range(node.steps)]

    def write(self) -> None:
        build, node = self.build, self.node
        cell_type = CELLS[node.op]
        weights = [self._by_direction(role, 0) for role in ("W", "R", "B", "P")]
        initial = [self._initial(role) for role in ("initial_h", "initial_c")[: cell_type.STATES]]
        results = []
        for index, activations in enumerate(node.activations()):
            build.scope = f"{node.scope}/{node.directions[index]}"
            own = Weights(*(tensors[index] for tensors in weights))
            cell = cell_type(build, own, node.hidden, activations, node.attributes)
            results.append(self._run(cell, node.directions[index], [s[index] for s in initial]))
        build.scope = node.scope
        for position, name in enumerate(node.outputs[: 1 + cell_type.STATES]):
            if name:
                self._join(name, position, [result[position] for result in results])

    def _by_direction(self, role: str, axis: int) -> list[str]:
        count, tensor = len(self.node.directions), self.node.input(role)
        return self.build.unstack(tensor, count, axis) if tensor else [""] * count

    def _initial(self, role: str) -> list[str]:
        node = self.node
        if node.input(role):
            return self._by_direction(role, node.time_axis)
        if node.batch is None:
            zeros = self.build.zeros(node.hidden, node.input("X"), 1 - node.time_axis)
        else:
            zeros = self.build.number(np.zeros((node.batch, node.hidden)))
        return [zeros] * len(node.directions)

    def _run(self, cell: Cell, direction: str, states: list[str]) -> list[str]:
        """One direction's sequence of hidden states ("" if unwanted), then its last states."""
        build, node, scope = self.build, self.node, self.build.scope
        projected = build.unstack(cell.project(node.input("X")), node.steps, node.time_axis)
        sequence = [""] * node.steps
        for step in range(node.steps)[:: -1 if direction == "reverse" else 1]:
            build.scope = f"{scope}/step.{step}"
            fresh = cell.step(projected[step], states)
            states = [self._while_running(step, *pair) for pair in zip(fresh, states, strict=True)]
            if self.wants_sequence:
                shown = self._while_running(step, fresh[0])
                sequence[step] = build.make_unsqueeze(shown, [node.time_axis])
        build.scope = scope
        return [build.make_concat(sequence, node.time_axis) if sequence[0] else "", *states]

    def _while_running(self, step: int, value: str, afterwards: str = "") -> str:
        """`value` in the rows that have not ended, and `afterwards` or zero in the others."""
        if not self.running:
            return value
        return self.build.where(self.running[step], value, afterwards or self.build.number(0))

    def _join(self, name: str, position: int, parts: list[str]) -> None:
        """Stack the directions into one of the node's outputs."""
        axis = self.node.time_axis
        if position == 0:
            axis += 1
        else:
            # As in onnxruntime, an empty sequence ends in zeros, not in its initial state.
            parts = [self._while_running(0, part) for part in parts]
        stacked = [self.build.make_unsqueeze(part, [axis]) for part in parts]
        self.build.make_node("Concat", stacked, [name], axis=axis)
