"""Inputs, onnxruntime runs and outside drivers."""

from typing import TYPE_CHECKING

from inspector.base.lazy import lazy_exports

if TYPE_CHECKING:
    from inspector.runtime.outside.runner import OnnxRunner, to_nhwc, to_numpy
    from inspector.runtime.runs import run
else:
    # onnxruntime's process imports a module of this package, and must not import onnx.
    __getattr__ = lazy_exports(
        __name__,
        {
            "OnnxRunner": "outside.runner",
            "run": "runs",
            "to_nhwc": "outside.runner",
            "to_numpy": "outside.runner",
        },
    )

__all__ = ["OnnxRunner", "run", "to_nhwc", "to_numpy"]
