"""A model's proto without its large weights: cheap to copy, change, infer on and run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from onnx import ModelProto, SparseTensorProto, TensorProto

from inspector.base.errors import FileChangedError, ModelFileError
from inspector.graph.protos import all_graphs, all_nodes, all_tensors
from inspector.graph.reader.limits import INLINE_BYTES, MAX_PROTO_BYTES
from inspector.graph.reader.other_formats import is_lite
from inspector.graph.storage.references import inline, point_at_range
from inspector.graph.storage.sources import Blob, FileSource
from inspector.graph.storage.tensors import StoredTensor, blob_key

if TYPE_CHECKING:
    from inspector.graph.model import Model

_SIZE_TYPES = (TensorProto.INT32, TensorProto.INT64)
_LIST_BYTES = 2**20


@dataclass
class Skeleton:
    """Each large tensor of `proto` is an external reference whose location is a key of `blobs`.

    Keys are unique in the process, so tensors can move between skeletons that merge their
    blobs. The references are invented: no public proto or listing may show them.
    """

    proto: ModelProto
    blobs: dict[str, Blob]
    name: str = "the model"

    def copy(self) -> Skeleton:
        proto = ModelProto()
        proto.CopyFrom(self.proto)
        return Skeleton(proto, dict(self.blobs), self.name)

    def stored(self, tensor: TensorProto | SparseTensorProto) -> StoredTensor:
        return StoredTensor(tensor, self.blobs, self.name)

    def references(self) -> Iterator[tuple[TensorProto, Blob]]:
        for tensor in all_tensors(self.proto) if self.blobs else ():
            if (key := blob_key(tensor)) is not None:
                yield tensor, self.blobs[key]

    def inline_small_weights(self) -> None:
        """Shape inference needs their values, and does not read external data."""
        if any(map(_is_small, self.blobs.values())):
            for tensor, blob in self.references():
                if _is_small(blob):
                    inline(tensor, blob)

    def _inline_settings(self) -> list[tuple[TensorProto, Blob]]:
        """Only a weight can stay a reference: no kernel or inference follows one to its settings.

        Those are tensor attributes, such as a tree's, and lists of integers, such as Split's sizes.
        Gives the references that stay.
        """
        references, kept = [(t, blob_key(t), blob) for t, blob in self.references()], []
        weights = set(map(blob_key, self.proto.graph.initializer))
        if not weights.issuperset(key for _, key, _ in references):
            weights = set(map(blob_key, _weights(self.proto)))
        for tensor, key, blob in references:
            is_list = tensor.data_type in _SIZE_TYPES and len(tensor.dims) == 1
            is_setting = key not in weights or (is_list and blob.length <= _LIST_BYTES)
            if is_setting and not blob.source.problem:
                inline(tensor, blob)
            else:
                kept.append((tensor, blob))
        return kept

    def require_onnx(self, done: str, advice: str) -> None:
        if is_lite([opset.domain for opset in self.proto.opset_import]):
            raise ModelFileError(
                f"{self.name}: is no ONNX model, so it cannot be {done}. {advice}."
            )

    def for_runtime(self, *, whole: bool = False) -> tuple[bytes, str]:
        """The serialised model, and the folder that its external locations start from.

        A `whole` one has no such locations.
        """
        self.require_onnx("run alone", "Compare it with the ONNX model that it came from")
        runnable = self.copy()
        references = runnable._inline_settings()
        paths = {}
        for source in {blob.source for _, blob in references}:
            if source.problem:
                raise ModelFileError(source.problem)
            paths[source] = None if whole else source.path_for_runtime()
        self._check_inline_size([blob for _, blob in references if paths[blob.source] is None])
        # From the root, one folder serves weights from any number of files, behind links too.
        root = next((path.anchor for path in paths.values() if path), Path.cwd().anchor)
        locations = {source: _location(path, root) for source, path in paths.items()}
        for tensor, blob in references:
            if (location := locations[blob.source]) is None:
                inline(tensor, blob)
            else:
                point_at_range(tensor, location, blob.offset, blob.length)
        return runnable.proto.SerializeToString(), root

    def can_hold(self, blobs: Iterable[Blob]) -> bool:
        """Whether these fit into the proto."""
        return sum(map(len, blobs)) + int(self.proto.ByteSize()) <= MAX_PROTO_BYTES

    def _check_inline_size(self, blobs: list[Blob]) -> None:
        if not blobs or self.can_hold(blobs):
            return
        if any(isinstance(blob.source, FileSource) for blob in blobs):
            raise FileChangedError(f"{self.name}: changed on disk while it was open. Reload it.")
        raise ModelFileError(
            f"{self.name}: over 2 GB of its weights are only in memory. Save it, and run the file."
        )


def _weights(proto: ModelProto) -> Iterator[TensorProto]:
    for graph in all_graphs(proto):
        yield from graph.initializer
    for node in all_nodes(proto):
        if node.op_type == "Constant":
            yield from (attribute.t for attribute in node.attribute)


def _is_small(blob: Blob) -> bool:
    return blob.length <= INLINE_BYTES and blob.source.problem is None


def _location(path: Path | None, root: str) -> str | None:
    """None where protobuf or onnxruntime could not take the path."""
    if path is None or path.anchor != root or not str(path).isprintable():
        return None
    return path.relative_to(root).as_posix()


def skeleton_of(model: Model, *, sort: bool = False) -> Skeleton:
    """A skeleton of the model as it is now, which the caller may change."""
    skeleton = model._export(sort=sort)
    skeleton.inline_small_weights()
    return skeleton


def model_from_skeleton(skeleton: Skeleton, like: Model) -> Model:
    """A model that takes the skeleton over, and its name and path from `like`."""
    return like._with_skeleton(skeleton)
