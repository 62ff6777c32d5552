"""The JSON of `diff` and `validate`."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from inspector.diff.results import Comparison
from inspector.render.json.values import public_fields

if TYPE_CHECKING:
    from inspector.diff.results import Repair, Reproducer
    from inspector.tasks.validate import Validation


def comparison_json(comparison: Comparison) -> dict[str, Any]:
    document = public_fields(comparison) | {"changes": comparison.changes}
    for key in ("outputs", "pairs", "culprits", "groups", "changes", "amplifiers", "by_sample"):
        document[key] = [public_fields(item) for item in document[key]]
    document["reasons"] = list(map(public_fields, comparison.reasons))
    document["files"] = list(map(public_fields, comparison.files))
    document["decoding"] = comparison.decoding and asdict(comparison.decoding)
    return document | {"coverage": comparison.coverage and public_fields(comparison.coverage)}


def validation_json(validation: "Validation") -> dict[str, Any]:
    document = public_fields(validation)
    return document | {k: list(map(public_fields, document[k])) for k in ("outputs", "reasons")}


def repair_json(repair: "Repair") -> dict[str, Any]:
    document: dict[str, Any] = public_fields(repair) | {"recovered": repair.recovered}
    document |= {key: asdict(document[key]) for key in ("reference", "before", "after")}
    lists = "remedies", "settings", "curve"
    return document | {k: list(map(public_fields, document[k])) for k in lists}


def reproducer_json(reproducer: "Reproducer") -> dict[str, Any]:
    culprit = public_fields(reproducer.culprit)
    return public_fields(reproducer) | {"culprit": culprit, "command": reproducer.command}
