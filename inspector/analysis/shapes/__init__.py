"""The type and shape of every tensor.

`engine` walks the model. For each node, onnx's inference gives the element types, the ranks and the
sizes that are copied or plain numbers; the `*_rules` modules add the sizes that need arithmetic on
symbols (`sizes`). What is still open depends on data and gets a new symbol. The file's declarations
fill in after operators that nobody knows, and `Shapes.with_run` adds what a run saw.
"""

from inspector.analysis.shapes.symbols import input_symbols as input_symbols
from inspector.analysis.shapes.table import AS_DECLARED as AS_DECLARED
from inspector.analysis.shapes.table import Shapes as Shapes
from inspector.analysis.shapes.table import infer_shapes as infer_shapes
