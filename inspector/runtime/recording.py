"""One run of another framework as a model: a node for each call, and the value that it gave."""

import os
import tempfile
import threading
import weakref
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from onnx import GraphProto, NodeProto, TensorProto, helper

from inspector.analysis.source_lines import Source
from inspector.base.errors import RunError
from inspector.base.new_names import NamePool
from inspector.graph.model import Model
from inspector.graph.protos import needed_nodes
from inspector.graph.storage.references import refer
from inspector.graph.storage.skeleton import Skeleton
from inspector.graph.storage.sources import Blob, ByteSource
from inspector.graph.storage.tensors import StoredTensor
from inspector.helpers.dtypes import np_dtype_to_tensor_dtype
from inspector.runtime.folds import Fold

# The key of a node's metadata that has the number of its call. One call may make several nodes.
CALL = "call"
_IR_VERSION = 10
# The attribute in which an opaque node has its results.
_RECORDED = "recorded"


class WeightSource(NamedTuple):
    """The module's tensors that a weight of the recording is made from."""

    how: Literal["transposed", "folded", "packed"]
    names: Sequence[str]
    # Of a packed weight: the index that takes each of them out again.
    places: Sequence[Any] = ()


class Recording(Model):
    """A model that holds for one run alone: its sizes are constants, and it has no branches.

    A node outside the standard domain is *opaque*: no operator stands for it, and it cannot run.
    """

    def __init__(
        self, skeleton: Skeleton, values: Mapping[str, StoredTensor], draft: "Draft"
    ) -> None:
        super().__init__(skeleton)
        # The inputs, and what each node gave in that run, by name.
        self.values = values
        self.idle, self.folds, self.literals = draft.idle, draft.folds, draft.literals
        self.training, self.random, self.origins = draft.training, draft.random, draft.origins

    @property
    def feeds(self) -> dict[str, NDArray[Any]]:
        return {t.name: self.values[t.name].read() for t in self.graph.inputs}


class Lasting(ByteSource):
    """The bytes of a tensor that stays where it is, and is read when it is needed."""

    dtype: np.dtype[Any]
    shape: tuple[int, ...]


Value: TypeAlias = NDArray[Any] | Lasting


class Draft:
    """A recording while it is made. Values go to a file with no name, and so take no memory."""

    def __init__(self, name: str, opset: int, reserved: Iterable[str]) -> None:
        self.opset = opset
        # The calls that returned a tensor as it was, such as a Dropout in eval mode, by its name.
        self.idle: dict[str, list[Source]] = {}
        # By the name of the node that a norm went into.
        self.folds: dict[str, Fold] = {}
        # The calls that ran in training mode, and whether their module was in that mode.
        self.training: dict[Source, bool] = {}
        # The other calls that drew random numbers.
        self.random: list[Source] = []
        # The constants that were plain numbers in the code. Their names are made up.
        self.literals: set[str] = set()
        # The weights that the module does not have as they are here, by their made-up names.
        self.origins: dict[str, WeightSource] = {}
        # What depends on the values of the inputs.
        self.live: set[str] = set()
        self._name = name
        self._file = _ValueFile()
        self._blobs: dict[str, Blob] = {}
        self._inputs: list[str] = []
        self.nodes: list[NodeProto] = []
        self.weights: dict[str, None] = {}
        self._values: dict[str, TensorProto] = {}
        self._names = NamePool(())
        self._names.avoid(reserved)

    def input(self, name: str, value: Value) -> str:
        self._names.avoid([name])
        self._inputs.append(name)
        self.live.add(name)
        self.keep(name, value)
        return name

    def weight(self, name: str, value: Value) -> str:
        name = self.unused(name)
        self.weights[name] = None
        self.keep(name, value)
        return name

    def node(self, node: NodeProto, values: Iterable[Value]) -> list[str]:
        """Add a node with what it gave. Outputs that have no names get them."""
        for index, value in enumerate(values):
            if index == len(node.output):
                node.output.append(f"{node.name}:{index}")
            self.keep(node.output[index], value)
        self.nodes.append(node)
        if not self.live.isdisjoint(node.input):
            self.live.update(node.output)
        return list(node.output)

    def keep(self, name: str, value: Value) -> None:
        blob = (
            Blob(value, 0, value.size) if isinstance(value, Lasting) else self._file.append(value)
        )
        code = np_dtype_to_tensor_dtype(value.dtype)
        proto = TensorProto(name=name, data_type=code, dims=value.shape)
        refer(proto, blob, self._blobs)
        self._values[name] = proto

    def value(self, name: str) -> NDArray[Any]:
        return self._stored(name).read()

    def unused(self, name: str) -> str:
        return self._names.claim(name)

    def finished(self, outputs: Mapping[str, str]) -> Recording:
        """The recording.

        `outputs` has the tensor behind each output's name. What they do not need is dropped.
        """
        nodes = needed_nodes(self.nodes, outputs.values())
        made = {name for node in nodes for name in node.output}
        renamed: dict[str, str] = {}
        for output, name in outputs.items():
            if name in made and name not in renamed:
                renamed[name] = output
            elif name != output:
                nodes.append(helper.make_node("Identity", [name], [output], output))
            self._values[output] = self._values[name]
        for node in nodes:
            node.input[:] = [renamed.get(name, name) for name in node.input]
            node.output[:] = [renamed.get(name, name) for name in node.output]
            if node.op_type == "Constant":
                node.attribute.append(helper.make_attribute("value", self._values[node.output[0]]))
            elif node.domain:
                results = [self._values[name] for name in node.output]
                node.attribute.append(helper.make_attribute(_RECORDED, results))
        read = {name for node in nodes for name in node.input}
        computed = [name for node in nodes for name in node.output]
        graph = GraphProto(
            name=self._name,
            node=nodes,
            input=map(self._declared, self._inputs),
            output=map(self._declared, outputs),
            initializer=[self._values[name] for name in self.weights if name in read],
            value_info=[self._declared(name) for name in computed if name not in outputs],
        )
        versions = {node.domain: 1 for node in nodes} | {"": self.opset}
        opsets = [helper.make_opsetid(*entry) for entry in versions.items()]
        proto = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        skeleton = Skeleton(proto, self._blobs, self._name)
        skeleton.inline_small_weights()
        self.idle = {renamed.get(name, name): calls for name, calls in self.idle.items()}
        return Recording(skeleton, {n: self._stored(n) for n in (*self._inputs, *computed)}, self)

    def _stored(self, name: str) -> StoredTensor:
        return StoredTensor(self._values[name], self._blobs, self._name)

    def _declared(self, name: str) -> Any:
        value = self._values[name]
        return helper.make_tensor_value_info(name, value.data_type, value.dims)


def put_in_recorded_values(graph: GraphProto) -> None:
    """Make each opaque node of a recording a constant, so that the rest can run."""
    for index, node in reversed(list(enumerate(graph.node))):
        for results in [a.tensors for a in node.attribute if a.name == _RECORDED]:
            for name, value in zip(node.output, results, strict=True):
                graph.node.insert(index + 1, helper.make_node("Constant", [], [name], value=value))
            del graph.node[index]


class _ValueFile(ByteSource):
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def append(self, array: NDArray[Any]) -> Blob:
        offset = self._file.seek(0, os.SEEK_END)
        try:
            self.size += self._file.write(np.ravel(array).view(np.uint8).data)
        except OSError as error:
            raise RunError(
                f"The recording cannot be written: {error.strerror}. Set TMPDIR to a larger disk."
            ) from error
        return Blob(self, offset, array.nbytes)

    def read(self, offset: int, length: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(length)
