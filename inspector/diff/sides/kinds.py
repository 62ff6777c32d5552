"""Which kind of side each of the caller's two arguments is."""

import inspect
from dataclasses import replace
from typing import Any

from inspector.base.errors import InputError
from inspector.base.progress import Progress
from inspector.base.terms import option
from inspector.diff.options import CompareOptions
from inspector.diff.sides.onnx_model import ModelSide
from inspector.diff.sides.side import Side
from inspector.graph.loader import load
from inspector.graph.model import Model
from inspector.graph.reader.other_formats import is_lite
from inspector.graph.storage.skeleton import skeleton_of
from inspector.runtime.graphless import (
    holds_predictions,
    holds_tensors,
    is_graphless,
    is_module,
    module_and_inputs,
    names_ir,
    names_module,
)


def sides_of(
    reference: Any, candidate: Any, options: CompareOptions, progress: Progress
) -> tuple[ModelSide, Side, CompareOptions]:
    """The two sides, with the options as the reference completes them."""
    first, second, options = _sides(reference, candidate, options, progress)
    for keyword in ("static", "blame", "candidate_optimize"):
        if getattr(options, keyword) and second.editable is None:
            raise InputError(
                f"{second.name}: is no ONNX model on onnxruntime, which {option(keyword)} needs. "
                "Leave it out."
            )
    return first, second, options


def _sides(
    reference: Any, candidate: Any, options: CompareOptions, progress: Progress
) -> tuple[ModelSide, Side, CompareOptions]:
    if names_module(candidate):
        step = "Export the other one to ONNX" if names_module(reference) else "Give it first"
        raise InputError(f"A PyTorch module can only be the reference. {step}.")
    if inspect.isclass(reference) or inspect.isroutine(reference):
        raise InputError(
            "The reference is a class or a function. Give an instance of torch.nn.Module."
        )
    if holds_predictions(reference):
        raise InputError(
            f"{reference}: predictions can only be the candidate. Give the model first."
        )
    if not is_graphless(reference):
        source = ModelSide(
            _onnx_copy(reference, "can only be the candidate"), options.reference_run
        )
        return source, _candidate_side(candidate, options), options
    if holds_tensors(candidate) or holds_predictions(candidate):
        raise InputError("Neither side is an ONNX model. Give one as the candidate.")
    if options.static or (options.blame and holds_tensors(reference)):
        asked = option("static" if options.static else "blame", True)
        raise InputError(f"{asked}: needs the reference's nodes, and it has none. Leave it out.")
    export = ModelSide(
        _onnx_copy(candidate, "needs an ONNX model as its reference"), options.candidate_run
    )
    deployed = _foreign_side(candidate, options, export) if options.candidate_runtime else export
    if holds_tensors(reference):
        from inspector.diff.sides.saved_reference import SavedReference

        saved = SavedReference(reference, export, options, progress)
        return saved, deployed, replace(options, mapping=saved.mapping)
    module, inputs = module_and_inputs(reference, options.inputs)
    from inspector.diff.sides.torch_module import ModuleSide

    side = ModuleSide(module, export, replace(options, inputs=inputs), progress)
    side.path = None if is_module(reference) else reference
    tolerances = options.tolerances.by_names([t.name for t in side.model.graph.outputs], side.keys)
    return side, deployed, replace(options, mapping=side.mapping, tolerances=tolerances)


def _candidate_side(candidate: Any, options: CompareOptions) -> Side:
    if options.candidate_runtime is not None or names_ir(candidate):
        return _foreign_side(candidate, options)
    if holds_tensors(candidate):
        from inspector.diff.sides.saved_tensors import SavedSide

        return SavedSide(candidate)
    if holds_predictions(candidate):
        from inspector.diff.sides.predictions import PredictionsSide

        return PredictionsSide(candidate)
    if is_lite((model := _own_copy(candidate)).opsets):
        from inspector.diff.sides.lite_model import LiteSide

        return LiteSide(model, options)
    side = ModelSide(model, options.candidate_run)
    # Until the graph has been built, this is a mere copy.
    side.skeleton = skeleton_of(model)
    return side


def _foreign_side(source: Any, options: CompareOptions, plain: ModelSide | None = None) -> Side:
    """An IR, or the candidate on its `candidate_runtime`. `plain` is that on onnxruntime."""
    from inspector.diff.sides.foreign import IrSide, RuntimeSide, checked_setup

    setup = checked_setup(source, options)
    if names_ir(source):
        return IrSide(source, setup)
    if plain is None and is_lite((model := _own_copy(source)).opsets):
        raise InputError(
            f"{model.name}: has its own runtime. Leave out {option('candidate_runtime')}."
        )
    return RuntimeSide(source, plain or ModelSide(model, options.reference_run), setup)


def _onnx_copy(source: Any, otherwise: str) -> Model:
    if is_lite((model := _own_copy(source)).opsets):
        raise InputError(f"{model.name}: {otherwise}. Give the ONNX model that it came from first.")
    return model


def _own_copy(model: Any) -> Model:
    """The result keeps its models, and must not see the caller's later edits."""
    return model.copy() if isinstance(model, Model) else load(model)
