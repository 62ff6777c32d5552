"""Compares two models: the verdict, then the regions that are to blame."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from inspector.base.errors import FileChangedError, InputError, ModelFileError, RunError
from inspector.base.files import PathLike
from inspector.base.progress import SILENT, Progress
from inspector.base.terms import option
from inspector.diff import caveats
from inspector.diff.culprits import worst_first
from inspector.diff.interface import Interface, match_interfaces
from inspector.diff.localising import Findings, localise
from inspector.diff.request import DEFAULT_TRIALS, Request, byte_size
from inspector.diff.results import Comparison, OutputPair, Pair
from inspector.diff.saved import compare_with_saved
from inspector.diff.sides import Side, Sides
from inspector.diff.static.changes import static_changes
from inspector.diff.tolerances import Setting, Tolerances
from inspector.diff.verdict import Verdict, judge
from inspector.graph.loader import ModelLike, load
from inspector.graph.model import Model
from inspector.runtime.connection import SetupError
from inspector.runtime.inputs import (
    InputOptions,
    Inputs,
    InputSource,
    absurd_values_warning,
    prepare_inputs,
)
from inspector.runtime.inputs.formats import read_npz
from inspector.runtime.options import RunOptions
from inspector.runtime.process import warm_up
from inspector.runtime.runs import optimized_model

# onnxruntime keeps a seed as a float32.
_SEEDS = 2**24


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
    optimize: str | None = None,
    custom_ops: PathLike | None = None,
    candidate_provider: str | None = None,
    candidate_optimize: str | None = None,
    progress: Progress = SILENT,
) -> Comparison:
    """Run two models on the same inputs, and name the regions that make them differ.

    `candidate` may also be an .npz file or a mapping of tensors that another framework computed.
    A tolerance is a number, or a mapping from output names, in which "*" stands for the others.
    `mapping` pairs tensors by name, from the reference to the candidate. `blame` restores up to
    `trials` regions, one at a time, to measure what each costs. `static` runs nothing.
    """
    if not static:
        warm_up()
    options = RunOptions(provider, optimize, custom_ops, random_seed=seed % _SEEDS + 1)
    request = Request(
        InputOptions(inputs, dims or {}, seed),
        Tolerances(rtol, atol, max_error),
        mapping or {},
        options,
        replace(
            options,
            provider=candidate_provider or provider,
            optimize=candidate_optimize or optimize,
        ),
        trials if blame else None,
        byte_size(memory),
    )
    ours = _own_copy(reference)
    if _is_npz(candidate) or isinstance(candidate, Mapping):
        name, saved = _saved_tensors(candidate)
        if static or blame:
            flag = option("static" if static else "blame", True)
            raise InputError(f"{name}: holds tensors, and {flag} needs a model. Leave it out.")
        return compare_with_saved(ours, name, saved, request, progress)
    theirs = _own_copy(candidate)
    request.tolerances.check([tensor.name for tensor in ours.graph.outputs])
    interface = match_interfaces(ours, theirs, request.mapping)
    # A wrong name is refused before anything runs.
    for first, second in request.mapping.items():
        ours.tensor(first)
        theirs.tensor(second)
    blank = Comparison(
        reference=ours.name,
        candidate=theirs.name,
        match=None,
        warnings=interface.warnings,
        notes=interface.notes,
        _reference_model=ours,
        _candidate_model=theirs,
        _find_changes=cache(partial(static_changes, ours, theirs, interface=interface)),
    )
    if static:
        changes = static_changes(ours, theirs, progress, interface)
        return replace(blank, match=not changes, static=True, _find_changes=lambda: changes)
    return _run_both(blank, ours, theirs, interface, request, progress)


def _own_copy(model: ModelLike) -> Model:
    """The result keeps its models, and must not see the caller's later edits."""
    return model.copy() if isinstance(model, Model) else load(model)


def _is_npz(candidate: object) -> bool:
    return isinstance(candidate, str | os.PathLike) and Path(candidate).suffix.lower() == ".npz"


def _saved_tensors(candidate: Any) -> tuple[str, Mapping[str, Any]]:
    if isinstance(candidate, Mapping):
        return "the saved tensors", candidate
    path = Path(candidate).expanduser()
    try:
        return path.name, read_npz(path)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}. Check the path.") from error


