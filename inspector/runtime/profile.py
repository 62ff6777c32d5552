"""The time that each kernel of the optimised graph takes, from onnxruntime's profiler."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from statistics import fmean, median, quantiles
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto, helper

from inspector.analysis.cost.results import Kernel, Profile
from inspector.base.progress import SILENT, Progress
from inspector.graph.loader import load
from inspector.graph.model import Model
from inspector.graph.storage.skeleton import skeleton_of
from inspector.runtime.connection import Worker, open_worker
from inspector.runtime.kernels import LoadedKernels, PlannedKernel
from inspector.runtime.latency import Stopwatch, is_processor, settle
from inspector.runtime.options import RunOptions
from inspector.runtime.runs import DEFAULT_OPTIONS, load_session
from inspector.runtime.sessions import LoadedModel

_KERNEL = "_kernel_time"
_WITH_BODIES = {"If", "Loop", "Scan", "BeamSearch", "GreedySearch", "Sampling", "WhisperBeamSearch"}
_IDLE_KERNELS, _IDLE_RUNS = 32, 9


@dataclass
class _Event:
    name: str
    op: str
    start: int
    microseconds: int
    inner: list["_Event"] = field(default_factory=list)


class _KernelKey(NamedTuple):
    planned: PlannedKernel | None
    name: str
    op: str


class _Overhead(NamedTuple):
    """The seconds that a kernel with no work takes, and those that the profiler adds to it."""

    idle: float
    added: float

    def taken_from(self, microseconds: int) -> float:
        return max(microseconds / 1e6 - self.added, self.idle)


def profiles(
    jobs: Sequence[tuple[Model, Mapping[str, Any]]],
    options: RunOptions = DEFAULT_OPTIONS,
    progress: Progress = SILENT,
) -> list[Profile]:
    """The profile of each model and sample: its kernels' times, then those of runs with no
    profiler.
    """
    with open_worker(progress) as worker, worker.scratch_folder() as folder:
        plans: dict[Model, LoadedKernels] = {}
        for model in dict.fromkeys(model for model, _ in jobs):
            progress.report(f"Optimising {model.name}")
            prefix = str(folder / f"profile{len(plans)}")
            plans[model] = LoadedKernels(model, worker, options, folder, profile_prefix=prefix)
        owners = {
            Stopwatch(model.name, plans[model].session, feeds, is_processor(options.provider)): plan
            for model, feeds in jobs
            for plan in [plans[model]]
        }
        order = settle(list(owners), "Profiling", progress)
        overhead = _overhead(worker, folder, options)
        runs = defaultdict(list)
        for plan in plans.values():
            events = _ended(worker, plan.session)
            # The profiler stops at a million events, so the last runs may be missing.
            for watch, run in zip(
                (w for w in order if owners[w] is plan), _runs(events), strict=False
            ):
                runs[watch].append(run)
        for watch in owners:
            watch.reset()
        settle(list(owners), "Timing", progress)
    return [
        Profile(watch.latency, _kernels(plan, runs[watch][1:] or runs[watch], overhead))
        for watch, plan in owners.items()
    ]


def _overhead(worker: Worker, folder: Path, options: RunOptions) -> _Overhead:
    """Measured on a chain of additions of one number, with the profiler and then without.

    The profiler writes down a kernel's shapes while its clock runs. That takes microseconds, but
    a decoder has thousands of kernels that take less.
    """
    # A device runs its kernels while the processor goes on, so the two times cannot be compared.
    if not is_processor(options.provider):
        return _Overhead(0, 0)
    shape = 1, 1, 1
    names = [f"x{place}" for place in range(_IDLE_KERNELS + 1)]
    nodes = [helper.make_node("Add", [x, names[0]], [y]) for x, y in pairwise(names)]
    first, last = (
        helper.make_tensor_value_info(names[i], TensorProto.FLOAT, shape) for i in (0, -1)
    )
    opsets = [helper.make_opsetid("", 13)]
    proto = helper.make_model(
        helper.make_graph(nodes, "idle", [first], [last]), opset_imports=opsets, ir_version=7
    )
    skeleton, feeds = skeleton_of(load(proto)), {names[0]: np.zeros(shape, np.float32)}
    session = load_session(worker, skeleton, DEFAULT_OPTIONS, profile_prefix=str(folder / "idle"))
    session.time(feeds, _IDLE_RUNS)
    runs = _runs(_ended(worker, session))
    profiled = median(fmean(event.microseconds for event in run) for run in runs) / 1e6
    idle = min(wall for wall, _ in session.time(feeds, _IDLE_RUNS)) / _IDLE_KERNELS
    return _Overhead(idle, max(profiled - idle, 0))


def _ended(worker: Worker, session: LoadedModel) -> Any:
    """The profiler's events. Later runs of the session have no profiler."""
    return json.loads(Path(worker.call("end_profiling", session.key)).read_bytes())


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


def _kernels(
    plan: LoadedKernels, runs: list[list[_Event]], overhead: _Overhead
) -> tuple[Kernel, ...]:
    times: list[dict[_KernelKey, float]] = [defaultdict(float) for _ in runs]
    for run, into in zip(runs, times, strict=True):
        _add(run, [plan.kernels or []], into, overhead)
    kernels = []
    for key in dict.fromkeys(key for run in times for key in run):
        taken = [run[key] for run in times]
        low, middle, high = quantiles(taken, n=4, method="inclusive") if taken[1:] else taken * 3
        origins = tuple(
            plan.origins[tag] for tag in sorted(key.planned.tags if key.planned else ())
        )
        nodes = tuple(dict.fromkeys(origin.node for origin in origins))
        kernels.append(Kernel(key.op, nodes, middle, low, high, origins))
    return tuple(kernels)


def _add(
    events: list[_Event],
    bodies: list[list[PlannedKernel]],
    into: dict[_KernelKey, float],
    overhead: _Overhead,
) -> None:
    """Each kernel's own time, without that of its bodies. Names may repeat between branches."""
    ran = {event.name for event in events}
    likeliest_last = sorted(bodies, key=lambda body: sum(kernel.name in ran for kernel in body))
    planned = {kernel.name: kernel for body in likeliest_last for kernel in body}
    for event in events:
        kernel = planned.get(event.name)
        own = event.microseconds - sum(inner.microseconds for inner in event.inner)
        into[_KernelKey(kernel, event.name, event.op)] += overhead.taken_from(own)
        if event.inner:
            _add(event.inner, kernel.bodies if kernel else [], into, overhead)
