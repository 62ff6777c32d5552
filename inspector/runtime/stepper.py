"""Single nodes of a model, run on values that stay in the child process."""

from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto

from inspector.graph.node import Node
from inspector.graph.operators import opsets_of, plain_domain
from inspector.graph.protos import all_nodes, outer_reads, subgraphs
from inspector.graph.reader.limits import INLINE_BYTES
from inspector.graph.storage.skeleton import Skeleton
from inspector.graph.storage.sources import Blob, ByteSource
from inspector.graph.storage.tensors import blob_key
from inspector.graph.tensor import Constant
from inspector.graph.value_type import ValueType, declared_type, numpy_dtype
from inspector.graph.weights import read_values, weight_problem
from inspector.graph.writer.declarations import IR_WITH_PLAIN_INITIALIZERS
from inspector.runtime.connection import ModelError, Reply, Worker
from inspector.runtime.held import Held
from inspector.runtime.options import RunOptions
from inspector.runtime.sessions import LoadedModel, draws_random_values, is_narrow

# Each session has threads of its own, and there are hundreds: only these operators get several.
_HEAVY = ("Conv", "MatMul", "Gemm", "LSTM", "GRU", "RNN", "Attention", "Einsum", "Loop", "Scan")
_HEAVY_THREADS = 8
_SESSIONS_WITH_WEIGHTS = 16


class StepCache:
    """What the steppers in one child share: sessions, constants and the reference's results.

    Equal constants and inputs are one `Held`. So a node that two models have alike, and that
    reads the same values, runs once, and both get the very same results.
    """

    def __init__(self, worker: Worker, memory: int | None = None) -> None:
        self.worker = worker
        self.sessions: dict[tuple[Any, ...], LoadedModel] = {}
        self.values: dict[Any, Held] = {}
        # Kept alive, since `values` knows them by their ids.
        self.inputs: list[Any] = []
        self.results: dict[tuple[Any, ...], tuple[list[Held], Reply]] = {}
        if memory is not None:
            worker.submit("limit_memory", memory)