def _run_both(
    blank: Comparison,
    ours: Model,
    theirs: Model,
    interface: Interface,
    request: Request,
    progress: Progress,
) -> Comparison:
    options = request.inputs
    inputs = prepare_inputs(ours, replace(options, dims={**interface.dims, **options.dims}))
    reference = Side(ours, request.reference_options, inputs.samples)
    feeds = tuple(map(interface.candidate_feeds, inputs.samples))
    candidate = Side(theirs, request.candidate_options, feeds)
    try:
        verdict = judge(reference, candidate, interface, request.tolerances, progress)
    except (SetupError, FileChangedError):
        raise
    except (RunError, ModelFileError) as error:
        changes = static_changes(ours, theirs, progress, interface)
        return replace(blank, failure=str(error), _find_changes=lambda: changes)
    sides = Sides(reference, candidate, interface, verdict.worst)
    result = _with_verdict(blank, sides, verdict, inputs, request, progress)
    try:
        if _level(reference) != _level(candidate):
            sides = _as_optimized(sides, progress)
            result = _on_optimized_graphs(result, sides)
        findings = localise(sides, request.mapping, request.memory, progress)
    except SetupError:
        raise
    except RunError as error:
        findings = Findings(warnings=[f"Inner tensors could not be compared: {error}."])
    result = _with_findings(result, sides, verdict, findings)
    return (
        result if request.trials is None else _with_blame(result, sides, request.trials, progress)
    )


def _with_verdict(
    result: Comparison,
    sides: Sides,
    verdict: Verdict,
    inputs: Inputs,
    request: Request,
    progress: Progress,
) -> Comparison:
    ours, theirs = sides.reference, sides.candidate
    warnings = [
        *inputs.warnings,
        absurd_values_warning(inputs, verdict.expected),
        *caveats.random_warning(ours.model, theirs.model),
        *caveats.nonfinite_warning(ours, verdict.worst, verdict.expected, progress),
        *caveats.nonfinite_warning(theirs, verdict.worst, verdict.got, progress),
    ]
    return replace(
        result,
        match=verdict.match,
        criterion=request.tolerances.describe([pair.reference for pair in verdict.outputs]),
        samples=len(inputs.samples),
        worst_sample=verdict.worst,
        warnings=(*result.warnings, *dict.fromkeys(filter(None, warnings))),
        notes=(*inputs.notes, *result.notes, *caveats.sample_note(verdict, inputs.labels)),
    )


def _level(side: Side) -> str:
    """To look inside. "all" adds only a blocked layout to "extended", and that cannot be paired."""
    return "extended" if side.options.optimize in (None, "all") else str(side.options.optimize)


def _as_optimized(sides: Sides, progress: Progress) -> Sides:
    """Single nodes are never fused, so two levels differ only in the graphs that they make."""
    reference, candidate = (
        Side(
            optimized_model(side.model, replace(side.options, optimize=_level(side)), progress),
            replace(side.options, optimize="none"),
            side.samples,
        )
        for side in (sides.reference, sides.candidate)
    )
    return replace(sides, reference=reference, candidate=candidate)


def _on_optimized_graphs(result: Comparison, sides: Sides) -> Comparison:
    ours, theirs = sides.reference.model, sides.candidate.model
    note = "Nodes and changes are those of the graphs that onnxruntime makes at each level."
    return replace(
        result,
        _find_changes=cache(partial(static_changes, ours, theirs, interface=sides.interface)),
        notes=(*result.notes, note),
        _reference_model=ours,
        _candidate_model=theirs,
    )


def _with_findings(
    result: Comparison, sides: Sides, verdict: Verdict, findings: Findings
) -> Comparison:
    outputs = [replace(p, created=findings.created.get(p.candidate)) for p in verdict.outputs]
    warnings, notes = caveats.weigh_findings(sides, verdict, findings)
    return replace(
        result,
        outputs=tuple(outputs),
        pairs=_with_outputs(findings.pairs, outputs),
        culprits=tuple(findings.culprits),
        amplifiers=tuple(findings.amplifiers),
        coverage=findings.coverage,
        warnings=(*result.warnings, *warnings),
        notes=(*result.notes, *notes),
        _sides=sides,
        _reference_side=sides.reference,
    )


def _with_outputs(pairs: Sequence[Pair], outputs: Sequence[OutputPair]) -> tuple[Pair, ...]:
    """An output keeps the figures of the verdict."""
    return tuple({(p.reference, p.candidate): p for p in (*pairs, *outputs)}.values())


def _with_blame(result: Comparison, sides: Sides, trials: int, progress: Progress) -> Comparison:
    from inspector.diff.blame import measure_recovered

    regions = [culprit._region for culprit in result.culprits if culprit._region is not None]
    blame = measure_recovered(sides, regions, trials, progress)
    measured = zip(result.culprits, blame.recovered, strict=True)
    return replace(
        result,
        culprits=tuple(worst_first(replace(c, recovered=share) for c, share in measured)),
        warnings=(*result.warnings, *blame.warnings),
        notes=(*result.notes, *blame.notes),
    )
