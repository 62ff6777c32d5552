"""The call of a recording that each culprit goes back to."""

from collections.abc import Sequence
from dataclasses import replace

from inspector.analysis.source_lines import source_of
from inspector.diff.regions.culprits import Suspect
from inspector.runtime.recording import Recording


def with_sources(suspects: Sequence[Suspect], recording: Recording) -> list[Suspect]:
    """Only where all the nodes of a region come from one call."""
    found = []
    for suspect in suspects:
        nodes = map(recording.node, suspect.culprit.reference_nodes)
        sources = set(map(source_of, nodes))
        source = sources.pop() if len(sources) == 1 else None
        found.append(suspect._replace(culprit=replace(suspect.culprit, source=source)))
    return found
