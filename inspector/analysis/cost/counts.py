"""Adds the charges of the nodes up, by operator and by module."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from inspector.analysis.cost.charges import Charge, Ledger, merged
from inspector.analysis.cost.memory import peak_memory
from inspector.analysis.cost.results import Cost, Figures, Kernel, Profile, Uncounted, total
from inspector.analysis.hierarchy import module_tree
from inspector.analysis.modules import Module
from inspector.analysis.shapes.trace import ShapeTrace
from inspector.base.progress import Progress
from inspector.base.text import short_count
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.tensor import Constant
from inspector.graph.weights import byte_count, constant_of, element_count

_MANY_ELEMENTS = 100_000


def count_cost(
    model: Model,
    trace: ShapeTrace,
    dims: Mapping[str, int],
    assumed: Mapping[str, int],
    profile: Profile | None,
    progress: Progress,
) -> Cost:
    """`trace` was inferred with `dims`. A `profile` adds measured times."""
    progress.report("Counting the cost")
    ledger = Ledger()
    weights = [weight for graph in model.graphs() for weight in graph.initializers]
    charges = [*ledger.charges(trace), *_weight_charges(model)]
    kernels = () if profile is None else profile.kernels
    charges += _time_charges(model, kernels, charges)
    of_op, of_node = defaultdict(list), defaultdict(list)
    for charge in charges:
        of_op[charge.op].append(charge.figures)
        of_node[id(charge.node)].append(charge.figures)
    own = {key: merged(parts) for key, parts in of_node.items()}
    nodes = {charge.node.id: charge.node for charge in charges}

    progress.report("Finding the modules")
    root = module_tree(model).root
    by_scope = _by_scope(root, own)
    whole = by_scope[root.path]
    peak, peak_node = peak_memory(trace)
    by_op = {op: total(parts) for op, parts in of_op.items()}
    return Cost(
        name=model.name,
        macs=whole.macs or 0,
        elementwise=whole.elementwise or 0,
        parameters=sum(map(element_count, weights)),
        weight_bytes=sum(map(byte_count, weights)),
        peak_activation_bytes=peak,
        seconds=None if profile is None else sum(kernel.seconds for kernel in kernels),
        dims=dict(dims),
        assumed=dict(assumed),
        uncounted=_uncounted(charges),
        by_op=dict(sorted(by_op.items(), key=lambda item: _rank(item[1]), reverse=True)),
        by_scope=by_scope,
        by_node={key: own[id(node)] for key, node in nodes.items()},
        notes=tuple(_notes(model, ledger)),
        _root=root,
        _nodes=nodes,
        _peak_node=peak_node,
        latency=None if profile is None else profile.latency,
        kernels=kernels,
    )


def _time_charges(model: Model, kernels: Sequence[Kernel], counted: list[Charge]) -> list[Charge]:
    """A fused kernel's time goes to its products, else its namesake, else by element-wise work."""
    work = defaultdict(list)
    for charge in counted if kernels else ():
        work[charge.node.id, charge.op].append(charge.figures)
    charges = []
    for kernel in kernels:
        origins = list(dict.fromkeys(kernel._origins))
        figures = [total(work[origin]) for origin in origins]
        choices = (
            [each.macs or 0 for each in figures],
            [int(kernel.op.endswith(op)) for _, op in origins],
            [each.elementwise or each.uncounted for each in figures],
        )
        shares = next(filter(any, choices), [1] * len(origins))
        charges += [
            Charge(model.node(node), op, Figures(seconds=kernel.seconds * share / sum(shares)))
            for (node, op), share in zip(origins, shares, strict=True)
        ]
    return charges


def _rank(figures: Figures) -> tuple[float, ...]:
    return figures.macs or 0, figures.weight_bytes, figures.elementwise or 0, figures.nodes


def _weight_charges(model: Model) -> Iterator[Charge]:
    """A shared weight goes to its first reader, so that the parts add up to the whole."""
    charged: set[int] = set()
    for node in model.graph.walk():
        for weight in node.inputs:
            if isinstance(weight, Constant) and id(weight) not in charged:
                charged.add(id(weight))
                sizes = Figures(parameters=element_count(weight), weight_bytes=byte_count(weight))
                yield Charge(node, node.op, sizes)


def _by_scope(root: Module, own: Mapping[int, Figures]) -> dict[str, Figures]:
    modules, totals = list(root.walk()), dict[str, Figures]()
    for module in reversed(modules):
        parts = [own[id(node)] for node in module.nodes if id(node) in own]
        totals[module.path] = total([*parts, *(totals[child.path] for child in module.children)])
    return {module.path: totals[module.path] for module in modules}


def _uncounted(charges: list[Charge]) -> tuple[Uncounted, ...]:
    reasons: dict[int, tuple[Node, str]] = {}
    for node, op, _, reason in charges:
        if reason is not None:
            reasons.setdefault(id(node), (node, reason if op == node.op else f"in {op}, {reason}"))
    return tuple(Uncounted(node.id, node.label, node.op, why) for node, why in reasons.values())


def _notes(model: Model, ledger: Ledger) -> Iterator[str]:
    if ledger.chose_a_branch:
        yield "Where an If depends on data, its dearer branch is counted."
    nodes = (node for graph in model.graphs() for node in graph.nodes if node.op == "Constant")
    held = (constant_of(tensor) for node in nodes for tensor in node.outputs)
    if (elements := sum(element_count(c) for c in held if c is not None)) >= _MANY_ELEMENTS:
        yield f"Constant nodes hold {short_count(elements)} more elements, which are no parameters."
