"""The parts of a repair's result. Fields are named as their JSON keys."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from inspector.analysis.cost.results import Latency

# The characters of about two lines of a screen.
_LONGEST = 200
_OF_ALGO_CONFIG = ("bits", "block_size", "is_symmetric", "accuracy_level")


@dataclass(frozen=True)
class Standing:
    """How one model does. Of each measure, it has the worst figure of the judged outputs."""

    error: float
    measures: Mapping[str, Any]
    # With external data.
    bytes: int
    seconds: float
    latency: "Latency"


@dataclass(frozen=True)
class Remedy:
    """One change that a repair made.

    `kind` is undo, dynamic, range, channels, equalised, bias, unsigned, bits, float, float32 or
    reference.
    """

    kind: str
    # The candidate's.
    nodes: tuple[str, ...]
    detail: str
    # In an export: the candidate's file that it changes.
    file: str | None = None


@dataclass(frozen=True)
class CurvePoint:
    """A model that the search judged, on the samples for fitting."""

    kinds: tuple[str, ...]
    remedies: int
    error: float
    measures: Mapping[str, Any]
    bytes: int
    seconds: float
    chosen: bool
    # Whether `seconds` is processor time. On another device it is wall time.
    _on_processor: bool = True


@dataclass(frozen=True)
class ConverterCall:
    """Keywords to add to the call of one of onnxruntime's converters. It prints as that call."""

    function: str
    arguments: Mapping[str, Any]
    # Where a list is too long to print: a JSON list with the `arguments` of each call.
    file: Path | None = None
    # In an export: the candidate's file that the call makes.
    model: str | None = None
    _index: int = 0

    @property
    def long_lists(self) -> list[str]:
        return [name for name, value in self.arguments.items() if len(_literal(value)) > _LONGEST]

    def __str__(self) -> str:
        texts = {name: _literal(value) for name, value in self.arguments.items()}
        if "activation_type" in texts:
            texts["activation_type"] = "QuantType.QUInt8"
        for name in self.long_lists if self.file else ():
            texts[name] = f'json.load(open({_literal(str(self.file))}))[{self._index}]["{name}"]'
        # An algo_config of the user's would overrule these keywords, so they come as one.
        if config := [f"{name}={texts.pop(name)}" for name in _OF_ALGO_CONFIG if name in texts]:
            texts = {"algo_config": f"DefaultWeightOnlyQuantConfig({', '.join(config)})", **texts}
        call = f"{self.function}(..., {', '.join(f'{k}={text}' for k, text in texts.items())})"
        return call if self.model is None else f"{call}  # {_literal(self.model)}"


def _literal(value: Any) -> str:
    """As Python reads it."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_literal(k)}: {_literal(v)}" for k, v in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | str) else str(value)


@dataclass(frozen=True)
class CulpritGroup:
    """Culprits that do one job in repeated modules, and what restoring them all recovers."""

    role: str
    culprits: int
    recovered: float
