"""Causes in the terms of the PyTorch code that a recording is of."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from inspector.analysis.checks.training import is_training
from inspector.analysis.operands import plain_op
from inspector.analysis.source_lines import Source, source_of
from inspector.diff.causes.batch_norms import cause_in_fold, training_statement
from inspector.diff.causes.cause import Cause
from inspector.diff.causes.culprits import merged
from inspector.diff.causes.differences import period_of
from inspector.diff.region import Region
from inspector.diff.statement import Statement
from inspector.graph.node import Node
from inspector.runtime.flow import Flow
from inspector.runtime.recording import CALL, Recording

# The call at fault, and what is said of it. With no statement, the cause keeps its own.
_Told = tuple[Source | None, list[Statement]]

# These only carry a computed constant to where it is used.
_CARRIERS = ("Reshape", "Transpose", "Expand", "Cast", "Tile")
# The calls that may do nothing, and so leave no node, by the operator that they export to.
_IDLE = {"Dropout": ("dropout",), "Reshape": ("view", "reshape"), "Expand": ("expand",)}


def in_source_terms(causes: Sequence[Cause], recording: Recording, flow: Flow) -> list[Cause]:
    """Each has its call. One call's fault is one cause, though it may show in several regions."""

    def call(cause: Cause) -> Hashable:
        nodes = () if cause.is_rounding else cause.reference
        return nodes[0].metadata.get(CALL, cause) if nodes else cause

    return merged((_told(cause, recording, flow) for cause in causes), call)


def _told(cause: Cause, recording: Recording, flow: Flow) -> Cause:
    proved = {id(node) for node in cause.proof.nodes} if cause.proof else set()
    exported = [node for node in cause.region.candidate_nodes if id(node) in proved]
    if (node := cause.node) is None or cause.in_candidate:
        source, said = _of_added(cause, exported, recording)
    elif cause.proof is not None and not cause.is_rounding:
        source, said = _of_proved(cause, set(cause.proof.kinds), node, exported, recording, flow)
    elif not cause.is_rounding and (opaque := _opaque(cause.region)):
        # Its operands are not laid out as any operator's, so their differences say nothing.
        return replace(cause, reference=opaque[:1], untested=(), source=source_of(opaque[0]))
    else:
        source, said = source_of(node), []
    if not said or cause.statements[0].kind == "mask":
        said = [Statement(s.kind, **s.figures, of_export=True) for s in cause.statements]
    return replace(cause, source=source, statements=said)


def _opaque(region: Region) -> list[Node]:
    """The calls that no trial can clear: onnxruntime cannot run them, or nothing lines up."""
    # An exporter may unroll a recurrent layer.
    unrolled = {"RNN", "GRU", "LSTM"} - {plain_op(node.op) for node in region.candidate_nodes}
    return [node for node in region.reference_nodes if node.domain or node.op in unrolled]


def _of_proved(
    cause: Cause,
    kinds: set[str],
    node: Node,
    exported: list[Node],
    recording: Recording,
    flow: Flow,
) -> _Told:
    if kinds <= {"operator", "wiring"} and (unrolled := _of_loop(cause.region, recording)):
        return unrolled
    # Of the calls that lead to a write through a view, the write is the one to name.
    node = next((other for other in cause.reference if other.op == "ScatterND"), node)
    source, modes = source_of(node), recording.training
    export_trains = any(map(is_training, exported))
    training = [call for call in modes if call in map(source_of, cause.reference)]
    if "weight" in kinds and (fold := recording.folds.get(node.name)) is not None:
        in_norm, said = cause_in_fold(fold, exported, modes)
        source = fold.source if in_norm else source
        if said and kinds == {"weight"}:
            return source, [said]
        # More than the weights had to be put right.
        if said and training and fold.source in modes:
            return source, [said, Statement("also_trains", op=training[0].op)]
    elif kinds == {"weight"} and (maker := _constant_maker(node, flow, cause.weights)):
        source = source_of(maker)
    elif source and source in training and kinds <= {"operator", "nodes", "attribute"}:
        return source, [training_statement(source, modes, in_export=export_trains)]
    elif kinds <= {"operator", "nodes"}:
        return source, _other_calls(cause.reference, exported)
    elif source and kinds == {"attribute"} and export_trains:
        return source, [Statement("export_trains", op=source.op)]
    # A difference of operators says whose they are. Any other is told from the candidate's side.
    if kinds.isdisjoint({"operator", "nodes"}):
        return source, [Statement("in_export"), *cause.statements]
    return source, []


