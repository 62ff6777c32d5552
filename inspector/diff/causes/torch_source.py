"""Culprits in the terms of the PyTorch code that a recording is of."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from inspector.analysis.checks.training import is_training
from inspector.analysis.operands import plain_op
from inspector.analysis.source_lines import Source, source_of
from inspector.base.text import listed, plural
from inspector.diff.causes.batch_norms import cause_in_fold, training_cause
from inspector.diff.causes.differences import period_of
from inspector.diff.causes.masks import MASK_UNDONE
from inspector.diff.findings import Suspect
from inspector.diff.regions.region import Region
from inspector.diff.results import Culprit
from inspector.graph.node import Node
from inspector.runtime.flow import Flow
from inspector.runtime.recording import CALL, Recording

# These only carry a computed constant to where it is used.
_CARRIERS = ("Reshape", "Transpose", "Expand", "Cast", "Tile")
# The calls that may do nothing, and so leave no node, by the operator that they export to.
_IDLE = {"Dropout": ("dropout",), "Reshape": ("view", "reshape"), "Expand": ("expand",)}


def in_source_terms(suspects: Sequence[Suspect], recording: Recording, flow: Flow) -> list[Suspect]:
    """Each has its call. One call's fault is one culprit, though it may show in several regions."""
    merged: dict[Hashable, Suspect] = {}
    for suspect in suspects:
        culprit = _told(suspect, recording, flow)
        at_fault = () if culprit.expected else suspect.at_fault or _opaque(suspect)
        key = at_fault[0].metadata.get(CALL, id(suspect)) if at_fault else id(suspect)
        first = merged.setdefault(key, suspect._replace(culprit=culprit))
        if first.region and suspect.region and first.region is not suspect.region:
            repeats = (*first.region.repeats, suspect.region)
            merged[key] = first._replace(region=replace(first.region, repeats=repeats))
    return list(merged.values())


def _opaque(suspect: Suspect) -> list[Node]:
    """The calls that no trial can clear: onnxruntime cannot run them, or nothing lines up."""
    region = suspect.region
    if region is None or suspect.culprit.proof is not None:
        return []
    # An exporter may unroll a recurrent layer.
    unrolled = {"RNN", "GRU", "LSTM"} - {plain_op(node.op) for node in region.candidate_nodes}
    return [node for node in region.reference_nodes if node.domain or node.op in unrolled]


def _told(suspect: Suspect, recording: Recording, flow: Flow) -> Culprit:
    culprit, region = suspect.culprit, suspect.region
    assert region is not None
    kinds = set(culprit.proof.kinds) if culprit.proof and not culprit.expected else set()
    proved = culprit.proof.nodes if culprit.proof else ()
    exported = [node for node in region.candidate_nodes if node.label in proved]
    is_mask = culprit.proof is not None and culprit.proof.undone == MASK_UNDONE
    if culprit.in_candidate or not culprit.node:
        added = _of_added(culprit, exported, region, recording)
        return replace(added, cause=culprit.cause if is_mask else _reworded(added.cause))
    node = recording.node(culprit.node)
    if not kinds:
        if not culprit.expected and (opaque := _opaque(suspect)):
            # Its operands are not laid out as any operator's, so their differences say nothing.
            node, culprit = opaque[0], replace(culprit, untested=())
        return replace(culprit, node=node.label, source=source_of(node))
    if kinds <= {"operator", "wiring"} and (unrolled := _of_loop(culprit, region, recording)):
        return unrolled
    # Of the calls that lead to a write through a view, the write is the one to name.
    node = next((other for other in suspect.at_fault if other.op == "ScatterND"), node)
    source, cause, undone = source_of(node), None, None
    training = [call for call in recording.training if call in map(source_of, suspect.at_fault)]
    if "weight" in kinds and (fold := recording.folds.get(node.name)) is not None:
        in_norm, cause = cause_in_fold(fold, exported, recording.training)
        source = fold.source if in_norm else source
        if cause and kinds != {"weight"}:
            # More than the weights had to be put right.
            both_train = training and fold.source in recording.training
            cause = (
                f"{cause} That goes for the {training[0].op} after it too." if both_train else None
            )
        if cause and in_norm:
            undone = f"this {fold.source.op} folded in as PyTorch runs it"
            undone += f", and the {training[0].op} too" if kinds != {"weight"} else ""
    elif kinds == {"weight"} and (maker := _constant_maker(node, flow, suspect.weights)):
        source = source_of(maker)
    elif source and source in training and kinds <= {"operator", "nodes", "attribute"}:
        cause = training_cause(
            source, recording.training, in_export=any(map(is_training, exported))
        )
        undone = _as_run(source)
    elif kinds <= {"operator", "nodes"}:
        cause = _other_calls(suspect.at_fault, exported)
    elif source and kinds == {"attribute"} and any(map(is_training, exported)):
        cause, undone = _export_trains(source), _as_run(source)
    # A difference of operators says whose they are. Any other is told from the candidate's side.
    general = "In the export: " * kinds.isdisjoint({"operator", "nodes"}) + culprit.cause
    cause = culprit.cause if is_mask else cause or _reworded(general)
    return _with_undone(replace(culprit, source=source, cause=cause), undone)


