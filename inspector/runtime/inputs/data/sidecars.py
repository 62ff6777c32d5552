"""The Hugging Face files that come with a model."""

import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from inspector.base.errors import InputError
from inspector.base.files import expanded
from inspector.base.functions import names_function
from inspector.base.terms import option
from inspector.runtime.inputs.data.dataset import Preprocess
from inspector.runtime.inputs.formats import read_json

if TYPE_CHECKING:
    from tokenizers import Tokenizer

TOKENIZER = "tokenizer.json"
IMAGE_SETTINGS = "preprocessor_config.json"


class Sidecars:
    """The settings files in the folder that the user named, or else beside or above the model."""

    def __init__(self, model_path: Path | None, preprocess: Preprocess | None = None) -> None:
        # Links are not followed: in a download cache, the model's target lies among blobs.
        beside = model_path and Path(os.path.normpath(model_path.absolute())).parent
        self._folders = [beside, beside.parent] if beside else []
        self.named: Path | None = None
        if isinstance(preprocess, str | os.PathLike) and not names_function(preprocess):
            path = expanded(preprocess)
            self.named = path.parent if path.name in (TOKENIZER, IMAGE_SETTINGS) else path
            if not (path.exists() and self.named.is_dir()):
                raise InputError(
                    f"{option('preprocess', str(preprocess))}: is neither a folder with "
                    f"{TOKENIZER} or {IMAGE_SETTINGS}, nor FILE.py:FUNCTION. Check it."
                )
            self._folders = [self.named]

    def find(self, name: str) -> Path | None:
        return next((folder / name for folder in self._folders if (folder / name).is_file()), None)

    def settings(self, name: str) -> dict[str, Any]:
        """What a settings file holds. Empty if there is no such file."""
        content = read_json(path) if (path := self.find(name)) else {}
        if not isinstance(content, dict):
            raise InputError(f"{path}: holds no settings. Download it again.")
        return content

    @cached_property
    def class_names(self) -> dict[str, int]:
        names = self.settings("config.json").get("id2label")
        pairs = names.items() if isinstance(names, dict) else ()
        return {str(name): int(number) for number, name in pairs if number.isdecimal()}

    @cached_property
    def end_tokens(self) -> frozenset[int]:
        """The tokens at which `generate` stops."""
        settings = self.settings("generation_config.json") or self.settings("config.json")
        genai = self.settings("genai_config.json").get("model", {})
        found = settings.get("eos_token_id", genai.get("eos_token_id"))
        tokens = found if isinstance(found, list) else [found]
        return frozenset(token for token in tokens if isinstance(token, int))

    @cached_property
    def tokenizer(self) -> "Tokenizer | None":
        if (path := self.find(TOKENIZER)) is None:
            return None
        from tokenizers import Tokenizer

        try:
            return Tokenizer.from_file(str(path))
        except Exception as error:  # It raises no narrower class.
            raise InputError(f"{path}: is not a tokenizer: {error}. Download it again.") from error


def short_path(path: Path) -> str:
    """Enough of a sidecar's path to tell which one was used."""
    return str(Path(path.absolute().parent.name[:20], path.name))
