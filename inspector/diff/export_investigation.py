"""Two exports. They are judged whole, and then each file gets an investigation of its own."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

from numpy.typing import NDArray

from inspector.base.errors import InputError
from inspector.base.files import PathLike
from inspector.base.progress import SILENT, Progress
from inspector.diff.evidence import Evidence
from inspector.diff.findings import Findings
from inspector.diff.investigation import Investigation
from inspector.diff.measures.tolerances import Tolerances
from inspector.diff.options import CompareOptions
from inspector.diff.outputs.whole import Outputs, judged
from inspector.diff.outputs.workload import answered
from inspector.diff.results import (
    Change,
    Comparison,
    Culprit,
    FileResult,
    Pair,
    Repair,
    Reproducer,
    SampleResult,
    recovered_share,
)
from inspector.diff.search.faults import allowed_nodes
from inspector.diff.sides.export import (
    Export,
    ExportSide,
    LoadedFiles,
    are_alike,
    generation_of,
    with_steps,
)
from inspector.diff.sides.onnx_model import ModelSide
from inspector.diff.verdict import decide_export, decide_file, joined_match
from inspector.diff.wording.exports import export_notes, file_warnings, in_file, of_another_kind
from inspector.diff.wording.reasons import reasons_of
from inspector.graph.model import Model
from inspector.runtime.chain import LAST_RUN
from inspector.runtime.connection import open_worker
from inspector.runtime.held import Held
from inspector.runtime.inputs import InputOptions, Inputs, Sample
from inspector.runtime.inputs.data.sidecars import Sidecars
from inspector.runtime.inputs.entries import Values, Workload

# Files are swapped on the worst few samples. KL at every token needs no more.
_SWAPPED_SAMPLES = 3
# A file's outputs count by what they do to the text. Alone, they fail only if nothing is left.
_LENIENT = Tolerances(max_error=1)


class ExportInvestigation(Investigation):
    """What is asked about nodes and tensors goes to the file that is shown: the most harmful."""

    reference: ExportSide
    candidate: ExportSide
    can_blame = can_repair = True

    def __init__(
        self,
        reference: Export,
        candidate: Export,
        options: CompareOptions,
        progress: Progress,
        samples: tuple[Inputs, Workload] | None = None,
        on_mismatch: Callable[[Comparison], object] | None = None,
        is_alone: bool = False,
    ) -> None:
        """`on_mismatch` gets the verdict before the files are looked at, which cannot lift it."""
        self._given, self._exports = options, (reference, candidate)
        self._generation = generation_of(reference, options)
        self._pairs = file_pairs(reference, candidate)
        self._differing = [name for name, pair in self._pairs.items() if not are_alike(*pair)]
        self._shown = next(iter(self._differing or self._pairs))
        # The investigation of each file, by the candidate's name for it.
        self.by_file: dict[str, Investigation] = {}
        for query in options.allow:
            if not any(_finds(query, pair) for pair in self._pairs.values()):
                allowed_nodes([query], *self.models)
        with open_worker(progress) as worker:
            loaded = LoadedFiles(worker)
            sides = (ExportSide(export, self._generation, loaded) for export in self._exports)
            plain = replace(with_steps(options), allow=(), blame=False)
            super().__init__(next(sides), next(sides), plain, progress, samples, is_alone=is_alone)
            if on_mismatch and self.evidence and self.comparison.match is False:
                on_mismatch(self.comparison)
            swaps = self._swaps(progress) if self.evidence else None
            loaded.clear()
        self.reads = (*self.reads, *self._exports)
        if swaps:
            self._look_at_files(*swaps, progress)
        if options.blame:
            self.comparison = self.blamed(progress)

    def _look_inside(self, outputs: Outputs, progress: Progress) -> Evidence:
        """The whole has no nodes."""
        encoder = self.reference.encoder
        return Evidence(encoder, self.candidate, self.inputs, outputs, Findings(), (encoder, None))

    def _searched(self, evidence: Evidence, progress: Progress) -> Evidence:
        return evidence

    def _swaps(self, progress: Progress) -> tuple[list[FileResult], dict[str, list[Values]]]:
        """What each file is to blame for, and what each that differs is fed."""
        outputs, reference = self._evidence().outputs, self._exports[0]
        progress.report("Looking at the files one by one")
        worst = [outputs.worst.index, *(result._index for result in outputs.by_sample)]
        worst = [index for index in dict.fromkeys(worst) if index in self.inputs.available]
        samples = map(self.inputs.sample, worst[:_SWAPPED_SAMPLES] if self._differing else ())
        steps = list(answered(self.reference, samples, progress, outputs.standard.greedy))

        @cache
        def loss(*names: str) -> float:
            side = self.candidate.swapping([self._pairs[name][1] for name in names], self.reference)
            return judged(side, steps, outputs.standard.by_scores(), progress).loss

        def recovered(name: str) -> float | None:
            if outputs.passes or outputs.refused:
                return None
            if name not in self._differing or len(self._differing) == 1:
                return float(name in self._differing)
            return recovered_share(loss(), loss(name))

        files = [
            FileResult(name, reference.file_name(own), name in self._differing, recovered(name))
            for name, (own, _) in self._pairs.items()
        ]
        return files, {
            name: recorded_feeds(self._exports[1], self._pairs[name][1], outputs.worst, steps)
            for name in self._differing
        }

    def _look_at_files(
        self, files: list[FileResult], fed: dict[str, list[Values]], progress: Progress
    ) -> None:
        whole, outputs = self.comparison, self._evidence().outputs
        own = Sidecars(self.candidate.encoder.model.path)
        alike = [name for name in fed if are_of_one_kind(*self._pairs[name])]
        doubts = decide_export(self._generation.unlike(own), [n for n in alike if not fed[n]])
        verdicts, reasons = [doubts], [*whole.reasons, *reasons_of(doubts)]
        warnings = [*whole.warnings, *(of_another_kind(name) for name in fed if name not in alike)]
        for name in filter(fed.get, alike):
            found = investigated(
                self._pairs[name], fed[name], self._given, outputs.passes, progress
            )
            self.by_file[name] = found
            verdicts.append(decide_file(found.evidence, found.comparison.failure))
            reasons += (in_file(name, r) for r in reasons_of(verdicts[-1]))
            warnings += file_warnings(name, found.comparison, found.evidence)
        faulty = {name for name, found in self.by_file.items() if has_fault(found)}
        files.sort(key=lambda file: (file.file not in faulty, -(file.recovered or 0)))
        self._shown = next((file.file for file in files if file.file in self.by_file), self._shown)
        self.comparison = self._with_files(
            replace(
                whole,
                match=joined_match([whole.match, *(verdict.match for verdict in verdicts)]),
                reasons=tuple(reasons),
                files=tuple(files),
                warnings=tuple(warnings),
                notes=(*whole.notes, *export_notes(self._generation, self._given)),
            ),
            {name: found.comparison for name, found in self.by_file.items()},
        )

    def _with_files(self, whole: Comparison, files: dict[str, Comparison]) -> Comparison:
        """With the culprits of these files, and the pairs of the one that is shown."""
        names = [file.file for file in whole.files if file.file in files]
        culprits = [replace(c, file=name) for name in names for c in files[name].culprits]
        whole = replace(whole, culprits=tuple(culprits), _investigation=self)
        if (shown := files.get(self._shown)) is None:
            return replace(whole, pairs=(), groups=(), amplifiers=(), coverage=None)
        self.interface = self._shown_file.interface
        inner = ("pairs", "groups", "amplifiers", "coverage")
        return replace(whole, **{name: getattr(shown, name) for name in inner})

    def showing(self, comparison: Comparison, file: str | None) -> Comparison:
        view = copy.copy(self)
        view._shown = file or self._shown
        if view._shown not in self._pairs:
            raise InputError(f"{file}: is no file of {self.candidate.name}. See the summary.")
        files = {n: p._blamed or p.comparison for n, p in self.by_file.items() if n == view._shown}
        view.comparison = view._with_files(replace(comparison, _file=view._shown), files)
        return view.comparison

    def ranking_runs(self) -> int:
        is_open = self._shown in self.by_file and not self._given.blame
        return self._shown_file.ranking_runs() if is_open else 0

    def ranked(self, progress: Progress) -> Comparison:
        if not self.ranking_runs():
            return self.comparison
        self._shown_file.comparison = self._shown_file.ranked(progress)
        return self._with_files(self.comparison, {n: p.comparison for n, p in self._listed()})

    def _listed(self) -> list[tuple[str, Investigation]]:
        """The files whose culprits the comparison has: all, or the one that it is narrowed to."""
        return [item for item in self.by_file.items() if self.comparison._file in (None, item[0])]

    def blamed(self, progress: Progress) -> Comparison:
        return self._with_files(self.comparison, {n: p.blamed(progress) for n, p in self._listed()})

    def alone(self, result: SampleResult, progress: Progress) -> Comparison:
        only = self.inputs, [self.inputs.sample(result._index)]
        options = replace(self._given, blame=False)
        return ExportInvestigation(
            *self._exports, options, progress, only, is_alone=True
        ).comparison

    def changes(self, progress: Progress = SILENT) -> tuple[Change, ...]:
        """Those of the file that is shown. With no run, those of all."""
        if self._shown in self.by_file:
            return self._shown_file.changes(progress)
        if self._changes is None:
            from inspector.diff.wording.changes import static_changes

            self._changes = tuple(
                replace(change, detail=f"{name}: {change.detail}")
                for name in self._differing
                for reference, candidate in [self._pairs[name]]
                for change in static_changes(reference.model, candidate.model, progress)
            )
        return self._changes

    @property
    def _shown_file(self) -> Investigation:
        if self._shown not in self.by_file:
            raise InputError(f"{self._shown}: was not looked inside. Choose a file that differs.")
        return self.by_file[self._shown]

    @property
    def models(self) -> tuple[Model, Model | None]:
        if self._shown in self.by_file:
            return self._shown_file.models
        reference, candidate = self._pairs[self._shown]
        return reference.model, candidate.model

    def addresses(self, name: str, in_candidate: bool) -> Sequence[str]:
        return self._shown_file.addresses(name, in_candidate)

    def arrays(self, pair: Pair, progress: Progress = SILENT) -> tuple[NDArray[Any], NDArray[Any]]:
        return self._shown_file.arrays(pair, progress)

    def feeds(self, in_candidate: bool) -> Values:
        return self._shown_file.feeds(in_candidate)

    def repair(
        self, culprits: Sequence[Culprit], count: int, path: PathLike, progress: Progress
    ) -> Repair:
        return self._shown_file.repair(self._shown_file.comparison.culprits, count, path, progress)

    def reproducer(
        self, culprit: Culprit, folder: PathLike, with_data: bool, progress: Progress
    ) -> Reproducer:
        return self.by_file[culprit.file or ""].reproducer(culprit, folder, with_data, progress)


def file_pairs(reference: Export, candidate: Export) -> dict[str, tuple[ModelSide, ModelSide]]:
    """Each file of the candidate by its name, after the reference's that does the same job."""
    return {
        candidate.file_name(file): (reference.files.get(role, reference.files["first"]), file)
        for role, file in candidate.files.items()
    }


