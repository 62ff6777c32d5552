"""The Hugging Face files that come with a model."""

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from inspector.base.errors import InputError
from inspector.base.files import expanded
from inspector.base.functions import names_function
from inspector.base.terms import option
from inspector.graph.model import Model
from inspector.graph.signature import Signature
from inspector.runtime.inputs.data.dataset import Dataset, Preprocess
from inspector.runtime.inputs.data.processor import Processor
from inspector.runtime.inputs.entries import Remarks
from inspector.runtime.inputs.formats import read_json

PROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
_SETTINGS = (*PROCESSOR_FILES, "config.json", "tokenizer_config.json")
# With settings alone, `transformers` makes a tokenizer that knows no word.
_VOCABULARIES = ("tokenizer.json", "vocab.txt", "vocab.json", "spiece.model", "tokenizer.model")


class Sidecars:
    """The settings files in the folder that the user named, or else beside or above the model."""

    def __init__(self, model_path: Path | None, preprocess: Preprocess | None = None) -> None:
        self._model_path = model_path
        self.named: Path | None = None
        if isinstance(preprocess, str | os.PathLike) and not names_function(preprocess):
            path = expanded(preprocess)
            self.named = path.parent if path.name in (*_SETTINGS, *_VOCABULARIES) else path
            if not (path.exists() and self.named.is_dir()):
                raise InputError(
                    f"{option('preprocess', str(preprocess))}: is neither a folder of Hugging "
                    "Face files nor FILE.py:FUNCTION. Check it."
                )

    def find(self, *names: str) -> Path | None:
        files = (folder / name for folder in self._folders for name in names)
        return next(filter(Path.is_file, files), None)

    def settings(self, name: str) -> dict[str, Any]:
        """What a settings file holds. Empty if there is no such file."""
        content = read_json(path) if (path := self.find(name)) else {}
        if not isinstance(content, dict):
            raise InputError(f"{path}: holds no settings. Download it again.")
        return content

    def lacks(self, model_name: str, file: str) -> InputError:
        """The refusal for a file that is needed and was not found."""
        place = f"{self.named or model_name}: has no {file} {'in' if self.named else 'beside'} it"
        return InputError(f"{place}. Give {ways_to_prepare()}.")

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
    def tokenizer(self) -> Processor | None:
        if (path := self.find(*_VOCABULARIES)) is None:
            return None
        own = Sidecars(None, path.parent)
        is_typed = own.settings("tokenizer_config.json").get("tokenizer_class")
        is_typed = is_typed or own.settings("config.json").get("model_type")
        loader = "AutoTokenizer" if is_typed else "PreTrainedTokenizerFast"
        return Processor(loader, path, f"Give {ways_to_prepare()}.")

    @cached_property
    def _folders(self) -> list[Path]:
        if self.named or not self._model_path:
            return [self.named] if self.named else []
        # Links are not followed: in a download cache, the model's target lies among blobs.
        beside = Path(os.path.normpath(self._model_path.absolute())).parent
        # Settings that lie beside another model are that one's.
        if beside.name.lower() != "onnx" and any(beside.parent.glob("*.onnx")):
            return [beside]
        return [beside, beside.parent]


class Preparation(NamedTuple):
    """All that says how the user's data becomes one model's inputs, with the notes on it."""

    model: Model
    types: Signature
    dims: Mapping[str, int]
    data: Dataset
    sidecars: Sidecars
    remarks: Remarks


def ways_to_prepare() -> str:
    folder, function = option("preprocess", "FOLDER"), option("preprocess", "FILE.py:FUNCTION")
    return f"the model's own files with {folder}, or {function}"


def short_path(path: Path) -> str:
    """Enough of a sidecar's path to tell which one was used."""
    return str(Path(path.absolute().parent.name[:20], path.name))
