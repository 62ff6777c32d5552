"""An OpenVINO IR as a graph of its own layers, which has their wiring and no weights."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from onnx import GraphProto, TensorProto, helper

from inspector.base.new_names import NamePool
from inspector.graph.loader import load
from inspector.graph.model import Model

_DOMAIN = "org.openvino"
_TYPES = {
    **{f"{kind[0]}{bits}": f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
    "f16": "float16",
    "f64": "double",
    "boolean": "bool",
    "string": "string",
}


@dataclass(frozen=True)
class Ir:
    """Each mapping goes by the name that a tensor has in `model`."""

    model: Model
    # OpenVINO's own handle on it.
    keys: Mapping[str, str]
    # All the names that it has kept. A converter that removes a node hands its name on.
    names: Mapping[str, Sequence[str]]
    # As OpenVINO writes them, such as "f16" and "u4".
    types: Mapping[str, str]


def ir_of(layers: Sequence[Mapping[str, Any]], name: str, preferred: Container[str]) -> Ir:
    """From what OpenVINO tells of its layers. Of a tensor's names, a `preferred` one is taken."""
    ports = {port["key"]: port for layer in layers for port in layer["outputs"]}
    graph, pool, chosen = GraphProto(name=name), NamePool(()), {}
    taken: set[str] = set()
    for key, port in ports.items():
        free = [own for own in port["names"] if own not in taken]
        names = sorted(free, key=lambda own: own not in preferred)
        chosen[key] = pool.claim(names[0] if names else key)
        taken.add(chosen[key])
    for layer in layers:
        reads = [chosen[key] for key in layer["inputs"]]
        made = [chosen[key] for key in _keys(layer)]
        if layer["op"] == "Parameter":
            graph.input.append(_declared(made[0], layer["outputs"][0]))
        # A Result is a node only where one tensor is several outputs.
        elif layer["op"] == "Result" and all(value.name != reads[0] for value in graph.output):
            graph.output.append(_declared(reads[0], layer["outputs"][0]))
        else:
            op = "Const" if layer["op"] == "Constant" else layer["op"]
            graph.node.append(helper.make_node(op, reads, made, layer["name"], domain=_DOMAIN))
            if op == "Result":
                graph.output.append(_declared(made[0], layer["outputs"][0]))
    model = load(helper.make_model(graph, opset_imports=[helper.make_opsetid(_DOMAIN, 1)]))
    keys = {chosen[key]: key for layer in layers if layer["op"] != "Result" for key in _keys(layer)}
    return Ir(
        model,
        keys,
        {own: ports[key]["names"] for own, key in keys.items()},
        {own: ports[key]["type"] for own, key in keys.items()},
    )


def _keys(layer: Mapping[str, Any]) -> list[str]:
    return [port["key"] for port in layer["outputs"]]


def _declared(name: str, port: Mapping[str, Any]) -> Any:
    """Types that numpy lacks cross as float32."""
    code = TensorProto.DataType.Value(_TYPES.get(port["type"], "float").upper())
    return helper.make_tensor_value_info(name, code, port["shape"])
