"""The look at another runtime, once the graph that it runs has been looked into."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

from inspector.base.errors import RunError
from inspector.base.progress import Progress
from inspector.diff.bodies.culprits import in_original_terms
from inspector.diff.causes.cause import Cause
from inspector.diff.causes.culprits import worst_first
from inspector.diff.findings import Findings
from inspector.diff.options import CompareOptions
from inspector.diff.outputs.whole import ModelSides
from inspector.diff.pairing.figures import PendingFigures
from inspector.diff.pairing.pairing import Pairing
from inspector.diff.pairing.thresholds import ROUNDING
from inspector.diff.pairing.trace import ReferenceTrace
from inspector.diff.pairs import TensorPair
from inspector.diff.region import Excerpt, Region
from inspector.diff.results import Coverage
from inspector.diff.runtimes.distance import NOTICEABLE, largest_error
from inspector.diff.runtimes.kernels import KernelSearch, WrongSteps
from inspector.diff.runtimes.settings import SettingsTrial, try_settings, whole_causes
from inspector.diff.sides.onnx_model import ModelSide
from inspector.diff.sides.side import Side
from inspector.diff.statement import Statement
from inspector.runtime.connection import open_worker
from inspector.runtime.flow import Flow, Step
from inspector.runtime.foreign.child import ForeignChild
from inspector.runtime.foreign.control import passes_control
from inspector.runtime.foreign.excerpts import ExcerptRunner
from inspector.runtime.foreign.setups import Setup
from inspector.runtime.inputs.entries import Sample
from inspector.runtime.stepper import StepCache

# The inner values that one run may show. Of a larger model, every so many are shown.
_MOST_ELEMENTS = 2**27
# A narrow type makes more error than this only at a node that it does not suit.
_GROSS = 0.05


def look_at_runtime(
    candidate: Side,
    setup: Setup,
    sides: ModelSides,
    findings: Findings,
    options: CompareOptions,
    progress: Progress,
) -> Findings:
    """`findings` are those of `sides`, in which the candidate's graph ran on onnxruntime."""
    sample, got = sides.interface.for_candidate(sides.worst), sides.outputs.got
    expected = {name: value for name, value in findings.got.items() if name in got}
    error_of = partial(largest_error, expected, whole=expected)
    trial = try_settings(candidate, setup, sample, got, error_of, progress)
    place = None
    with _looking(trial.setup, sample, sides.reference, options, progress) as look:
        if not passes_control(look.child, look.setup, sides.candidate.skeleton.proto):
            return _without_excerpts(findings, trial, sides)
        trace = ReferenceTrace(sides.reference.evaluation(look.cache, sides.worst), progress)
        search = look.search(sides.candidate.whole)
        created = search.each_alone()
        if trial.after > NOTICEABLE and not trial.added:
            search.learn_dtype(created)
        causes = look.causes(search, created, trial, findings.by_candidate)
        if _lie_in_bodies(causes, sides.candidate):
            inner = look.search(sides.candidate)
            wrong = inner.wrong_kernels(inner.each_alone())
            found = Findings(causes=[look.cause(inner, w, findings.by_candidate) for w in wrong])
            flats = sides.reference.flat, sides.candidate.flat
            causes = list(in_original_terms(found, *flats).causes) or causes
        if trial.is_cure and trial.before > _GROSS:
            place = replace(look, setup=setup).worst_place(sides.candidate.whole, findings)
        findings = _with_figures(findings, trace, search, created)
    if trial.after <= ROUNDING:
        # The whole model is right on this sample, so no fault has been shown to reach an output.
        causes = [replace(c, kind="unexplained") if c.kind == "fault" else c for c in causes]
    causes += whole_causes(trial, sides.outputs, causes, search.dtype, place)
    unrun = [step for step in search.steps if step.live_reads and step not in created]
    remarks = [*trial.remarks]
    if unrun:
        labels = [step.node.label for step in unrun]
        remarks.append(Statement("not_alone", runtime=trial.setup.runtime.title, nodes=labels))
    return replace(
        findings,
        causes=worst_first([*findings.causes, *causes]),
        coverage=_reduced(findings.coverage, len(created) / max(len(created) + len(unrun), 1)),
        setup=trial.setup,
        remarks=remarks,
    )


def look_at_failure(
    candidate: Side, reference: ModelSide, options: CompareOptions, progress: Progress
) -> Findings:
    """The nodes on which the candidate's runtime crashed, or which it refused, if that is known."""
    if candidate.setup is None or candidate.failure is None:
        return Findings()
    sample, error = candidate.failure
    if (graph := candidate.graph(sample, progress)) is None:
        return Findings()
    with (
        suppress(RunError),
        _looking(candidate.setup, sample, reference, options, progress) as look,
    ):
        if not passes_control(look.child, look.setup, graph.skeleton.proto):
            return Findings()
        fixed = look.search(graph)
        for search in (fixed, fixed.with_free_sizes()):
            if wrong := search.failing(error):
                return Findings(causes=[look.cause(search, wrong, {})])
    return Findings()


