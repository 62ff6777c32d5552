"""The time that each node takes, from onnxruntime's profiler."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import onnx.inliner

from inspector.base.progress import SILENT, Progress
from inspector.graph.model import Model
from inspector.graph.protos import all_nodes
from inspector.graph.storage.skeleton import Skeleton, skeleton_of
from inspector.runtime.connection import open_worker
from inspector.runtime.options import RunOptions
from inspector.runtime.runs import DEFAULT_OPTIONS, load_session
from inspector.runtime.sessions import explained

# The first only warms the caches.
_RUNS = 4
_OWNER = re.compile(r"(@\d+)#")


def node_times(
    model: Model,
    feeds: Mapping[str, Any],
    options: RunOptions = DEFAULT_OPTIONS,
    progress: Progress = SILENT,
) -> dict[str, float]:
    """Median seconds by the id of a main-graph node, with its bodies or its function.

    Optimisation is off unless it is asked for, because a fused node often loses its name.
    """
    skeleton = _named_by_owner(model)
    options = replace(options, optimize=options.optimize or "none")
    with open_worker(progress) as worker, worker.scratch_folder() as folder:
        session = load_session(worker, skeleton, options, profile_prefix=str(folder / "profile"))
        with explained(model.name):
            for done in range(_RUNS):
                progress.report(f"Profiling {model.name}", done, _RUNS)
                session.start(feeds).result()
            events = json.loads(Path(worker.call("end_profiling", session.key)).read_bytes())
    runs = _split_into_runs(events)
    timed = runs[1:] or runs
    owners = dict.fromkeys(owner for run in timed for owner in run)
    return {owner: median(run.get(owner, 0.0) for run in timed) for owner in owners}


def _named_by_owner(model: Model) -> Skeleton:
    """Functions inlined, and each node named after the main-graph node that it stands for."""
    skeleton = skeleton_of(model, sort=True)
    makers = {tensor.name: node.id for node in model.graph.nodes for tensor in node.outputs}
    if skeleton.proto.functions:
        skeleton.proto = onnx.inliner.inline_local_functions(skeleton.proto)
    for node in all_nodes(skeleton.proto):
        node.name = ""
    owner = ""
    # The nodes of a call take its place, and end with those that make its outputs.
    for position, node in enumerate(reversed(skeleton.proto.graph.node)):
        owner = next((makers[name] for name in node.output if name and name in makers), owner)
        node.name = f"{owner}#{position}"
    return skeleton


def _split_into_runs(events: list[dict[str, Any]]) -> list[dict[str, float]]:
    runs: list[dict[str, float]] = []
    current: dict[str, float] = defaultdict(float)
    for event in events:
        name = event["name"]
        if name == "model_run":
            runs.append(current)
            current = defaultdict(float)
        elif name.endswith("_kernel_time") and (owner := _OWNER.match(name)):
            current[owner[1]] += event["dur"] / 1e6
    return runs