class Stepper:
    """The nodes of one model. One session serves all that are alike in all but their names."""

    def __init__(self, cache: StepCache, skeleton: Skeleton, options: RunOptions) -> None:
        self._cache = cache
        self.worker = cache.worker
        self._remembers = False
        self._with_weights: deque[tuple[Any, ...]] = deque()
        self._options = replace(
            options, optimize="none", provider_options=options.provider_settings
        )
        self._settings = repr(self._options)
        self._skeleton = skeleton
        proto = self._skeleton.proto
        self._makers = {name: node for node in proto.graph.node for name in node.output if name}
        self._initializers = {tensor.name: tensor for tensor in proto.graph.initializer}
        self._functions = {(function.domain, function.name) for function in proto.functions}
        self._opsets = opsets_of(proto)
        self._paths: dict[ByteSource, Path | None] = {}
        # Those that are small, or stay in their files.
        self._constants: dict[str, Held] = {}
        self._forms: dict[int, _NamelessNode] = {}

    @contextmanager
    def remembering(self) -> Iterator[None]:
        """The results of steps that run in the block are kept, for any stepper to reuse."""
        self._remembers = True
        try:
            yield
        finally:
            self._remembers = False

    def moved(self, cache: StepCache) -> "Stepper":
        return Stepper(cache, self._skeleton, self._options)

    def hold(self, value: Any, declared: ValueType | None = None) -> Held:
        return Held.of(self.worker, value, declared)

    def hold_input(self, value: Any, declared: ValueType) -> Held:
        if id(value) not in self._cache.values:
            self._cache.inputs.append(value)
            self._cache.values[id(value)] = self.hold(value, declared)
        return self._cache.values[id(value)]

    def hold_constant(self, name: str, constant: Constant) -> Held:
        """The child reads a large weight from its file, so it never crosses the pipe."""
        if name in self._constants:
            return self._constants[name]
        declared = declared_type(constant)
        blob = self._blob(name)
        if blob is not None and (is_narrow(declared.dtype) or weight_problem(constant)):
            blob = None
        if blob is not None and blob.source not in self._paths:
            self._paths[blob.source] = blob.source.path_for_runtime()
        if blob is None or (path := self._paths[blob.source]) is None:
            return self._send(name, read_values(constant))
        place = (str(path), blob.offset, np.dtype(numpy_dtype(declared.dtype)).str, declared.shape)
        if place not in self._cache.values:
            held = self._cache.values[place] = Held(self.worker, ValueType(dtype=declared.dtype))
            self.worker.submit("put_weight", held.key, *place)
        return self._constants.setdefault(name, self._cache.values[place])

    def embeds(self, constant: Constant, reader: Node) -> bool:
        """Whether an initializer goes into the reader's session, and is not to be held."""
        if constant.name not in self._initializers:
            return False
        # onnxruntime honours `accuracy_level` only for a weight that it can pack beforehand.
        is_packed = reader.op == "MatMulNBits" and reader.attrs.get("accuracy_level", 0) > 1
        return is_packed or is_narrow(declared_type(constant).dtype)

    def proto_of(self, node: Node) -> NodeProto:
        proto: NodeProto = self._makers[next(t.name for t in node.outputs if t.name)]
        return proto

    def form_of(self, node: Node) -> "_NamelessNode":
        if id(node) not in self._forms:
            self._forms[id(node)] = self._form(self.proto_of(node))
        return self._forms[id(node)]

    def run(
        self, node: Node, values: Mapping[str, Held], changed: NodeProto | None = None
    ) -> tuple[dict[str, Held], Reply]:
        """The outputs of a node, or of a `changed` copy, and the reply that tells whether it ran.

        `values` has all that the node reads, but for what `embeds`.
        """
        form = self.form_of(node) if changed is None else self._form(changed)
        fed = {slot: values[name] for slot, name in form.inputs if name in values}
        call = (form.key, *(fed[s].key if s in fed else (id(self), n) for s, n in form.inputs))
        if (result := self._cache.results.get(call)) is None:
            session = self._session(form, fed)
            outputs = [Held(self.worker, value_type) for value_type in session.output_types]
            slots = [session.input_name(slot) for slot in fed]
            keys = ([held.key for held in side] for side in (fed.values(), outputs))
            result = outputs, self.worker.submit("step", session.key, slots, *keys)
            if self._remembers and not form.is_random:
                self._cache.results[call] = result
        return dict(zip(form.outputs, result[0], strict=True)), result[1]

    def _send(self, name: str, values: NDArray[Any]) -> Held:
        """A handle on a constant, which is sent only once.

        Exporters repeat the same few small constants hundreds of times.
        """
        if values.nbytes > INLINE_BYTES or values.dtype.hasobject:
            return self.hold(values)
        key = (values.dtype, values.shape, values.tobytes())
        if key not in self._cache.values:
            self._cache.values[key] = self.hold(values)
        return self._constants.setdefault(name, self._cache.values[key])

    def _blob(self, name: str) -> Blob | None:
        tensor = self._initializers.get(name)
        if tensor is None and name in self._makers:
            tensor = self._makers[name].attribute[0].t
        key = None if tensor is None else blob_key(tensor)
        return None if key is None else self._skeleton.blobs[key]

    def _form(self, proto: NodeProto) -> "_NamelessNode":
        form = _NamelessNode(proto)
        # What a body or a function means depends on the whole model.
        is_own = form.has_bodies or (proto.domain, proto.op_type) in self._functions
        opset = self._opsets.get(plain_domain(proto.domain))
        form.key = (form.key, id(self) if is_own else opset, self._settings)
        form.is_random = any(map(draws_random_values, self._nodes_in(proto) if is_own else [proto]))
        return form

    def _nodes_in(self, proto: NodeProto) -> Iterator[NodeProto]:
        return all_nodes(self._one_node_model(_NamelessNode(proto), {}))

    def _session(self, form: "_NamelessNode", fed: Mapping[str, Held]) -> LoadedModel:
        key = (form.key, *(fed[s].type if s in fed else (id(self), n) for s, n in form.inputs))
        if key in self._cache.sessions:
            return self._cache.sessions[key]
        proto = self._one_node_model(form, {slot: held.type for slot, held in fed.items()})
        try:
            session = self._load(form, proto)
        except ModelError:
            # An operator that onnxruntime builds from others may need the shapes to do so.
            shaped = {slot: held.preview().type for slot, held in fed.items()}
            return self._load(form, self._one_node_model(form, shaped))
        # A session's random stream goes on from run to run, so each run needs a new one.
        if not form.is_random:
            self._cache.sessions[key] = session
        if len(fed) < len(form.inputs):
            # Such a session holds weights, so only the last few are kept.
            self._with_weights.append(key)
            if len(self._with_weights) > _SESSIONS_WITH_WEIGHTS:
                self._cache.sessions.pop(self._with_weights.popleft(), None)
        return session

    def _load(self, form: "_NamelessNode", proto: ModelProto) -> LoadedModel:
        heavy = any(word in form.node.op_type for word in _HEAVY) or bool(proto.functions)
        skeleton = Skeleton(proto, self._skeleton.blobs, self._skeleton.name)
        threads = _HEAVY_THREADS if heavy else 1
        return LoadedModel(self.worker, skeleton, self._options, threads=threads)

    def _one_node_model(self, form: "_NamelessNode", types: Mapping[str, ValueType]) -> ModelProto:
        whole = self._skeleton.proto
        graph = GraphProto(name="step", node=[form.node])
        for slot, name in form.inputs:
            if slot in types:
                graph.input.append(ValueInfoProto(name=slot, type=types[slot].to_proto()))
            elif name in self._initializers:
                graph.initializer.append(self._initializers[name])
                graph.initializer[-1].name = slot
        graph.output.extend(ValueInfoProto(name=name) for name in form.node.output if name)
        calls = any((node.domain, node.op_type) in self._functions for node in all_nodes(graph))
        return ModelProto(
            ir_version=max(whole.ir_version, IR_WITH_PLAIN_INITIALIZERS),
            opset_import=whole.opset_import,
            graph=graph,
            functions=whole.functions if calls else (),
        )


