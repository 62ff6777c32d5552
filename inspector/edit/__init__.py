"""Changed models."""

from typing import TYPE_CHECKING

from inspector.base.lazy import lazy_exports

if TYPE_CHECKING:
    from inspector.edit.attributes import set_attribute
    from inspector.edit.bypasses import bypass_node
    from inspector.edit.cleanup import remove_dead_nodes, sort_nodes
    from inspector.edit.dimensions import fix_dimension, free_dimension
    from inspector.edit.extraction import extract
    from inspector.edit.metadata import set_metadata
    from inspector.edit.outputs import add_output, remove_output
    from inspector.edit.recurrent.layers import unroll
    from inspector.edit.renames import rename_node, rename_tensor
    from inspector.edit.result import EditResult
    from inspector.edit.transformer import ModelTransformer
    from inspector.edit.weights import replace_weight
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "EditResult": "result",
            "ModelTransformer": "transformer",
            "add_output": "outputs",
            "bypass_node": "bypasses",
            "extract": "extraction",
            "fix_dimension": "dimensions",
            "free_dimension": "dimensions",
            "remove_dead_nodes": "cleanup",
            "remove_output": "outputs",
            "rename_node": "renames",
            "rename_tensor": "renames",
            "replace_weight": "weights",
            "set_attribute": "attributes",
            "set_metadata": "metadata",
            "sort_nodes": "cleanup",
            "unroll": "recurrent.layers",
        },
    )

__all__ = [
    "EditResult",
    "ModelTransformer",
    "add_output",
    "bypass_node",
    "extract",
    "fix_dimension",
    "free_dimension",
    "remove_dead_nodes",
    "remove_output",
    "rename_node",
    "rename_tensor",
    "replace_weight",
    "set_attribute",
    "set_metadata",
    "sort_nodes",
    "unroll",
]
