"""Repair to a goal: remedies are fitted to some samples, and the goal is judged on the others."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from inspector.base.errors import InputError
from inspector.base.exports import folder_of
from inspector.base.files import PathLike
from inspector.base.guard import MODEL
from inspector.base.progress import SILENT, Progress
from inspector.base.terms import option
from inspector.base.text import short_bytes
from inspector.diff.export_repair import ExportRepair
from inspector.diff.investigation import Investigation
from inspector.diff.options import CompareOptions, byte_size
from inspector.diff.remedies.restored import in_effect
from inspector.diff.repair.attempts import Attempts
from inspector.diff.repair.before_after import MeasuredModel, file_bytes, model_bytes
from inspector.diff.repair.destinations import Destination, RepairFile, RepairFolder
from inspector.diff.repair.outcome import EditedFile, measured_models, written
from inspector.diff.repair.samples import RememberingSide, Split, split_samples
from inspector.diff.repair.search import RemedySearch
from inspector.diff.repair.shortfalls import misuse
from inspector.diff.repair_job import RepairJob, offer_from, sides_from
from inspector.diff.repair_results import CurvePoint
from inspector.diff.results import Comparison, Repair
from inspector.diff.sides.export import exports_of
from inspector.diff.sides.onnx_model import ModelSide
from inspector.graph.loader import ModelLike, load
from inspector.graph.model import Model
from inspector.runtime.connection import open_worker
from inspector.runtime.graphless import is_graphless
from inspector.runtime.inputs import InputSource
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
# The best so far, the last and the next.
_KEPT_MODELS = 3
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
    exports = exports_of(reference, candidate, options)
    if exports:
        first, name = exports[0].files["encoder"].model, exports[1].name
        models = [file.model for file in exports[1].distinct]
    else:
        first, models = load(reference), [load(candidate)]
        name = models[0].name
    given = options.inputs.source, options.run.custom_ops, options.tolerances.postprocess
    reads = exports, first, models, *given
    names_file = Path(path).suffix.lower().endswith(MODEL.extensions)
    if exports and names_file:
        raise InputError(f"{path}: the repair of a folder is a folder. Name one, such as mended.")
    destination: Destination
    if exports or (folder_of(candidate)[0] and not names_file):
        destination = RepairFolder(path, first, models, reads)
    else:
        destination = RepairFile(path, reads)
    if (size := sum(min(model_bytes(model), file_bytes(model)) for model in models)) > limit:
        raise InputError(
            f"{option('max_size', max_size)}: {name} has {short_bytes(size)} already, "
            "and a repair does not shrink a model. Allow more."
        )
    with ExitStack() as stack:
        job: RepairJob
        if exports:
            worker = stack.enter_context(open_worker(progress))
            job = ExportRepair(*exports, worker, options, limit, progress)
        else:
            # A device has little memory, and a remedy must not fail for lack of it.
            providers = options.run.provider, options.candidate_run.provider
            keeps = all(map(is_processor, providers)) and _is_small(first)
            stack.enter_context(keeping_sessions(keeps))
            job = _ModelRepair(first, models[0], options, limit, progress)
        result, files = job.run(destination)
    return written(result, files, destination, progress)


def _is_small(reference: Model) -> bool:
    return file_bytes(reference) <= _MOST_KEPT_BYTES


class _ModelRepair(RepairJob):
    """That of one file. It starts with the samples split, and the candidate looked into."""

    def __init__(
        self,
        reference: Model,
        candidate: Model,
        options: CompareOptions,
        limit: float,
        progress: Progress,
    ) -> None:
        self._reference = RememberingSide(reference, options.reference_run)
        side = ModelSide(candidate, options.candidate_run)
        split = split_samples(self._reference, side, options, progress)
        looking, notes = options, []
        if not options.decodes and _starts_decoding(split):
            looking = replace(options, steps=_STEPS)
            notes.append(_DECODED.format(_STEPS, option("steps", _STEPS)))
        # Generated inputs get the samples that try to break the pair, as in `diff`.
        few = None if split.given.made_up else (split.given, split.fitted[:_LOOKED_AT])
        self._found = Investigation(self._reference, side, looking, progress, few)
        sides = sides_from(self._found)
        if sides.candidate.whole is not side:
            notes.append(_REWRITTEN)
        file = EditedFile(sides.reference, sides.candidate)
        super().__init__(sides, [file], split, options, limit, progress)
        self._notes += notes
        self._warnings += misuse(sides, options)

    def _search(self) -> None:
        candidate, progress = self._sides.candidate, self._progress
        offer = offer_from(self._found, self._fitted, progress)
        kept = _KEPT_MODELS if _is_small(self._reference.model) else 0
        attempts = Attempts(self._sides, self._edited[candidate], self._fitted, kept, progress)
        moves = max(_BYTES_OF_ALL_MOVES // model_bytes(candidate.whole.model), _FEWEST_MOVES)
        moves = min(moves, self._options.trials or 1)
        search = self._searches[candidate] = RemedySearch(attempts, self._limit, moves, progress)
        search.run(offer)
        self._edited[candidate] = attempts.edited(search.best.edits)
        attempts.release()
        self._passes, self._curve = search.best.met, tuple(_curve(search, candidate.options))

    def _measured_models(self, files: Sequence[EditedFile]) -> list[MeasuredModel]:
        return measured_models(self._sides, files[0].mended, self._fitted[0])

    def _diff(self, files: Sequence[EditedFile], path: Path, has_failed: bool) -> Comparison:
        mended, run = files[0].mended, self._options.candidate_run
        if mended.options != run:
            # An optimised graph was measured as it stands. The user's level may fuse it again.
            mended = ModelSide(mended.model, run)
        mended.name = mended.model.name = mended.skeleton.name = path.name
        with keeping_sessions(False):
            arguments = self._options, self._progress, self._split.spent
            return Investigation(self._reference, mended, *arguments).comparison


def _starts_decoding(split: Split) -> bool:
    """Whether the samples are prompts for a merged decoder, and so run only one of its branches."""
    decoder, outputs = split.given.decoder, split.given.model.graph.outputs
    if decoder is None or not any("logit" in tensor.name for tensor in outputs):
        return False
    flags = [sample.feeds[name] for sample in split.fitted for name in decoder.switches]
    return bool(flags) and not any(flag.any() for flag in flags)


def _curve(search: RemedySearch, run: RunOptions) -> Iterator[CurvePoint]:
    """The start, the choice, and the models that no other beats in both time and loss."""
    for attempt in sorted(search.curve, key=lambda attempt: (bool(attempt.edits), -attempt.loss)):
        is_beaten = any(t.loss < attempt.loss and t.seconds < attempt.seconds for t in search.curve)
        if not attempt.edits or attempt is search.best or not is_beaten:
            edits = in_effect(attempt.edits)
            kinds = tuple(dict.fromkeys(edit.kind for edit in edits))
            figures = *attempt.figures, attempt.bytes, attempt.seconds
            yield CurvePoint(
                kinds, len(edits), *figures, attempt is search.best, is_processor(run.provider)
            )