class _NamelessNode:
    """A node without its names, so that nodes that do the same look the same."""

    def __init__(self, proto: NodeProto) -> None:
        self._proto = proto
        inputs, outputs = proto.input[:], proto.output[:]
        self.outputs = [name for name in outputs if name]
        reads = [name for name in inputs if name]
        self.has_bodies = bool(subgraphs(proto))
        if self.has_bodies:
            # Bodies read outer tensors by name.
            self._slots = tuple(inputs), tuple(outputs)
            self.inputs = [(name, name) for name in dict.fromkeys(reads + outer_reads(proto))]
        else:
            self._slots = _numbered("in", inputs), _numbered("out", outputs)
            self.inputs = list(zip(filter(None, self._slots[0]), reads, strict=True))
        self.is_random = False
        attributes = [attribute.SerializeToString() for attribute in proto.attribute[:]]
        self.key: Any = (proto.op_type, proto.domain, proto.overload, *self._slots, *attributes)

    @cached_property
    def node(self) -> NodeProto:
        node = NodeProto(input=self._slots[0], output=self._slots[1], op_type=self._proto.op_type)
        node.domain, node.overload = self._proto.domain, self._proto.overload
        node.attribute.extend(self._proto.attribute)
        return node


def _numbered(prefix: str, names: list[str]) -> tuple[str, ...]:
    return tuple([name and f"{prefix}{slot}" for slot, name in enumerate(names)])
