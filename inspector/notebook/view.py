"""`inspector.view`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from inspector.base.files import PathLike
from inspector.diff.options import CompareOptions
from inspector.graph.loader import ModelLike
from inspector.notebook.widget import View
from inspector.runtime.graphless import is_module
from inspector.runtime.inputs import InputOptions
from inspector.runtime.options import RunOptions, as_keywords
from inspector.session.session import Session


def view(
    model: Any,
    other: ModelLike | None = None,
    inputs: Any = None,
    *,
    dims: Mapping[str, int] | None = None,
    seed: int = 0,
    provider: str | None = None,
    provider_options: Mapping[str, object] | None = None,
    optimize: str | None = None,
    custom_ops: PathLike | None = None,
    **comparing: Any,
) -> View:
    """A notebook widget that browses `model`, or compares it with `other`.

    The arguments are those of `inspector.compare`. The view works on copies of the models.
    With a PyTorch module it returns once that has run, so that no later cell can disturb the run.
    """
    # A view reads its inputs again for each question.
    inputs = list(inputs) if isinstance(inputs, Iterator) else inputs
    given = InputOptions(inputs, dims or {}, seed)
    run = RunOptions(provider, optimize, custom_ops, provider_options=provider_options)
    options = CompareOptions.of(**as_keywords(given, run), **comparing)
    session = partial(Session, model, other=other, compare_options=options)
    shown = View(partial(session, draws=True, in_notebook=True))
    if is_module(model):
        shown.wait()
    return shown
