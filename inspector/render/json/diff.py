"""The JSON of `diff` and `repair`."""

from typing import Any

from inspector.diff.results import Comparison, Repair, Reproducer
from inspector.render.json.values import public_fields


def comparison_json(comparison: Comparison) -> dict[str, Any]:
    return public_fields(comparison) | {"changes": comparison.changes}


def repair_json(repair: Repair) -> dict[str, Any]:
    return public_fields(repair) | {"recovered": repair.recovered}


def reproducer_json(reproducer: Reproducer) -> dict[str, Any]:
    return public_fields(reproducer) | {"command": reproducer.command}
