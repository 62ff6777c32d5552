"""Slow facts that a screen needs. Equal questions share an answer, and no other does.

The layers that answer them are imported by the job, so that they never delay the first screen.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, cast

from inspector.analysis.shapes import Shapes, infer_shapes
from inspector.analysis.shapes.table import AS_DECLARED
from inspector.analysis.statistics import Stats, weight_stats
from inspector.base.errors import InspectorError
from inspector.base.progress import Progress
from inspector.diff.results import Comparison, Pair
from inspector.graph.weights import constant_of
from inspector.panels.diff.samples import origin_text
from inspector.panels.parts import Action, Line, Notice, Panel, Span
from inspector.runtime.bodies.lookup import Wanted, key_of
from inspector.runtime.inputs import InputOptions, prepare_inputs
from inspector.runtime.options import as_keywords
from inspector.runtime.recording import Recording
from inspector.runtime.runs import run_tensors
from inspector.session.document import Document, UntracedReference
from inspector.session.findings import ComparisonReport
from inspector.session.inputs import SessionOptions, inputs_for, inputs_note
from inspector.session.screen.module_figures import Totals
from inspector.session.state import Bookmark, Failure, Job, Models, State
from inspector.tasks.sizes import given_dims

if TYPE_CHECKING:
    from inspector.analysis.values.pair import PairValues
    from inspector.analysis.values.tensor import TensorValues

_Answer = TypeVar("_Answer")


class Pending(InspectorError):
    """The answer has not come yet."""


class Question(Job, Generic[_Answer]):
    # Work that nobody asked for or waits for is not theirs to cancel.
    cancellable: ClassVar[bool] = True

    def work(self, progress: Progress) -> _Answer:
        raise NotImplementedError

    def finish(self, state: State, outcome: _Answer | Failure) -> State:
        return replace(state, answers={**state.answers, type(self): (self, outcome)})

    def outcome(self, state: State) -> _Answer | Failure | None:
        question, outcome = state.answers.get(type(self), (None, None))
        return cast("_Answer | Failure", outcome) if question == self else None

    def known(self, state: State) -> _Answer | None:
        outcome = self.outcome(state)
        return None if isinstance(outcome, Failure) else outcome

    def answer(self, state: State) -> _Answer:
        outcome = self.outcome(state)
        if outcome is None:
            raise Pending(f"{self.title}…")
        if isinstance(outcome, Failure):
            raise InspectorError(outcome.message)
        return outcome


def put(state: State, question: Question[Any] | None) -> State:
    """For the command that asks it. If it has failed before, it is tried again."""
    answers = dict(state.answers)
    if question is not None and isinstance(question.outcome(state), Failure):
        del answers[type(question)]
    return replace(state, asked=question, answers=answers)


@dataclass(frozen=True)
class _ModelQuestion(Question[_Answer]):
    document: Document
    setup: SessionOptions

    @property
    def inputs(self) -> InputOptions:
        return inputs_for(self.document, self.setup)

    @property
    def keywords(self) -> dict[str, Any]:
        return as_keywords(self.inputs, self.setup.compare.run)


@dataclass(frozen=True)
class ModulesOf(Question[object]):
    document: Document
    title = "Finding the modules"
    cancellable = False

    def work(self, progress: Progress) -> object:
        return self.document.indexed()

    def finish(self, state: State, outcome: object) -> State:
        return replace(state, indexing=False)


class ShapesOf(_ModelQuestion[Shapes]):
    title = "Inferring shapes"
    cancellable = False

    def work(self, progress: Progress) -> Shapes:
        dims = given_dims(self.document.model, self.inputs)
        return infer_shapes(self.document.model, dims, progress=progress)


@dataclass(frozen=True)
class StatsOf(Question[dict[str, Stats | None]]):
    document: Document
    addresses: tuple[str, ...]
    title = "Reading weights"
    cancellable = False

    def work(self, progress: Progress) -> dict[str, Stats | None]:
        tensors = map(self.document.model.tensor, self.addresses)
        return {t.name: weight_stats(c, progress) for t in tensors if (c := constant_of(t))}


class CostOf(_ModelQuestion[Totals]):
    title = "Counting the cost"
    profile: ClassVar[bool] = False

    def work(self, progress: Progress) -> Totals:
        from inspector.tasks.cost import cost

        model = self.document.model
        return Totals(cost(model, profile=self.profile, progress=progress, **self.keywords))


class ProfileOf(CostOf):
    title = "Profiling"
    profile = True


class CheckOf(_ModelQuestion[Panel]):
    title = "Checking"

    def work(self, progress: Progress) -> Panel:
        from inspector.panels.model.check import check_panel
        from inspector.tasks.check import check

        return check_panel(check(self.document.model, progress=progress, **self.keywords))


class RunOf(_ModelQuestion[Panel]):
    title = "Running"

    def work(self, progress: Progress) -> Panel:
        from inspector.panels.model.run import run_panel
        from inspector.tasks.run import run_and_describe

        model, options = self.document.model, self.setup.compare
        run = run_and_describe(model, None, self.inputs, options.run, progress, steps=options.steps)
        origin = Span(f"{inputs_note(self.document, self.setup)}.", "muted", Action("inputs"))
        warnings = (Notice(warning, "warning") for warning in run.warnings)
        notes = (Line(Span(note, "muted")) for note in run.notes)
        panel = run_panel(run)
        return replace(panel, parts=(Line(origin), *warnings, *panel.parts, Line(), *notes))


@dataclass(frozen=True)
class Viewed:
    values: TensorValues | PairValues
    # What the values were computed from.
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class ValuesOf(_ModelQuestion[Viewed]):
    # With the pass or call that was chosen, if one was.
    key: str
    # The ids of the calls through which the user came.
    calls: tuple[str, ...]
    # In a comparison, the values are those of the sample that it looked inside.
    comparison: Comparison | None
    in_candidate: bool
    title = "Getting the values"

    def work(self, progress: Progress) -> Viewed:
        from inspector.analysis.values.tensor import names_to_compute, tensor_values

        model = self.document.model
        tensor = model.tensor(self.key)
        names = names_to_compute(tensor)
        if not names:
            return Viewed(tensor_values(tensor, progress=progress))
        if isinstance(model, Recording):
            values = tensor_values(tensor, {n: model.values[n].read() for n in names}, progress)
            return Viewed(values, ("As recorded, on the sample that was compared inside.",))
        key = key_of(model, self.key, tensor, self.calls)
        wanted = {name: Wanted(name, key) for name in names}
        feeds, notes = self._feeds()
        (computed,), places = run_tensors(model, [feeds], wanted, self.setup.compare.run, progress)
        values = tensor_values(tensor, computed, progress)
        return Viewed(
            replace(values, name=values.name + (key.steps if key else "")), (*notes, *places)
        )

    def _feeds(self) -> tuple[Mapping[str, Any], tuple[str, ...]]:
        model, note = self.document.model, inputs_note(self.document, self.setup)
        if self.comparison is not None:
            feeds = self.comparison._investigation.feeds(self.in_candidate)
            return feeds, (f"{note}. {origin_text(self.comparison)}".strip(),)
        inputs = prepare_inputs(model, self.inputs)
        first = f", the first of {count:,} samples" if (count := inputs.total(0)) else ""
        return inputs.first.feeds, (f"{note}{first}.", *inputs.warnings)


@dataclass(frozen=True)
class PairValuesOf(Question[Viewed]):
    comparison: Comparison
    pair: Pair
    title = "Getting the values"

    def work(self, progress: Progress) -> Viewed:
        from inspector.analysis.values.pair import pair_values

        arrays = self.comparison._investigation.arrays(self.pair, progress)
        values = pair_values(self.pair.reference, self.pair.candidate, *arrays, progress)
        return Viewed(values, tuple(filter(None, [origin_text(self.comparison)])))


@dataclass(frozen=True)
class ComparisonOf(Question[ComparisonReport]):
    reference: Document | UntracedReference
    candidate: Document | UntracedReference | Path
    setup: SessionOptions
    title = "Comparing"
    changed: ClassVar[dict[str, Any]] = {}

    def work(self, progress: Progress) -> ComparisonReport:
        from inspector.diff.compare import comparison_of

        other = self.candidate.model if isinstance(self.candidate, Document) else self.candidate
        other = other.source if isinstance(other, UntracedReference) else other
        if isinstance(self.reference, UntracedReference):
            reference, inputs = self.reference.source, self.reference.inputs(self.setup.inputs)
        else:
            reference, inputs = self.reference.model, inputs_for(self.reference, self.setup)
        options = replace(self.setup.compare, inputs=inputs, **self.changed)
        return ComparisonReport(comparison_of(reference, other, options, progress))

    def finish(self, state: State, outcome: ComparisonReport | Failure) -> State:
        """The graph of an origin comes with its comparison."""
        state = super().finish(state, outcome)
        if not isinstance(self.reference, UntracedReference) or isinstance(outcome, Failure):
            return state
        comparison, inputs = outcome.comparison, self.setup.inputs.source
        inquiry, models = comparison._investigation, state.models
        reference, candidate = inquiry.models
        if isinstance(self.candidate, UntracedReference) and candidate is not None:
            feeds = [inquiry.feeds(side) if comparison.pairs else None for side in (False, True)]
            models = Models(
                Document.made_by(self.reference, reference, inputs, feeds[0]),
                Document.made_by(self.candidate, candidate, inputs, feeds[1]),
            )
        else:
            models = replace(models, reference=Document.made_by(self.reference, reference, inputs))
        return replace(
            state, models=models, place=Bookmark("culprits"), behind=(), ahead=(), mark=None
        )


class ChangesOf(ComparisonOf):
    title = "Comparing structure and weights"
    changed: ClassVar[dict[str, Any]] = {"blame": False, "static": True}


@dataclass(frozen=True)
class BlameOf(Question[ComparisonReport]):
    comparison: Comparison
    title = "Measuring blame"

    def work(self, progress: Progress) -> ComparisonReport:
        return ComparisonReport(self.comparison._investigation.blamed(progress))


@dataclass(frozen=True)
class RankingOf(Question[ComparisonReport]):
    comparison: Comparison
    title = "Ranking the culprits by harm"

    def work(self, progress: Progress) -> ComparisonReport:
        return ComparisonReport(self.comparison._investigation.ranked(progress))


@dataclass(frozen=True)
class SampleOf(Question[ComparisonReport]):
    comparison: Comparison
    row: int
    title = "Looking inside the sample"

    def work(self, progress: Progress) -> ComparisonReport:
        inside = self.comparison.look_inside(self.row, progress=progress)
        return ComparisonReport(inside.in_file(self.comparison._file))


def shapes_of(state: State) -> Shapes:
    """The file's own, until inference has more."""
    return ShapesOf(state.document, state.setup).known(state) or AS_DECLARED


