"""LiteRT, which runs `.tflite` files."""

import mmap
from typing import Any

from ai_edge_litert.interpreter import Interpreter, OpResolverType
from ai_edge_litert.schema_py_generated import ModelT

from inspector.runtime.worker.base import Runner
from inspector.runtime.worker.lite import LiteService

_RESOLVERS = {
    "xnnpack": OpResolverType.AUTO,
    "builtin": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    "reference": OpResolverType.BUILTIN_REF,
}


class LiteRtService(LiteService):
    identifier = b"TFL3"

    def unpack(self, data: mmap.mmap) -> Any:
        return ModelT.InitFromPackedBuf(data)

    def open(self, path: str, settings: dict[str, Any]) -> Runner:
        resolver = _RESOLVERS[settings["kernels"]]
        interpreter = Interpreter(path, experimental_op_resolver_type=resolver)
        inputs = [detail["index"] for detail in interpreter.get_input_details()]
        outputs = [detail["index"] for detail in interpreter.get_output_details()]
        allocated: list[Any] | None = None

        def run(feeds: dict[str, Any]) -> list[Any]:
            nonlocal allocated
            shapes = [value.shape for value in feeds.values()]
            if shapes != allocated:
                allocated = None
                for index, shape in zip(inputs, shapes, strict=True):
                    interpreter.resize_tensor_input(index, shape, strict=True)
                interpreter.allocate_tensors()
                allocated = shapes
            # A recurrent layer would otherwise start from the last sample's state.
            interpreter.reset_all_variables()
            for index, value in zip(inputs, feeds.values(), strict=True):
                interpreter.set_tensor(index, value)
            interpreter.invoke()
            return [interpreter.get_tensor(index) for index in outputs]

        return run
