"""Repair to a goal: remedies are fitted to some samples, and the goal is judged on the others."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from itertools import islice
from typing import Any

from inspector.analysis.operands import is_quantised
from inspector.base.errors import InputError, RunError
from inspector.base.files import PathLike
from inspector.base.guard import MODEL, Target, guard
from inspector.base.progress import SILENT, Cancelled, Progress
from inspector.base.terms import option
from inspector.base.text import plural, short_bytes
from inspector.diff.interface.interface import Interface
from inspector.diff.investigation import Investigation
from inspector.diff.measures.tolerances import Tolerances
from inspector.diff.options import CompareOptions, byte_size
from inspector.diff.outputs.whole import ModelSides
from inspector.diff.outputs.workload import answered
from inspector.diff.remedies.catalogue import Catalogue
from inspector.diff.remedies.restored import in_one_file, remedied
from inspector.diff.repair.attempts import Attempts
from inspector.diff.repair.before_after import file_bytes, model_bytes
from inspector.diff.repair.outcome import in_effect, written_repair
from inspector.diff.repair.results import CurvePoint
from inspector.diff.repair.samples import Split, held
from inspector.diff.repair.search import Search
from inspector.diff.results import Repair
from inspector.diff.sides.onnx_model import ModelSide
from inspector.graph.loader import ModelLike, load
from inspector.graph.model import Model
from inspector.runtime.graphless import is_graphless
from inspector.runtime.inputs import InputOptions, Inputs, InputSource
from inspector.runtime.inputs.data.dataset import Dataset, dataset
from inspector.runtime.inputs.entries import Workload
from inspector.runtime.latency import is_processor
from inspector.runtime.options import RunOptions
from inspector.runtime.process import warm_up
from inspector.runtime.runs import keeping_sessions

_GENERATED_SAMPLES = 16
# Of the samples for fitting: those among which one is chosen to look inside, and those observed.
_LOOKED_AT, _OBSERVED = 4, 32
_ENOUGH_HELD_OUT = 20
# A larger model is loaded for each use, so that only one is in memory while it searches.
_MOST_KEPT_BYTES = 400 * 10**6
# Each attempt loads the model, so a large one is tried in fewer, larger moves.
_BYTES_OF_ALL_MOVES, _FEWEST_MOVES = 10**9, 12
_LEFT_OUT = (
    "The remedy for a proved fault was left out: "
    "it made the model worse, too large or unable to run."
)
_REWRITTEN = (
    "The two levels of optimisation differ, so the models that were repaired and measured "
    "are those that onnxruntime makes at each level."
)


def repair(
    reference: ModelLike,
    candidate: ModelLike,
    path: PathLike,
    inputs: InputSource | None = None,
    *,
    max_size: int | str | None = None,
    progress: Progress = SILENT,
    **keywords: Any,
) -> Repair:
    """Write the candidate with the cheapest remedies that make it meet a goal.

    It takes the keywords of `compare`, whose tolerances are the goal. `max_size` bounds the file,
    in bytes or as in "50M". If it is cancelled, the best model so far is written.
    """

    def taken(names: Sequence[str]) -> dict[str, Any]:
        return {name: keywords.pop(name) for name in names if name in keywords}

    source = dataset(inputs, **taken(Dataset._fields))
    given = InputOptions(source, keywords.pop("dims", None) or {}, **taken(["seed"]))
    run = RunOptions(**taken([field.name for field in fields(RunOptions)]))
    options = CompareOptions.of(inputs=given, run=run, **keywords)
    return repair_to_goal(reference, candidate, path, options, max_size, progress)


class _Sampled(ModelSide):
    """The candidate, to be looked at on the samples for fitting alone."""

    split: Split
    given: Inputs

    def inputs(
        self,
        reference: ModelSide,
        interface: Interface,
        options: CompareOptions,
        progress: Progress,
    ) -> Inputs:
        self.given, seed = self.plain_inputs(reference, interface, options), options.inputs.seed
        samples: Workload = self.given
        if self.given.made_up:
            seeded = (replace(options.inputs, seed=seed + n) for n in range(_GENERATED_SAMPLES))
            each = (
                self.plain_inputs(reference, interface, replace(options, inputs=o)) for o in seeded
            )
            samples = [replace(made.first, index=index) for index, made in enumerate(each)]
        self.split = Split(self.given, samples, seed)
        return self.given

    def workload(self, inputs: Inputs) -> Workload:
        return self.split.fitted[:_LOOKED_AT]


def repair_to_goal(
    reference: ModelLike,
    candidate: ModelLike,
    path: PathLike,
    options: CompareOptions,
    max_size: int | str | None,
    progress: Progress,
) -> Repair:
    """`repair`, for callers that have their options as an object."""
    limit = math.inf if max_size is None else byte_size("max_size", max_size)
    warm_up()
    if is_graphless(reference):
        raise InputError("A repair takes nodes from the reference. Give its float ONNX export.")
    if options.candidate_runtime is not None:
        raise InputError(
            f"{option('candidate_runtime')}: a repair runs on onnxruntime. Leave it out."
        )
    models = load(reference), load(candidate)
    guard(Target(path, MODEL), reads=[*models, options.inputs.source, options.run.custom_ops])
    if (size := min(model_bytes(models[1]), file_bytes(models[1]))) > limit:
        raise InputError(
            f"{option('max_size', max_size)}: {models[1].name} has {short_bytes(size)} already, "
            "and a repair does not shrink a model. Allow more."
        )
    # A device has little memory, and a remedy must not fail for lack of it.
    on_processor = all(map(is_processor, (options.run.provider, options.candidate_run.provider)))
    with keeping_sessions(on_processor and _is_small(models[0])):
        return _repair(models, path, options, size, limit, progress)


def _is_small(reference: Model) -> bool:
    return file_bytes(reference) <= _MOST_KEPT_BYTES


def _repair(
    models: tuple[Model, Model],
    path: PathLike,
    options: CompareOptions,
    size: int,
    limit: float,
    progress: Progress,
) -> Repair:
    sampled = _Sampled(models[1], options.candidate_run)
    options = replace(options, static=False, blame=False)
    found = Investigation(ModelSide(models[0], options.reference_run), sampled, options, progress)
    if found.evidence is None:
        raise RunError(found.comparison.failure)
    sides, split = found.model_sides("repair"), sampled.split
    greedy = found.evidence.outputs.standard.greedy
    fitted = held(answered(sides.reference, split.fitted, progress, greedy, sampled.given.skip))
    observed = [sample for sample in fitted if not sample.step][:_OBSERVED]
    # Its models show all inner tensors, and would hold on to the memory for them.
    with keeping_sessions(False):
        catalogue = Catalogue(
            sides, found.comparison.culprits, found.evidence.findings.links, observed, progress
        )
    attempts = Attempts(sides, fitted, _is_small(models[0]), progress)
    moves = min(max(_BYTES_OF_ALL_MOVES // size, _FEWEST_MOVES), max(options.trials, 1))
    search = Search(attempts, limit, moves, progress)
    try:
        search.run(catalogue)
        attempts.release()
        is_held_out = next(iter(split), None) is not None
        judged_on = split if is_held_out else split.fitted
        result = written_repair(
            sides, search.best.edits, path, judged_on, sampled.given.generated, progress, split.skip
        )
    except (Cancelled, KeyboardInterrupt) as stop:
        if search.best.edits:
            in_one_file(remedied(sides, search.best.edits)).save(path)
            stop.add_note(f"Wrote the best model so far to {path}. It has not been judged.")
        else:
            stop.add_note("No remedy had helped yet, so nothing was written.")
        raise
    result = replace(
        result,
        fitted=sum(not sample.step for sample in fitted),
        held_out=result.samples * is_held_out,
        curve=tuple(_curve(search, attempts, options.candidate_run)),
    )
    rewritten = [_REWRITTEN] * (found.evidence.graphs[1] is not sampled)
    warnings = *sampled.given.warnings, *_warnings(result, split, search, limit)
    if any(edit not in search.best.edits for batch in catalogue.needed for edit in batch):
        warnings += (_LEFT_OUT,)
    return replace(
        result,
        met=bool(result.met and is_held_out and result.after.bytes <= limit),
        warnings=(*_misuse(sides, options), *warnings, *result.warnings),
        notes=(*sampled.given.notes, *split.notes, *rewritten, *result.notes),
    )


def _curve(search: Search, attempts: Attempts, run: RunOptions) -> Iterator[CurvePoint]:
    """The start, the choice, and the models that no other beats in both time and loss."""
    for attempt in sorted(search.curve, key=lambda attempt: (bool(attempt.edits), -attempt.loss)):
        is_beaten = any(t.loss < attempt.loss and t.seconds < attempt.seconds for t in search.curve)
        if not attempt.edits or attempt is search.best or not is_beaten:
            edits = in_effect(attempt.edits)
            kinds = tuple(dict.fromkeys(edit.kind for edit in edits))
            figures = *attempts.figures[attempt], attempt.bytes, attempt.seconds
            yield CurvePoint(
                kinds, len(edits), *figures, attempt is search.best, is_processor(run.provider)
            )


def _warnings(result: Repair, split: Split, search: Search, limit: float) -> Iterator[str]:
    """`result.met` is the verdict on the held-out samples, whatever the size."""
    if result.after.bytes > limit:
        yield (
            f"With its weights in one file, it has {short_bytes(result.after.bytes)}: "
            f"more than the {short_bytes(limit)} allowed."
        )
    if not result.held_out:
        yield "One sample leaves none to hold out, so the goal was not judged. Give more."
        return
    if sum(sample.rows for sample in islice(split, _ENOUGH_HELD_OUT)) < _ENOUGH_HELD_OUT:
        count = plural(result.held_out, "sample")
        yield f"With only {count} held out, the figures may not hold on other data. Give more."
    if split.repeats and not split.given.made_up:
        yield (
            f"The samples for fitting have copies among those held out ({len(split.repeats):,} of "
            f"{result.held_out:,}), so the figures may not hold on other data. Remove the copies."
        )
    if result.met:
        if not search.best.passes:
            yield "The goal holds on the held-out samples, but not on those for fitting."
    elif search.best.met:
        yield "The goal was met on the samples for fitting only. Give more, or a stricter goal."
    elif search.lacked_room:
        yield f"The goal was not reached within {short_bytes(limit)}. Allow a larger file."


def _misuse(sides: ModelSides, options: CompareOptions) -> Iterator[str]:
    reference, candidate = (
        any(map(is_quantised, side.model.graph.walk()))
        for side in (sides.reference, sides.candidate)
    )
    if reference and not candidate:
        yield "The reference is quantised, and the candidate is not. Give the float model first."
    elif candidate and not reference and options.tolerances == Tolerances():
        yield (
            "No goal was given, and the default tolerances leave little in integers. "
            f"Give one, such as {option('max_error', 0.05)} or {option('min_top1', 0.99)}."
        )