def comparison_question(state: State, kind: type[ComparisonOf] = ComparisonOf) -> ComparisonOf:
    reference, candidate = state.models.reference, state.models.candidate
    assert candidate is not None
    if not reference.is_of_export:
        return kind(reference.origin or reference, candidate, state.setup)
    # Changes are those of the two files that are shown, and so is the verdict on an edit.
    if kind is ComparisonOf and isinstance(candidate, Document) and candidate.origin:
        return kind(reference.origin or reference, candidate.origin, state.setup)
    return kind(reference, candidate, state.setup)


def whole_findings(state: State) -> ComparisonReport | None:
    """The comparison over all samples."""
    return comparison_question(state).known(state) if state.comparing else None


def sample_question(state: State) -> SampleOf | None:
    whole = whole_findings(state)
    is_current = whole and state.sample and state.sample[0] is whole.comparison
    return SampleOf(*state.sample) if is_current and state.sample else None


def blame_question(state: State) -> BlameOf | None:
    """None until there is a comparison to measure."""
    findings = _unblamed(state)
    return None if findings is None else BlameOf(findings.comparison)


def ranking_question(state: State) -> RankingOf | None:
    """None unless a mismatch is all rounding."""
    findings = _unblamed(state)
    return RankingOf(findings.comparison) if findings and findings.wants_ranking else None


