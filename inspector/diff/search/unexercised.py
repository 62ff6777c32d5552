"""Differences between the graphs that the inputs did not bring out.

A harmless rewrite gives the same results on any values. So each difference is probed with others.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from inspector.analysis.operands import is_quantised, plain_op
from inspector.analysis.shapes.layout_rules import BROADCASTING
from inspector.diff.causes.cause import Cause, ends_of
from inspector.diff.causes.differences import differences_in
from inspector.diff.causes.simulation import Simulation
from inspector.diff.causes.trials import Alteration, Trials, fetched, inconclusive_on_error
from inspector.diff.causes.undos import Difference
from inspector.diff.differences.originals import start_alike
from inspector.diff.differences.weight_patterns import weight_difference
from inspector.diff.differences.weights import Array, Weight, weight_behind
from inspector.diff.findings import UnexercisedDifference
from inspector.diff.pairing.previews import is_distinctive
from inspector.diff.region import Region
from inspector.diff.regions.partition import SMALL_REGION, Partition
from inspector.diff.search.edges import NARROW_INTEGERS, edge_values
from inspector.diff.statement import Statement
from inspector.graph.node import Node
from inspector.graph.operators import is_random_node
from inspector.graph.tensor import Tensor
from inspector.graph.value_type import dtype_name
from inspector.graph.weights import constant_of, element_count, read_values
from inspector.helpers.masks import MASK
from inspector.runtime.flow import Flow
from inspector.runtime.nonfinite import is_nonfinite

# Far enough to pass the bounds that models have, such as the 6 of a Relu6 or a norm's epsilon.
_FACTORS = (1, 30, 1000, 0.003)
# One is enough to fill a quantised range from end to end.
_QUANTISED_FACTORS = (30,)
_REPEATS = 16
# A larger tensor repeats these values. It is a prime, so that its rows differ.
_MOST_DRAWN = 8191
# The probes start this many steps above the region, so that it gets values that it could get.
_MOST_ABOVE = 6
# In elements: a tensor that is probed, and one that a probe lengthens.
_LARGEST, _LONGEST = 2**22, 2**20
# Less than this may be rounding, on values that the model was not made for.
_CLEAR, _CLEAR_IF_ROUGH, _CLEAR_IF_NARROW = 1e-3, 1e-2, 5e-2
# An undo must change this many times more on other values than on the sample's.
_CLEARER = 3
# One that changes this many times a region's error makes it worse: another difference offsets it.
_OFFSET = 2
# A sound model repeats the same few rewrites in every layer.
_MOST_PROBED = 48
# A constant of no more elements is a setting, such as a bound or a shape, and no weight.
_SETTING_SIZE = 8
_RESHAPING = {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Split"}
_FORMULA = {*BROADCASTING, "Constant", "Erf", "ReduceMean", "Sigmoid", "Sqrt", "Tanh"}
# Quantisers fold these into a range in every layer, and no size changes what they do.
_CLAMPS = {"Relu", "Clip"}


class _Probe(NamedTuple):
    """Other values for some tensors of the reference."""

    statement: Statement
    values: dict[str, Array]
    at_edges: bool = False


def unexercised_differences(
    partition: Partition, causes: Sequence[Cause], passes: bool, unused: Sequence[str]
) -> tuple[list[UnexercisedDifference], bool]:
    """Those that were seen, and whether there are others that could not be probed.

    Unless the candidate `passes`, only attributes are compared: a failure that is all put down to
    rounding must not hide a difference either. It lacks the reference's `unused` inputs.
    """
    faults = [cause for cause in causes if not cause.is_rounding]
    if faults and not passes:
        return [], False
    # A slight fault may be graver on other values.
    skipped = ends_of(c for c in faults if c.region.created > _CLEAR and not c.is_meant)
    approximate = ends_of(cause for cause in faults if cause.is_meant)
    found, probed, has_unprobed = _ignored_inputs(partition, unused), 0, False
    harmless: set[str] = set()
    for names in partition.ends():
        if any(name in skipped or name in partition.pairing.same for name in names):
            continue
        if max(partition.sizes(names[0])) > SMALL_REGION:
            has_unprobed = True
            continue
        if not (passes or _has_other_attributes(partition, names[0])):
            continue
        trials = Trials(partition.region(names), partition)
        with inconclusive_on_error():
            is_exact = passes and approximate.isdisjoint(names)
            if is_exact and (unmet := _unread_rows(trials.region) or _narrow_cast(trials)):
                found.append(unmet)
                continue
            if _only_moves(trials) and _likeness(trials, ()) in harmless:
                continue
            is_rough = not approximate.isdisjoint(names) or _is_quantised(trials.region)
            differences = _differences(trials, passes, is_rough)
            if differences and (likeness := _likeness(trials, differences)) not in harmless:
                # Each quantised region has ranges of its own, so none stands for another.
                probed += not is_rough
                can_probe = (is_rough or probed <= _MOST_PROBED) and _reads_alike(trials)
                if can_probe and (lead := _lead(trials, differences, is_rough)):
                    found.append(lead)
                elif can_probe and (is_rough or _has_free_values(trials)):
                    harmless.add(likeness)
                else:
                    has_unprobed = True
    return found, has_unprobed


def _likeness(trials: Trials, differences: Sequence[Difference]) -> str:
    """Equal for a rewrite that is repeated in each layer, with other names and weights alone."""
    region, flow = trials.region, trials.reference.flow
    nodes = (*region.reference_closure, *region.candidate_closure)
    is_in_weights = not _only_moves(trials) and any("weight" in d.kinds for d in differences)
    if is_in_weights or any(node.subgraphs for node in nodes):
        return region.outputs[0].candidate
    borders = {pair.reference for pair in region.inputs}
    starts = {_start(flow, name) for name in borders}
    above, _ = flow.ancestors(borders - starts, starts.__contains__, live_only=True)
    numbers: dict[str, int] = {}

    def described(tensor: Tensor) -> object:
        constant = constant_of(tensor)
        if constant is not None and element_count(constant) <= _SETTING_SIZE:
            return read_values(constant).tolist()
        return numbers.setdefault(tensor.name, len(numbers))

    working = (node for node in (*(s.node for s in above), *nodes) if node.op != "Constant")
    steps = [(n.op, dict(n.attrs), [*map(described, (*n.inputs, *n.outputs))]) for n in working]
    ends = [(numbers.get(p.reference), numbers.get(p.candidate)) for p in region.borders]
    return repr((steps, ends))


def _only_moves(trials: Trials) -> bool:
    """Such a region treats all values alike."""
    steps = (*trials.reference_steps, *trials.candidate_steps)
    return all(step.op in _RESHAPING for step in steps if step.live_reads)


def _ignored_inputs(partition: Partition, unused: Sequence[str]) -> list[UnexercisedDifference]:
    """A mask of ones, say, does not show that the candidate has lost its use."""
    reference, candidate = partition.trace.flow, partition.evaluation.flow
    ignored = {name: name for name in unused}
    for name in (tensor.name for tensor in candidate.model.graph.inputs):
        pair = partition.pairing.pairs.get(name)
        if pair is not None and not (name in candidate.outputs or candidate.readers.get(name)):
            ignored[name] = pair.reference
    read = (name for name, source in ignored.items() if reference.reading_ops(source))
    return [UnexercisedDifference(name, Statement("unread_input")) for name in read]


def _has_other_attributes(partition: Partition, end: str) -> bool:
    """A quick look, which spares the regions that were only quantised."""
    steps = partition.reference_steps[end], partition.candidate_steps[end]
    first, second = (
        {(plain_op(s.op), name, repr(value)) for s in side for name, value in s.node.attrs.items()}
        for side in steps
    )
    shared = set.intersection(*({plain_op(step.op) for step in side} for side in steps))
    return any(op in shared for op, *_ in first ^ second)


def _differences(trials: Trials, passes: bool, is_rough: bool) -> list[Difference]:
    """Those that are worth a probe. Weights that were quantised or tuned all differ."""
    region = trials.region
    # A channel that held only zeros has no known factor.
    is_scaled = any(len(pair.relation.scale) > 1 for pair in region.borders)
    if is_scaled or any(
        map(is_random_node, (*region.reference_closure, *region.candidate_closure))
    ):
        return []
    is_thorough = passes and not is_rough
    found = differences_in(trials, thorough=is_thorough, weights=is_thorough)
    if not passes:
        found = [d for d in found if "attribute" in d.kinds]
    if is_rough:
        found = [d for d in found if not (d.is_slight or d.is_diffuse)]
    return [difference for difference in found if _may_show(difference, trials)]


def _may_show(difference: Difference, trials: Trials) -> bool:
    """One in shapes alone shows only at other sizes, and a recording holds at one."""
    ops = {node.op for node in (*difference.reference, *difference.candidate)}
    is_in_shapes = bool(ops) and ops <= _RESHAPING and "wiring" not in difference.kinds
    is_recorded = trials.trace.recording is not None
    return not (difference.is_guess or (is_in_shapes and is_recorded))


def _is_quantised(region: Region) -> bool:
    nodes = (*region.reference_closure, *region.candidate_closure)
    borders = region.borders
    return any(map(is_quantised, nodes)) or any(k.relation.zero_point is not None for k in borders)


def _unread_rows(region: Region) -> UnexercisedDifference | None:
    """Rows of a table that differ. Any may be asked for: by an index, or by a longer input."""
    for node, other in _tables(region.candidate_closure):
        tables = [own for _, own in _tables(region.reference_closure) if own.shape == other.shape]
        alike = [own for own in tables if len(tables) == 1 or start_alike(own, other)]
        found = [weight_difference(own, other) for own in alike]
        if found and all(found) and found[0] and "rows" in found[0].kinds:
            said = Statement("weight", names=[alike[0].name], how=found[0])
            return UnexercisedDifference(node.label, said, numbers=found[0].rows)
    return None


def _tables(nodes: Iterable[Node]) -> Iterator[tuple[Node, Weight]]:
    for node in nodes:
        weight = weight_behind(node.inputs[0]) if plain_op(node.op) in ("Gather", "Slice") else None
        if weight is not None:
            yield node, weight


def _narrow_cast(trials: Trials) -> UnexercisedDifference | None:
    """A Cast to a small integer that the reference lacks. Past its limit, numbers wrap round."""
    region, previews = trials.region, trials.partition.evaluation.previews
    shared = [node.attrs.get("to") for node in region.reference_nodes]
    for node in region.candidate_nodes:
        if node.op == "Cast" and node.attrs["to"] not in shared:
            limit = NARROW_INTEGERS.get(dtype_name(node.attrs["to"]) or "")
            source = previews.get(node.inputs[0].name)
            if limit and source and source.dtype != "bool" and not _is_quantised(region):
                said = Statement("narrow_cast", dtype=dtype_name(node.attrs["to"]), limit=limit)
                # The very next number would wrap round to its own negative.
                return UnexercisedDifference(node.label, said, numbers=[limit + 2])
    return None


def _live_inputs(trials: Trials) -> dict[str, str]:
    """The inputs whose values the reference's side reads, with their partners."""
    read = {name for step in trials.reference_steps for name in step.live_reads}
    return {p.reference: p.candidate for p in trials.region.inputs if p.reference in read}


