"""onert, which runs `.circle` files."""

import mmap
from typing import Any

from circle_schema.v0_10.circle.Model import ModelT
from onert import infer

from inspector.runtime.worker.base import Runner
from inspector.runtime.worker.lite import LiteService


class OnertService(LiteService):
    identifier = b"CIR0"

    def unpack(self, data: mmap.mmap) -> Any:
        return ModelT.InitFromPackedBuf(data)

    def open(self, path: str, settings: dict[str, Any]) -> Runner:
        # A session keeps the sizes of its first run.
        session, prepared = infer.session(path, settings["kernels"]), None

        def run(feeds: dict[str, Any]) -> list[Any]:
            nonlocal session, prepared
            shapes = [value.shape for value in feeds.values()]
            if prepared not in (None, shapes):
                session = infer.session(path, settings["kernels"])
            prepared = shapes
            # Its outputs are views of the session's own memory.
            return [output.copy() for output in session.infer(list(feeds.values()))]

        return run
