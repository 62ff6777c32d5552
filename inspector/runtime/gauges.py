"""Runs that keep one figure of each tensor, in the search for overflow and NaN."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from onnx import TensorProto, helper

from inspector.base.progress import Progress
from inspector.graph.storage.skeleton import Skeleton
from inspector.graph.value_type import FLOAT16_MAX
from inspector.helpers.masks import is_mask_peak
from inspector.runtime.options import RunOptions
from inspector.runtime.runs import run_skeleton, stream_outputs

Kind: TypeAlias = Literal["NaN", "infinity"]

_WIDE = ("float32", "float64")


class _Gauge(NamedTuple):
    """One figure of a tensor: an operator on each element, and a reduction of its results."""

    name: str
    elementwise: str
    reduction: str
    # How many of the operator's inputs the tensor is.
    operands: int = 1

    def output(self, tensor: str) -> str:
        return f"{tensor}, {self.name}"


_PEAK = _Gauge("peak", "Abs", "ReduceMax")
# x - x is NaN for an infinity too, and |x| only for a NaN.
_NOT_FINITE = _Gauge("not finite", "Sub", "ReduceSum", operands=2)
_NAN = _Gauge("NaN", "Abs", "ReduceSum")


def peaks(
    skeleton: Skeleton,
    names: Iterable[str],
    samples: Iterable[Mapping[str, Any]],
    options: RunOptions,
    progress: Progress,
) -> Iterator[dict[str, float]]:
    """For each sample, the largest magnitude in each of these float32 tensors."""
    dtypes = dict.fromkeys(names, "float32")
    runs = stream_outputs(_gauged(skeleton, dtypes, _PEAK), samples, options, progress)
    for run in runs if dtypes else ({} for _ in samples):
        yield {name: float(run[_PEAK.output(name)]) for name in dtypes}


def overflows_float16(peak: float) -> bool:
    """A mask may as well become infinite."""
    return peak > FLOAT16_MAX and not is_mask_peak(peak)


def nonfinite_kinds(
    skeleton: Skeleton,
    dtypes: Mapping[str, str],
    feeds: Mapping[str, Any],
    options: RunOptions,
    progress: Progress,
) -> dict[str, Kind]:
    """Those of these float tensors that hold a NaN or an infinity."""
    with_gauges = _gauged(skeleton, dtypes, _NOT_FINITE, _NAN)
    (totals,) = run_skeleton(with_gauges, [feeds], options, progress)
    return {
        name: "NaN" if np.isnan(totals[_NAN.output(name)]) else "infinity"
        for name in dtypes
        if np.isnan(totals[_NOT_FINITE.output(name)])
    }


def _gauged(skeleton: Skeleton, dtypes: Mapping[str, str], *gauges: _Gauge) -> Skeleton:
    """A copy whose outputs are the gauges of these float tensors, so that a run keeps none."""
    result = skeleton.copy()
    graph = result.proto.graph
    del graph.output[:]
    for name, dtype in dtypes.items():
        wide = name if dtype in _WIDE else f"{name} widened"
        if wide != name:
            graph.node.append(helper.make_node("Cast", [name], [wide], to=TensorProto.FLOAT))
        for gauge in gauges:
            figure = gauge.output(name)
            each = f"{figure} of each element"
            graph.node.append(helper.make_node(gauge.elementwise, [wide] * gauge.operands, [each]))
            graph.node.append(helper.make_node(gauge.reduction, [each], [figure], keepdims=0))
            graph.output.add(name=figure)
    return result
