"""Cuts a runnable model out of a larger one."""

from collections.abc import Mapping, Sequence

from inspector.analysis.selection import Selector, select
from inspector.base.errors import InputError
from inspector.base.terms import option
from inspector.edit.result import refusal
from inspector.edit.subgraphs import extract_nodes
from inspector.graph.loader import ModelLike, load
from inspector.graph.model import Model
from inspector.graph.node import Node, node_reads
from inspector.graph.tensor import Tensor


def extract(
    model: ModelLike,
    *,
    sources: Sequence[str] = (),
    targets: Sequence[str] = (),
    around: str | None = None,
    hops: int = 2,
    scope: str | None = None,
    dims: Mapping[str, int] | None = None,
) -> Model:
    """The part between `sources` and `targets`, within `hops` of `around`, or under `scope`.

    It keeps the weights, constant nodes and functions that it needs. Any other value that it
    reads becomes an input. `dims` fixes symbols in the types of its inputs and outputs.
    """
    return extract_selection(load(model), Selector(around, hops, sources, targets, scope), dims)


def extract_selection(
    model: Model, selector: Selector, dims: Mapping[str, int] | None = None
) -> Model:
    if selector.is_empty:
        raise InputError(
            f"{model.name}: say which part, with {option('sources')}, {option('targets')}, "
            f"{option('around')} or {option('scope')}."
        )
    nodes = select(model, selector)
    cuts = [item for item in map(model.find, selector.sources) if isinstance(item, Tensor)]
    read = {id(tensor) for node in nodes for tensor in node_reads(node)}
    for tensor in cuts:
        if id(tensor) not in read:
            raise refusal(
                model,
                f"the part does not read {tensor.name!r}. Leave out that {option('sources')}.",
            )
    outputs = [name for target in selector.targets for name in _made_by(model.find(target))]
    for tensor in cuts:
        if tensor.name in outputs:
            raise refusal(
                model,
                f"{tensor.name!r} is both a {option('sources')} and a {option('targets')}. Leave "
                "out one.",
            )
    return extract_nodes(model, nodes, outputs or None, cuts=cuts, dims=dims)


def _made_by(item: Tensor | Node) -> list[str]:
    tensors = item.outputs if isinstance(item, Node) else [item]
    return [tensor.name for tensor in tensors if tensor.name]
