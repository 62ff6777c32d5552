"""The look inside an OpenVINO IR: its tensors pair by the names that they have kept.

The IR cannot be fed, so the reference is: each of its regions runs on the IR's values.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from inspector.base.progress import Progress
from inspector.diff.causes.cause import Cause, PassedTrial
from inspector.diff.causes.culprits import worst_first
from inspector.diff.causes.trials import Alteration, Trial, constantly, fetched
from inspector.diff.evidence import Evidence
from inspector.diff.findings import Findings
from inspector.diff.interface.interface import Interface
from inspector.diff.options import CompareOptions
from inspector.diff.pairing.figures import PendingFigures
from inspector.diff.pairing.pairing import Pairing
from inspector.diff.pairing.thresholds import ROUNDING, TAKEN_BACK
from inspector.diff.pairing.trace import ReferenceTrace
from inspector.diff.pairs import TensorPair
from inspector.diff.region import Region
from inspector.diff.regions.partition import SMALL_REGION
from inspector.diff.results import Coverage
from inspector.diff.runtimes.distance import LEFT, largest_error
from inspector.diff.runtimes.rounding import BYTE_GRID, is_rounding
from inspector.diff.runtimes.settings import HALVES, try_settings, whole_causes
from inspector.diff.runtimes.variants import variant_like
from inspector.diff.statement import Statement
from inspector.helpers.grids import Grid
from inspector.runtime.connection import open_worker
from inspector.runtime.evaluation import Evaluation
from inspector.runtime.flow import Flow, Step
from inspector.runtime.foreign.ir import Ir
from inspector.runtime.foreign.setups import Setup
from inspector.runtime.held import Held
from inspector.runtime.inputs.entries import Values
from inspector.runtime.stepper import StepCache

# It gives the values of some tensors of the IR.
Show = Callable[[Sequence[str]], Values]

# A step of a weight's grid, as a share of its root mean square. Coarsest first.
_WEIGHT_GRIDS = {
    **dict.fromkeys(("u4", "i4", "nf4", "f4e2m1"), Grid(share=0.4)),
    **dict.fromkeys(("f8e5m2", "f8e4m3"), Grid(share=0.15)),
    **dict.fromkeys(("u8", "i8"), Grid(share=0.05)),
}
_QUANTISERS = ("FakeQuantize", "FakeConvert")


def look_at_ir(
    evidence: Evidence, ir: Ir, setup: Setup, options: CompareOptions, progress: Progress
) -> Findings:
    """`ir` and `setup` are the candidate's."""
    reference, candidate, outputs = evidence.graphs[0], evidence.candidate, evidence.outputs
    interface = outputs.standard.interface
    sample = interface.for_candidate(outputs.worst)

    def error_of(got: Values) -> float:
        ends = {k.reference: k.relation.to_reference(got[k.candidate]) for k in interface.outputs}
        return largest_error({name: outputs.expected[name] for name in ends}, ends, ends)

    trial = try_settings(candidate, setup, sample, outputs.got, error_of, progress)
    with open_worker(progress) as worker:
        cache = StepCache(worker, options.memory_bytes)
        trace = ReferenceTrace(reference.evaluation(cache, outputs.worst), progress)
        pairs = _named_pairs(trace, ir, interface, options.mapping)
        names = list(dict.fromkeys(pair.candidate for pair in pairs))
        show = partial(candidate.with_setup(trial.setup).values, sample=sample, progress=progress)
        shipped = plain = _Regions(trace, ir, pairs, show(names))
        if shipped.is_quantised:
            # A range that clips is no fault of the layers, so those are judged without it.
            setup = replace(trial.setup, fixed={**trial.setup.fixed, "unquantised": True})
            values = candidate.with_setup(setup).values(names, sample, progress)
            plain = _Regions(trace, ir, pairs, values)
        plain.drop_false_names()
        shipped.pairs = plain.pairs
        findings = _findings(shipped, plain, show, progress)
    causes = [*findings.causes, *whole_causes(trial, outputs, findings.causes)]
    return replace(findings, causes=worst_first(causes), setup=trial.setup, remarks=trial.remarks)


