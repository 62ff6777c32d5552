"""Faults to plant in a `.tflite` file. Each changes one operator, or a constant that it reads."""

import random
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from circle_schema.v0_10 import circle

from tests.support.lite import RELU, save_model, table

_CODES = circle.BuiltinOperator.BuiltinOperator
_NAMES = {number: name for name, number in vars(_CODES).items() if name.isupper()}
_DTYPES = {0: np.float32, 2: np.int32, 9: np.int8}


class Site:
    """One operator of a file that has been read for this fault alone."""

    def __init__(self, model, index: int) -> None:
        self.model, self.graph = model, model.subgraphs[0]
        self.operator = self.graph.operators[index]
        self.options, self.inputs = self.operator.builtinOptions, list(self.operator.inputs)
        self.op = _NAMES[model.operatorCodes[self.operator.opcodeIndex].builtinCode]
        self.name = f"{self.op}_{index}"

    def tensor(self, slot: int):
        return self.graph.tensors[self.inputs[slot]]

    def values(self, slot: int) -> np.ndarray:
        """Empty unless it is a constant."""
        tensor = self.tensor(slot)
        data = self.model.buffers[tensor.buffer].data
        if data is None or not len(data) or tensor.type not in _DTYPES:
            return np.empty(0)
        return np.frombuffer(data.tobytes(), _DTYPES[tensor.type]).reshape(tensor.shape)

    def change(self, slot: int, how: Callable[[np.ndarray], np.ndarray]) -> None:
        """Other operators may share the constant, so this one gets a copy."""
        old = self.values(slot)
        data = np.frombuffer(how(old).astype(old.dtype).tobytes(), np.uint8)
        fields = {**vars(self.tensor(slot)), "buffer": len(self.model.buffers)}
        self.model.buffers.append(table("Buffer", data=data))
        self.inputs[slot] = len(self.graph.tensors)
        self.graph.tensors.append(table("Tensor", **fields))
        self.operator.inputs = self.inputs

    def become(self, op: str) -> None:
        code = getattr(_CODES, op)
        self.operator.opcodeIndex = len(self.model.operatorCodes)
        self.model.operatorCodes.append(
            table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127))
        )
        if op != "AVERAGE_POOL_2D":
            self.operator.builtinOptionsType, self.operator.builtinOptions = 0, None
        self.name = self.name.replace(self.op, op)

    def swap(self) -> None:
        self.operator.inputs = [self.inputs[1], self.inputs[0], *self.inputs[2:]]

    def has_twin_inputs(self) -> bool:
        shapes = [list(self.tensor(slot).shape) for slot in (0, 1)]
        is_live = not (self.values(0).size or self.values(1).size)
        return is_live and shapes[0] == shapes[1] and self.inputs[0] != self.inputs[1]


class Fault(NamedTuple):
    ops: str
    fits: Callable[[Site], object]
    plant: Callable[[Site], object]
    # A true cause has a proof of these kinds only.
    kinds: tuple[str, ...]


def _always(site: Site) -> bool:
    return True


def _double_scales(site: Site) -> None:
    for slot in (1, 2):
        site.tensor(slot).quantization.scale = site.tensor(slot).quantization.scale * 2


def _set(**options) -> Callable[[Site], None]:
    return lambda site: vars(site.options).update(options)


