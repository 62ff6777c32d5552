"""The child that runs the tokenizers and processors of `transformers`.

Where torch is installed, `transformers` imports it, which takes seconds. Hiding torch lasts for as
long as the process, so it cannot be done in the user's own.
"""

import json
import os
import sys
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from inspector.runtime.worker.base import BaseService

_HIDDEN = ("torch", "torchvision", "torchaudio", "tensorflow", "jax", "scipy", "sklearn")
sys.modules.update(dict.fromkeys(_HIDDEN))  # type: ignore[arg-type]
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}

import transformers  # noqa: E402


class ProcessorService(BaseService):
    """Each call says in `which` what to load, so a new child can take over at any time."""

    def load(self, which: str) -> str:
        return type(_loaded(which)).__name__.removesuffix("Pil")

    def get(self, which: str, attribute: str) -> Any:
        return getattr(_loaded(which), attribute, None)

    def call(self, which: str, method: str, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        result = getattr(_loaded(which), method)(*arguments, **keywords)
        return dict(result) if isinstance(result, Mapping) else result


@lru_cache(maxsize=4)
def _loaded(which: str) -> Any:
    loader, folder, _ = json.loads(which)
    return getattr(transformers, loader).from_pretrained(
        folder, local_files_only=True, trust_remote_code=False
    )
