"""The JSON of `check`, `find`, `run` and the commands that write a model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from inspector.render.json.model import summary_json
from inspector.render.json.values import node_json, value_json

if TYPE_CHECKING:
    from inspector.analysis.checks.results import Check
    from inspector.analysis.search import Matches
    from inspector.analysis.summary import Summary
    from inspector.tasks.run import Run


def check_json(check: Check) -> dict[str, Any]:
    return {"name": check.name, "ok": check.ok, "problems": check.problems, "notes": check.notes}


def matches_json(matches: Matches) -> dict[str, Any]:
    return {
        "nodes": [node_json(node) for node in matches.nodes],
        "tensors": [value_json(t.name, matches._finder.shapes.of(t)) for t in matches.tensors],
    }


def run_json(run: Run) -> dict[str, Any]:
    """`outputs` are those of the first sample."""
    samples = [
        {
            "inputs": sample.label,
            "outputs": [
                value_json(item.name, item.type) | {"stats": item.stats, "best": item.best}
                for item in sample.computed
            ],
            "text": sample.text,
        }
        for sample in run.samples
    ]
    return {
        "outputs": samples[0]["outputs"],
        "samples": samples,
        "measures": run.measures,
        "notes": run.notes,
        "warnings": run.warnings,
    }


def written_json(path: str, summary: Summary, changes: Sequence[str]) -> dict[str, Any]:
    described = summary_json(summary)
    facts = {key: described[key] for key in ("nodes", "weight_bytes", "inputs", "outputs")}
    return {"path": path, "changes": list(changes), **facts}
