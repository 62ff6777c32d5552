"""A file becomes a model of graphs, nodes and tensors."""

from typing import TYPE_CHECKING

from inspector.base.lazy import export_lazily

if TYPE_CHECKING:
    from inspector.graph.graph import Function as Function
    from inspector.graph.graph import Graph as Graph
    from inspector.graph.model import Model as Model
    from inspector.graph.node import Node as Node
    from inspector.graph.node_tree import NodeTree as NodeTree
    from inspector.graph.node_tree import TreeNode as TreeNode
    from inspector.graph.queries import PreparedValue as PreparedValue
    from inspector.graph.queries import (
        get_graph_inputs_with_initializers as get_graph_inputs_with_initializers,
    )
    from inspector.graph.queries import (
        get_graph_inputs_without_initializers as get_graph_inputs_without_initializers,
    )
    from inspector.graph.queries import get_value_info as get_value_info
    from inspector.graph.queries import load_model as load_model
    from inspector.graph.tensor import Constant as Constant
    from inspector.graph.tensor import Tensor as Tensor
    from inspector.graph.tensor import Variable as Variable
else:
    export_lazily(__name__)
