"""The parts of a repair's result. Fields are named as their JSON keys."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from inspector.analysis.cost.results import Latency


@dataclass(frozen=True)
class Standing:
    """How one model does. Of each measure, it has the worst figure of the judged outputs."""

    error: float
    measures: Mapping[str, Any]
    # With external data.
    bytes: int
    seconds: float
    latency: Latency


@dataclass(frozen=True)
class Remedy:
    """One change that a repair made.

    `kind` is undo, range, channels, bias, bits, float, float32 or reference.
    """

    kind: str
    # The candidate's.
    nodes: tuple[str, ...]
    detail: str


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
class Setting:
    """Keywords for one of onnxruntime's converters."""

    function: str
    arguments: Mapping[str, Any]

    def __str__(self) -> str:
        keywords = ", ".join(f"{name}={_literal(value)}" for name, value in self.arguments.items())
        return f"{self.function}(..., {keywords})"


def _literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value)


@dataclass(frozen=True)
class Group:
    """Culprits that do one job in repeated modules, and what restoring them all recovers."""

    role: str
    culprits: int
    recovered: float
