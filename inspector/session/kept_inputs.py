"""Keeps the user's inputs in use when an extract or a rename gives a model other inputs."""

from dataclasses import replace
from typing import Any

from inspector.base.errors import InspectorError
from inspector.base.progress import Progress
from inspector.graph.model import Model
from inspector.runtime.inputs import prepare_inputs
from inspector.session.document import Carried, Document
from inspector.session.questions import inputs_for
from inspector.session.state import SessionOptions


def carried_inputs(
    before: Document, after: Model, setup: SessionOptions, progress: Progress
) -> Carried | None:
    """What flowed into `after` while it was still `before`."""
    old, new = ([tensor.name for tensor in m.graph.inputs] for m in (before.model, after))
    if setup.inputs.source is None or set(old) == set(new):
        return before.carried
    carried = Carried(setup.inputs.source, None, setup.stamps)
    if inputs_for(before, setup).source is None:
        return carried
    known = {tensor.name for tensor in before.model.graph.tensors()}
    # A renamed input keeps its place.
    former = dict(zip(new, old, strict=False)) | {name: name for name in new if name in known}
    try:
        samples = _values(before, list(former.values()), setup, progress)
    except InspectorError:
        # Cutting a part out is how a model that cannot run is debugged.
        return carried
    renamed = tuple({name: sample[was] for name, was in former.items()} for sample in samples)
    return replace(carried, samples=renamed)


def _values(
    document: Document, names: list[str], setup: SessionOptions, progress: Progress
) -> list[dict[str, Any]]:
    from inspector.runtime.runs import run_samples

    samples = prepare_inputs(document.model, inputs_for(document, setup)).samples
    inner = [name for name in names if name not in samples[0]]
    if not inner:
        return list(samples)
    computed = run_samples(document.model, samples, inner, setup.run, progress)
    return [given | values for given, values in zip(samples, computed, strict=True)]
