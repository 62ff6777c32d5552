"""Two models compared by structure and weights, without a run and without trusting names."""

from inspector.diff.static.changes import paired_nodes, static_changes

__all__ = ["paired_nodes", "static_changes"]
