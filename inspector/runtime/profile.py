"""The time that each kernel of the optimised graph takes, from onnxruntime's profiler."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import quantiles
from typing import Any, NamedTuple

from inspector.analysis.cost.results import Kernel, Profile
from inspector.base.progress import SILENT, Progress
from inspector.graph.model import Model
from inspector.runtime.connection import open_worker
from inspector.runtime.kernels import Plan, PlannedKernel
from inspector.runtime.latency import Stopwatch, is_processor, settle
from inspector.runtime.options import RunOptions
from inspector.runtime.runs import DEFAULT_OPTIONS

_KERNEL = "_kernel_time"
_WITH_BODIES = {"If", "Loop", "Scan", "BeamSearch", "GreedySearch", "Sampling", "WhisperBeamSearch"}


@dataclass
class _Event:
    name: str
    op: str
    start: int
    microseconds: int
    inner: list["_Event"] = field(default_factory=list)


class _Key(NamedTuple):
    planned: PlannedKernel | None
    name: str
    op: str


def profiles(
    jobs: Sequence[tuple[Model, Mapping[str, Any]]],
    options: RunOptions = DEFAULT_OPTIONS,
    progress: Progress = SILENT,
) -> list[Profile]:
    """The profile of each model and sample: its kernels' times, then those of runs with no
    profiler.
    """
    with open_worker(progress) as worker, worker.scratch_folder() as folder:
        plans: dict[Model, Plan] = {}
        for model in dict.fromkeys(model for model, _ in jobs):
            progress.report(f"Optimising {model.name}")
            prefix = str(folder / f"profile{len(plans)}")
            plans[model] = Plan(model, worker, options, folder, profile_prefix=prefix)
        owners = {
            Stopwatch(model.name, plans[model].session, feeds, is_processor(options.provider)): plan
            for model, feeds in jobs
            for plan in [plans[model]]
        }
        order = settle(list(owners), "Profiling", progress)
        runs = defaultdict(list)
        for plan in plans.values():
            events = json.loads(Path(worker.call("end_profiling", plan.session.key)).read_bytes())
            # The profiler stops at a million events, so the last runs may be missing.
            for watch, run in zip(
                (w for w in order if owners[w] is plan), _runs(events), strict=False
            ):
                runs[watch].append(run)
        for watch in owners:
            watch.reset()
        settle(list(owners), "Timing", progress)
    return [
        Profile(watch.latency, _kernels(plan, runs[watch][1:] or runs[watch]))
        for watch, plan in owners.items()
    ]


def _runs(events: list[dict[str, Any]]) -> Iterator[list[_Event]]:
    """The events of each run.

    An event is written when it ends, so the kernels of a body come before their If or Loop.
    """
    run: list[_Event] = []
    for found in events:
        if found["name"] == "model_run":
            yield run
            run = []
        elif found["name"].endswith(_KERNEL):
            name, op = found["name"].removesuffix(_KERNEL), found["args"]["op_name"]
            event = _Event(name, op, found["ts"], found["dur"])
            while run and run[-1].start >= event.start and op in _WITH_BODIES:
                event.inner.append(run.pop())
            run.append(event)


def _kernels(plan: Plan, runs: list[list[_Event]]) -> tuple[Kernel, ...]:
    times: list[dict[_Key, float]] = [defaultdict(float) for _ in runs]
    for run, into in zip(runs, times, strict=True):
        _add(run, [plan.kernels or []], into)
    kernels = []
    for key in dict.fromkeys(key for run in times for key in run):
        low, middle, high = quantiles([run[key] for run in times] * 2, n=4, method="inclusive")
        origins = tuple(
            plan.origins[tag] for tag in sorted(key.planned.tags if key.planned else ())
        )
        nodes = tuple(dict.fromkeys(origin.node for origin in origins))
        kernels.append(Kernel(key.op, nodes, middle, low, high, origins))
    return tuple(kernels)


def _add(events: list[_Event], bodies: list[list[PlannedKernel]], into: dict[_Key, float]) -> None:
    """Each kernel's own time, without that of its bodies. Names may repeat between branches."""
    ran = {event.name for event in events}
    likeliest_last = sorted(bodies, key=lambda body: sum(kernel.name in ran for kernel in body))
    planned = {kernel.name: kernel for body in likeliest_last for kernel in body}
    for event in events:
        kernel = planned.get(event.name)
        own = event.microseconds - sum(inner.microseconds for inner in event.inner)
        into[_Key(kernel, event.name, event.op)] += max(own, 0) / 1e6
        if event.inner:
            _add(event.inner, kernel.bodies if kernel else [], into)
