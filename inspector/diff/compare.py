"""`inspector.compare`: the caller's arguments become two sides and their options."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from inspector.base.exports import export_in
from inspector.base.files import PathLike
from inspector.base.progress import SILENT, Progress
from inspector.diff.measures.goals import Measure
from inspector.diff.measures.tolerances import Setting
from inspector.diff.options import DEFAULT_TRIALS, CompareOptions
from inspector.diff.sides.kinds import sides_of
from inspector.graph.loader import ModelLike
from inspector.runtime.inputs import InputSource
from inspector.runtime.inputs.data.dataset import Channels, Labels, Preprocess
from inspector.runtime.process import warm_up
from inspector.runtime.sessions import load_ahead

if TYPE_CHECKING:
    from inspector.diff.results import Comparison


def compare(
    reference: Any,
    candidate: ModelLike | Mapping[str, Any],
    inputs: InputSource | None = None,
    *,
    text: str | Sequence[str] | None = None,
    chat: bool = False,
    preprocess: Preprocess | None = None,
    mean: Channels | None = None,
    std: Channels | None = None,
    bgr: bool = False,
    labels: Labels | None = None,
    steps: int = 0,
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
    max_wer: float | None = None,
    postprocess: str | Callable[[Any], Any] | None = None,
    measures: Mapping[str, Measure | Callable[[Any, Any], float]] | None = None,
    judge: str | Sequence[str] | None = None,
    allow: str | Sequence[str] = (),
    mapping: Mapping[str, str] | None = None,
    static: bool = False,
    blame: bool = False,
    trials: int = DEFAULT_TRIALS,
    memory: int | str | None = None,
    with_data: bool = False,
    provider: str | None = None,
    provider_options: Mapping[str, object] | None = None,
    optimize: str | None = None,
    custom_ops: PathLike | None = None,
    candidate_runtime: str | None = None,
    candidate_provider: str | None = None,
    candidate_provider_options: Mapping[str, object] | None = None,
    candidate_optimize: str | None = None,
    progress: Progress = SILENT,
) -> Comparison:
    """Run two models on the same inputs, and name the regions that make them differ.

    Both may be folders, such as Optimum's export of an encoder and its decoders.
    Either may also be an .npz file or a mapping of tensors that another framework computed.
    `reference` may be a PyTorch module, and `inputs` are then also its arguments: a tuple, a
    mapping of keywords, or a list of those.
    A tolerance is a number, or a mapping from output names, in which "*" stands for the others.
    So are the goals, from `min_top1` on, which replace the element-wise test. `judge` names the
    outputs that count. `steps` decodes that many tokens after each prompt. `max_wer` bounds the
    word error rate of the candidate's own text, which is decoded to its end.
    A proved fault is a mismatch whatever the tolerance, unless a query in `allow` finds its node.
    `postprocess` turns one sample's outputs into `boxes`, `scores` and `labels`.
    `mapping` pairs tensors by name, from the reference to the candidate. `blame` restores up to
    `trials` regions, one at a time, to measure what each costs. `static` runs nothing.
    Without it, a mismatch that is all rounding gets a quick ranking by harm, unless `trials` is 0.
    `with_data` lets a reproducer or a report hold samples, their names and paths.
    """
    keywords = dict(locals())
    del keywords["reference"], keywords["candidate"], keywords["progress"]
    options = CompareOptions.of(**keywords)
    return comparison_of(reference, candidate, options, progress)._investigation.ranked(progress)


def comparison_of(
    reference: Any,
    candidate: Any,
    options: CompareOptions,
    progress: Progress,
    on_mismatch: Callable[[Comparison], object] | None = None,
) -> Comparison:
    """The result of `compare` before any ranking by harm, from options that are an object."""
    if not options.static:
        warm_up()
    if export_in(reference):
        from inspector.diff.export_investigation import ExportInvestigation
        from inspector.diff.sides.export import exports_of

        if exports := exports_of(reference, candidate, options):
            return ExportInvestigation(*exports, options, progress, None, on_mismatch).comparison
    first, second, options = sides_of(reference, candidate, options, progress)
    if first.editable and not options.static:
        load_ahead(first.skeleton, first.options)
    # The child loads the reference in the time that this import takes.
    from inspector.diff.investigation import Investigation

    return Investigation(first, second, options, progress, None, on_mismatch).comparison
