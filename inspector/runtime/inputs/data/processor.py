"""A model's own tokenizer or processor, which `transformers` runs in a child process."""

import json
import time
from pathlib import Path
from typing import Any

from inspector.base.errors import InputError
from inspector.base.progress import SILENT
from inspector.runtime.connection import ModelError, open_worker
from inspector.runtime.process import Runtime

_ADVICE = "It comes with the extra [cpu] or [gpu]: `pip install 'onnx-inspector[cpu]'`."
_TRANSFORMERS = Runtime("transformers", "processors:ProcessorService", "transformers", _ADVICE)


class Processor:
    """What a class such as `AutoTokenizer` loads from the folder of a settings file.

    Arguments and results are JSON data and arrays. `advice` is what to do if it fails.
    """

    def __init__(self, loader: str, file: Path, advice: str) -> None:
        self.file, self._advice = file, advice
        # The last item keeps the child from using files that it read before they were changed.
        self._which = json.dumps([loader, str(file.parent.absolute()), time.time_ns()])
        self.name: str = self._ask("load")

    def get(self, attribute: str) -> Any:
        """None if it has no such attribute."""
        return self._ask("get", attribute)

    def call(self, method: str, *arguments: Any, **keywords: Any) -> Any:
        return self._ask("call", method, arguments, keywords)

    def __call__(self, *arguments: Any, **keywords: Any) -> dict[str, Any]:
        return dict(self.call("__call__", *arguments, return_tensors="np", **keywords))

    def _ask(self, *call: Any) -> Any:
        try:
            with open_worker(SILENT, _TRANSFORMERS) as worker:
                return worker.call(call[0], self._which, *call[1:])
        except ModelError as error:
            reason = str(error).partition(". ")[0][:160]
            message = f"{self.file}: transformers cannot follow it: {reason}. {self._advice}"
            raise InputError(message) from error
