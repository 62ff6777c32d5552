"""Check a converted model, which a driver program runs, against its ONNX source."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from numpy.typing import NDArray

from inspector.base.displayed import Report
from inspector.base.errors import InputError
from inspector.base.files import PathLike
from inspector.base.progress import SILENT, Progress
from inspector.base.terms import option
from inspector.diff.outputs import compare_output, value_error, values_match
from inspector.diff.results import OutputPair
from inspector.diff.tolerances import Setting, Tolerance, Tolerances
from inspector.graph.loader import ModelLike, load
from inspector.graph.model import Model
from inspector.graph.operators import is_random
from inspector.graph.value_type import shape_text
from inspector.runtime.inputs import (
    InputOptions,
    InputSource,
    absurd_values_warning,
    prepare_inputs,
)
from inspector.runtime.options import RunOptions
from inspector.runtime.outside import exchange
from inspector.runtime.outside.arrays import NHWC, to_nhwc
from inspector.runtime.outside.driver import Driver
from inspector.runtime.runs import run_samples

Layout = Literal["nhwc", "same"]
# An output of the ONNX model, and the driver's in the same layout.
_Both = tuple[NDArray[Any], NDArray[Any]]

_BACK_TO_NCHW = (0, 3, 1, 2)


@dataclass(frozen=True, kw_only=True)
class Validation(Report):
    # The names of the ONNX file and of the converted one.
    reference: str
    candidate: str
    match: bool
    criterion: str
    # In the ONNX model's order. A pair's `candidate` is the file that the driver wrote.
    outputs: tuple[OutputPair, ...]
    samples: int
    worst_sample: int
    warnings: tuple[str, ...]
    notes: tuple[str, ...]


def validate(
    model: ModelLike,
    converted: PathLike,
    driver: PathLike,
    inputs: InputSource | None = None,
    *,
    layout: Layout = "nhwc",
    timeout: float = 300,
    dims: Mapping[str, int] | None = None,
    seed: int = 0,
    rtol: Setting = None,
    atol: Setting = None,
    provider: str | None = None,
    optimize: str | None = None,
    custom_ops: PathLike | None = None,
    progress: Progress = SILENT,
) -> Validation:
    """Run `model` on onnxruntime and `converted` through `driver`, and compare their outputs.

    The driver runs once for each sample. The files that it reads and writes stay beside
    `converted`. With the layout "nhwc", those of rank 4 have their channels last.
    """
    if layout not in ("nhwc", "same"):
        raise InputError(f"{layout!r} is no layout. Give 'nhwc' or 'same'.")
    program = Driver(driver, converted, timeout)
    loaded = load(model)
    names = [tensor.name for tensor in loaded.graph.outputs]
    tolerances = Tolerances(rtol, atol)
    tolerances.check(names)
    prepared = prepare_inputs(loaded, InputOptions(inputs, dims or {}, seed))
    options = RunOptions(provider, optimize, custom_ops)
    results = run_samples(loaded, prepared.samples, None, options, progress)

    runs = []
    for done, (feeds, result) in enumerate(zip(prepared.samples, results, strict=True)):
        progress.report(f"Running {converted}", done, len(results) if results[1:] else None)
        given = _plain_arrays(feeds, [tensor.name for tensor in loaded.graph.inputs], loaded.name)
        expected = _plain_arrays(result, names, loaded.name)
        runs.append(_run_driver(program, given, expected, layout, progress))

    limits = [tolerances.of(name) for name in names]
    outputs = tuple(
        _judge(name, f"{exchange.output_prefix(converted)}{index}", values, limit, layout)
        for index, (name, limit, *values) in enumerate(zip(names, limits, *runs, strict=True))
    )
    worst = max(range(len(runs)), key=lambda sample: _badness(runs[sample], limits))
    warnings = [
        *prepared.warnings,
        absurd_values_warning(prepared, results[worst]),
        _randomness_warning(loaded),
        _surplus_warning(converted, len(names)),
        *(_shape_warning(pair, layout) for pair in outputs),
    ]
    worst_note = [f"The worst sample is {prepared.labels[worst]}."] if runs[1:] else []
    return Validation(
        reference=loaded.name,
        candidate=os.fspath(converted),
        match=all(pair.match for pair in outputs),
        criterion=tolerances.describe(names),
        outputs=outputs,
        samples=len(runs),
        worst_sample=worst,
        warnings=tuple(filter(None, warnings)),
        notes=(*prepared.notes, *worst_note),
    )


def _plain_arrays(values: Mapping[str, Any], names: list[str], file: str) -> list[NDArray[Any]]:
    for name in names:
        exchange.require_plain_array(values.get(name), f"{file}: {name!r}")
    return [values[name] for name in names]


def _run_driver(
    driver: Driver,
    inputs: list[NDArray[Any]],
    expected: list[NDArray[Any]],
    layout: Layout,
    progress: Progress,
) -> list[_Both]:
    if layout == "nhwc":
        inputs = [to_nhwc(array) for array in inputs]
    return [
        (ours, theirs.transpose(_BACK_TO_NCHW) if _is_turned(ours, theirs, layout) else theirs)
        for ours, theirs in zip(expected, driver.run(inputs, expected, progress), strict=True)
    ]


def _is_turned(expected: NDArray[Any], got: NDArray[Any], layout: Layout) -> bool:
    return layout == "nhwc" and expected.ndim == got.ndim == len(NHWC)


def _judge(
    name: str, file: str, values: list[_Both], tolerance: Tolerance, layout: Layout
) -> OutputPair:
    axes = _BACK_TO_NCHW if _is_turned(*values[0], layout) else None
    pair = compare_output(name, file, values, tolerance, paired_by="position", axes=axes)
    return replace(pair, match=all(_matches(both, tolerance) for both in values))


def _matches(both: _Both, tolerance: Tolerance) -> bool:
    """The protocol scales `rtol` by the driver's values, where `diff` takes the reference's."""
    expected, got = both
    return values_match(got, expected, tolerance)


def _badness(run: list[_Both], limits: list[Tolerance]) -> tuple[bool, float]:
    return not all(map(_matches, run, limits)), max(value_error(*both) for both in run)


def _randomness_warning(model: Model) -> str | None:
    nodes = (node for graph in model.graphs() for node in graph.nodes)
    ops = {n.op for n in nodes if is_random(n.domain, n.op, [tensor.name for tensor in n.inputs])}
    if not ops:
        return None
    return f"Random operators ({', '.join(sorted(ops))}) draw other values on another runtime."


def _surplus_warning(converted: PathLike, count: int) -> str | None:
    written = sum(path.suffix != ".shape" for path in exchange.output_files(converted))
    if written <= count:
        return None
    return (
        f"The driver wrote {written} outputs. The ONNX model's {count} are all that were checked."
    )


def _shape_warning(pair: OutputPair, layout: Layout) -> str | None:
    plain, written = pair.reference_shape or (), pair.candidate_shape
    turned = tuple(plain[axis] for axis in NHWC) if len(plain) == len(NHWC) else plain
    wanted, other = (turned, plain) if layout == "nhwc" else (plain, turned)
    if written == wanted:
        return None
    text = f"{pair.candidate} has the shape {shape_text(written)}, not {shape_text(wanted)}."
    other_layout = "same" if layout == "nhwc" else "nhwc"
    return f"{text} Try {option('layout', other_layout)}." if written == other else text
