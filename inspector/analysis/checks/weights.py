"""Problems in the stored values. Each weight is read once, a piece at a time."""

import hashlib
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from inspector.analysis.checks.overflow import overflow
from inspector.analysis.checks.results import Problem, error, warning
from inspector.analysis.statistics import Stats, as_native, weight_stats
from inspector.base.errors import FileChangedError, ModelFileError
from inspector.base.progress import Progress, Status
from inspector.base.terms import command
from inspector.base.text import listed, plural, short_bytes
from inspector.graph.model import Model
from inspector.graph.tensor import Constant, Tensor
from inspector.graph.value_type import FLOAT16_MAX, declared_type
from inspector.graph.weights import (
    byte_count,
    constant_of,
    element_count,
    is_sparse,
    read_chunks,
    weight_problem,
)

UNREADABLE = "unreadable-weight"

_WIDE_FLOATS = ("float32", "float64", "bfloat16")
# Equal axes, shapes and zero points are the rule, and cost nothing.
_NOTABLE_BYTES = 256
# A few bytes of file can declare a sparse tensor that takes minutes to walk.
_MAX_SPARSE_ELEMENTS = 2**26
_MULTIPLYING = frozenset({"Mul", "MatMul", "Gemm", "Conv", "ConvTranspose", "Einsum"})
_ARITHMETIC = _MULTIPLYING | {"Add", "Sub", "Div", "Sum", "Pow"}


class _ReadWeight(NamedTuple):
    tensor: Tensor  # What the nodes read: the initializer, or the output of a Constant node.
    constant: Constant


def weight_problems(model: Model, progress: Progress) -> Iterator[Problem]:
    weights = list(_weights(model))
    done, whole = 0, sum(element_count(weight.constant) for weight in weights)
    unreadable: dict[str, list[Tensor]] = defaultdict(list)
    lookalikes: dict[Hashable, list[Constant]] = defaultdict(list)

    def relay(status: Status) -> None:
        progress.report("Reading weights", done + status.done, whole)

    for weight in weights:
        found = _stats_or_fault(weight.constant, Progress(relay))
        done += element_count(weight.constant)
        if isinstance(found, str):
            unreadable[found].append(weight.tensor)
        elif found is not None:
            yield from _value_problems(weight, found)
            if weight.tensor is weight.constant and _is_worth_sharing(weight.constant):
                key = id(weight.tensor.graph), declared_type(weight.constant), found
                lookalikes[key].append(weight.constant)
    for fault, tensors in unreadable.items():
        others = f" {len(tensors):,} weights need it." if len(tensors) > 1 else ""
        yield error(UNREADABLE, tensors[0], fault.removeprefix(f"{model.name}: ") + others)
    for constants in lookalikes.values():
        yield from _duplicates(constants, progress) if len(constants) > 1 else ()


def _weights(model: Model) -> Iterator[_ReadWeight]:
    for graph in model.graphs():
        made = (tensor for node in graph.nodes if node.op == "Constant" for tensor in node.outputs)
        for tensor in (*graph.initializers, *made):
            if (constant := constant_of(tensor)) is not None:
                yield _ReadWeight(tensor, constant)


def _stats_or_fault(constant: Constant, progress: Progress) -> Stats | str | None:
    if fault := weight_problem(constant):
        return fault
    if is_sparse(constant) and element_count(constant) > _MAX_SPARSE_ELEMENTS:
        return None
    try:
        return weight_stats(constant, progress)
    except FileChangedError:
        raise
    except ModelFileError as raised:
        return str(raised)


def _value_problems(weight: _ReadWeight, stats: Stats) -> Iterator[Problem]:
    count = element_count(weight.constant)
    advice = f"Look at it with {command('show --values')}, and export it again."
    if stats.nan:
        report = warning if _is_filler(weight) else error
        yield report("nan-weight", weight.tensor, f"NaN in {_share(stats.nan, count)}. {advice}")
    if stats.inf and not _is_filler(weight) and not _is_mask(weight, stats):
        message = f"Infinity in {_share(stats.inf, count)}. {advice}"
        yield error("infinite-weight", weight.tensor, message)
    extreme = max(stats.min or 0, stats.max or 0, key=abs)
    if abs(extreme) > FLOAT16_MAX and declared_type(weight.constant).dtype in _WIDE_FLOATS:
        yield overflow(weight.tensor, extreme)


def _share(some: int, count: int) -> str:
    return f"{some:,} of its {plural(count, 'value')}"


def _readers(weight: _ReadWeight) -> set[str]:
    return {node.op for node in weight.tensor.outputs}


def _is_filler(weight: _ReadWeight) -> bool:
    """A single value for Where, Clip, Pad or a comparison is not finite on purpose."""
    return element_count(weight.constant) == 1 and _readers(weight).isdisjoint(_ARITHMETIC)


def _is_mask(weight: _ReadWeight, stats: Stats) -> bool:
    """Added to attention scores, it holds minus infinity and nothing above zero."""
    if (stats.max or 0) > 0 or _readers(weight) & _MULTIPLYING:
        return False
    return not any(np.isposinf(as_native(chunk)).any() for chunk in read_chunks(weight.constant))


def _is_worth_sharing(constant: Constant) -> bool:
    is_float = "float" in str(declared_type(constant).dtype)
    return byte_count(constant) >= _NOTABLE_BYTES or (is_float and element_count(constant) > 1)


def _duplicates(constants: list[Constant], progress: Progress) -> Iterator[Problem]:
    by_content = defaultdict(list)
    for constant in constants:
        digest = hashlib.sha256()
        for chunk in read_chunks(constant):
            progress.check()
            digest.update(chunk.tobytes())
        by_content[digest.digest()].append(constant)
    for first, *copies in by_content.values():
        if copies:
            names = listed([repr(copy.name) for copy in copies])
            saved = short_bytes(sum(map(byte_count, copies)))
            message = f"The same values are in {names}. Share one weight, and save {saved}."
            yield warning("duplicate-weight", first, message)