def _with_undone(culprit: Culprit, undone: str | None) -> Culprit:
    if culprit.proof is None or undone is None:
        return culprit
    return replace(culprit, proof=replace(culprit.proof, undone=undone))


def _as_run(call: Source) -> str:
    return f"this {call.op} run as in PyTorch"


def _reworded(sentence: str) -> str:
    return sentence.replace("The candidate ", "The export ")


def _of_loop(culprit: Culprit, region: Region, recording: Recording) -> Culprit | None:
    """A call that PyTorch repeats, of which the export has some passes and lacks the others."""
    present = {plain_op(node.op) for node in region.candidate_nodes}
    lacked = _calls(node for node in region.reference_nodes if node.op not in present)
    if not lacked:
        return None
    made = _calls(recording.graph.nodes)
    # The last is the result of a pass.
    call = next((call for call in reversed(lacked) if lacked[call] < made[call]), None)
    if call is None:
        return None
    count, total = len(lacked[call]), len(made[call])
    cause = (
        f"PyTorch calls {call.op} here {total:,} times, and the export lacks {count:,} of them, "
        "as when tracing unrolls a loop."
    )
    undone = f"the {plural(count, 'missing pass', 'missing passes')} added"
    return _with_undone(replace(culprit, source=call, cause=cause), undone)


def _calls(nodes: Iterable[Node]) -> dict[Source, set[str]]:
    """The numbers of the calls at each place."""
    calls: dict[Source, set[str]] = {}
    for node in nodes:
        if (source := source_of(node)) is not None:
            calls.setdefault(source, set()).add(node.metadata[CALL])
    return calls


def _export_trains(call: Source) -> str:
    return f"The export runs this {call.op} in training mode. Export again after eval()."


def _of_added(
    culprit: Culprit, exported: Sequence[Node], region: Region, recording: Recording
) -> Culprit:
    """PyTorch has no call here, unless it is one that did nothing. Else the nearest stands in."""
    near = [link.reference for link in region.inputs]
    near += [node.outputs[0].name for node in region.reference_nodes]
    own = exported[0].op if exported else ""
    calls = (call for name in near for call in recording.idle.get(name, ()))
    if idle := next((c for c in calls if any(w in c.op for w in _IDLE.get(own, ()))), None):
        cause = (
            f"This {idle.op} changes nothing in PyTorch, but the export's {_ops(exported)} does."
        )
        if is_training(exported[0]):
            cause = _export_trains(idle)
        return _with_undone(replace(culprit, source=idle, cause=cause), _as_run(idle))
    maker = recording.tensor(culprit.reference).producer
    noted = next(filter(None, map(source_of, exported)), None)
    source = noted or (None if maker is None else source_of(maker))
    if culprit.proof is None or culprit.proof.kinds != ("operator",) or not exported:
        return replace(culprit, source=source)
    where = "here" if noted else "before this" if region.reference_nodes else "after this"
    cause = f"The export computes {_ops(exported)} {where}, and PyTorch does not."
    period = period_of([node.op for node in exported])
    if period < len(exported):
        cause = (
            f"The export computes {_ops(exported[:period])} {len(exported) // period:,} more times "
            f"{where} than PyTorch, as when tracing unrolls a loop."
        )
    return replace(culprit, source=source, cause=cause)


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


def _other_calls(missing: Sequence[Node], exported: Sequence[Node]) -> str | None:
    calls = list(dict.fromkeys(filter(None, map(source_of, missing))))
    if not calls:
        return None
    computes = f"PyTorch computes {listed(list(dict.fromkeys(call.op for call in calls)))} here"
    if exported:
        return f"{computes}. The export computes {_ops(exported)}."
    if any(node.op == "ScatterND" for node in missing):
        return "PyTorch writes through a view here, and the export lacks that write."
    around = (other for node in missing for other in _neighbours(node) if other not in missing)
    is_part_of_call = any(source_of(other) in calls for other in around)
    return None if is_part_of_call else f"{computes}, and the export does not."


def _neighbours(node: Node) -> Iterable[Node]:
    yield from (maker for tensor in node.inputs for maker in tensor.inputs)
    yield from (reader for tensor in node.outputs for reader in tensor.consumers)


def _ops(nodes: Sequence[Node]) -> str:
    return f"{listed([node.op for node in nodes], 5)} ({nodes[0].label}{' …' * (len(nodes) > 1)})"
