"""Simulated rounding: the reference's own nodes, on values rounded as the candidate rounds them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, TypeAlias

import ml_dtypes
import numpy as np

from inspector.analysis.layouts import inverse, permuted
from inspector.analysis.operands import INT8_COMPUTE, SELF_QUANTISING, result_of
from inspector.analysis.quantisation import quantisation_at
from inspector.analysis.values.dequantiser import Dequantiser
from inspector.diff.causes.lineup import Operation, Result, Source
from inspector.diff.causes.trials import Alteration, Trial, Trials
from inspector.diff.differences.originals import start_alike
from inspector.diff.differences.weights import NARROW_FLOATS, Array, Weight, dequantiser_for
from inspector.diff.pairs import SAME, Relation, TensorPair
from inspector.graph.node import Node
from inspector.graph.tensor import Tensor
from inspector.graph.value_type import ValueType, declared_type, dtype_name, numpy_dtype
from inspector.graph.weights import constant_of
from inspector.helpers.grids import Grid
from inspector.runtime.held import Held
from inspector.runtime.inputs.elements import integer_range

Role: TypeAlias = Literal["inputs", "values", "weights"]

_FLOAT = ValueType(dtype="float32")
# Kernels of float32 differ from each other by a few units in the last place.
_FLOAT32 = Grid(digits=21)


@dataclass(frozen=True, eq=False)
class Rounding:
    """One tensor of the reference, and the grid that the candidate holds it on."""

    name: str
    role: Role
    grid: Grid
    # A type, or a number of levels.
    target: str | int
    # The candidate's node that rounds it, if that lies in the region.
    node: Node | None = None
    # The grid is for the values as the candidate has them.
    relation: Relation = SAME
    # Of a weight: how the candidate stores it, and the reference's node that reads it.
    weight: Weight | None = None
    reader: Node | None = None


class Simulation:
    """The roundings of one region, and what error they make."""

    def __init__(self, trials: Trials) -> None:
        self._trials, self._region = trials, trials.region
        self.narrow_float = next(self._narrow_floats(), None)
        self.values = [*self._float_roundings(), *self._quantised_values()]

    @cached_property
    def weights(self) -> list[Rounding]:
        return list(self._weight_roundings())

    @property
    def is_exact(self) -> bool:
        """Whether the candidate rounds nothing that the reference does not."""
        return not (self.values or self.weights)

    def error(
        self,
        roundings: list[Rounding],
        dither: int = 0,
        regrid: Mapping[Rounding, Grid] | None = None,
    ) -> float:
        """The error that these make. It is 0 if the reference's nodes do not run on them."""
        by_name: dict[str, list[tuple[Rounding, Grid]]] = {}
        for rounding in roundings:
            by_name.setdefault(rounding.name, []).append(
                (rounding, (regrid or {}).get(rounding, rounding.grid))
            )
        values = {name: partial(_rounded, name, each, dither) for name, each in by_name.items()}
        return self._trials.reference_error(Alteration(values=dict(values))) or 0.0

    def float32_roundings(self) -> list[Rounding]:
        return [Rounding(name, "values", _FLOAT32, "float32") for name in self._live_names()]

    def _live_names(self) -> list[str]:
        made = (name for s in self._trials.reference_steps if s.live_reads for name in s.outputs)
        return list(dict.fromkeys((*(pair.reference for pair in self._region.inputs), *made)))

    def _narrow_floats(self) -> Iterator[str]:
        """A constant in float8 may be a zero point, but a Cast to it rounds."""
        casts = (node for node in self._region.candidate_closure if node.op == "Cast")
        targets = (dtype_name(node.attrs.get("to", 0)) or "" for node in casts)
        yield from (dtype for dtype in targets if dtype.startswith("float8"))
        yield from (dtype for dtype in self._candidate_types() if dtype and dtype in NARROW_FLOATS)

    def _candidate_types(self) -> Iterator[str | None]:
        for pair in self._region.borders:
            yield pair.candidate_type.dtype
        for node in self._region.candidate_closure:
            if node.op == "Cast":
                yield dtype_name(node.attrs.get("to", 0))
            elif node.op == "MatMulNBits":
                yield {2: "float16", 3: "bfloat16"}.get(node.attrs.get("accuracy_level", 0))
            constants = (constant_of(tensor) for tensor in node.inputs)
            yield from (declared_type(c).dtype for c in constants if c is not None)

    def _float_roundings(self) -> Iterator[Rounding]:
        if (dtype := self.narrow_float) is None:
            return
        grid = _float_grid(dtype)
        yield from (Rounding(name, "values", grid, dtype) for name in self._live_names())
        # What shape arithmetic computes in floats, such as positions, is rounded too.
        for step in self._trials.reference_steps:
            if not step.live_reads and step.outputs[0] in self._trials.reference.flow.varying:
                yield from (Rounding(name, "values", grid, dtype) for name in step.outputs)

    def _quantised_values(self) -> Iterator[Rounding]:
        live = self._trials.candidate.flow.level
        for pair in self._region.inputs:
            relation = pair.relation
            if relation.zero_point is not None:
                levels = integer_range(numpy_dtype(pair.candidate_type.dtype))
                grid = _fixed_grid(relation.scale[0], relation.zero_point, levels)
                yield Rounding(pair.reference, "inputs", grid, len(levels))
        for node in self._region.candidate_nodes:
            if (own := _own_grid(node)) is not None:
                if place := self._place(node.inputs[0]):
                    yield Rounding(place[0], "inputs", own, 256, node, place[1])
                if node.op == "DynamicQuantizeLSTM":
                    # The state that it feeds back is rounded too.
                    end = self._region.outputs[0].reference
                    yield Rounding(end, "values", own, 256, node)
            elif result_of(node) is not None and node.outputs[0].name in live:
                yield from self._static_rounding(node)

    def _static_rounding(self, node: Node) -> Iterator[Rounding]:
        result = result_of(node)
        found = None if result is None else quantisation_at(node, result)
        place = self._place(node.outputs[0], is_result=True)
        if found is None or place is None:
            return
        name, relation = place
        held = self._trials.reference.value(name)
        shape = None if held is None else held.preview().shape
        dequantiser = dequantiser_for(found, permuted(shape or (), inverse(relation.axes)))
        zero_point = found.zero_point and declared_type(found.zero_point).dtype
        stored = zero_point or dtype_name(node.attrs.get("output_dtype", 0)) or "uint8"
        if found.zero_point is not None and (constant := constant_of(found.zero_point)) is not None:
            stored = declared_type(constant).dtype or stored
        if dequantiser is None:
            grid = Grid(levels=256) if "int" in stored else _float_grid(stored).unbounded()
            yield Rounding(name, "values", grid, stored, node)
            return
        levels = integer_range(numpy_dtype(stored)) if "int" in stored else None
        grid = _grid_of(dequantiser, levels or stored)
        if not node.attrs.get("saturate", 1) and grid.digits:
            grid = grid._replace(low=None)
        yield Rounding(name, "values", grid, len(levels) if levels else stored, node, relation)

    def _place(self, tensor: Tensor, is_result: bool = False) -> tuple[str, Relation] | None:
        """The reference's tensor that a tensor of the candidate stands for, and how."""
        lineup = self._trials.lineup
        source = lineup.candidate.sources.get(tensor.name)
        # The region's end comes first: a range that starts at zero may stand in for a Relu.
        for pair in self._region.outputs if is_result else ():
            if source is not None and lineup.candidate.sources.get(pair.candidate) == source:
                return pair.reference, _unquantised(pair)
        for pair in self._region.inputs:
            if pair.reference == source:
                return pair.reference, _unquantised(pair)
        if isinstance(source, Result) and (name := self._partner_result(source)):
            return name, SAME
        if isinstance(source, Result) and (scaled := self._scaled_input(source.operation)):
            return scaled
        # Nothing lines up, but the rounding is there. The region's end takes it.
        return None if source is None else (self._region.outputs[0].reference, _UNPLACED)

    def _scaled_input(self, operation: Operation) -> tuple[str, Relation] | None:
        """The input whose channels only the candidate scales here, as SmoothQuant does."""
        sources = [operand.source for operand in operation.operands]
        pair = next((pair for pair in self._region.inputs if pair.reference in sources), None)
        if pair is None or operation not in self._trials.lineup.extra:
            return None
        relation, shape = _unquantised(pair), pair.candidate_type.shape
        if relation.scale or shape is None or (found := _channel_factors(operation)) is None:
            return None
        factors, trailing = found
        # Factors that broadcast it to another shape make another tensor of it.
        if trailing >= len(shape) or len(factors) not in (1, shape[-1 - trailing]):
            return None
        scale = tuple((1 / factors).tolist())
        return pair.reference, replace(relation, scale=scale, trailing_axes=trailing)

    def _partner_result(self, source: Source) -> str | None:
        found = self._trials.lineup.in_reference(source)
        if found is source or not isinstance(found, Result):
            return None
        # A clamp that follows was folded into the range.
        missing = self._trials.lineup.missing
        for operation in missing:
            if operation.op in ("Relu", "Clip") and operation.operands[0].source == found:
                found = Result(operation)
        result = found.operation.results.get(found.output)
        return None if result is None else result.name

    def _weight_roundings(self) -> Iterator[Rounding]:
        lineup = self._trials.lineup
        lone: list[Weight] = [w for operation in lineup.extra for w in operation.weights]
        placed = set()
        for reference, candidate in lineup.pairs:
            for own, other in _weight_pairs(reference, candidate):
                # A bias in int32 loses nothing that could be noticed.
                if other.dtype == "int32":
                    placed.add(own.name)
                    continue
                if other.rounder is None or not start_alike(own, other):
                    lone.append(other)
                    continue
                placed.add(own.name)
                yield _weight_rounding(own, other, reference.node, candidate.node)
        # A weight that was folded or fused has no original, but the same share of its size is lost.
        coarse = [weight for weight in lone if weight.is_coarse and weight.size > 1]
        coarse = [weight for weight in coarse if weight.dtype != "int32"]
        share = max((weight.relative_step for weight in coarse), default=0.0)
        for operation in lineup.reference.operations:
            for weight in operation.weights:
                if "float" not in weight.dtype or weight.name in placed:
                    continue
                is_factor = operation.op in ("Conv", "MatMul")
                if share and (is_factor or any(size > 1 for size in weight.shape[:-1])):
                    yield Rounding(weight.name, "weights", Grid(share=share), _target(coarse[0]))
                elif self.narrow_float is not None:
                    grid = _float_grid(self.narrow_float)
                    name = _rounded_tensor(weight, operation.node)
                    yield Rounding(name, "weights", grid, self.narrow_float)


