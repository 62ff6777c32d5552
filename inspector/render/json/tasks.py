"""The JSON of `check`, `cost`, `find`, `run` and the commands that write a model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from typing import TYPE_CHECKING, Any

from inspector.render.json.model import summary_json
from inspector.render.json.values import node_json, public_fields, stats_json, value_json

if TYPE_CHECKING:
    from inspector.analysis.checks.results import Check
    from inspector.analysis.cost.results import Cost, Figures
    from inspector.analysis.search import Matches
    from inspector.analysis.summary import Summary
    from inspector.tasks.run import Run


def check_json(check: Check) -> dict[str, Any]:
    problems = [
        {"severity": p.severity, "kind": p.kind, "where": p.where, "message": p.message}
        for p in check.problems
    ]
    return {"name": check.name, "ok": check.ok, "problems": problems, "notes": list(check.notes)}


def cost_json(cost: Cost) -> dict[str, Any]:
    document = public_fields(cost)
    document["uncounted"] = list(map(asdict, cost.uncounted))
    document["latency"] = cost.latency and asdict(cost.latency)
    document["layers"] = cost.layers and list(map(asdict, cost.layers))
    document["kernels"] = list(map(public_fields, cost.kernels))
    document |= {key: document[key] and cost_json(document[key]) for key in ("step", "against")}
    return document | {key: _table(document[key]) for key in ("by_op", "by_scope", "by_node")}


def _table(rows: Mapping[str, Figures]) -> dict[str, dict[str, Any]]:
    from inspector.analysis.cost.results import Figures

    names = [field.name for field in fields(Figures)]
    return {key: {name: getattr(row, name) for name in names} for key, row in rows.items()}


def matches_json(matches: Matches) -> dict[str, Any]:
    finder = matches._finder
    return {
        "nodes": [node_json(node) for node in matches.nodes],
        "tensors": [value_json(t.name, finder.shapes.of(t)) for t in matches.tensors],
    }


def run_json(run: Run) -> dict[str, Any]:
    """`outputs` are those of the first sample."""
    samples = [
        {
            "inputs": sample.label,
            "outputs": [
                value_json(item.name, item.type)
                | {"stats": stats_json(item.stats), "best": item.best}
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
