"""OpenVINO, for an ONNX file or an IR."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from inspector.runtime.worker.base import ForeignService, Runner, SettingError

# OpenVINO does without its converter, which is what reports each import to its makers.
sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]

import openvino  # noqa: E402

# numpy lacks these types, so they cross as float32.
_NARROW = re.compile(r"bf16|f[48]e\dm\d|nf4|[iu][1-6]")
_NOISE = re.compile(r"(Exception from|Check '.*' failed at) \S+:\d+:")


class OpenVinoService(ForeignService):
    """The settings are a `device` and its `properties`.

    With `exposed`, those tensors are the outputs. `unquantised` takes out what rounds values.
    """

    def __init__(self) -> None:
        super().__init__()
        self._core = openvino.Core()

    def open(self, path: str, settings: dict[str, Any]) -> Runner:
        self.precision(settings)
        with _plain_errors():
            model = self._core.read_model(path)
            names = [_input_names(port) for port in model.inputs]
            if "exposed" in settings:
                model = _exposed(model, settings["exposed"])
            if settings.get("unquantised"):
                _remove_quantisers(model)
            compiled = self._compiled(_widened(model), settings)

        def run(feeds: dict[str, Any]) -> list[Any]:
            values = [next(feeds[name] for name in own if name in feeds) for own in names]
            with _plain_errors():
                results = compiled([v.astype(str) if v.dtype.hasobject else v for v in values])
            return [results[index] for index in range(len(compiled.outputs))]

        return run

    def precision(self, settings: dict[str, Any]) -> str:
        """This also tells a fault of the settings from one of the model."""
        given = openvino.opset13.parameter([1], np.float32)
        try:
            with _plain_errors():
                model = openvino.Model([openvino.opset13.relu(given)], [given])
                compiled = self._compiled(model, settings)
        except RuntimeError as error:
            raise SettingError(
                f"OpenVINO's device {settings['device']} could not start: {error}. Check its "
                f"options, or choose from {', '.join(self._core.available_devices)}."
            ) from error
        if "INFERENCE_PRECISION_HINT" not in compiled.get_property("SUPPORTED_PROPERTIES"):
            return ""
        return str(compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name())

    def layers(self, path: str) -> list[dict[str, Any]]:
        """The model's layers in running order, but for its inputs and outputs, which come last."""
        with _plain_errors():
            model = self._core.read_model(path)
        ends = [*model.get_parameters(), *model.get_results()]
        ops = model.get_ordered_ops()
        inner = [op for op in ops if op.get_type_name() not in ("Parameter", "Result")]
        return [
            {
                "name": op.get_friendly_name(),
                "op": op.get_type_name(),
                "inputs": [_key(port) for port in op.input_values()],
                "outputs": [_described(port) for port in op.outputs()],
            }
            for op in (*inner, *ends)
        ]

    def _compiled(self, model: Any, settings: dict[str, Any]) -> Any:
        return self._core.compile_model(model, settings["device"], settings["properties"])


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise RuntimeError(" ".join(_NOISE.sub("", str(error)).split()).rstrip(".")) from error


def _key(port: Any) -> str:
    """What a tensor is called if it has no name."""
    name = port.get_node().get_friendly_name()
    return f"{name}:{port.get_index()}"


def _input_names(port: Any) -> list[str]:
    return [*port.get_names(), port.get_node().get_friendly_name(), _key(port)]


def _described(port: Any) -> dict[str, Any]:
    shape = port.get_partial_shape()
    sizes = None
    if shape.rank.is_static:
        sizes = [size.get_length() if size.is_static else None for size in shape]
    return {
        "key": _key(port),
        "names": sorted(port.get_names()),
        "type": port.get_element_type().get_type_name(),
        "shape": sizes,
    }


def _exposed(model: Any, keys: list[str]) -> Any:
    ports = {_key(port): port for op in model.get_ordered_ops() for port in op.outputs()}
    results = [openvino.opset13.result(ports[key]) for key in keys]
    return openvino.Model(results, model.get_sinks(), model.get_parameters())


def _remove_quantisers(model: Any) -> None:
    for op in model.get_ordered_ops():
        if op.get_type_name() == "FakeConvert" or _only_rounds(op):
            for reader in op.output(0).get_target_inputs():
                reader.replace_source_output(op.input_value(0))


def _only_rounds(op: Any) -> bool:
    """Whether it is a FakeQuantize whose results have the range of its inputs."""
    if op.get_type_name() != "FakeQuantize":
        return False
    ends: list[Any] = [getattr(port.get_node(), "data", None) for port in op.input_values()[1:]]
    return all(end is not None for end in ends) and all(map(np.array_equal, ends[:2], ends[2:]))


def _widened(model: Any) -> Any:
    steps = openvino.preprocess.PrePostProcessor(model)
    for ports, end in ((model.inputs, steps.input), (model.outputs, steps.output)):
        for index, port in enumerate(ports):
            if _NARROW.fullmatch(port.get_element_type().get_type_name()):
                end(index).tensor().set_element_type(openvino.Type.f32)
    return steps.build()