def _named_pairs(
    trace: ReferenceTrace, ir: Ir, interface: Interface, mapping: Mapping[str, str]
) -> list[TensorPair]:
    """Of the names that a tensor has, the last is its own: the others were merged into it."""
    maker = trace.flow.maker
    given = [*interface.outputs, *(TensorPair(*names, "map") for names in mapping.items())]
    pairs = {pair.reference: pair for pair in given[::-1] if pair.candidate in ir.keys}
    taken = {pair.candidate for pair in pairs.values()}
    for own, names in ir.names.items():
        known = [name for name in names if name in maker and trace.is_pairable(name)]
        if known and own not in taken:
            name = max(known, key=lambda name: maker[name].index)
            pairs.setdefault(name, TensorPair(name, own, "name"))
    return [pairs[name] for name in maker if name in pairs and trace.is_pairable(name)]


class _Regions:
    """The reference, cut at the tensors that one run of the IR has shown. All go by its names."""

    def __init__(
        self, trace: ReferenceTrace, ir: Ir, pairs: Sequence[TensorPair], values: Values
    ) -> None:
        self.trace, self._ir, self.flow = trace, ir, Flow(ir.model)
        self.is_quantised = any(step.op in _QUANTISERS for step in self.flow.steps)
        self._values = {k.reference: k.relation.to_reference(values[k.candidate]) for k in pairs}
        self.held = {k.reference: trace.evaluation.stepper.hold(values[k.candidate]) for k in pairs}
        # A converter may leave a name on a tensor that it has reshaped.
        self.pairs = {
            pair.reference: pair
            for pair in pairs
            if pair.reference in trace.flow.outputs or self._has_shape(pair.reference)
        }
        self._created: dict[tuple[Step, ...], dict[str, float]] = {}
        self._is_rounding: dict[tuple[object, ...], bool] = {}

    def steps(self, name: str) -> tuple[Step, ...]:
        return tuple(self.trace.flow.ancestors([name], self.pairs.__contains__, live_only=True)[0])

    def layers(self, name: str, live_only: bool = True) -> list[Step]:
        paired = {pair.candidate for pair in self.pairs.values()}
        ends = [self.pairs[name].candidate]
        return self.flow.ancestors(ends, paired.__contains__, live_only=live_only)[0]

    def created(self, name: str) -> float:
        steps = self.steps(name)
        known = self._created.setdefault(steps, {})
        if name not in known:
            made = fetched(Trial(self.fed(name), steps, Alteration()).value(name))
            known[name] = largest_error({name: made}, self._values, self.trace.flow.exposed)
        return known[name]

    def is_rounding(self, name: str) -> bool:
        steps = self.steps(name)
        if (name, steps) not in self._is_rounding:
            weights = self.weight_grid(name)
            values = BYTE_GRID if weights and self.is_quantised else None
            evaluation, error = self.fed(name), self.created(name)
            self._is_rounding[name, steps] = is_rounding(
                evaluation, steps, [name], error, self.dtype(name), weights, values
            )
        return self._is_rounding[name, steps]

    def is_corrected_bias(self, name: str) -> bool:
        """A quantiser moves a bias by the mean of the error that the product before it creates."""
        [*others, last], borders = self.steps(name), self._borders(name)
        if others or last.op != "Add" or len(last.live_reads) > 1 or len(borders) != 1:
            return False
        return bool(self.weight_grid(borders[0])) and self.created(name) < self.created(borders[0])

    def weight_grid(self, name: str) -> Grid | None:
        stored = self._stored_types(name)
        return next((grid for kind, grid in _WEIGHT_GRIDS.items() if kind in stored), None)

    def dtype(self, name: str) -> str:
        stored = self._stored_types(name)
        return next((dtype for kind, dtype in HALVES.items() if kind in stored), "float32")

    def fed(self, name: str) -> Evaluation:
        """The reference's run, in which the region that ends here reads the IR's values."""
        trace, fed = self.trace, {}
        for read in filter(self._has_shape, self._borders(name)):
            held = self.pairs[read].relation.held_to_reference(self.held[read])
            fed[read] = held.converted(trace.held(read).type)
        return trace.evaluation.fork(fed)

    def drop_false_names(self) -> None:
        """Unpair what differs in a way that a later region takes back, as when a factor moves."""
        for name in list(self.pairs):
            if name not in self.pairs or self.is_rounding(name):
                continue
            pairs, error = self.pairs, self._error(name)
            while error < TAKEN_BACK * self.created(name) and not self.is_rounding(name):
                inner = [n for n in self._borders(name) if n not in self.trace.flow.outputs]
                if not (false := [n for n in inner if error < TAKEN_BACK * self._error(n)]):
                    break
                self.pairs = {n: pair for n, pair in self.pairs.items() if n not in false}
            if not self.is_rounding(name):
                self.pairs = pairs

    def _error(self, name: str) -> float:
        return largest_error({name: self.trace.held(name).fetch()}, self._values)

    def fault(self, name: str, region: Region, show: Show, progress: Progress) -> Cause:
        got, enough = {name: self._values[name]}, min(self.created(name), 1) * LEFT
        steps = self.steps(name)
        for step, weight, held in self._weights(steps, show):
            trial = Trial(self.fed(name), steps, Alteration(values={weight: constantly(held)}))
            if (left := largest_error(got, {name: fetched(trial.value(name))})) <= enough:
                said = Statement("other_weight", name=weight)
                proof = PassedTrial(Statement("same_change"), left, ("weight",))
                return Cause(region, "fault", [said], proof, reference=[step.node])
        if variant := variant_like(self.fed(name), steps, got, enough, progress):
            said, proof = variant.statement("The IR"), variant.proof("attribute")
            return Cause(region, "fault", [said], proof, reference=[variant.node])
        ops = [step.op for step in self.layers(name)]
        return Cause(region, "unexplained", [Statement("wrong_layers", ops=ops)])

    def _weights(self, steps: Sequence[Step], show: Show) -> Iterator[tuple[Step, str, Held]]:
        """The IR's own values for those of the steps' weights whose names it has kept."""
        evaluation = self.trace.evaluation
        owners = {kept: own for own, names in self._ir.names.items() for kept in names}
        stored = owners.keys() & self.trace.flow.constants.keys()
        read = {name: step for step in steps for name in step.reads if name in stored}
        values = show([*{owners[name] for name in read}]) if read else {}
        for name, step in read.items():
            expected, got = fetched(evaluation.fork().value(name)), values[owners[name]]
            if expected.size == got.size:
                got = got.astype(expected.dtype).reshape(expected.shape)
                yield step, name, evaluation.stepper.hold(got)

    def _borders(self, name: str) -> list[str]:
        return self.trace.flow.ancestors([name], self.pairs.__contains__, live_only=True)[1]

    def _has_shape(self, name: str) -> bool:
        return bool(self._values[name].shape == self.trace.preview(name).shape)

    def _stored_types(self, name: str) -> set[str]:
        layers = self.layers(name, live_only=False)
        return {self._ir.types[step.outputs[0]] for step in layers if step.op == "Const"}


