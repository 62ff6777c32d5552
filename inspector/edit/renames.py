"""New names for tensors and nodes."""

from inspector.edit.result import EditResult, refusal, require_text
from inspector.graph.graph import graphs_around
from inspector.graph.loader import ModelLike, load


def rename_tensor(model: ModelLike, old: str, new: str) -> EditResult:
    """Rename a tensor wherever it is made, read or declared, in bodies too."""
    edited = load(model).copy()
    tensor = edited.tensor(old)
    require_text(edited, new)
    if not new.strip():
        raise refusal(edited, f"an empty name means an omitted tensor. Give {old!r} a name.")
    if new == tensor.name:
        return EditResult(edited, ())
    # Sibling bodies may share a name.
    own = tensor.graph or edited.graph
    for graph in (*own._graphs(), *graphs_around(own)):
        if any(other.name == new for other in graph.tensors()):
            raise refusal(edited, f"another tensor is named {new!r}. Choose a free name.")
    change = f"Renamed the tensor {tensor.name!r} to {new!r}."
    tensor.name = new
    return EditResult(edited, (change,))


def rename_node(model: ModelLike, node: str, new: str) -> EditResult:
    """Rename a node, given by name or id."""
    edited = load(model).copy()
    target = edited.node(node)
    require_text(edited, new)
    if not new.strip():
        raise refusal(edited, f"the new name is empty. Give {target.label!r} a name.")
    if new == target.name:
        return EditResult(edited, ())
    assert target.graph is not None
    if any(other.name == new for other in target.graph.nodes):
        raise refusal(edited, f"another node is named {new!r}. Choose a free name.")
    change = f"Renamed the {target.op} node {target.label!r} to {new!r}."
    target.name = new
    return EditResult(edited, (change,))
