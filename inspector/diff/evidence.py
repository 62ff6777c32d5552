"""The evidence: all that the runs have shown, from which the verdict is decided."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from inspector.diff.causes.cause import Cause
from inspector.diff.causes.fusions import Fusion, Hiding
from inspector.diff.findings import Findings, UnrunBranch
from inspector.diff.outputs.whole import ModelSides, Outputs
from inspector.diff.region import Region
from inspector.diff.sides.onnx_model import ModelSide
from inspector.diff.sides.side import Side
from inspector.graph.model import Model
from inspector.graph.operators import is_random_node
from inspector.runtime.inputs import Inputs


@dataclass(frozen=True, eq=False)
class Evidence:
    """Two sides, how their outputs did, and what a look inside showed on one sample."""

    reference: ModelSide
    candidate: Side
    inputs: Inputs
    outputs: Outputs
    findings: Findings
    # The graphs that were looked into: the sides themselves, a recording, or what onnxruntime
    # makes of them. A candidate may have none.
    graphs: tuple[ModelSide, ModelSide | None]
    # The same two, laid flat. The findings' regions are of these.
    flat: ModelSides | None = None
    # The labels and ids of the nodes whose faults are meant, in the reference and the candidate.
    allowed: tuple[frozenset[str], frozenset[str]] = (frozenset(), frozenset())
    # The proved faults that are not allowed, and those of them that reach a judged output.
    open_faults: Sequence[Cause] = ()
    failing_faults: Sequence[Cause] = ()
    # The outputs pass, but fail when the models run node by node, as they are written.
    is_hidden: bool = False
    # The search has added the sample that was looked into.
    is_found: bool = False
    # The samples that could not be used. A sample that is compared on its own has none.
    skipped: int = 0
    unrun_branches: Sequence[UnrunBranch] = ()
    # The outputs in which nothing was compared, though the graphs that make them differ.
    blank: Sequence[str] = ()
    # What onnxruntime's whole run does: it hides a difference, or one of its levels makes one.
    hiding: Hiding | None = None
    level_gap: Fusion | None = None
    # By a side's name: where its first NaN or infinity comes from.
    nonfinite: Sequence[tuple[str, str]] = ()
    # A fault was left out, since the sides' own random numbers may have passed its trial.
    has_noisy_fault: bool = False

    @property
    def models(self) -> tuple[Model, Model | None]:
        """The graphs that users know the nodes by."""
        reference, candidate = self.graphs
        if candidate and self.candidate.editable:
            return reference.model, candidate.model
        return reference.model, self.candidate.model

    @property
    def draws_apart(self) -> bool:
        """Whether both sides draw random numbers, and could not be given the same."""
        if not may_draw_apart(self.reference, self.candidate):
            return False
        reference = self.graphs[0]
        return bool(reference.recording.random) if reference.recording else _draws(reference.model)

    def without_noise(self) -> "Evidence":
        """Without the causes that may only be that the sides were given other numbers."""
        causes, is_noisy = self.findings.causes, False
        if guessed_inputs(self.reference, self.candidate) and not self.outputs.passes:
            causes = []
        elif self.draws_apart:
            faults = (c for c in causes if c.kind == "fault" and not self.is_allowed(c))
            is_noisy = not all(_is_deterministic(fault.region) for fault in faults)
            causes = [cause for cause in causes if _is_deterministic(cause.region)]
        findings = replace(self.findings, causes=causes)
        return replace(self, findings=findings, has_noisy_fault=is_noisy)

    def is_allowed(self, cause: Cause) -> bool:
        """Whether the user has named a node at fault, or failing one, a node of its region."""
        nodes = [*cause.reference], [*cause.candidate, *(cause.proof.nodes if cause.proof else ())]
        if not (cause.reference or cause.candidate):
            nodes = [*cause.region.reference_nodes], [*cause.region.candidate_nodes]
        return any(
            not self.allowed[side].isdisjoint(self.findings.labels(nodes[side], bool(side)))
            for side in (0, 1)
        )


def may_draw_apart(reference: ModelSide, candidate: Side) -> bool:
    """What is known of `draws_apart` before a look inside has recorded the reference."""
    own, other = reference.editable, candidate.editable
    is_seeded = own and other and _provider(own) == _provider(other)
    return not is_seeded and _draws(candidate.model or reference.model)


def guessed_inputs(reference: Side, candidate: Side) -> tuple[str, ...]:
    return reference.guessed_inputs or candidate.guessed_inputs


def _provider(side: ModelSide) -> str:
    return (side.options.provider or "cpu").casefold().removesuffix("executionprovider")


def _is_deterministic(region: Region) -> bool:
    nodes = (*region.reference_nodes, *region.reference_closure, *region.candidate_closure)
    return bool(nodes) and not any(map(is_random_node, nodes))


def _draws(model: Model) -> bool:
    """A Dropout that could draw is nearly always switched off."""
    return any(is_random_node(n) and n.op != "Dropout" for g in model.graphs() for n in g.nodes)
