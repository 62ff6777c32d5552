"""See what is in an ONNX model, and why the converted one gives other numbers.

>>> model = inspector.load("model.onnx")
>>> print(inspector.compare(model, "model.int8.onnx"))
"""

from typing import TYPE_CHECKING

from inspector.base.errors import InspectorError
from inspector.base.lazy import lazy_exports
from inspector.base.version import VERSION

if TYPE_CHECKING:
    from inspector.analysis.search import find
    from inspector.analysis.summary import summarize
    from inspector.diff.compare import compare
    from inspector.diff.measures.goals import Measure
    from inspector.diff.repair.goal import repair
    from inspector.diff.results import Comparison
    from inspector.graph.loader import load
    from inspector.graph.model import Model
    from inspector.notebook.view import view
    from inspector.render.drawing.drawing import draw
    from inspector.runtime.runs import run
    from inspector.tasks.check import check
    from inspector.tasks.cost import cost
    from inspector.tasks.validate import validate

__version__ = VERSION
__all__ = [
    "Comparison",
    "InspectorError",
    "Measure",
    "Model",
    "check",
    "compare",
    "cost",
    "draw",
    "find",
    "load",
    "repair",
    "run",
    "summarize",
    "validate",
    "view",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "Comparison": "diff.results",
        "Measure": "diff.measures.goals",
        "Model": "graph.model",
        "check": "tasks.check",
        "compare": "diff.compare",
        "cost": "tasks.cost",
        "draw": "render.drawing.drawing",
        "find": "analysis.search",
        "load": "graph.loader",
        "repair": "diff.repair.goal",
        "run": "runtime.runs",
        "summarize": "analysis.summary",
        "validate": "tasks.validate",
        "view": "notebook.view",
    },
)