# The grid is fitted to whatever tensor takes the rounding.
_UNPLACED = Relation(trailing_axes=-1)


def _rounded(
    name: str, each: list[tuple[Rounding, Grid]], dither: int, trial: Trial
) -> Held | None:
    held = trial.value(name)
    for rounding, grid in each:
        if held is None or "float" not in (held.type.dtype or ""):
            break
        relation = rounding.relation
        if relation is _UNPLACED:
            fitted = Grid(digits=grid.digits) if grid.digits else Grid(levels=256)
            relation, grid = SAME, grid if grid.levels else fitted
        # A constant's rounding is known exactly, and an exponent of 2 must stay one.
        seed = 0 if rounding.role == "weights" and grid.digits else dither
        moved = held if relation == SAME else relation.held_to_candidate(held, _FLOAT)
        moved = moved.rounded(grid, seed and seed * 1000 + len(trial.values))
        held = relation.held_to_reference(moved).converted(held.type)
    return held


def _channel_factors(operation: Operation) -> tuple[Array, int] | None:
    """What a Mul or a Div multiplies each channel by, and how many axes follow the channels'."""
    if operation.op not in ("Mul", "Div") or len(operation.weights) != 1:
        return None
    weight, is_division = operation.weights[0], operation.op == "Div"
    if weight.reshaped or (is_division and operation.operands[0].source is weight):
        return None
    if weight.size != max(weight.shape, default=1):
        return None
    values = weight.whole().astype(np.float64).ravel()
    if not (np.isfinite(values).all() and values.all()):
        return None
    trailing = weight.shape[::-1].index(weight.size) if weight.shape else 0
    return 1 / values if is_division else values, trailing


