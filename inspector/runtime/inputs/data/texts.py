"""Lines of text, turned into the model's tokens."""

import io
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from inspector.base.errors import InputError
from inspector.base.terms import option
from inspector.graph.value_type import numpy_dtype
from inspector.runtime.inputs.data.sidecars import TOKENIZER, Sidecars, short_path
from inspector.runtime.inputs.decoder import Decoder
from inspector.runtime.inputs.entries import Remarks
from inspector.runtime.inputs.sizes import named_dims


def decoded(path: Path, errors: str = "strict") -> str:
    """A file in UTF-8, or in the UTF-16 that Windows calls Unicode."""
    content = path.read_bytes()
    try:
        return content.decode(json.detect_encoding(content), errors)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}: line {line} is not UTF-8. Save the file as UTF-8.") from error


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank, each with its number and without the space around it."""
    numbered = enumerate(io.StringIO(decoded(path), newline=None), 1)
    return [(number, text) for number, line in numbered if (text := line.strip())]


class Texts:
    """The tokeniser for one model, set as `transformers` sets it, with notes that say how."""

    def __init__(
        self, decoder: Decoder, dims: Mapping[str, int], sidecars: Sidecars, remarks: Remarks
    ) -> None:
        self._decoder, self._remarks = decoder, remarks
        tokenizer, path = sidecars.tokenizer, sidecars.find(TOKENIZER)
        if tokenizer is None or path is None:
            raise InputError(
                f"{sidecars.named or decoder.model_name}: has no {TOKENIZER} "
                f"{'in' if sidecars.named else 'beside'} it. "
                f"Name a folder that has with {option('preprocess')}."
            )
        self._tokenizer = tokenizer
        length = named_dims(decoder.tokens, decoder.types[decoder.tokens])[1]
        fixed = length if isinstance(length, int) else dims.get(length)
        settings = sidecars.settings("tokenizer_config.json")
        limits = (fixed, settings.get("model_max_length"), decoder.longest)
        self._limit = min((n for n in limits if isinstance(n, int) and n < 2**31), default=None)
        pad = {k: v for k, v in (tokenizer.padding or {}).items() if k in ("pad_id", "direction")}
        if isinstance(token := settings.get("pad_token"), str):
            pad["pad_id"] = tokenizer.token_to_id(token) or 0
        tokenizer.no_padding()
        tokenizer.no_truncation()
        if self._limit is not None:
            tokenizer.enable_truncation(self._limit)
        if fixed:
            tokenizer.enable_padding(length=fixed, **pad)
        padded = f", and padded to {fixed} tokens" if fixed else ""
        remarks.note(f"Texts: tokenised by {short_path(path)}{padded}.")

    def read(self, label: str, text: str) -> dict[str, Any]:
        decoder = self._decoder
        encoding = self._tokenizer.encode(text.encode(errors="replace").decode())
        if not any(encoding.attention_mask):
            raise InputError(f"{label}: gives no tokens. Write some text.")
        if decoder.vocabulary is not None and max(encoding.ids) >= decoder.vocabulary:
            raise InputError(
                f"{label}: gives token {max(encoding.ids):,}, but {decoder.model_name} knows "
                f"{decoder.vocabulary:,}. Name its own tokenizer with {option('preprocess')}."
            )
        if encoding.overflowing:
            self._remarks.note(f"Texts of more than {self._limit} tokens were cut to that.")
        rows = {decoder.tokens: encoding.ids}
        if decoder.mask is not None:
            rows[decoder.mask] = encoding.attention_mask
        for name in decoder.types:
            if re.search(r"token_type|segment", name):
                rows[name] = encoding.type_ids
        return {
            name: np.array([row], numpy_dtype(decoder.types[name].dtype))
            for name, row in rows.items()
        }