def _reads_alike(trials: Trials) -> bool:
    """A probe could not keep two tensors in step of which only one side reads the second."""
    read = {name for step in trials.candidate_steps for name in step.live_reads}
    return not read or read.issuperset(_live_inputs(trials).values())


def _has_free_values(trials: Trials) -> bool:
    """Where it has not, only other inputs of the whole models can tell what a difference does."""
    if any(pair.reference_type.dtype == "bool" for pair in trials.region.borders):
        return False  # Drawn values never hit the number that a test is about.
    return all(_is_free(trials, _start(trials.reference.flow, n)) for n in _live_inputs(trials))


def _lead(
    trials: Trials, differences: Sequence[Difference], is_rough: bool
) -> UnexercisedDifference | None:
    """The first difference that a probe brings out.

    A rough region differs from the reference anyway, and more on values that pass its ranges.
    So it is held against itself, with one difference undone.
    """
    region, previews = trials.region, trials.trace.evaluation.previews
    may_overflow = is_rough or Simulation(trials).narrow_float is not None
    for difference in differences if is_rough else differences[:1]:
        undo, bar = None, _CLEAR_IF_NARROW if may_overflow else _CLEAR
        if is_rough:
            undo, change = difference.undo, trials.candidate_change(difference.undo) or 0
            if change > _CLEAR_IF_ROUGH + _OFFSET * region.created:
                continue
            bar = _CLEAR_IF_ROUGH + _CLEARER * change
        nodes = (*difference.candidate, *difference.reference)
        resizes = not (is_rough and {node.op for node in nodes} <= _CLAMPS)
        for probe in _probes(trials, has_edges=not is_rough, resizes=resizes):
            if _gap(trials, undo, probe.values, probe.at_edges or not may_overflow) > bar:
                own = difference.reference or region.reference_nodes
                read = [node.inputs[0].name for node in own if node.inputs]
                read = read or [pair.reference for pair in region.inputs]
                return UnexercisedDifference(
                    nodes[0].label if nodes else "",
                    difference.statement,
                    probe.statement,
                    tensors=[n for n in read if n in previews and previews[n].dtype == "float32"],
                    at_edges=probe.at_edges,
                )
    return None