def _of_loop(region: Region, recording: Recording) -> _Told | None:
    """A call that PyTorch repeats, of which the export has some passes and lacks the others."""
    present = {plain_op(node.op) for node in region.candidate_nodes}
    lacked = _calls(node for node in region.reference_nodes if node.op not in present)
    made = _calls(recording.graph.nodes) if lacked else {}
    # The last is the result of a pass.
    for call in reversed(lacked):
        if lacked[call] < made[call]:
            count, total = len(lacked[call]), len(made[call])
            return call, [Statement("lacks_passes", op=call.op, count=count, total=total)]
    return None


def _calls(nodes: Iterable[Node]) -> dict[Source, set[str]]:
    """The numbers of the calls at each place."""
    calls: dict[Source, set[str]] = {}
    for node in nodes:
        if (source := source_of(node)) is not None:
            calls.setdefault(source, set()).add(node.metadata[CALL])
    return calls


def _of_added(cause: Cause, exported: Sequence[Node], recording: Recording) -> _Told:
    """PyTorch has no call here, unless it is one that did nothing. Else the nearest stands in."""
    region = cause.region
    near = [pair.reference for pair in region.inputs]
    near += [node.outputs[0].name for node in region.reference_nodes]
    own = exported[0].op if exported else ""
    calls = (call for name in near for call in recording.idle.get(name, ()))
    if idle := next((c for c in calls if any(w in c.op for w in _IDLE.get(own, ()))), None):
        if is_training(exported[0]):
            return idle, [Statement("export_trains", op=idle.op)]
        return idle, [Statement("idle_call", op=idle.op, nodes=_named(exported))]
    maker = recording.tensor(region.outputs[0].reference).producer
    noted = next(filter(None, map(source_of, exported)), None)
    source = noted or (None if maker is None else source_of(maker))
    if cause.proof is None or cause.proof.kinds != ("operator",) or not exported:
        return source, []
    where = "here" if noted else "before this" if region.reference_nodes else "after this"
    period = period_of([node.op for node in exported])
    nodes, times = _named(exported[:period]), len(exported) // period
    if times > 1:
        return source, [Statement("adds_passes", nodes=nodes, times=times, where=where)]
    return source, [Statement("adds_call", nodes=nodes, where=where)]


def _constant_maker(node: Node, flow: Flow, wrong_weights: Sequence[str]) -> Node | None:
    """The call that computes a node's one operand that is neither live nor a plain weight."""
    makers = [t.producer for t in node.inputs if t.producer and t.name not in flow.level]
    is_about_weight = any(t.name in wrong_weights for t in node.inputs if t.producer is None)
    if is_about_weight or len(makers) != 1:
        return None
    maker = makers[0]
    while maker.op in _CARRIERS and (earlier := maker.inputs[0].producer) is not None:
        maker = earlier
    return maker


def _other_calls(missing: Sequence[Node], exported: Sequence[Node]) -> list[Statement]:
    calls = list(dict.fromkeys(filter(None, map(source_of, missing))))
    ops = list(dict.fromkeys(call.op for call in calls))
    if not calls:
        return []
    if exported:
        return [Statement("other_calls", ops=ops, nodes=_named(exported))]
    if any(node.op == "ScatterND" for node in missing):
        return [Statement("lacks_write")]
    around = (other for node in missing for other in _neighbours(node) if other not in missing)
    is_part_of_call = any(source_of(other) in calls for other in around)
    return [] if is_part_of_call else [Statement("lacks_calls", ops=ops)]


def _neighbours(node: Node) -> Iterable[Node]:
    yield from (maker for tensor in node.inputs for maker in tensor.inputs)
    yield from (reader for tensor in node.outputs for reader in tensor.consumers)


def _named(nodes: Sequence[Node]) -> Statement:
    return Statement("some_nodes", ops=[node.op for node in nodes], first=nodes[0].label)
