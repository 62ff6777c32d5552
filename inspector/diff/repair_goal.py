"""Repair to a goal: remedies are fitted to some samples, and the goal is judged on the others."""

import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from inspector.base.errors import InputError, RunError, UnknownNameError
from inspector.base.exports import folder_of
from inspector.base.files import PathLike
from inspector.base.guard import MODEL, Target, guard
from inspector.base.progress import SILENT, Cancelled, Progress
from inspector.base.terms import option
from inspector.base.text import short_bytes
from inspector.diff.export_repair import repair_export
from inspector.diff.interface.interface import Interface
from inspector.diff.investigation import Investigation
from inspector.diff.options import CompareOptions, byte_size
from inspector.diff.outputs.workload import answered
from inspector.diff.remedies.catalogue import Catalogue
from inspector.diff.remedies.offer import Offer, joined_offers
from inspector.diff.remedies.restored import in_one_file, remedied
from inspector.diff.remedies.working_copy import Edit
from inspector.diff.repair.attempts import Attempts
from inspector.diff.repair.before_after import file_bytes, model_bytes
from inspector.diff.repair.branches import looks_at_branches
from inspector.diff.repair.files import write_unjudged
from inspector.diff.repair.folders import RepairFolder
from inspector.diff.repair.outcome import in_effect, measured_repair, written
from inspector.diff.repair.samples import Split, held, split_samples
from inspector.diff.repair.search import RemedySearch
from inspector.diff.repair.shortfalls import doubts, faults_left, is_undone, misuse, shortfalls
from inspector.diff.repair_results import CurvePoint
from inspector.diff.results import Reason, Repair
from inspector.diff.sides.export import exports_of
from inspector.diff.sides.onnx_model import ModelSide
from inspector.graph.loader import ModelLike, load
from inspector.graph.model import Model
from inspector.runtime.graphless import is_graphless
from inspector.runtime.inputs import Inputs, InputSource
from inspector.runtime.inputs.entries import Sample, Workload
from inspector.runtime.latency import is_processor
from inspector.runtime.options import RunOptions
from inspector.runtime.process import warm_up
from inspector.runtime.runs import keeping_sessions