_WEIGHT = ("weight", "scale", "rows", "packing", "zero point")
_OPERATOR = ("operator", "nodes")
FAULTS = {
    "kernel transposed": Fault(
        "CONV_2D",
        lambda site: site.tensor(1).shape[1] > 1,
        lambda site: site.change(1, lambda w: w.transpose(0, 2, 1, 3)),
        _WEIGHT,
    ),
    "input channels reversed": Fault(
        "CONV_2D FULLY_CONNECTED BATCH_MATMUL",
        lambda site: site.values(1).size and site.tensor(1).shape[-1] > 1,
        lambda site: site.change(1, lambda w: w[..., ::-1]),
        _WEIGHT,
    ),
    "weight scaled": Fault(
        "CONV_2D FULLY_CONNECTED BATCH_MATMUL",
        lambda site: site.values(1).dtype == np.float32,
        lambda site: site.change(1, lambda w: w * 1.25),
        _WEIGHT,
    ),
    "weight's scale doubled": Fault(
        "CONV_2D", lambda site: site.values(1).dtype == np.int8, _double_scales, _WEIGHT
    ),
    "bias negated": Fault(
        "CONV_2D",
        lambda site: site.values(2).any(),
        lambda site: site.change(2, np.negative),
        _WEIGHT,
    ),
    "activation lost": Fault(
        "CONV_2D ADD",
        # In int8, a range that starts at zero does the Relu's work.
        lambda site: site.options.fusedActivationFunction and site.tensor(0).type == 0,
        _set(fusedActivationFunction=0),
        _OPERATOR,
    ),
    "activation added": Fault(
        "ADD",
        lambda site: not site.options.fusedActivationFunction and site.has_twin_inputs(),
        _set(fusedActivationFunction=RELU),
        _OPERATOR,
    ),
    "dilated": Fault(
        "CONV_2D",
        lambda site: site.options.padding == 0 and site.tensor(1).shape[1] == 3,
        _set(dilationHFactor=2, dilationWFactor=2),
        ("attribute",),
    ),
    "padded on one side": Fault(
        "PAD",
        lambda site: site.tensor(0).type == 0,
        lambda site: site.change(1, lambda pads: pads.sum(1, keepdims=True) * [0, 1]),
        ("attribute",),
    ),
    "subtracts": Fault("ADD", Site.has_twin_inputs, lambda site: site.become("SUB"), _OPERATOR),
    "averages": Fault("MAX_POOL_2D", _always, lambda s: s.become("AVERAGE_POOL_2D"), _OPERATOR),
    "other activation": Fault(
        "GELU LOGISTIC",
        lambda site: site.tensor(0).type == 0,
        lambda site: site.become("RELU"),
        _OPERATOR,
    ),
    "softmax's beta": Fault("SOFTMAX", _always, _set(beta=0.5), _OPERATOR),
    "inputs swapped": Fault("CONCATENATION", Site.has_twin_inputs, Site.swap, ("wiring",)),
    "epsilon": Fault(
        "ADD",
        lambda site: site.values(1).size == 1 and 0 < site.values(1).item() < 1e-4,
        lambda site: site.change(1, lambda epsilon: epsilon + 0.01),
        ("weight", "attribute"),
    ),
}


def _sites(data: bytes) -> list[Site]:
    model = circle.Model.ModelT.InitFromPackedBuf(data)
    return [Site(model, index) for index in range(len(model.subgraphs[0].operators))]


def planted(source: Path, folder: Path) -> Iterator[tuple[str, set[str], Path]]:
    """Each fault that fits the file, at a place drawn by lot: its name, its place, and the file."""
    data = source.read_bytes()
    for name, fault in FAULTS.items():
        sites = _sites(data)
        if fitting := [s for s in sites if s.op in fault.ops.split() and fault.fits(s)]:
            site = random.Random(name).choice(fitting)
            fault.plant(site)
            places = {site.name}
            if name == "activation lost":
                # What is missing lies between the operator and its readers.
                places |= {s.name for s in sites if site.operator.outputs[0] in s.inputs}
            yield name, places, save_model(site.model, folder / "planted.tflite")


def saturated_biases(file: Path) -> set[str]:
    """A fault of onnx2tf's own: the convolutions with a bias that int32 could not hold."""
    convolutions = (site for site in _sites(file.read_bytes()) if site.op == "CONV_2D")
    return {s.name for s in convolutions if np.abs(s.values(2).astype(float)).max() >= 2**31 - 1}