def findings_of(state: State) -> ComparisonReport | None:
    """The comparison, or that of the chosen sample, ranked by harm once that is measured."""
    known = (q.known(state) for q in (blame_question(state), ranking_question(state)) if q)
    return next(filter(None, known), _unblamed(state))


def verdict_of(state: State) -> Comparison:
    """Over all samples, whichever is looked inside. It never passes an edit off as its file."""
    shown = None if sample_question(state) else findings_of(state)
    comparison = (shown or comparison_question(state).answer(state)).comparison
    return replace(
        comparison,
        reference=comparison.reference + _unlike_its_file(state.models.reference),
        candidate=comparison.candidate + _unlike_its_file(state.models.candidate),
    )


def _unlike_its_file(side: object) -> str:
    if isinstance(side, Document) and not side.saved:
        return " (edited, not saved)"
    if isinstance(side, Document) and side.model.changed_on_disk():
        return " (before it changed on disk)"
    return ""


def _unblamed(state: State) -> ComparisonReport | None:
    question = sample_question(state)
    return (question and question.known(state)) or whole_findings(state)


def cost_question(state: State, timed: bool) -> CostOf:
    return (ProfileOf if timed else CostOf)(state.document, state.setup)


def measuring_question(state: State) -> CostOf | None:
    """What the module tree needs for its figures."""
    return None if state.measure == "parameters" else cost_question(state, state.measure == "time")


def awaited_findings(state: State) -> ComparisonReport:
    """The same as `findings_of`, but it raises Pending, or the comparison's failure."""
    return findings_of(state) or comparison_question(state).answer(state)