def _without_excerpts(findings: Findings, trial: SettingsTrial, sides: ModelSides) -> Findings:
    """The pairs go, since their figures are onnxruntime's and would pass for this runtime's."""
    return replace(
        findings,
        pairs=[],
        causes=worst_first([*findings.causes, *whole_causes(trial, sides.outputs, [])]),
        coverage=_reduced(findings.coverage, 0),
        remarks=[Statement("fails_control", runtime=trial.setup.runtime.title)],
    )


@contextmanager
def _looking(
    setup: Setup, sample: Sample, reference: ModelSide, options: CompareOptions, progress: Progress
) -> Iterator["_Children"]:
    with open_worker(progress) as worker, ForeignChild(setup.runtime, progress) as child:
        cache = StepCache(worker, options.memory_bytes)
        yield _Children(cache, child, setup, sample, reference.flow, options, progress)


@dataclass(frozen=True)
class _Children:
    """The two children: onnxruntime's, which holds the values, and the other runtime's."""

    cache: StepCache
    child: ForeignChild
    setup: Setup
    # As the candidate takes it.
    sample: Sample
    reference: Flow
    options: CompareOptions
    progress: Progress

    def search(self, side: ModelSide) -> KernelSearch:
        evaluation = side.evaluation(self.cache, self.sample)
        for step in side.flow.varying_steps:
            self.progress.report(f"Running {side.name}", step.index, len(side.flow.steps))
            evaluation.advance(step, keep=side.flow.varying)
        runner = ExcerptRunner(self.child, side.skeleton, evaluation)
        return KernelSearch(runner, self.setup, self.progress)

    def causes(
        self,
        search: KernelSearch,
        created: dict[Step, float],
        trial: SettingsTrial,
        pairs: Mapping[str, TensorPair],
    ) -> list[Cause]:
        wrong = list(search.wrong_kernels(created))
        if trial.after > NOTICEABLE:
            wrong += search.wrong_together(wrong)
            if not wrong and not search.reproduces(trial.after):
                search = search.with_free_sizes()
                wrong += search.wrong_together(wrong)
            if not wrong and search.dtype == "float32" and search.reproduces(trial.after):
                wrong += search.worst_rounding(created)
        return [self.cause(search, each, pairs) for each in wrong]

    def worst_place(self, side: ModelSide, findings: Findings) -> Region | None:
        search = self.search(side)
        for wrong in search.worst_rounding(search.each_alone()):
            if wrong.created > _GROSS:
                return self.cause(search, wrong, findings.by_candidate).region
        return None

    def cause(
        self, search: KernelSearch, wrong: WrongSteps, pairs: Mapping[str, TensorPair]
    ) -> Cause:
        runner, nodes = search.runner, tuple(step.node for step in wrong.steps)
        ends = tuple(
            pairs.get(n) or TensorPair(n, n, "name") for n in runner.results(wrong.steps)[::-1]
        )
        partners = tuple(s.node for s in dict.fromkeys(_partners(wrong, self.reference, pairs)))
        skeleton = runner.skeleton([wrong.steps])
        excerpt = Excerpt(
            skeleton, self.setup, runner.flow.model, self.sample.feeds, self.options.reference_run
        )
        region = Region(partners, nodes, (), (), (), ends, wrong.created, excerpt=excerpt)
        return Cause(
            region, wrong.kind, wrong.statements, wrong.proof, reference=partners, candidate=nodes
        )


def _partners(
    wrong: WrongSteps, reference: Flow, pairs: Mapping[str, TensorPair]
) -> Iterator[Step]:
    for name in (name for step in wrong.steps for name in step.outputs):
        if step := reference.maker.get(pairs[name].reference if name in pairs else name):
            yield step


def _lie_in_bodies(causes: Sequence[Cause], flat: ModelSide) -> bool:
    model = flat.whole.model
    return bool(causes) and all(
        any(node.subgraphs or model.function(node) for node in cause.candidate) for cause in causes
    )


def _with_figures(
    findings: Findings, trace: ReferenceTrace, search: KernelSearch, created: Mapping[Step, float]
) -> Findings:
    """The pairs with the figures of the runtime's own values, as far as it shows them."""
    runner, errors = search.runner, dict(findings.created)
    for step, error in created.items():
        errors |= {name: max(errors.get(name) or 0, error) for name in step.outputs}
    names = [
        pair.candidate
        for pair in findings.pairs
        if runner.flow.maker.get(pair.candidate) in created and trace.is_pairable(pair.reference)
    ]
    names = names[:: 1 + sum(map(runner.size, names)) // _MOST_ELEMENTS]
    pairing = Pairing(findings.by_candidate, {k: v for k, v in errors.items() if v is not None})
    hold = runner.evaluation.stepper.hold
    figures = [
        PendingFigures(trace, findings.by_candidate[name], hold(value))
        for name, value in search.inner_values(names).items()
    ]
    return replace(findings, pairs=[each.pair(pairing) for each in figures], created=errors)


def _reduced(coverage: Coverage | None, share: float) -> Coverage | None:
    if coverage is None:
        return None
    return replace(
        coverage, reference=coverage.reference * share, candidate=coverage.candidate * share
    )