def _findings(shipped: _Regions, plain: _Regions, show: Show, progress: Progress) -> Findings:
    causes, halves = [], []
    for done, (name, pair) in enumerate(shipped.pairs.items()):
        progress.report("Testing causes", done, len(shipped.pairs))
        if (error := shipped.created(name)) <= ROUNDING:
            continue
        nodes = tuple(step.node for step in plain.steps(name))
        layers = tuple(step.node for step in plain.layers(name))
        region = Region(nodes, layers, (), (), (), (pair,), error)
        if not plain.is_rounding(name) and shipped.is_corrected_bias(name):
            causes.append(Cause(region, "approximation", [Statement("moved_bias")]))
        elif not plain.is_rounding(name):
            causes.append(plain.fault(name, region, show, progress))
        elif shipped.is_quantised or plain.weight_grid(name):
            causes.append(Cause(region, "rounding", [Statement("own_rounding")]))
        elif (dtype := plain.dtype(name)) != "float32":
            halves.append(Cause(region, "rounding", [Statement("half_weights", dtype=dtype)]))
    # Every weight is stored so, and one setting changes them all.
    causes += sorted(halves, key=lambda cause: -cause.region.created)[:1]
    by_candidate = {pair.candidate: pair for pair in shipped.pairs.values()}
    created = {key: shipped.created(pair.reference) for key, pair in by_candidate.items()}
    figures = [
        PendingFigures(shipped.trace, k, shipped.held[k.reference]) for k in by_candidate.values()
    ]
    pairs = [each.pair(Pairing(by_candidate, created)) for each in figures]
    return Findings(
        pairs, causes, coverage=_coverage(shipped), by_candidate=by_candidate, created=created
    )


def _coverage(regions: _Regions) -> Coverage:
    sides = [(regions.steps(name), regions.layers(name)) for name in regions.pairs]
    small = [both for both in sides if min(map(len, both)) <= SMALL_REGION]
    flows = regions.trace.flow, regions.flow
    live = [max(sum(bool(step.live_reads) for step in flow.steps), 1) for flow in flows]
    covered = [len({step for both in small for step in both[side]}) for side in (0, 1)]
    shares = [min(count / total, 1) for count, total in zip(covered, live, strict=True)]
    return Coverage(*shares, *(min(len(sides) / total, 1) for total in live))