def _probes(trials: Trials, *, has_edges: bool, resizes: bool) -> Iterator[_Probe]:
    starts = {_start(trials.reference.flow, pair.reference) for pair in trials.region.inputs}
    values = {name: trials.array(name) for name in sorted(starts)}
    values = {k: v for k, v in values.items() if isinstance(v, np.ndarray) and v.size <= _LARGEST}
    free = {k: v for k, v in values.items() if _is_free(trials, k)}
    chance = np.random.default_rng(0)
    factors = _QUANTISED_FACTORS if _is_quantised(trials.region) else _FACTORS
    for factor in factors[: 1 if _only_moves(trials) else None] if free else ():
        drawn = {name: _drawn(value, factor, chance) for name, value in free.items()}
        yield _Probe(Statement("other_values", factor=factor), drawn)
    # Chance never gives a tie, a half or a row of zeros.
    for edges in edge_values(free) if has_edges and not _only_moves(trials) else ():
        yield _Probe(Statement("edge_values"), edges, at_edges=True)
    if not resizes or len(values) != 1:
        return
    [(name, value)] = values.items()
    for axis, size in enumerate(value.shape):
        declared = trials.trace.shapes.of(trials.reference.flow.model.tensor(name)).shape
        if not size or declared is None or len(declared) != value.ndim or declared[axis] == size:
            continue
        longest = max(size + 3, min(size * _REPEATS, _LONGEST * size // value.size))
        # An axis of 1 is a batch, which no table or window bounds.
        lengths = [size + 1, size + 2, longest] if size > 1 else [2, 3]
        for length in lengths[:1] if free and _is_fused_formula(trials) else lengths:
            said = Statement("other_size", size=length, axis=axis, tensor=name)
            yield _Probe(said, {name: value.take(np.arange(length) % size, axis)})


def _drawn(like: Array, factor: float, chance: "np.random.Generator") -> Array:
    values = chance.standard_normal(min(like.size, _MOST_DRAWN)) * factor * np.abs(like).max()
    return np.resize(values.astype(like.dtype), like.shape)


def _is_fused_formula(trials: Trials) -> bool:
    """Such as a GELU or a norm. It has no table or window that a long input could pass."""
    ops = {step.op for step in trials.reference_steps}
    return ops <= _FORMULA and len(trials.candidate_steps) == 1


def _start(flow: Flow, name: str) -> str:
    """A little above a tensor: a Clip after a Sigmoid, say, never sees what it would clip."""
    for _ in range(_MOST_ABOVE):
        step = flow.maker.get(name)
        if step is None or len(step.live_reads) != 1:
            break
        constants = (flow.constants[read] for read in step.reads if read in flow.constants)
        if any(element_count(constant) > _SETTING_SIZE for constant in constants):
            break
        name = step.live_reads[0]
    return name


def _is_free(trials: Trials, name: str) -> bool:
    """Whether a tensor could hold any numbers. A mask cannot, and nor can an index."""
    value, preview = trials.array(name), trials.trace.evaluation.previews.get(name)
    if not isinstance(value, np.ndarray) or value.dtype.kind != "f":
        return False
    if preview is None or not is_distinctive(preview):
        return False
    step = trials.reference.flow.maker.get(name)
    is_open = (
        step is None or len(step.live_reads) > 1 or _start(trials.reference.flow, name) == name
    )
    return is_open and bool(value.min() > MASK)


def _gap(
    trials: Trials, undo: Alteration | None, values: dict[str, Array], must_be_finite: bool
) -> float:
    """The region's error on other values, or what the undo changes there. 0 if it shows nothing."""
    expected, feed = trials.fed(values)
    if undo is not None:
        expected = trials.candidate_results(Alteration.joined([undo, feed]))
    got = trials.candidate_results(feed)
    error = trials.error(expected, got) or 0
    if error < np.inf:
        return error
    both = zip(filter(None, expected), filter(None, got), strict=True)
    if any(own.preview().shape != other.preview().shape for own, other in both):
        return error
    # Where the reference overflows, a probe has gone too far.
    return error if must_be_finite and not any(is_nonfinite(fetched(e)) for e in expected) else 0
