"""Changes to the values of a sample that take a graph down its other paths."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from onnx import TensorProto

from inspector.graph.tensor import Tensor
from inspector.graph.weights import constant_of, element_count, read_values
from inspector.runtime.inputs.elements import converted, integer_range, is_float
from inspector.runtime.inputs.generator import as_mask
from inspector.runtime.inputs.needs import Needs
from inspector.runtime.inputs.roles import COMPARISONS, readers_of

Change = tuple[str, dict[str, Any]]

_ALL_COMBINATIONS = 3
# A number may set the work to be done, which no shape shows.
_MOST_TURNS, _LARGEST_NUMBER = 64, 2**16


def flag_changes(needs: Needs, first: Mapping[str, Any]) -> Iterator[Change]:
    """Every combination of a few single booleans. Of more, each alone on and alone off."""
    has_cache = any(role.kind == "cache" for role in needs.roles.values())
    flags = [
        name
        for name, value in _single(first).items()
        if value.dtype == bool and not (has_cache and needs.roles[name].kind == "condition")
    ]
    settings = list(itertools.product((True, False), repeat=min(len(flags), _ALL_COMBINATIONS)))
    if len(flags) > _ALL_COMBINATIONS:
        settings = [tuple((f == one) == on for f in flags) for on in (False, True) for one in flags]
    for setting in settings if flags else ():
        chosen = dict(zip(flags, setting, strict=True))
        label = ", ".join(f"{name} {str(on).lower()}" for name, on in chosen.items())
        yield label, {name: np.full_like(first[name], on) for name, on in chosen.items()}


def number_changes(
    first: Mapping[str, Any], graphs: list[tuple[Needs, Mapping[str, str]]]
) -> Iterator[Change]:
    """A single number at, and on each side of, whatever either graph compares it with.

    With each graph come the names in `first` of its inputs.
    """
    single = _single(first)
    for needs, sources in graphs:
        for tensor in needs.model.graph.inputs:
            name = sources.get(tensor.name, "")
            if name not in single or single[name].dtype.kind not in "iuf":
                continue
            most = _MOST_TURNS if needs.roles[tensor.name].kind == "count" else _LARGEST_NUMBER
            for number, is_exact in _compared_with(needs, tensor):
                if not abs(number) <= most:
                    continue
                step = abs(number) / 8 or 0.125 if single[name].dtype.kind == "f" else 1
                for near in [number] if is_exact else [number, number + step, number - step]:
                    try:
                        value = converted(np.full(single[name].shape, near), single[name].dtype)
                    except ValueError:
                        continue
                    yield f"{name} = {near:g}", {name: value}


def data_changes(needs: Needs, first: Mapping[str, Any]) -> Iterator[Change]:
    """Other signs and scales, for an If that looks at the data."""
    data = {
        name: value
        for name, value in first.items()
        if needs.roles[name].kind in ("plain", "quiet")
        and isinstance(value, np.ndarray)
        and is_float(value.dtype.name)
    }
    for label, factor in (("large positive", 8), ("large negative", -8), ("tiny", 0.01)):
        scaled = {name: np.asarray(abs(x) * factor, x.dtype) for name, x in data.items()}
        yield f"{label} values", scaled


def mask_changes(needs: Needs, first: Mapping[str, Any]) -> list[Change]:
    """Other masks to try.

    Libraries skip a mask that hides nothing, and tracing keeps only one of the two paths.
    """
    masks = {name: role for name, role in needs.roles.items() if "mask" in role.kind}
    arrays = [name for name in masks if isinstance(first[name], np.ndarray)]
    full = {name: np.full_like(first[name], as_mask(masks[name], np.True_)) for name in arrays}
    return [("no padding", full)] if full else []


def index_changes(
    first: Mapping[str, Any], needs: Needs, other: Needs, sources: Mapping[str, str]
) -> Iterator[Change]:
    """The last row of a table that is shorter in the other graph."""
    for other_name, name in sources.items():
        role, rows = needs.roles[name], other.roles[other_name].limit
        is_cut = role.kind == "indices" and rows and role.limit and rows < role.limit
        if is_cut and isinstance(indices := first[name], np.ndarray) and indices.size:
            yield last_row(name, indices, role.limit or 0)


def last_row(name: str, indices: Any, rows: int) -> Change:
    last = indices.copy()
    last.flat[-1] = min(rows, integer_range(last.dtype).stop) - 1
    return f"{name} up to {last.flat[-1]}", {name: last}


def _single(values: Mapping[str, Any]) -> dict[str, Any]:
    return {k: v for k, v in values.items() if isinstance(v, np.ndarray) and v.size == 1}


def _compared_with(needs: Needs, tensor: Tensor) -> Iterator[tuple[float, bool]]:
    """Each number, and whether the test is for equality."""
    if any(
        node.op == "Cast" and node.attrs.get("to") == TensorProto.BOOL for node in tensor.consumers
    ):
        yield from ((0, True), (1, True))
    for node, slot in readers_of(needs.model, tensor):
        if (node.op in COMPARISONS or node.op == "Equal") and len(node.inputs) == 2:
            constant = constant_of(node.inputs[1 - slot])
            if constant is not None and element_count(constant) == 1:
                yield read_values(constant).item(), node.op == "Equal"
