"""More or fewer outputs."""

from inspector.analysis.selection import upstream
from inspector.analysis.shapes import infer_shapes
from inspector.base.text import plural
from inspector.edit.result import EditResult, refusal
from inspector.graph.loader import ModelLike, load
from inspector.graph.storage.skeleton import model_from_skeleton, skeleton_of
from inspector.graph.value_type import UNKNOWN


def add_output(model: ModelLike, name: str) -> EditResult:
    """Make a tensor of the main graph the last output, with its inferred type."""
    source = load(model)
    tensor = source.tensor(name)
    if tensor.graph is not source.graph:
        where = "is made by nothing" if tensor.graph is None else "is inside a body or function"
        raise refusal(source, f"{name!r} {where}. Choose a tensor of the main graph.")
    if tensor in source.graph.outputs:
        return EditResult(source.copy(), ())
    known = infer_shapes(source).of(tensor)
    skeleton = skeleton_of(source)
    output = skeleton.proto.graph.output.add(name=tensor.name)
    if known != UNKNOWN:
        output.type.CopyFrom(known.to_proto())
    described = "of unknown type" if known == UNKNOWN else known
    change = f"Added the output {tensor.name!r}, {described}."
    return EditResult(model_from_skeleton(skeleton, like=source), (change,))


def remove_output(model: ModelLike, name: str) -> EditResult:
    """Take a tensor off the outputs. The nodes that made it stay."""
    edited = load(model).copy()
    graph = edited.graph
    kept = [tensor for tensor in graph.outputs if tensor.name != name]
    if len(kept) == len(graph.outputs):
        names = ", ".join(repr(tensor.name) for tensor in graph.outputs[:8])
        raise refusal(edited, f"{name!r} is not an output. Choose from {names}.")
    if not kept:
        raise refusal(edited, f"{name!r} is its only output. Add another one first.")
    changes = [f"Removed the output {name!r}."]
    if idle := len(upstream(graph.outputs)) - len(upstream(kept)):
        changes.append(f"That leaves {plural(idle, 'dead node')}, for remove-dead-nodes to drop.")
    graph.outputs = kept
    return EditResult(edited, tuple(changes))
