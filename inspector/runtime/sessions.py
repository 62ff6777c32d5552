"""A skeleton, made fit for onnxruntime and loaded in the child."""

import re
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from hashlib import sha256
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper

from inspector.base.errors import InputError, InspectorError
from inspector.base.files import expanded
from inspector.base.new_names import unused
from inspector.base.terms import command, option
from inspector.graph.operators import is_random
from inspector.graph.protos import all_graphs, all_nodes
from inspector.graph.storage.skeleton import Skeleton
from inspector.graph.value_type import ValueType, dtype_name, numpy_dtype
from inspector.runtime.connection import CrashError, ModelError, Reply, Worker, send_ahead
from inspector.runtime.options import RunOptions
from inspector.runtime.worker.wire import portable

_WIDE_SUFFIX = " as float32"
_UNREAD = re.compile(r"external|unpack|file size", re.IGNORECASE)


class LoadedModel:
    """Types that numpy lacks cross as float32, with casts inside the graph.

    It takes the skeleton over. With `room`, it may be one that the child has already, and the
    child keeps that many for later callers.
    """

    def __init__(
        self,
        worker: Worker,
        skeleton: Skeleton,
        options: RunOptions,
        room: int | None = None,
        keeps_names: bool = False,
        **settings: Any,
    ) -> None:
        self._worker, self._room = worker, room
        self.key = worker.new_key()
        weakref.finalize(self, worker.release, self.key)
        graph = skeleton.proto.graph
        self._wide_inputs = _made_fit(skeleton.proto, options, keeps_names)
        self._output_names = [value.name for value in graph.output]
        settings = _settings(options) | settings
        self.output_types = self._load(skeleton, settings)
        if _widen_outputs(graph, self.output_types):
            self._load(skeleton, settings)

    def input_name(self, name: str) -> str:
        return self._wide_inputs.get(name, name)

    def start(self, feeds: Mapping[str, Any]) -> Reply:
        """Ask for a run. `outputs` waits for it."""
        return self._worker.submit("run", self.key, *self._fed(feeds))

    def time(self, feeds: Mapping[str, Any], count: int) -> list[tuple[float, float]]:
        """The wall time and the processor time of each of `count` runs, in seconds."""
        return list(map(tuple, self._worker.call("time", self.key, *self._fed(feeds), count)))

    def outputs(self, run: Reply) -> dict[str, Any]:
        values = map(narrowed, run.result(), self.output_types)
        return dict(zip(self._output_names, values, strict=True))

    def _fed(self, feeds: Mapping[str, Any]) -> tuple[list[str], list[Any]]:
        return [*map(self.input_name, feeds)], [portable(widened(v)) for v in feeds.values()]

    def _load(self, skeleton: Skeleton, settings: dict[str, Any]) -> list[ValueType]:
        if self._room is None:
            return self._load_afresh(skeleton, settings)
        place = _label(skeleton, settings), self._room
        kept = self._worker.call("recall", self.key, *place)
        types = [*map(_parse_type, kept)] if kept else self._load_afresh(skeleton, settings)
        if self._room:
            self._worker.submit("shelve", self.key, *place)
        return types

    def _load_afresh(self, skeleton: Skeleton, settings: dict[str, Any]) -> list[ValueType]:
        def load(model: bytes, folder: str) -> list[ValueType]:
            types = self._worker.call("load", self.key, model, settings | {"folder": folder})
            return [_parse_type(text) for text in types]

        try:
            return load(*skeleton.for_runtime())
        except ModelError as error:
            # The references are not the file's, so refusing one is no verdict on the model.
            blobs = [blob for _, blob in skeleton.references()]
            if not (blobs and _UNREAD.search(str(error)) and skeleton.can_hold(blobs)):
                raise
        return load(*skeleton.for_runtime(whole=True))


def load_ahead(skeleton: Skeleton, options: RunOptions) -> None:
    """Let the idle child load a model that is about to be run. That run tells of any refusal."""
    skeleton, settings = skeleton.copy(), _settings(options)
    _made_fit(skeleton.proto, options)
    with suppress(InspectorError):
        model, folder = skeleton.for_runtime()
        send_ahead("load_ahead", _label(skeleton, settings), model, settings | {"folder": folder})


def _settings(options: RunOptions) -> dict[str, Any]:
    return {
        "provider": options.provider,
        "provider_options": options.provider_settings,
        "optimize": options.optimize,
        "custom_ops": options.custom_ops and str(expanded(options.custom_ops).absolute()),
    }


def _label(skeleton: Skeleton, settings: dict[str, Any]) -> str:
    """The keys of a skeleton's weights are unique in the process, so they stand for the bytes."""
    return f"{sha256(skeleton.proto.SerializeToString()).hexdigest()} {settings}"


