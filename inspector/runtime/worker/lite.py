"""What LiteRT and onert have in common: operators are cut out of a file, and run alone."""

import copy
import mmap
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np

from inspector.runtime.worker.base import ForeignService

# Room for a cut's tables, so that the builder need not grow and copy the weights.
_TABLE_BYTES = 2**16


class LiteService(ForeignService):
    """Inputs and outputs go by their order, since names may repeat."""

    identifier: bytes

    @abstractmethod
    def unpack(self, data: mmap.mmap) -> Any:
        """The model in the runtime's own schema, so that a cut loses no field that it reads."""

    def run_alone(
        self,
        path: str,
        scratch: str,
        operators: list[int],
        feeds: dict[int, Any],
        settings: dict[str, Any],
    ) -> Any:
        """The last operator's outputs. `feeds` go by the index of each tensor."""
        model = _cut(_unpacked(self.unpack, path, Path(path).stat().st_mtime_ns), operators, feeds)
        weights = sum(len(buffer.data) for buffer in model.buffers if buffer.data is not None)
        builder = flatbuffers.Builder(weights + _TABLE_BYTES)
        builder.Finish(model.Pack(builder), self.identifier)
        # A runtime may still have the last cut mapped, so this is a new file.
        Path(scratch).unlink(missing_ok=True)
        Path(scratch).write_bytes(memoryview(builder.Bytes)[builder.Head() :])
        return self.open(scratch, settings)({str(key): value for key, value in feeds.items()})


@lru_cache(maxsize=1)
def _unpacked(unpack: Callable[[mmap.mmap], Any], path: str, modified: int) -> Any:
    with Path(path).open("rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    model = unpack(data)
    for buffer in model.buffers:
        # Past 2 GB, the weights lie behind the flatbuffer.
        if buffer.size:
            buffer.data = np.frombuffer(data, np.uint8, buffer.size, buffer.offset)
            buffer.offset = buffer.size = 0
    return model


def _cut(model: Any, places: list[int], feeds: dict[int, Any]) -> Any:
    main, *others = model.subgraphs
    operators = [main.operators[place] for place in places]
    tensors = list(main.tensors)
    for index, value in feeds.items():
        tensors[index] = _fitted(tensors[index], value.shape)
    ends = {"inputs": list(feeds), "outputs": operators[-1].outputs}
    options = (o.builtinOptions or o.builtinOptions2 for o in operators)
    has_bodies = any("ubgraph" in name for table in options if table for name in vars(table))
    # Buffer 0 is the empty one.
    buffers, codes = defaultdict(count(1).__next__, {0: 0}), _numbering()
    graphs = [_with(main, tensors=tensors, operators=operators, **ends)]
    graphs += others if has_bodies else []
    return _with(
        model,
        subgraphs=[_compacted(graph, buffers, codes) for graph in graphs],
        buffers=[model.buffers[index] for index in buffers],
        operatorCodes=[model.operatorCodes[index] for index in codes],
        **dict.fromkeys(("metadata", "metadataBuffer", "signatureDefs")),
    )


def _fitted(tensor: Any, shape: tuple[int, ...]) -> Any:
    """onert works the outputs' shapes out again only if it sees a free size being chosen."""
    declared = [] if tensor.shape is None else list(tensor.shape)
    if len(declared) != len(shape):
        return _with(tensor, shape=list(shape), shapeSignature=None)
    free = [size if size == given else -1 for size, given in zip(declared, shape, strict=True)]
    return _with(tensor, shapeSignature=free)


def _numbering() -> dict[int, int]:
    """Gives each old index a new one, in the order in which they are asked for."""
    return defaultdict(count().__next__)


def _compacted(graph: Any, buffers: dict[int, int], codes: dict[int, int]) -> Any:
    tensors = _numbering()

    def renumbered(table: Any, *fields: str) -> dict[str, list[int]]:
        lists = {f: getattr(table, f) for f in fields if getattr(table, f) is not None}
        return {f: [tensors[i] if i >= 0 else -1 for i in old] for f, old in lists.items()}

    operators = [
        _with(
            operator,
            opcodeIndex=codes[operator.opcodeIndex],
            **renumbered(operator, "inputs", "outputs", "intermediates"),
        )
        for operator in graph.operators or ()
    ]
    ends = renumbered(graph, "inputs", "outputs")
    used = (graph.tensors[index] for index in tensors)
    kept = [_with(tensor, buffer=buffers[tensor.buffer]) for tensor in used]
    return _with(graph, operators=operators, tensors=kept, **ends)


def _with(table: Any, **fields: Any) -> Any:
    changed = copy.copy(table)
    vars(changed).update(fields)
    return changed
