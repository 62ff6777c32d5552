"""What quantisation and narrow floats did to a region's values."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from inspector.analysis.operands import before_conversion, is_quantised, plain_inputs
from inspector.analysis.quantisation import quantisation_of
from inspector.analysis.statistics import as_native
from inspector.diff.differences.weights import (
    NARROW_FLOATS,
    SLACK_STEPS,
    Array,
    Weight,
    weight_behind,
)
from inspector.diff.regions.region import Region
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor
from inspector.graph.value_type import declared_type, dtype_name
from inspector.graph.weights import constant_of, read_values
from inspector.runtime.inputs.elements import integer_range

_FLOAT16_MAX = 65504
_FLOAT16_TINY = 6.1e-5
# Up to here an error is what a few roundings give, and the values need no look.
_PLAIN_ROUNDING = {"float16": 5e-3, "bfloat16": 4e-2}
_SAMPLED = 2**14
# A range is wasted when nearly all values share this part of its levels.
_WASTED = 1 / 8
# Times the error that rounding alone would bring.
_MAGNIFIED = 5


class _Grid(NamedTuple):
    """The levels that some values are rounded to."""

    subject: str
    values: Array
    low: float
    high: float
    levels: int
    # The values are then the rounded ones of some rows, and only the range's width is known.
    is_weight: bool = False
    # The typical magnitude of each channel, where that is known.
    channels: Array | None = None

    @property
    def step(self) -> float:
        return (self.high - self.low) / (self.levels - 1)

    @property
    def clipping(self) -> float:
        """The relative error from values outside the range."""
        if self.is_weight:
            return 0
        lost = self.values - np.clip(self.values, self.low - self.step, self.high + self.step)
        return float(np.linalg.norm(lost) / (np.linalg.norm(self.values) or 1))

    @property
    def rounding(self) -> float:
        """The relative error from rounding, if it falls evenly within a step."""
        typical = float(np.linalg.norm(self.values)) / math.sqrt(self.values.size)
        return self.step / math.sqrt(12) / (typical or math.inf)


# A quantised attention mask has a range as wide as float32's own.
@np.errstate(over="ignore", invalid="ignore")
def quantisation_cause(region: Region, values: Mapping[str, Any]) -> str | None:
    """None if nothing in the region is quantised."""
    nodes = [node for node in region.candidate_nodes if is_quantised(node)]
    if not nodes:
        return None
    grids = [grid for node in nodes for grid in _grids(node, region, values) if grid.step > 0]
    if not grids:
        return f"Quantisation by {nodes[-1].op}."
    clipped = max(grids, key=lambda grid: grid.clipping)
    coarse = max(grids, key=lambda grid: grid.rounding)
    if clipped.clipping > coarse.rounding:
        return _saturation(clipped)
    if wasted := _waste(coarse):
        return wasted
    rounding = f"Rounding of the {coarse.subject} to {coarse.levels:,} levels"
    if region.created > _MAGNIFIED * coarse.rounding:
        return next(filter(None, map(_drowned_channels, grids)), f"{rounding}, magnified here.")
    return f"{rounding}."


def _drowned_channels(grid: _Grid) -> str | None:
    """Channels so small beside the others that they round to nearly nothing."""
    if grid.channels is None:
        return None
    drowned = int(np.sum((grid.channels > 0) & (grid.channels < grid.step)))
    if drowned * 8 < len(grid.channels):
        return None
    return (
        f"Quantisation range {_span(grid.low, grid.high)} is wasted on large channels: "
        f"{drowned} of {len(grid.channels)} others are mostly below one step."
    )


def _saturation(grid: _Grid) -> str:
    outside = (grid.values < grid.low - grid.step) | (grid.values > grid.high + grid.step)
    least, most = grid.values.min(), grid.values.max()
    farthest = least if grid.low - least > most - grid.high else most
    return (
        f"Quantisation range {_span(grid.low, grid.high)} saturates: {_share(outside.mean())} of "
        f"the {grid.subject} are clipped, as far as {farthest:.3g}."
    )


def _waste(grid: _Grid) -> str | None:
    span = _span(grid.low, grid.high)
    least, most = min(grid.values.min(), 0), max(grid.values.max(), 0)
    used = math.ceil((most - least) / grid.step) + 1
    if used <= grid.levels / 4 and not grid.is_weight:
        return (
            f"Quantisation range {span} is too wide: the {grid.subject} span "
            f"{_span(least, most)}, only {used} of {grid.levels:,} levels."
        )
    # Zeros are stored exactly, so they are no sign of waste.
    sample = grid.values[:: grid.values.size // _SAMPLED | 1]
    sample = sample[sample != 0]
    least, most = np.quantile(sample, [0.005, 0.995]) if sample.size else (least, most)
    if (used := math.ceil((most - least) / grid.step) + 1) <= grid.levels * _WASTED:
        return (
            f"Quantisation range{'' if grid.is_weight else f' {span}'} is wasted on outliers: "
            f"99% of the {grid.subject} "
            f"share {used} of {grid.levels:,} levels."
        )
    return None


def _grids(node: Node, region: Region, values: Mapping[str, Any]) -> Iterator[_Grid]:
    for tensor in plain_inputs(node)[:3]:
        if (weight := weight_behind(tensor)) is not None:
            yield from _weight_grid(weight)
    if node.op == "DequantizeLinear":
        table = node.inputs[0].producer
        if table and table.op == "Gather" and (weight := weight_behind(table.inputs[0])):
            yield from _weight_grid(weight)
    elif node.op.startswith("DynamicQuantize"):
        name = _source_name(node.inputs[0], region)
        if (seen := _finite(values, name)) is not None:
            grid = _Grid("inputs", seen, min(seen.min(), 0), max(seen.max(), 0), 256)
            is_magnified = region.created > _MAGNIFIED * grid.rounding
            yield grid._replace(
                channels=_channels(values[name or ""], region) if is_magnified else None
            )
    elif node.op.startswith("Q") and weight_behind(node.inputs[0]) is None:
        # The result comes first: a range that starts at zero may stand in for a Relu.
        name = _result_name(node.outputs[0], region)
        if name is None and node.op == "QuantizeLinear":
            name = _source_name(node.inputs[0], region)
        if (seen := _finite(values, name)) is not None:
            yield from _static_grid(node.outputs[0], seen)


def _channels(value: Array, region: Region) -> Array | None:
    if value.ndim < 2:
        return None
    axis = 1 if any("Conv" in node.op for node in region.reference_nodes) else -1
    by_channel = np.moveaxis(as_native(value), axis, 0).reshape(value.shape[axis], -1)
    return np.asarray(np.median(np.abs(by_channel), axis=1))


def _static_grid(tensor: Tensor, seen: Array) -> Iterator[_Grid]:
    found = quantisation_of(tensor)
    scale = None if found is None else constant_of(found.scale)
    if found is None or scale is None or math.prod(scale.shape) != 1:
        return
    stored = None if found.zero_point is None else constant_of(found.zero_point)
    zero_point = np.zeros((), np.uint8) if stored is None else read_values(stored)
    if "int" in zero_point.dtype.name:
        levels = integer_range(zero_point.dtype)
        step, zero = float(read_values(scale).item()), int(zero_point.item())
        low, high = (levels[0] - zero) * step, (levels[-1] - zero) * step
        yield _Grid("values", seen, low, high, len(levels))


def _weight_grid(weight: Weight) -> Iterator[_Grid]:
    is_narrow = "int" in weight.dtype and weight.dtype != "int32"
    if weight.dequantiser is None or not is_narrow or weight.size < 2:
        return
    # Counted in steps, so that channels with scales of their own can be judged together.
    steps = [(values * SLACK_STEPS / (slack + 1e-30)).ravel() for values, slack in weight.sample()]
    levels = len(integer_range(weight.constant.dtype))
    yield _Grid("weights", np.concatenate(steps), 0, levels - 1, levels, is_weight=True)


def _source_name(tensor: Tensor | None, region: Region) -> str | None:
    names = {border.candidate: border.reference for border in region.inputs}
    while tensor is not None and tensor.name not in names:
        tensor = before_conversion(tensor)
    return None if tensor is None else names[tensor.name]


def _result_name(tensor: Tensor, region: Region) -> str | None:
    for border in region.outputs:
        made = [t for n in region.candidate_nodes for t in n.outputs if t.name == border.candidate]
        source = next(iter(made), None)
        while source is not None and source is not tensor:
            source = before_conversion(source)
        if source is not None:
            return border.reference
    return None


def narrow_float_cause(region: Region, values: Mapping[str, Any]) -> str | None:
    """None if the candidate's side holds no narrow float."""
    dtype = next((name for name in _candidate_dtypes(region) if name in NARROW_FLOATS), None)
    if dtype is None:
        return None
    if region.created <= _PLAIN_ROUNDING[dtype]:
        return f"Rounding to {dtype}."
    names = [border.reference for border in (*region.inputs, *region.outputs)]
    names += [tensor.name for node in region.reference_nodes for tensor in node.outputs]
    peaks = {name: np.abs(v).max() for name in names if (v := _finite(values, name)) is not None}
    if dtype == "float16" and peaks:
        name = max(peaks, key=peaks.__getitem__)
        if peaks[name] > _FLOAT16_MAX:
            return f"float16 overflows: {name!r} reaches {peaks[name]:.3g}, past {_FLOAT16_MAX}."
        name = min(peaks, key=lambda other: peaks[other] or math.inf)
        if 0 < peaks[name] < _FLOAT16_TINY:
            return f"float16 underflows: {name!r} stays within ±{peaks[name]:.2g}."
    ops = " and ".join(list(dict.fromkeys(node.op for node in region.reference_nodes))[:3])
    return f"Rounding to {dtype}" + (f", which {ops} magnifies." if ops else ".")


def _candidate_dtypes(region: Region) -> Iterator[str | None]:
    for border in (*region.inputs, *region.outputs):
        yield border.candidate_type.dtype
    for node in region.candidate_nodes:
        if node.op == "Cast":
            yield dtype_name(node.attrs.get("to", 0))
        yield from (declared_type(c).dtype for t in node.inputs if (c := constant_of(t)))


def _finite(values: Mapping[str, Any], name: str | None) -> Array | None:
    value = None if name is None else values.get(name)
    if not isinstance(value, np.ndarray) or "float" not in value.dtype.name:
        return None
    flat = as_native(value).astype(np.float32, copy=False).ravel()
    if not np.isfinite(flat).all():
        flat = flat[np.isfinite(flat)]
    if not flat.size:
        return None
    # Their squares would overflow.
    return flat.astype(np.float64) if max(flat.max(), -flat.min()) > 1e15 else flat


def _span(low: float, high: float) -> str:
    return f"[{low + 0.0:.3g}, {high:.3g}]"


def _share(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else f"{share * 100:.1g}%"
