"""Two models compared by structure and weights, without a run and without trusting names."""

from inspector.diff.static.changes import paired_nodes as paired_nodes
from inspector.diff.static.changes import static_changes as static_changes
