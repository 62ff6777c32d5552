"""One step of each recurrent operator, as the ONNX specification writes it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from inspector.edit.recurrent.activations import Activation
from inspector.edit.recurrent.builder import StepBuilder


@dataclass(frozen=True)
class Weights:
    """The tensors of one direction. An omitted one is ""."""

    input: str
    recurrent: str
    bias: str
    peepholes: str


class Cell(ABC):
    """One direction of a node. Building it adds the nodes that all its steps share."""

    GATES: ClassVar[int]
    STATES: ClassVar[int] = 1
    DEFAULT_ACTIVATIONS: ClassVar[tuple[str, ...]]

    def __init__(
        self,
        build: StepBuilder,
        weights: Weights,
        hidden: int,
        activations: Sequence[Activation],
        attributes: Mapping[str, Any],
    ) -> None:
        self.build = build
        self.weights = weights
        self.hidden = hidden
        self.activations = activations
        self.attributes = attributes
        self.prepare()

    def prepare(self) -> None:
        self.bias = self.weights.bias and self.build.make_add(*self.both_biases())

    def project(self, sequence: str) -> str:
        """What the inputs and biases add to the gates: one product for the whole sequence."""
        transposed = self.build.op("Transpose", self.weights.input, perm=[1, 0])
        product = self.build.op("MatMul", sequence, transposed)
        return self.build.make_add(product, self.bias) if self.bias else product

    @abstractmethod
    def step(self, projected: str, states: Sequence[str]) -> list[str]:
        """The next states, the hidden one first."""

    def both_biases(self) -> list[str]:
        return self.build.make_split(self.weights.bias, [self.GATES * self.hidden] * 2, 0)

    def recur(self, state: str, weight: str, added: str) -> str:
        return self.build.make_gemm(state, weight, added, trans_b=True)

    def gate(self, activation: int, x: str) -> str:
        limit = self.attributes.get("clip")
        if limit is not None:
            x = self.build.make_clip(x, -limit, limit)
        return self.activations[activation].apply(self.build, x)

    def complement(self, gate: str) -> str:
        return self.build.subtract(self.build.number(1), gate)


class RnnCell(Cell):
    GATES = 1
    DEFAULT_ACTIVATIONS = ("Tanh",)

    def step(self, projected: str, states: Sequence[str]) -> list[str]:
        return [self.gate(0, self.recur(states[0], self.weights.recurrent, projected))]


class LstmCell(Cell):
    GATES = 4
    STATES = 2
    DEFAULT_ACTIVATIONS = ("Sigmoid", "Tanh", "Tanh")

    def prepare(self) -> None:
        super().prepare()
        self.peepholes: dict[str, str] = {}
        if self.weights.peepholes:
            parts = self.build.make_split(self.weights.peepholes, [self.hidden] * 3, 0)
            self.peepholes = dict(zip("iof", parts, strict=True))

    def step(self, projected: str, states: Sequence[str]) -> list[str]:
        build = self.build
        hidden, cell = states
        summed = self.recur(hidden, self.weights.recurrent, projected)
        gates = dict(zip("iofc", build.make_split(summed, [self.hidden] * 4, 1), strict=True))

        def peeping_gate(key: str, state: str) -> str:
            x = gates[key]
            if self.peepholes:
                x = build.make_add(x, build.make_mul(state, self.peepholes[key]))
            return self.gate(0, x)

        admit = peeping_gate("i", cell)
        coupled = self.attributes.get("input_forget")
        keep = self.complement(admit) if coupled else peeping_gate("f", cell)
        candidate = self.gate(1, gates["c"])
        cell = build.make_add(build.make_mul(keep, cell), build.make_mul(admit, candidate))
        # The cell state is not a gate, so it is not clipped.
        squashed = self.activations[2].apply(build, cell)
        return [build.make_mul(peeping_gate("o", cell), squashed), cell]


class GruCell(Cell):
    GATES = 3
    DEFAULT_ACTIVATIONS = ("Sigmoid", "Tanh")

    def prepare(self) -> None:
        build = self.build
        # The update and reset gates go together; the candidate needs the reset gate first.
        self.widths = [2 * self.hidden, self.hidden]
        self.gate_weight, self.candidate_weight = build.make_split(
            self.weights.recurrent, self.widths, 0
        )
        self.resets_last = bool(self.attributes.get("linear_before_reset"))
        if not self.resets_last:
            super().prepare()
            return
        # The candidate's recurrent bias is scaled by the reset gate, so it must stay apart.
        zeros = build.number([0] * self.hidden)
        self.bias, self.candidate_bias = "", zeros
        if self.weights.bias:
            input_bias, recurrent_bias = self.both_biases()
            gate_bias, self.candidate_bias = build.make_split(recurrent_bias, self.widths, 0)
            self.bias = build.make_add(input_bias, build.make_concat([gate_bias, zeros], 0))

    def step(self, projected: str, states: Sequence[str]) -> list[str]:
        build = self.build
        (hidden,) = states
        to_gates, to_candidate = build.make_split(projected, self.widths, 1)
        gates = self.gate(0, self.recur(hidden, self.gate_weight, to_gates))
        update, reset = build.make_split(gates, [self.hidden] * 2, 1)
        if self.resets_last:
            linear = self.recur(hidden, self.candidate_weight, self.candidate_bias)
            summed = build.make_add(to_candidate, build.make_mul(reset, linear))
        else:
            summed = self.recur(build.make_mul(reset, hidden), self.candidate_weight, to_candidate)
        fresh = build.make_mul(self.complement(update), self.gate(1, summed))
        return [build.make_add(fresh, build.make_mul(update, hidden))]


CELLS: dict[str, type[Cell]] = {"RNN": RnnCell, "LSTM": LstmCell, "GRU": GruCell}
