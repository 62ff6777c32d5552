"""`validate`: a converted model, which a driver program runs, against its ONNX source."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from inspector.analysis.layouts import channels_last, permuted
from inspector.base.displayed import Report
from inspector.base.errors import RunError
from inspector.base.files import PathLike
from inspector.base.guard import guard, recording
from inspector.base.progress import SILENT, Progress
from inspector.base.terms import option
from inspector.diff.investigation import Investigation
from inspector.diff.measures.goals import Measure
from inspector.diff.measures.tolerances import Setting
from inspector.diff.options import CompareOptions
from inspector.diff.outputs.figures import tallied
from inspector.diff.outputs.whole import Outputs
from inspector.diff.results import OutputPair, Reason
from inspector.diff.sides.driver import RELATIONS, DriverSide, Layout
from inspector.diff.sides.onnx_model import ModelSide
from inspector.graph.loader import ModelLike, load
from inspector.graph.value_type import shape_text
from inspector.runtime.inputs import InputSource
from inspector.runtime.inputs.data.dataset import Channels, Dataset, Labels, Preprocess
from inspector.runtime.outside import exchange

_OWN_ARGUMENTS = ("model", "converted", "driver", "layout", "timeout", "progress")
_OTHER: dict[Layout, Layout] = {"nhwc": "same", "same": "nhwc"}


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
    text: str | Sequence[str] | None = None,
    preprocess: Preprocess | None = None,
    mean: Channels | None = None,
    std: Channels | None = None,
    bgr: bool = False,
    labels: Labels | None = None,
    dims: Mapping[str, int] | None = None,
    seed: int = 0,
    rtol: Setting = None,
    atol: Setting = None,
    max_error: Setting = None,
    min_top1: Setting = None,
    max_kl: Setting = None,
    min_cosine: Setting = None,
    min_boxes: Setting = None,
    max_accuracy_drop: Setting = None,
    measures: Mapping[str, Measure | Callable[[Any, Any], float]] | None = None,
    postprocess: str | Callable[[Any], Any] | None = None,
    judge: str | Sequence[str] | None = None,
    provider: str | None = None,
    provider_options: Mapping[str, object] | None = None,
    optimize: str | None = None,
    custom_ops: PathLike | None = None,
    progress: Progress = SILENT,
) -> Validation:
    """Run `model` on onnxruntime and `converted` through `driver`, and compare their outputs.

    The driver runs once for each sample. The files that it reads and writes stay beside
    `converted`. With the layout "nhwc", those of rank 4 have their channels last.
    The other keywords are those of `compare`.
    """
    keywords = {name: value for name, value in locals().items() if name not in _OWN_ARGUMENTS}
    options = CompareOptions.of(**keywords, scaled_by_candidate=True)
    reference = ModelSide(load(model), options.run)
    candidate = DriverSide(reference.model, converted, driver, layout, timeout)
    graph = reference.model.graph
    given = converted, driver, custom_ops, *Dataset.of(options.inputs.source)._files()
    # The files of an earlier run may well lie in a folder of inputs, and none is read as one.
    reads = [reference.model, *(path for path in given if not _is_folder(path))]
    files = exchange.targets(converted, len(graph.inputs), len(graph.outputs))
    guard(*files, reads=reads)
    before = exchange.output_stamps(converted)
    with recording(files):
        investigation = Investigation(reference, candidate, options, progress)
    found, evidence = investigation.comparison, investigation.evidence
    warnings = [
        *found.warnings,
        _surplus_warning(len(exchange.output_stamps(converted) - before), len(found.outputs)),
        *(_shape_warning(pair, layout) for pair in found.outputs),
    ]
    if evidence and _fits_other_layout(reference, evidence.outputs, layout, progress):
        warnings.append(
            f"It would match with {option('layout', _OTHER[layout])}: the driver's outputs are "
            "those of the ONNX model on its input files, read in that layout."
        )
    shared: dict[str, Any] = {
        field.name: getattr(found, field.name) for field in fields(Validation)
    }
    return replace(Validation(**shared), warnings=tuple(filter(None, warnings)))


def _fits_other_layout(
    reference: ModelSide, outputs: Outputs, layout: Layout, progress: Progress
) -> bool:
    """Whether the worst sample passes if its files mean what the other layout takes them for.

    The ONNX model runs again, and not the driver, whose files thus stay as they are.
    """
    if outputs.passes:
        return False
    used, other = RELATIONS[layout], RELATIONS[_OTHER[layout]]
    sample, standard = outputs.worst, outputs.standard
    feeds = {
        name: other.to_reference(used.to_candidate(value).reshape(other.to_candidate(value).shape))
        for name, value in sample.feeds.items()
    }
    got = {name: used.to_candidate(other.to_reference(v)) for name, v in outputs.got.items()}
    with suppress(RunError), reference.loaded(progress) as run:
        reread = replace(sample, feeds=feeds, truth=None)
        after = tallied(standard, replace(reread, expected=run(reread)), got)
        before = tallied(standard, sample, outputs.got)
        # One sample may meet a goal by chance.
        is_nearer = standard.by_error.loss(after) < standard.by_error.loss(before) / 2
        return is_nearer and not standard.failing(after)
    return False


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
    return f"{text} Try {option('layout', _OTHER[layout])}." if written == other else text