def _made_fit(proto: ModelProto, options: RunOptions, keeps_names: bool = False) -> dict[str, str]:
    """Change a model as onnxruntime needs it, and return the new names of widened inputs."""
    if not keeps_names:
        _make_node_names_unique(proto)
    if options.random_seed is not None:
        _seed(proto, options.random_seed)
    return _widen_inputs(proto.graph)


@contextmanager
def explained(model_name: str, loading: bool = False) -> Iterator[None]:
    """Completes onnxruntime's reason with the file and a next step."""
    try:
        yield
    except ModelError as error:
        what, advice = (
            "failed",
            f"Check the inputs and their sizes ({option('inputs')}, {option('dims')}), "
            f"or try {option('optimize', 'none')}.",
        )
        if loading:
            what, advice = "refuses it", f"{command('check')} lists its problems."
        raise ModelError(f"{model_name}: onnxruntime {what}: {error}. {advice}") from error
    except CrashError as error:
        raise CrashError(
            f"{model_name}: {error}. Try smaller inputs, or {option('optimize', 'none')}."
        ) from error


@cache
def is_narrow(dtype: str | None) -> bool:
    """Whether numpy knows the type only through ml_dtypes."""
    known = numpy_dtype(dtype)
    return known is not None and known.type.__module__ != "numpy"


def widened(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value, np.float32 if value.dtype.type.__module__ != "numpy" else None)
    if value is None or isinstance(value, list | tuple | dict):
        return value
    raise InputError(f"A {type(value).__name__} cannot be fed to a model. Give a numpy array.")


def narrowed(value: Any, value_type: ValueType) -> Any:
    return value.astype(numpy_dtype(value_type.dtype)) if is_narrow(value_type.dtype) else value


def draws_random_values(node: NodeProto) -> bool:
    return is_random(node.domain, node.op_type, node.input)


def _seed(proto: ModelProto, seed: int) -> None:
    """Seed the random operators.

    Every operator gets the same stream, so those of two models need no pairing.
    """
    for node in filter(draws_random_values, all_nodes(proto)):
        for attribute in [a for a in node.attribute if a.name == "seed"]:
            node.attribute.remove(attribute)
        value = seed if node.op_type == "Dropout" else float(seed)
        node.attribute.append(helper.make_attribute("seed", value))


def _make_node_names_unique(proto: ModelProto) -> None:
    """Rename repeated nodes. onnxruntime refuses repeats, though they change no result."""
    for graph in all_graphs(proto):
        seen: set[str] = set()
        for position, node in enumerate(graph.node):
            if node.name and node.name in seen:
                node.name = unused(f"{node.name}@{position}", seen, "@")
            seen.add(node.name)


def _widen_inputs(graph: GraphProto) -> dict[str, str]:
    weights = {tensor.name for tensor in graph.initializer}
    renamed = {}
    for value in graph.input:
        code = value.type.tensor_type.elem_type
        if is_narrow(dtype_name(code)) and value.name not in weights:
            wide = renamed[value.name] = value.name + _WIDE_SUFFIX
            # By default a cast to float8 turns infinity into the largest number.
            exact: dict[str, Any] = {"saturate": 0} if code == TensorProto.FLOAT8E5M2 else {}
            graph.node.insert(0, helper.make_node("Cast", [wide], [value.name], to=code, **exact))
            value.name, value.type.tensor_type.elem_type = wide, TensorProto.FLOAT
    return renamed


def _widen_outputs(graph: GraphProto, types: list[ValueType]) -> bool:
    narrow = [v for v, known in zip(graph.output, types, strict=True) if is_narrow(known.dtype)]
    for value in narrow:
        wide = f"{value.name} back{_WIDE_SUFFIX}"
        graph.node.append(helper.make_node("Cast", [value.name], [wide], to=TensorProto.FLOAT))
        value.name, value.type.tensor_type.elem_type = wide, TensorProto.FLOAT
    return bool(narrow)


def _parse_type(text: str) -> ValueType:
    """A type from onnxruntime's notation, such as "seq(map(int64,tensor(float)))"."""
    kind, inner = found.groups() if (found := re.fullmatch(r"(\w+)\((.*)\)", text)) else ("", text)
    match kind:
        case "seq":
            return ValueType("sequence", element=_parse_type(inner))
        case "optional":
            return ValueType("optional", element=_parse_type(inner))
        case "map":
            key, _, element = inner.partition(",")
            return ValueType("map", key=_parse_type(key).dtype, element=_parse_type(element))
    code = dict(TensorProto.DataType.items()).get(inner.strip().upper(), 0)
    return ValueType("sparse" if kind == "sparse_tensor" else "tensor", dtype_name(code))
