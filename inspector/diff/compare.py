"""`inspector.compare`: the caller's arguments become two sides and their options."""

from collections.abc import Mapping
from typing import Any

from inspector.base.errors import InputError
from inspector.base.files import PathLike
from inspector.base.progress import SILENT, Progress
from inspector.base.terms import option
from inspector.diff.investigation import Investigation
from inspector.diff.options import DEFAULT_TRIALS, CompareOptions
from inspector.diff.results import Comparison
from inspector.diff.sides.onnx_model import ModelSide
from inspector.diff.sides.saved_tensors import SavedSide, holds_tensors
from inspector.diff.sides.side import Side
from inspector.diff.verdict.tolerances import Setting, Tolerances
from inspector.graph.loader import ModelLike, load
from inspector.graph.model import Model
from inspector.runtime.inputs import InputOptions, InputSource
from inspector.runtime.options import RunOptions
from inspector.runtime.process import warm_up


def compare(
    reference: ModelLike,
    candidate: ModelLike | Mapping[str, Any],
    inputs: InputSource | None = None,
    *,
    dims: Mapping[str, int] | None = None,
    seed: int = 0,
    rtol: Setting = None,
    atol: Setting = None,
    max_error: Setting = None,
    mapping: Mapping[str, str] | None = None,
    static: bool = False,
    blame: bool = False,
    trials: int = DEFAULT_TRIALS,
    memory: int | str | None = None,
    provider: str | None = None,
    provider_options: Mapping[str, object] | None = None,
    optimize: str | None = None,
    custom_ops: PathLike | None = None,
    candidate_provider: str | None = None,
    candidate_provider_options: Mapping[str, object] | None = None,
    candidate_optimize: str | None = None,
    progress: Progress = SILENT,
) -> Comparison:
    """Run two models on the same inputs, and name the regions that make them differ.

    `candidate` may also be an .npz file or a mapping of tensors that another framework computed.
    A tolerance is a number, or a mapping from output names, in which "*" stands for the others.
    `mapping` pairs tensors by name, from the reference to the candidate. `blame` restores up to
    `trials` regions, one at a time, to measure what each costs. `static` runs nothing.
    """
    options = CompareOptions(
        inputs=InputOptions(inputs, dims or {}, seed),
        run=RunOptions(provider, optimize, custom_ops, provider_options=provider_options),
        tolerances=Tolerances(rtol, atol, max_error),
        mapping=mapping or {},
        static=static,
        blame=blame,
        trials=trials,
        memory=memory,
        candidate_provider=candidate_provider,
        candidate_provider_options=candidate_provider_options,
        candidate_optimize=candidate_optimize,
    )
    return comparison_of(reference, candidate, options, progress)


def comparison_of(
    reference: ModelLike, candidate: Any, options: CompareOptions, progress: Progress
) -> Comparison:
    """`compare`, for callers that have their options as an object."""
    if not options.static:
        warm_up()
    reference_side = ModelSide(_own_copy(reference), options.reference_run)
    return Investigation(reference_side, _side(candidate, options), options, progress).comparison


def _side(candidate: Any, options: CompareOptions) -> Side:
    if not holds_tensors(candidate):
        return ModelSide(_own_copy(candidate), options.candidate_run)
    side = SavedSide(candidate)
    if options.static or options.blame:
        asked = option("static" if options.static else "blame", True)
        raise InputError(f"{side.name}: holds tensors, and {asked} needs a model. Leave it out.")
    return side


def _own_copy(model: ModelLike) -> Model:
    """The result keeps its models, and must not see the caller's later edits."""
    return model.copy() if isinstance(model, Model) else load(model)
