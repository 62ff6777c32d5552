"""A whole model."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping
from pathlib import Path

from onnx import ModelProto

from inspector.base.collector import paused_collector
from inspector.base.displayed import Displayed
from inspector.base.files import PathLike, expanded
from inspector.base.folders import Ends
from inspector.base.progress import SILENT, Progress
from inspector.base.text import visible
from inspector.graph.graph import Function, Graph
from inspector.graph.names import Names
from inspector.graph.node import Node
from inspector.graph.operators import opsets_of
from inspector.graph.reader.objects import build_function, build_graph
from inspector.graph.storage.raw_names import restore_names
from inspector.graph.storage.references import inline, point_at
from inspector.graph.storage.skeleton import Skeleton
from inspector.graph.storage.sources import OpenFileSource, files_of
from inspector.graph.tensor import Tensor
from inspector.graph.value_type import UNKNOWN, ValueType
from inspector.graph.writer.declarations import follow_renames_in_training
from inspector.graph.writer.protos import Exporter


class Model(Displayed):
    """An ONNX model whose weights stay on disk. `inspector.load` makes one.

    Changes to its graph, functions, `opsets`, `ir_version` and `metadata` reach `to_proto()`
    and `save()`. All else is kept as it was loaded.
    """

    def __init__(
        self,
        skeleton: Skeleton,
        file: OpenFileSource | None = None,
        raw_names: Mapping[str, bytes] = {},
    ) -> None:
        self.name = skeleton.name
        self.ir_version: int = skeleton.proto.ir_version
        self.opsets = opsets_of(skeleton.proto)
        self.metadata = _metadata(skeleton.proto)
        self._skeleton = skeleton
        self._file = file
        # The bytes behind each name that was not UTF-8.
        self._raw_names = raw_names
        self._names = Names(self)
        self._lock = threading.RLock()
        self._graph: Graph | None = None
        self._functions: tuple[Function, ...] = ()
        self._callees: dict[tuple[str, str, str], Function] = {}
        self._inferred: dict[int, tuple[Tensor, ValueType]] | None = None

    @property
    def path(self) -> Path | None:
        """The file that it was loaded from."""
        return None if self._file is None else self._file.path

    @property
    def graph(self) -> Graph:
        return self._graph or self._build()

    @property
    def functions(self) -> tuple[Function, ...]:
        self._build()
        return self._functions

    def graphs(self) -> Iterator[Graph]:
        """The main graph, the functions, and the bodies inside them."""
        for root in (self.graph, *self.functions):
            yield from root._graphs()

    def function(self, node: Node) -> Function | None:
        """The local function that a node calls."""
        if not self.functions:
            return None
        overload = "" if node._proto is None else node._proto.overload
        return self._callees.get((node.domain or "", node.op, overload))

    def node(self, name: str) -> Node:
        """A node in any scope, by name or id."""
        node = self._names.node(name)
        if node is None:
            raise self.graph._unknown("node", name, self._node_names())
        return node

    def tensor(self, name: str) -> Tensor:
        """A tensor in any scope. "@12/else_branch:name" picks among bodies that share a name."""
        tensor = self._names.tensor(name)
        if tensor is None:
            raise self.graph._unknown("tensor", name, self._tensor_names())
        return tensor

    def find(self, name: str) -> Tensor | Node:
        """A tensor or a node. A name that is both means the tensor."""
        found = self._names.node_by_id(name) or self._names.tensor(name) or self._names.node(name)
        if found is None:
            known = self._tensor_names() + self._node_names()
            raise self.graph._unknown("tensor or node", name, known)
        return found

    def changed_on_disk(self) -> bool:
        """Whether its file, or one of its data files, is no longer what was loaded."""
        sources = {blob.source for blob in self._skeleton.blobs.values()} | {self._file}
        return any(source.changed() for source in sources if source is not None)

    def copy(self) -> Model:
        """A model that can be changed on its own. It shares the weights."""
        return self._with_skeleton(self._export())

    def to_proto(self) -> ModelProto:
        """A new proto with the weights read in. External data that is absent stays external."""
        skeleton = self._export()
        for tensor, blob in skeleton.references():
            if blob.source.problem and blob.external is not None:
                point_at(tensor, blob.external)
            else:
                inline(tensor, blob)
        restore_names(skeleton.proto, self._raw_names)
        return skeleton.proto

    def save(self, path: PathLike, *, progress: Progress = SILENT) -> None:
        """Write it atomically, streaming the weights. Past 2 GB they go to a file beside it.

        Data files that only the replaced model used stay, and are named in a logged warning.
        """
        import logging

        from inspector.graph.writer.files import noting_unused_data, save_skeleton

        skeleton = self._export()
        restore_names(skeleton.proto, self._raw_names)
        file = expanded(path)
        with noting_unused_data([file], logging.getLogger("inspector").warning):
            save_skeleton(skeleton, file, self.path, progress)

    def __deepcopy__(self, memo: object) -> Model:
        return self.copy()

    def __repr__(self) -> str:
        return visible(f"Model ({self.name})")

    def _files(self) -> set[Path]:
        """Its own file, and all that hold its weights."""
        return files_of(self._skeleton.blobs.values()) | ({self.path} if self.path else set())

    def _ends(self) -> Ends:
        # The file also lists the inputs that have a default.
        inputs = {value.name for value in self._skeleton.proto.graph.input}
        inputs.update(tensor.name for tensor in self.graph.inputs)
        return Ends(inputs, {tensor.name for tensor in self.graph.outputs})

    def _build(self) -> Graph:
        # Background jobs ask too, and all must get the same objects.
        with self._lock:
            if self._graph is None:
                proto = self._skeleton.proto
                origin = Skeleton(proto, self._skeleton.blobs, self.name)
                graph = build_graph(proto.graph, origin)
                self._functions = tuple(
                    build_function(function, index, origin)
                    for index, function in enumerate(proto.functions)
                )
                self._callees = {(f.domain, f.name, f.overload): f for f in self._functions}
                for root in (graph, *self._functions):
                    root._model = self
                self._graph = graph
            return self._graph

    def _export(self, *, sort: bool = False) -> Skeleton:
        skeleton = self._skeleton.copy()
        skeleton.name = self.name
        proto = skeleton.proto
        if sort or self._graph is not None:
            exporter = Exporter(skeleton.blobs, self.ir_version, sort=sort)
            with paused_collector():
                exporter.graph(self.graph, proto.graph)
                for function, into in zip(self.functions, proto.functions, strict=True):
                    exporter.function(function, into)
            follow_renames_in_training(self.graph, proto)
        self._write_header(proto)
        return skeleton

    def _write_header(self, proto: ModelProto) -> None:
        if proto.ir_version != self.ir_version:
            proto.ir_version = self.ir_version
        if opsets_of(proto) != self.opsets:
            del proto.opset_import[:]
            for domain, version in self.opsets.items():
                proto.opset_import.add(domain=domain, version=version)
        if _metadata(proto) != self.metadata:
            del proto.metadata_props[:]
            for key, value in self.metadata.items():
                proto.metadata_props.add(key=key, value=value)

    def _with_skeleton(self, skeleton: Skeleton) -> Model:
        return Model(
            Skeleton(skeleton.proto, skeleton.blobs, self.name), self._file, self._raw_names
        )

    def _inferred_type(self, tensor: Tensor) -> ValueType:
        if self._inferred is None:
            # Against the layers, so that `Tensor.shape` and the commands have one answer.
            from inspector.analysis.shapes import infer_shapes

            shapes = infer_shapes(self)
            # Each entry keeps its tensor alive, and so its id unique.
            tensors = (tensor for graph in self.graphs() for tensor in graph.tensors())
            self._inferred = {id(t): (t, shapes.of(t)) for t in tensors}
        return self._inferred.get(id(tensor), (tensor, UNKNOWN))[1]

    def _node_names(self) -> list[str]:
        return [node.name for graph in self.graphs() for node in graph.nodes if node.name]

    def _tensor_names(self) -> list[str]:
        return [tensor.name for graph in self.graphs() for tensor in graph.tensors()]


def _metadata(proto: ModelProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in proto.metadata_props}
