"""Which proved faults reach an output, and which the user has allowed."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from inspector.base.errors import InputError
from inspector.base.terms import command, option
from inspector.diff.causes.cause import Cause
from inspector.diff.causes.fusions import fail_only_so
from inspector.diff.evidence import Evidence
from inspector.diff.measures.nearness import value_error
from inspector.diff.results import OutputPair
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.tensor import Constant

# Two runs in float32 differ by this much with no fault at all.
_NOISE = 1e-6
# Of what its region creates: an output that has less than this has hardly been reached.
_TRACE = 1e-3


def allowed_nodes(
    queries: Sequence[str], reference: Model, candidate: Model | None
) -> tuple[frozenset[str], frozenset[str]]:
    """The labels and ids of the nodes that the queries find, in each model."""
    found: tuple[set[str], set[str]] = set(), set()
    for query in queries:
        nodes = [list(_found(model, query)) if model else [] for model in (reference, candidate)]
        if not any(nodes):
            raise InputError(
                f"{option('allow', query)}: finds no node in either model. "
                f"Try the query with {command('find')}."
            )
        for names, own in zip(found, nodes, strict=True):
            names.update(name for node in own for name in (node.label, node.id))
    return frozenset(found[0]), frozenset(found[1])


def _found(model: Model, query: str) -> Iterator[Node]:
    """A tensor stands for the node that makes it, and a weight for those that read it."""
    from inspector.analysis.search import Finder

    matches = Finder(model).find(query)
    yield from matches.nodes
    for tensor in matches.tensors:
        if isinstance(tensor, Constant):
            yield from tensor.consumers
        elif tensor.producer is not None:
            yield tensor.producer


def with_faults(evidence: Evidence) -> Evidence:
    """The evidence with what its causes mean for the verdict."""
    faults = [
        c for c in evidence.findings.causes if c.kind == "fault" and not evidence.is_allowed(c)
    ]
    evidence = replace(evidence, open_faults=faults, is_hidden=_is_hidden(evidence))
    return replace(evidence, failing_faults=_failing(evidence))


def _failing(evidence: Evidence) -> Sequence[Cause]:
    faults, outputs = evidence.open_faults, evidence.outputs
    if not faults or not outputs.passes:
        return faults
    least = min(_NOISE, _TRACE * max(cause.region.created for cause in faults))
    counted = (p for p in outputs.pairs if p.judged or p.reference in outputs.standard.caches)
    upstream = _upstream(evidence, (p.reference for p in counted if _moves(p, evidence, least)))
    return [
        cause
        for cause in faults
        if any(pair.reference in upstream for pair in cause.region.outputs)
        # Rounding moves the outputs of any model in float16, and an infinity can be harmless.
        and (cause.overflowing is None or evidence.is_hidden)
    ]


def _is_hidden(evidence: Evidence) -> bool:
    findings, candidate = evidence.findings, evidence.candidate.editable
    causes = [cause for cause in findings.causes if not cause.is_rounding]
    # No tolerance passes an infinity, so an overflow that is allowed goes by the whole run.
    if any(cause.overflowing for cause in causes) and all(
        evidence.is_allowed(cause) for cause in causes if cause.overflowing
    ):
        return False
    if candidate is None or not causes or not evidence.outputs.passes:
        return False
    # A level that the user has named is all that is asked about. It does not cure an overflow.
    if candidate.options.optimize is not None and not any(c.overflowing for c in causes):
        return False
    return fail_only_so(evidence.outputs, findings.expected, findings.got)


def _moves(pair: OutputPair, evidence: Evidence, least: float) -> bool:
    """Labels and indices that happen to agree show nothing of how near they came to changing."""
    if pair.error > least or "float" not in pair.reference_dtype:
        return True
    # Nor does an output that holds no numbers.
    if evidence.outputs.tallies[pair.reference].is_empty:
        return True
    findings, candidate = evidence.findings, evidence.candidate.editable
    if candidate is None or candidate.options.optimize is not None:
        return False
    written = findings.expected.get(pair.reference), findings.got.get(pair.candidate)
    if written[0] is None or written[1] is None:
        return False
    got = findings.by_candidate[pair.candidate].relation.to_reference(written[1])
    return value_error(written[0], got) > least


def _upstream(evidence: Evidence, outputs: Iterable[str]) -> set[str]:
    """These outputs of the reference, and all the tensors that they are made from."""
    flow = (evidence.graphs[0] if evidence.flat is None else evidence.flat.reference).flow
    names = set(outputs)
    steps, _ = flow.ancestors(names, lambda _: False)
    return names | {name for step in steps for name in (*step.reads, *step.outputs)}
