"""The activation functions that a recurrent node may name."""

from collections.abc import Iterable
from dataclasses import dataclass

from inspector.edit.recurrent.builder import StepBuilder

_THRESHOLDED_RELU_OPSET = 10
# The parameters that each function takes, with their defaults.
_PARAMETERS: dict[str, dict[str, float]] = {
    "Relu": {},
    "Tanh": {},
    "Sigmoid": {},
    "Softsign": {},
    "Softplus": {},
    "LeakyRelu": {"alpha": 0.01},
    "ThresholdedRelu": {"alpha": 1.0},
    "Elu": {"alpha": 1.0},
    "HardSigmoid": {"alpha": 0.2, "beta": 0.5},
    "Affine": {"alpha": 1.0, "beta": 0.0},
    "ScaledTanh": {"alpha": 1.0, "beta": 1.0},
}
# onnxruntime takes the names in any case, so files have them in any case.
_SPELLINGS = {name.lower(): name for name in _PARAMETERS}


@dataclass(frozen=True)
class Activation:
    name: str
    parameters: dict[str, float]

    def apply(self, build: StepBuilder, x: str) -> str:
        def number(key: str) -> str:
            return build.number(self.parameters[key])

        if self.name == "Affine":
            return build.make_add(build.make_mul(x, number("alpha")), number("beta"))
        if self.name == "ScaledTanh":
            squashed = build.make_act(build.make_mul(x, number("beta")), "Tanh")
            return build.make_mul(squashed, number("alpha"))
        if self.name == "ThresholdedRelu" and build.opset < _THRESHOLDED_RELU_OPSET:
            return build.where(build.op("Greater", x, number("alpha")), x, build.number(0))
        return build.op(self.name, x, **self.parameters)


def read_activations(
    names: Iterable[str], alphas: Iterable[float], betas: Iterable[float]
) -> list[Activation]:
    """Each function takes the next alpha and the next beta, if it has such a parameter."""
    given = {"alpha": iter(alphas), "beta": iter(betas)}
    activations = []
    for written in names:
        name = _SPELLINGS.get(written.lower())
        if name is None:
            raise ValueError(f"its activation {written!r} is not in the ONNX specification")
        parameters = {key: next(given[key], value) for key, value in _PARAMETERS[name].items()}
        activations.append(Activation(name, parameters))
    return activations
