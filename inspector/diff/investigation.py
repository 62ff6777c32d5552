"""The one pipeline, and what can be asked of it afterwards.

sides → interface → outputs → look inside → search → verdict → wording
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from inspector.base.errors import FileChangedError, InputError, ModelFileError, RunError
from inspector.base.files import PathLike
from inspector.base.meanwhile import importing, meanwhile
from inspector.base.notes import Aside
from inspector.base.progress import SILENT, Progress
from inspector.base.terms import option
from inspector.diff.evidence import Evidence, guessed_inputs, may_draw_apart
from inspector.diff.findings import Findings
from inspector.diff.measures.meter import as_table, map_keys
from inspector.diff.options import CompareOptions
from inspector.diff.outputs.whole import ModelSides, Outputs, run_whole
from inspector.diff.region import Region
from inspector.diff.results import (
    Change,
    Comparison,
    Culprit,
    OutputPair,
    Pair,
    Repair,
    Reproducer,
    SampleResult,
)
from inspector.diff.search.explanations import explained
from inspector.diff.search.faults import allowed_nodes, with_faults
from inspector.diff.sides.onnx_model import ModelSide
from inspector.diff.sides.side import Side
from inspector.diff.verdict import decide, decide_unrun, failing_outputs
from inspector.diff.wording.causes import culprits_of
from inspector.diff.wording.comparison import worded
from inspector.diff.wording.interface import interface_notes, interface_warnings
from inspector.diff.wording.reasons import placed_failure, reasons_of
from inspector.graph.model import Model
from inspector.runtime.connection import SetupError
from inspector.runtime.inputs import Inputs
from inspector.runtime.inputs.entries import Values, Workload

if TYPE_CHECKING:
    from inspector.diff.repair.reproducer import Miniatures


class Investigation:
    """Two sides, and all that has been learnt about them. `comparison` is its public face.

    It holds no activations and no process, so it can be kept. Nothing in it is worked out twice.
    """

    def __init__(
        self,
        reference: ModelSide,
        candidate: Side,
        options: CompareOptions,
        progress: Progress,
        samples: tuple[Inputs, Workload] | None = None,
        on_mismatch: Callable[[Comparison], object] | None = None,
        is_alone: bool = False,
    ) -> None:
        """The whole pipeline, on the `samples` if those have been read already.

        If it `is_alone`, they are one sample of another investigation, and no other is sought.

        `on_mismatch` gets the bare verdict once an output fails, before the slow look inside.
        """
        self.reference, self.candidate, self.options = reference, candidate, options
        self.evidence: Evidence | None = None
        self._samples, self._is_alone = samples, is_alone
        self._changes: tuple[Change, ...] | None = None
        self._blamed: Comparison | None = None
        # Each look inside has the same graphs, unless they are recorded or optimised anew.
        self._allowed = lru_cache(1)(partial(allowed_nodes, options.allow))
        # What no result may be written over.
        paths = reference.path, candidate.path, options.inputs.source, options.run.custom_ops
        self.reads: Sequence[object] = (*self.models, *paths)
        options.tolerances.check([tensor.name for tensor in reference.model.graph.outputs])
        if reference.editable and options.candidate_optimize is None:
            # A query that finds nothing is refused before the slow work.
            self._allowed(*self.models)
        self.interface = candidate.interface(reference, options, progress)
        self.comparison = self._compared(progress, on_mismatch)
        if options.blame:
            self.comparison = self.blamed(progress)

    def _compared(
        self, progress: Progress, on_mismatch: Callable[[Comparison], object] | None
    ) -> Comparison:
        if self.options.static:
            return self._unrun(None, progress)
        try:
            outputs = self._run_whole(progress)
        except (RunError, ModelFileError) as error:
            has_graphs = self.candidate.model is not None and self.reference.editable is not None
            if not has_graphs or isinstance(error, SetupError | FileChangedError):
                raise
            return self._failed(str(error), progress)
        sides = self.reference, self.candidate
        is_certain = not (may_draw_apart(*sides) or guessed_inputs(*sides))
        if on_mismatch and is_certain and failing_outputs(outputs):
            on_mismatch(replace(self._bare(), match=False, skipped=self.inputs.skipped))
        evidence = self._look_inside(outputs, progress)
        if not self._is_alone:
            evidence = replace(self._searched(evidence, progress), skipped=self.inputs.skipped)
        self.evidence = evidence = explained(evidence, progress)
        return worded(self._bare(), evidence, decide(evidence))

    def _run_whole(self, progress: Progress) -> Outputs:
        reference, candidate, options = self.reference, self.candidate, self.options
        if self._samples is None:
            self.inputs = candidate.inputs(reference, self.interface, options, progress)
            self.workload = candidate.workload(self.inputs)
        else:
            self.inputs, self.workload = self._samples
        with meanwhile(*self._preparations()):
            return run_whole(
                reference, candidate, self.workload, self.inputs, self.interface, options, progress
            )

    def _preparations(self) -> Iterator[Callable[[], object]]:
        """What the look inside will need, and can be made ready while the whole models run."""
        yield from map(importing, ("inspector.diff.look_inside", "inspector.diff.search.search"))
        for side in filter(None, (self.candidate.editable, self.reference.editable)):
            yield from (partial(getattr, side, name) for name in ("skeleton", "flow"))

    def _look_inside(self, outputs: Outputs, progress: Progress) -> Evidence:
        """Pairs, regions and causes, on the worst sample of `outputs`."""
        from inspector.diff.look_inside import look_inside

        graphs = self.reference.graph(outputs.worst, progress), None
        evidence = Evidence(
            self.reference, self.candidate, self.inputs, outputs, Findings(), graphs
        )
        try:
            evidence = look_inside(evidence, self.workload, self.options, progress)
        except SetupError:
            raise
        except RunError as error:
            evidence = replace(evidence, findings=Findings(error=str(error)))
        allowed = self._allowed(*evidence.models)
        return with_faults(replace(evidence, allowed=allowed).without_noise())

    def _searched(self, evidence: Evidence, progress: Progress) -> Evidence:
        """The look inside again, for each sample that may show a fault which the first did not."""
        from inspector.diff.look_inside import look_at_graphs
        from inspector.diff.search.search import Search

        look = partial(look_at_graphs, options=self.options, progress=progress)
        search = Search(evidence, self.workload, look, progress)
        for outputs in search.further_outputs():
            if found := search.confirmed(self._look_inside(outputs, progress)):
                return found
        return search.concluded()

    def _bare(self) -> Comparison:
        """What can be said before anything has run."""
        return Comparison(
            reference=self.reference.name,
            candidate=self.candidate.name,
            match=None,
            warnings=tuple(interface_warnings(self.interface)),
            notes=tuple(map(Aside, interface_notes(self.interface))),
            _investigation=self,
        )

    def _unrun(self, failure: str | None, progress: Progress) -> Comparison:
        """With no run, or none that ended, only `changes` are told."""
        verdict = decide_unrun(len(self.changes(progress)), failure)
        reasons, static = reasons_of(verdict), self.options.static
        bare = self._bare()
        return replace(bare, match=verdict.match, reasons=reasons, failure=failure, static=static)

    def _failed(self, failure: str, progress: Progress) -> Comparison:
        """Another runtime's crash or refusal is narrowed down to its nodes."""
        findings = Findings()
        if self.candidate.failure:
            from inspector.diff.runtimes.look import look_at_failure

            findings = look_at_failure(self.candidate, self.reference, self.options, progress)
        culprits = culprits_of(findings)
        return replace(self._unrun(placed_failure(failure, culprits), progress), culprits=culprits)

    @property
    def models(self) -> tuple[Model, Model | None]:
        if self.evidence is None:
            return self.reference.model, self.candidate.model
        return self.evidence.models

    @property
    def can_blame(self) -> bool:
        return self.candidate.editable is not None

    @property
    def can_repair(self) -> bool:
        return bool(self.reference.editable and self.candidate.editable)

    def addresses(self, name: str, in_candidate: bool) -> Sequence[str]:
        flats = self.evidence and self.evidence.findings.flats
        return flats[in_candidate].addresses(name) if flats else [name]

    def changes(self, progress: Progress = SILENT) -> tuple[Change, ...]:
        reference, candidate = self.models
        are_editable = self.reference.editable and self.candidate.editable
        if self._changes is None and candidate and are_editable:
            from inspector.diff.wording.changes import static_changes

            self._changes = static_changes(reference, candidate, progress, self.interface)
        return self._changes or ()

    def ranking_runs(self) -> int:
        """How many runs `ranked` may take. 0 where it has nothing to do."""
        from inspector.diff.repair.ranking import affordable_runs

        if self.evidence is None or self.options.blame:
            return 0
        return affordable_runs(self.evidence, self.options.trials)

    def ranked(self, progress: Progress) -> Comparison:
        """The comparison with the most harmful culprits first, if a mismatch is all rounding."""
        from inspector.diff.repair.ranking import ranked_by_harm

        result = self.comparison
        if not (runs := self.ranking_runs()):
            return result
        sides = self.model_sides("blame", any_reference=True)
        return replace(result, culprits=ranked_by_harm(sides, result.culprits, runs, progress))

    def blamed(self, progress: Progress) -> Comparison:
        """The comparison with each culprit's `recovered` measured."""
        from inspector.diff.repair.blame import with_blame

        result = self.comparison
        if self._blamed is None and result.culprits:
            sides = self.model_sides("blame", any_reference=True)
            self._blamed = with_blame(result, sides, self.options.trials, progress)
        return result if self._blamed is None else self._blamed

    def repair(
        self, culprits: Sequence[Culprit], count: int, path: PathLike, progress: Progress
    ) -> Repair:
        from inspector.diff.repair.worst_regions import check_repair, restore_worst

        sides = self.model_sides("repair")
        check_repair(sides, culprits, count)
        # In the order that blame gives them.
        ends = {culprit.candidate for culprit in culprits}
        ranked = [c for c in self.blamed(progress).culprits if c.candidate in ends]
        generated = self.comparison.generated
        return restore_worst(sides, ranked, count, path, generated, self.options, progress)

    def reproducer(
        self, culprit: Culprit, folder: PathLike, with_data: bool, progress: Progress
    ) -> Reproducer:
        from inspector.diff.repair.reproducer import write_reproducer

        with_data = with_data or self.options.with_data
        small = self._miniatures(culprit._region, with_data, progress)
        return write_reproducer(small, culprit, folder, with_data or self.inputs.made_up, progress)

    def _miniatures(self, region: Region, with_data: bool, progress: Progress) -> "Miniatures":
        from inspector.diff.repair.reproducer import excerpt_miniatures, region_miniatures

        if region.excerpt is not None:
            return excerpt_miniatures(region.excerpt, progress)
        if self.candidate.setup is None:
            return region_miniatures(self.model_sides("reproduce"), region, with_data, progress)
        evidence = self.evidence
        if evidence and evidence.flat and region.candidate_closure and self.reference.editable:
            return region_miniatures(evidence.flat, region, with_data, progress)
        advice = f"Compare the ONNX file itself, with {option('candidate_runtime', 'openvino')}"
        if not region.candidate_nodes:
            advice = "Its cause says what to change"
        raise InputError(
            f"{self.candidate.name}: this culprit has no ONNX nodes to write. {advice}."
        )

    def alone(self, result: SampleResult, progress: Progress) -> Comparison:
        if self._is_alone:
            return self.comparison
        evidence = self._evidence()
        if evidence.is_found and result._index == evidence.outputs.worst.index:
            sample = evidence.outputs.worst
        else:
            sample = self.inputs.sample(result._index)
        options, only = replace(self.options, blame=False), (self.inputs, [sample])
        sides = self.reference, self.candidate
        return Investigation(*sides, options, progress, only, is_alone=True).comparison

    def showing(self, comparison: Comparison, file: str | None) -> Comparison:
        """Two models are a file each."""
        return comparison

    def arrays(self, pair: Pair, progress: Progress = SILENT) -> tuple[NDArray[Any], NDArray[Any]]:
        """A pair's values on the worst sample, as its figures saw them."""
        evidence = self._evidence()
        outputs, flat = evidence.outputs, evidence.flat
        tensors = evidence.findings.by_candidate.get(pair.candidate)
        if isinstance(pair, OutputPair) and outputs.got:
            expected, got = outputs.expected[pair.reference], outputs.got[pair.candidate]
            expected, got = as_table(expected), as_table(got, map_keys(expected))
            tensors = next(k for k in self.interface.outputs if k.reference == pair.reference)
        else:
            reference = flat.reference if flat else evidence.graphs[0]
            candidate: Side = flat.candidate if flat else self.candidate
            if evidence.findings.setup:
                candidate = self.candidate.with_setup(evidence.findings.setup)
            expected = reference.value(pair.reference, outputs.worst, progress)
            converted = self.interface.for_candidate(outputs.worst)
            got = candidate.value(pair.candidate, converted, progress)
        if tensors is None or not (
            isinstance(expected, np.ndarray) and isinstance(got, np.ndarray)
        ):
            raise InputError(f"{pair.reference!r} is not a tensor. Choose a pair of tensors.")
        return expected, tensors.checked(expected, got).relation.to_reference(got)

    def feeds(self, in_candidate: bool) -> Values:
        """What one side was fed, on the sample that was looked into."""
        sample = self._evidence().outputs.worst
        return (self.interface.for_candidate(sample) if in_candidate else sample).feeds

    def model_sides(self, purpose: str, *, any_reference: bool = False) -> ModelSides:
        """The two models laid flat, for what changes them and runs them again."""
        name, evidence = self.candidate.name, self.evidence
        reference, candidate = self.reference.editable, self.candidate.editable
        if evidence is None or candidate is None:
            raise InputError(f"{name}: to {purpose} it, two ONNX models must have run.")
        if reference is None and not any_reference:
            raise InputError(f"{name}: to {purpose} it, the reference must be an ONNX model too.")
        return evidence.flat or ModelSides(
            evidence.graphs[0], candidate, self.interface, self.workload, evidence.outputs
        )

    def _evidence(self) -> Evidence:
        if self.evidence is None:
            raise InputError("Nothing was run, so there are no values. Compare with a run.")
        return self.evidence
