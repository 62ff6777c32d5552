"""See what is in an ONNX model, and why the converted one gives other numbers.

>>> model = inspector.load("model.onnx")
>>> print(inspector.compare(model, "model.int8.onnx"))
"""

from typing import TYPE_CHECKING

from inspector.base.lazy import export_lazily
from inspector.base.version import VERSION

if TYPE_CHECKING:
    from inspector.analysis.search import find as find
    from inspector.analysis.summary import summarize as summarize
    from inspector.base.errors import InspectorError as InspectorError
    from inspector.diff.compare import compare as compare
    from inspector.diff.measures.goals import Measure as Measure
    from inspector.diff.repair_goal import repair as repair
    from inspector.diff.results import Comparison as Comparison
    from inspector.graph.loader import load as load
    from inspector.graph.model import Model as Model
    from inspector.notebook.widget import view as view
    from inspector.render.drawing.drawing import draw as draw
    from inspector.runtime.runs import run as run
    from inspector.tasks.check import check as check
    from inspector.tasks.cost import cost as cost
    from inspector.tasks.validate import validate as validate
else:
    export_lazily(__name__)

__version__ = VERSION
