"""`validate`: a converted model, which a driver program runs, against its ONNX source."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from inspector.analysis.layouts import channels_last, permuted
from inspector.base.displayed import Report
from inspector.base.files import PathLike
from inspector.base.guard import guard, recording
from inspector.base.progress import SILENT, Progress
from inspector.base.terms import option
from inspector.diff.investigation import Investigation
from inspector.diff.measures.tolerances import Setting, Tolerances
from inspector.diff.options import CompareOptions
from inspector.diff.results import OutputPair, Reason
from inspector.diff.sides.driver import DriverSide, Layout
from inspector.diff.sides.onnx_model import ModelSide
from inspector.graph.loader import ModelLike, load
from inspector.graph.value_type import shape_text
from inspector.runtime.inputs import InputOptions, InputSource
from inspector.runtime.inputs.data.dataset import Dataset
from inspector.runtime.options import RunOptions
from inspector.runtime.outside import exchange


@dataclass(frozen=True, kw_only=True)
class Validation(Report):
    """What `validate` found."""

    # The names of the ONNX file and of the converted one.
    reference: str
    candidate: str
    match: bool | None
    reasons: tuple[Reason, ...]
    criterion: str
    # In the ONNX model's order. A pair's `candidate` is the file that the driver wrote.
    outputs: tuple[OutputPair, ...]
    samples: int
    skipped: int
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
    provider_options: Mapping[str, object] | None = None,
    optimize: str | None = None,
    custom_ops: PathLike | None = None,
    progress: Progress = SILENT,
) -> Validation:
    """Run `model` on onnxruntime and `converted` through `driver`, and compare their outputs.

    The driver runs once for each sample. The files that it reads and writes stay beside
    `converted`. With the layout "nhwc", those of rank 4 have their channels last.
    """
    options = CompareOptions(
        InputOptions(inputs, dims or {}, seed),
        RunOptions(provider, optimize, custom_ops, provider_options=provider_options),
        Tolerances(rtol, atol, scaled_by_candidate=True),
    )
    reference = ModelSide(load(model), options.run)
    candidate = DriverSide(reference.model, converted, driver, layout, timeout)
    graph = reference.model.graph
    given = converted, driver, custom_ops, *Dataset.of(inputs)._files()
    # The files of an earlier run may well lie in a folder of inputs, and none is read as one.
    reads = [reference.model, *(path for path in given if not _is_folder(path))]
    files = exchange.targets(converted, len(graph.inputs), len(graph.outputs))
    guard(*files, reads=reads)
    before = exchange.output_stamps(converted)
    with recording(files):
        found = Investigation(reference, candidate, options, progress).comparison
    warnings = [
        *found.warnings,
        _surplus_warning(len(exchange.output_stamps(converted) - before), len(found.outputs)),
        *(_shape_warning(pair, layout) for pair in found.outputs),
    ]
    shared: dict[str, Any] = {
        field.name: getattr(found, field.name) for field in fields(Validation)
    }
    return replace(Validation(**shared), warnings=tuple(filter(None, warnings)))


def _is_folder(path: object) -> bool:
    return isinstance(path, str | os.PathLike) and Path(path).is_dir()


def _surplus_warning(written: int, count: int) -> str | None:
    if written <= count:
        return None
    return (
        f"The driver wrote {written} outputs. The ONNX model's {count} are all that were checked."
    )


def _shape_warning(pair: OutputPair, layout: Layout) -> str | None:
    plain, written = pair.reference_shape or (), pair.candidate_shape
    turned = permuted(plain, channels_last(4))
    wanted, other = (turned, plain) if layout == "nhwc" else (plain, turned)
    if written == wanted:
        return None
    text = f"{pair.candidate} has the shape {shape_text(written)}, not {shape_text(wanted)}."
    other_layout = "same" if layout == "nhwc" else "nhwc"
    return f"{text} Try {option('layout', other_layout)}." if written == other else text