def recorded_feeds(
    export: Export, file: ModelSide, worst: Sample, steps: Iterable[Sample]
) -> list[Values]:
    """What the reference was fed in this file's place, once for each of its roles.

    That is at the worst step, or else at the last of the worst sample, where most is cached.
    """
    by_role: dict[str, Values] = {}
    ranked = sorted(steps, key=lambda step: (step.index != worst.index, -step.step))
    for role, sample in fed_to(export, file, [worst, *ranked]):
        by_role.setdefault(role, sample.feeds)
    return list(by_role.values())


def fed_to(
    export: Export, file: ModelSide, steps: Iterable[Sample]
) -> Iterator[tuple[str, Sample]]:
    """The steps in which this file runs, each with its role, and as samples of the file alone."""
    # The steps of one text share most of their values.
    fetched = cache(Held.fetch)
    for step in steps:
        run = (step.expected or {})[LAST_RUN]
        alone = replace(step, expected=None, past=None, step=0)
        if file is export.files["encoder"]:
            yield from [] if step.step else [("encoder", alone)]
        elif file is export.files.get(run.role):
            feeds = {n: fetched(v) if isinstance(v, Held) else v for n, v in run.feeds.items()}
            yield run.role, replace(alone, feeds=feeds, padding=None)


def are_of_one_kind(reference: ModelSide, candidate: ModelSide) -> bool:
    """A merged decoder cannot be compared node by node with one of its halves."""
    first, second = ({t.name for t in side.model.graph.inputs} for side in (reference, candidate))
    return not any(name.startswith(("past_key_values", "use_cache")) for name in first ^ second)


def investigated(
    pair: tuple[ModelSide, ModelSide],
    feeds: Sequence[Values],
    options: CompareOptions,
    passes: bool,
    progress: Progress,
) -> Investigation:
    """Where the whole passes, a file must too: only then are its faults searched for."""
    options = replace(
        options,
        inputs=InputOptions(list(feeds), seed=options.inputs.seed),
        tolerances=_LENIENT if passes else Tolerances(),
        allow=[query for query in options.allow if _finds(query, pair)],
        steps=0,
        blame=False,
    )
    return Investigation(*pair, options, progress)


def _finds(query: str, pair: tuple[ModelSide, ModelSide]) -> bool:
    with suppress(InputError):
        return any(allowed_nodes([query], pair[0].model, pair[1].model))
    return False


def has_fault(found: Investigation) -> bool:
    return any(culprit.kind == "fault" for culprit in found.comparison.culprits)
