"""A statement: one thing that there is to say, as data. `wording/statements.py` has the words."""

from typing import Any


class Statement:
    """A kind and its figures. A figure may be another statement."""

    def __init__(self, kind: str, /, **figures: Any) -> None:
        self.kind, self.figures = kind, figures

    def __repr__(self) -> str:
        return f"Statement({self.kind!r}, **{self.figures!r})"

    # An attribute's value may be a list or an array, which has no hash.
    def __eq__(self, other: object) -> bool:
        return repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))