def _own_grid(node: Node) -> Grid | None:
    """The grid of a node that quantises its first input by that input's own range."""
    if node.op == "MatMulNBits" and node.attrs.get("accuracy_level") == INT8_COMPUTE:
        return Grid(levels=256, blocks=(node.attrs.get("block_size", 32),))
    return Grid(levels=256) if node.op in SELF_QUANTISING else None


def _weight_pairs(reference: Operation, candidate: Operation) -> Iterator[tuple[Weight, Weight]]:
    for own, other in zip(reference.weights, candidate.weights, strict=False):
        if "float" in own.dtype and own.dequantiser is None:
            yield own, other


def _weight_rounding(own: Weight, other: Weight, reader: Node, node: Node) -> Rounding:
    assert other.rounder is not None
    dequantiser, levels = other.rounder
    rank, zero_points = len(own.shape), dequantiser.zero_point
    stored = levels or (other.dtype if zero_points is None else zero_points.dtype.name)
    if dequantiser.scale.size > 1 and own.shape != other.shape:
        grid = Grid(share=other.relative_step)
    elif dequantiser.scale.size == 1:
        grid = _grid_of(dequantiser, stored)
    else:
        # From the reference's stored order, through the operator's, to the candidate's.
        seen = own.order or tuple(range(rank))
        axes = tuple(seen[axis] for axis in inverse(other.order) or range(rank))
        grid = _grid_of(dequantiser, stored)._replace(axes=axes)
    name = _rounded_tensor(own, reader) if isinstance(grid.step, float) else own.name
    target = len(stored) if isinstance(stored, range) else stored
    return Rounding(name, "weights", grid, target, node, weight=other, reader=reader)


