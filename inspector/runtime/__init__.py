"""Inputs, onnxruntime runs and outside drivers."""

from typing import TYPE_CHECKING

from inspector.base.lazy import export_lazily

if TYPE_CHECKING:
    from inspector.runtime.outside.runner import OnnxRunner as OnnxRunner
    from inspector.runtime.outside.runner import to_nhwc as to_nhwc
    from inspector.runtime.outside.runner import to_numpy as to_numpy
    from inspector.runtime.runs import run as run
else:
    # onnxruntime's process imports a module of this package, and must not import onnx.
    export_lazily(__name__)
