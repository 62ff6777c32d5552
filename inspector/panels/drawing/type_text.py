"""Types and shapes, short enough for a box."""

import re
from collections.abc import Container

from inspector.analysis.shapes import Shapes
from inspector.base.text import cut, shorten
from inspector.graph.tensor import Tensor

_LONG_SYMBOL = re.compile(r"[^\W\d][\w.]{5,}")
_AXIS_WIDTH = 12
_TEXT_WIDTH = 44
_SYMBOLS_SHORTENED = 12


class TypeWriter:
    """Writes "B×S×384", and keeps the key to its letters."""

    def __init__(self, shapes: Shapes, symbols: Container[str]) -> None:
        self._shapes, self._taken = shapes, symbols
        self._letters: dict[str, str] = {}

    @property
    def key(self) -> str:
        return ", ".join(f"{short} = {shorten(long, 40)}" for long, short in self._letters.items())

    def in_full(self, tensor: Tensor) -> str:
        return f"{tensor.name} {self._shapes.of(tensor)}"

    def are_alike(self, one: Tensor, other: Tensor) -> bool:
        return self._shapes.of(one) == self._shapes.of(other)

    def short(self, tensor: Tensor) -> str:
        """The commonest element type goes unsaid."""
        value = self._shapes.of(tensor)
        if value.dtype is None or value.shape is None:
            is_unknown = value.dtype is None and value.element is None
            return "" if is_unknown else cut(str(value), _TEXT_WIDTH)
        sizes = "×".join(map(self._axis, value.shape)) or "scalar"
        return cut(sizes if value.dtype == "float32" else f"{value.dtype} {sizes}", _TEXT_WIDTH)

    def _axis(self, size: int | str | None) -> str:
        if not isinstance(size, str):
            return "?" if size is None else str(size)
        if len(_LONG_SYMBOL.sub("X", size)) > _AXIS_WIDTH:
            return "…"
        text = _LONG_SYMBOL.sub(lambda match: self._letter(match[0]), size).replace(" ", "")
        # "R*8" reads as "8R", which cannot be taken for two axes.
        text = re.sub(r"^([A-Z]'*)\*(\d+)", r"\2\1", text)
        return f"({text})" if re.search(r"[-+*/%]", text) else text

    def _letter(self, symbol: str) -> str:
        if symbol not in self._letters:
            if len(self._letters) == _SYMBOLS_SHORTENED:
                return "…"
            letter = (symbol.lstrip("_") or symbol)[0].upper()
            while letter in self._letters.values() or letter in self._taken:
                letter += "'"
            self._letters[symbol] = letter
        return self._letters[symbol]
