"""Changed models."""

from typing import TYPE_CHECKING

from inspector.base.lazy import export_lazily

if TYPE_CHECKING:
    from inspector.edit.attributes import set_attribute as set_attribute
    from inspector.edit.bypasses import bypass_node as bypass_node
    from inspector.edit.cleanup import remove_dead_nodes as remove_dead_nodes
    from inspector.edit.cleanup import sort_nodes as sort_nodes
    from inspector.edit.dimensions import fix_dimension as fix_dimension
    from inspector.edit.dimensions import free_dimension as free_dimension
    from inspector.edit.extraction import extract as extract
    from inspector.edit.metadata import set_metadata as set_metadata
    from inspector.edit.outputs import add_output as add_output
    from inspector.edit.outputs import remove_output as remove_output
    from inspector.edit.recurrent.layers import unroll as unroll
    from inspector.edit.renames import rename_node as rename_node
    from inspector.edit.renames import rename_tensor as rename_tensor
    from inspector.edit.result import EditResult as EditResult
    from inspector.edit.transformer import ModelTransformer as ModelTransformer
    from inspector.edit.weights import replace_weight as replace_weight
else:
    export_lazily(__name__)