def _rounded_tensor(weight: Weight, reader: Node) -> str:
    """With one grid for a whole table, only the rows that are looked up need to be rounded."""
    return reader.outputs[0].name if reader.op == "Gather" else weight.name


def _target(weight: Weight) -> str | int:
    levels = weight.rounder and weight.rounder[1]
    return len(levels) if levels else weight.dtype


def _grid_of(dequantiser: Dequantiser, stored: range | str) -> Grid:
    """What is `stored` are these integers, or a float of this type."""
    scale = dequantiser.scale.whole().astype(np.float32)
    zeros = np.zeros(()) if dequantiser.zero_point is None else dequantiser.zero_point.whole()
    step, zero = (a.item() if a.size == 1 else a for a in (scale, zeros.astype(np.float32)))
    if isinstance(stored, range):
        return _fixed_grid(step, zero, stored)._replace(blocks=dequantiser.blocks)
    grid = _float_grid(stored)
    return grid._replace(step=step, low=-grid.high, blocks=dequantiser.blocks)


def _fixed_grid(step: Any, zero: Any, levels: range) -> Grid:
    return Grid(step, low=levels[0] - zero, high=levels[-1] - zero)


def _float_grid(dtype: str) -> Grid:
    limits = ml_dtypes.finfo(numpy_dtype(dtype))  # type: ignore[no-untyped-call]
    finest, largest = float(limits.smallest_subnormal), float(limits.max)
    return Grid(digits=limits.nmant + 1, high=largest, finest=finest)


def _unquantised(pair: TensorPair) -> Relation:
    """The pair's relation but for its quantisation, which is what is simulated."""
    relation = pair.relation
    return relation if relation.zero_point is None else Relation(relation.axes)