# Of the samples for fitting: those among which one is chosen to look inside.
_LOOKED_AT = 4
# The steps that a merged decoder is judged on, if none are asked for.
_STEPS = 8
# A larger model is loaded for each use, so that only one is in memory while it searches.
_MOST_KEPT_BYTES = 400 * 10**6
# Each attempt loads the model, so a large one is tried in fewer, larger moves.
_BYTES_OF_ALL_MOVES, _FEWEST_MOVES = 10**9, 12
_DECODED = "A merged decoder has a branch for later tokens, so {} steps were decoded ({})."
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
    in bytes or as in "50M". If it is cancelled, `path` stays as it was, and the best model so
    far is written beside it. For two folders, `path` is a folder too.
    """
    options = CompareOptions.of(inputs, **keywords)
    return repair_to_goal(reference, candidate, path, options, max_size, progress)


class _Sampled(ModelSide):
    """A candidate whose samples have been read already."""

    def __init__(self, side: ModelSide, given: Inputs, samples: Workload) -> None:
        super().__init__(side.model, side.options)
        self._given, self._samples = given, samples

    def inputs(
        self,
        reference: ModelSide,
        interface: Interface,
        options: CompareOptions,
        progress: Progress,
    ) -> Inputs:
        return self._given

    def workload(self, inputs: Inputs) -> Workload:
        return self._samples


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
    options = replace(options, static=False, blame=False)
    if exports := exports_of(reference, candidate, options):
        return repair_export(*exports, path, options, limit, progress)
    models = load(reference), load(candidate)
    reads = [*models, options.inputs.source, options.run.custom_ops, options.tolerances.postprocess]
    folder = None
    if folder_of(candidate)[0] and not Path(path).suffix.lower().endswith(MODEL.extensions):
        folder = RepairFolder(path, models[0], models[1:], reads)
        path = folder.models[0]
    else:
        guard(Target(path, MODEL), reads=reads)
    if (size := min(model_bytes(models[1]), file_bytes(models[1]))) > limit:
        raise InputError(
            f"{option('max_size', max_size)}: {models[1].name} has {short_bytes(size)} already, "
            "and a repair does not shrink a model. Allow more."
        )
    # A device has little memory, and a remedy must not fail for lack of it.
    on_processor = all(map(is_processor, (options.run.provider, options.candidate_run.provider)))
    with keeping_sessions(on_processor and _is_small(models[0])):
        job = _Repairing(*models, options, limit, progress)
        with folder.writing() if folder else nullcontext():
            return job.run(path, reads)


def _is_small(reference: Model) -> bool:
    return file_bytes(reference) <= _MOST_KEPT_BYTES


class _Repairing:
    """One repair. It starts with the samples split, and the candidate looked into."""

    def __init__(
        self,
        reference: Model,
        candidate: Model,
        options: CompareOptions,
        limit: float,
        progress: Progress,
    ) -> None:
        self._reference = ModelSide(reference, options.reference_run)
        self._options, self._limit, self._progress = options, limit, progress
        side = ModelSide(candidate, options.candidate_run)
        split = self._split = split_samples(self._reference, side, options, progress)
        self._notes = [*split.given.notes, *split.notes]
        if not options.decodes and _starts_decoding(split):
            options = replace(options, steps=_STEPS)
            self._notes.append(_DECODED.format(_STEPS, option("steps", _STEPS)))
        # Generated inputs get the samples that try to break the pair, as in `diff`.
        if not split.given.made_up:
            side = _Sampled(side, split.given, split.fitted[:_LOOKED_AT])
        self._found = Investigation(self._reference, side, options, progress)
        if self._found.evidence is None:
            raise RunError(self._found.comparison.failure)
        self._evidence, self._sides = self._found.evidence, self._found.model_sides("repair")
        if self._evidence.graphs[1] is not side:
            self._notes.append(_REWRITTEN)

    def run(self, path: PathLike, reads: Sequence[object]) -> Repair:
        sides, split, progress = self._sides, self._split, self._progress
        greedy = sides.outputs.standard.greedy
        fitted = held(answered(sides.reference, split.fitted, progress, greedy, split.given.skip))
        offer = self._offer(fitted)
        attempts = Attempts(sides, fitted, _is_small(self._reference.model), progress)
        moves = max(_BYTES_OF_ALL_MOVES // model_bytes(sides.candidate.whole.model), _FEWEST_MOVES)
        search = RemedySearch(
            attempts, self._limit, min(moves, self._options.trials or 1), progress
        )
        is_held_out = next(iter(split), None) is not None
        try:
            search.run(offer)
            attempts.release()
            samples, generated = split if is_held_out else split.fitted, split.given.generated
            result, model = measured_repair(
                sides, search.best.edits, path, samples, generated, progress, split.skip
            )
            result = replace(
                result,
                fitted=sum(not sample.step for sample in fitted),
                held_out=result.samples if is_held_out else 0,
                curve=tuple(_curve(search, attempts, self._options.candidate_run)),
                notes=(*self._notes, *result.notes),
            )
            result = self._judged(result, model, search, offer)
        except (Cancelled, KeyboardInterrupt) as stop:
            stop.add_note(self._kept(search.best.edits, path, reads))
            raise
        return written(result, model, reads, progress)

    def _offer(self, fitted: Sequence[Sample]) -> Offer:
        culprits, progress = self._found.comparison.culprits, self._progress
        # These runs show all inner tensors, and would hold on to the memory for them.
        with keeping_sessions(False):
            looks = looks_at_branches(
                self._evidence, self._sides, culprits, fitted, self._options, progress
            )
            return joined_offers([Catalogue(look, progress).offer for look in looks])

    def _judged(self, result: Repair, model: Model, search: RemedySearch, offer: Offer) -> Repair:
        """The goal is met only if `diff` of the new model, on all the samples, is a match too."""
        side, split = ModelSide(model, self._options.candidate_run), self._split
        side.name = model.name = result.path.name
        if split.given.is_passing:
            side = _Sampled(side, split.given, split.samples)
        undone = is_undone([self._reference.model], [self._sides.candidate.whole.model], [model])
        reasons = list(shortfalls(result, undone, search, self._limit))
        warnings = [*misuse(self._sides, self._options), *doubts(result, split)]
        warnings += faults_left(search, offer)
        try:
            with keeping_sessions(False):
                found = Investigation(self._reference, side, self._options, self._progress)
        except (InputError, UnknownNameError) as error:
            # A flag may name a node that a remedy has replaced.
            reasons.append(Reason("failure", str(error)))
        else:
            reasons += found.comparison.reasons
            warnings += found.comparison.warnings
        warnings += result.warnings
        return replace(result, met=not reasons, reasons=tuple(reasons), warnings=tuple(warnings))

    def _kept(self, edits: Sequence[Edit], path: PathLike, reads: Sequence[object]) -> str:
        """Writes the best model so far under another name, and says what there is now."""
        if not edits:
            return "No remedy had helped yet, so nothing was written."
        model = in_one_file(remedied(self._sides.candidate.flat.original, edits))
        file = write_unjudged(model, path, reads)
        return f"{path} was not written. The best model so far is {file}, and has not been judged."


def _starts_decoding(split: Split) -> bool:
    """Whether the samples are prompts for a merged decoder, and so run only one of its branches."""
    decoder, outputs = split.given.decoder, split.given.model.graph.outputs
    if decoder is None or not any("logit" in tensor.name for tensor in outputs):
        return False
    flags = [sample.feeds[name] for sample in split.fitted for name in decoder.switches]
    return bool(flags) and not any(flag.any() for flag in flags)


def _curve(search: RemedySearch, attempts: Attempts, run: RunOptions) -> Iterator[CurvePoint]:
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
