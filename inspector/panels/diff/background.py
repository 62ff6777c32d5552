"""What a reader who did not make a comparison needs: how it was made, and what its words mean."""

import platform
import sys
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import cast

import numpy as np
import onnx

from inspector.analysis.summary import summarize
from inspector.base.text import listed, plural, short_count
from inspector.base.version import VERSION
from inspector.diff.investigation import Investigation
from inspector.diff.results import Comparison
from inspector.graph.model import Model
from inspector.panels.parts import Fields, Words
from inspector.runtime.inputs import InputOptions
from inspector.runtime.inputs.data.dataset import Dataset
from inspector.runtime.options import RunOptions
from inspector.runtime.support import runtime_version

_SIDES = "The reference is taken to be right. The candidate is the model that is held to it."
_OF_A_RUN = (
    ("pair", "A tensor of the reference, and the one of the candidate that stands for it."),
    (
        "error",
        "Relative L2 distance: ‖candidate − reference‖ / ‖reference‖. 0 is equal. About 1e-7 is "
        "float32 rounding, 1e-3 float16, and 1e-2 to 1e-1 int8. At 1, the difference is as large "
        "as the values. It is infinite where the shapes differ.",
    ),
)
_OF_MEASURES = {
    "top1": "The share of rows, or of unmasked tokens, whose largest element is in the same place.",
    "kl": "Mean KL(reference ‖ candidate) of the rows, in nats. 0 is the same distribution.",
    "cosine": "Mean cosine similarity of the rows. 1 is the same direction.",
    "boxes": "The share of both sides' detections that have a partner of the same label and place.",
    "perplexity": "Of the given text, for each side. Lower is better.",
    "accuracy": "The share of the given labels that each side gets right.",
}


def glossary(comparison: Comparison) -> Fields:
    rows = [("sides", _SIDES)]
    if comparison.outputs:
        measured = {name for output in comparison.outputs for name in output.measures}
        rows += [*_OF_A_RUN, *(row for row in _OF_MEASURES.items() if row[0] in measured)]
    if comparison.culprits:
        rows.append(("culprit", "A region of the graph that has created error of its own."))
    if comparison._candidate_model is not None:
        rows.append(("change", "A difference in structure or weights. Finding it needs no run."))
    return Fields(tuple(rows))


def circumstances(comparison: Comparison) -> Iterator[tuple[str, Words]]:
    investigation = cast(Investigation, comparison._investigation)
    options, candidate = investigation.options, comparison._candidate_model
    versions = {"ONNX Inspector": VERSION, "onnx": onnx.__version__, "numpy": np.__version__}
    yield "reference", f"{comparison.reference}: {_model(comparison._reference_model)}"
    yield (
        "candidate",
        comparison.candidate + ("" if candidate is None else f": {_model(candidate)}"),
    )
    if comparison.static:
        yield "inputs", "none: nothing was run"
    else:
        versions["onnxruntime"] = runtime_version()
        yield "inputs", _inputs(comparison, options.inputs, options.with_data)
        # Other kinds of side are run by other means, or hold saved values.
        if investigation.reference.editable:
            yield "reference runs", _run(options.reference_run)
        elif torch := sys.modules.get("torch"):
            versions["torch"] = torch.__version__
        if investigation.candidate.editable:
            yield "candidate runs", _run(options.candidate_run)
        elif setup := investigation.candidate.setup:
            yield "candidate runs", ", ".join([setup.runtime.title, *_settings(setup.properties)])
        if comparison.pairs[len(comparison.outputs) :]:
            inside = (r.sample for r in comparison.by_sample if r._index == comparison._worst_index)
            yield (
                "inner tensors",
                f"computed node by node, on one sample: {next(inside, 'the worst')}",
            )
    yield "versions", ", ".join(f"{name} {version}" for name, version in versions.items())
    yield "machine", f"{platform.system()} {platform.machine()}, Python {platform.python_version()}"


def _model(model: Model) -> str:
    summary = summarize(model)
    opsets = ", ".join(f"{domain or 'ai.onnx'} {number}" for domain, number in model.opsets.items())
    return (
        f"{plural(summary.nodes, 'node')}, {short_count(summary.parameters)} parameters; {opsets}"
    )


def _inputs(comparison: Comparison, inputs: InputOptions, with_data: bool) -> str:
    data = Dataset.of(inputs.source)
    sources = data.inputs if isinstance(data.inputs, list | tuple) else [data.inputs]
    files = [str(source) for source in sources if isinstance(source, str | PurePath)]
    words = [plural(comparison.samples, "sample")] if comparison.samples else []
    if inputs.source is not None:
        words.append(f"from {listed(files)}" if files and with_data else "given by the caller")
    if made_up := listed(comparison.generated):
        words.append(f"{made_up} generated with seed {inputs.seed}, not real data")
    words += [f"{name}={size}" for name, size in inputs.dims.items()]
    return "; ".join(words) or "none was run to the end"


def _settings(given: Mapping[str, object]) -> list[str]:
    """A setting may be the path of a cache."""
    return [f"{key}={PurePath(str(value)).name or value}" for key, value in given.items()]


def _run(options: RunOptions) -> str:
    settings = ", ".join(_settings(options.provider_settings))
    provider = (options.provider or "CPU") + (f" ({settings})" if settings else "")
    return f"on onnxruntime, provider {provider}, optimisation level {options.optimize or 'all'}"
