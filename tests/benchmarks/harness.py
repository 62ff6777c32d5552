"""Measure whole commands beside their peers, and judge the figures against targets.

A benchmark is a module `bench_NAME.py` in this folder, whose `benchmark()` yields Results.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import psutil

Unit = Literal["s", "bytes", "share", "count", "number"]

_LAUNCHER = Path(__file__).with_name("launcher.py")
_SAMPLE_SECONDS = 0.005


@dataclass(frozen=True)
class Command:
    argv: tuple[object, ...]
    exits: tuple[int, ...] = (0,)


def inspector(*args: object, exits: tuple[int, ...] = (0,)) -> Command:
    return script("onnx-inspector", *args, exits=exits)


def script(name: str, *args: object, exits: tuple[int, ...] = (0,)) -> Command:
    """A console script of this environment, such as "polygraphy"."""
    return Command((Path(sys.executable).with_name(name), *args), exits)


def python(code: str, *args: object) -> Command:
    return Command((sys.executable, "-c", code, *args))


@dataclass(frozen=True)
class Measurement:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    first_output_seconds: float


@dataclass(frozen=True)
class Result:
    """With a `peer`, the target bounds `ours / peer`; without, `ours` itself."""

    work: str
    ours: float
    unit: Unit = "s"
    peer: float | None = None
    peer_name: str = ""
    at_most: float | None = None
    at_least: float | None = None

    @property
    def figure(self) -> float:
        return self.ours if self.peer is None else self.ours / self.peer

    @property
    def met(self) -> bool | None:
        """None for a figure that has no target."""
        if self.at_most is not None:
            return self.figure <= self.at_most
        return None if self.at_least is None else self.figure >= self.at_least


def measure(*commands: Command, repeats: int = 5) -> list[Measurement]:
    """Each command's median times, and the peak memory of its whole process tree.

    A first run warms the caches and is watched for memory. The timed runs are not watched, and
    take turns, so that a change in the machine's load falls on all commands alike.
    """
    peaks = peak_bytes(*commands)
    rounds = [[_run(command) for command in commands] for _ in range(repeats)]
    return [
        Measurement(
            statistics.median(run.seconds for run in runs),
            statistics.median(run.cpu_seconds for run in runs),
            peak,
            statistics.median(run.first_output_seconds for run in runs),
        )
        for peak, runs in zip(peaks, zip(*rounds, strict=True), strict=True)
    ]


def seconds_once(*commands: Command) -> list[float]:
    """For runs so long that cold caches and a moment's load do not count."""
    return [_run(command).seconds for command in commands]


def peak_bytes(*commands: Command) -> list[int]:
    return [_run(command, watch_memory=True).peak_bytes for command in commands]


def time_calls(*calls: Callable[[], object], repeats: int = 5) -> list[float]:
    """The median seconds of each call in this process. They take turns, after a warm-up."""
    rounds = [[_time_call(call) for call in calls] for _ in range(1 + repeats)]
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def _time_call(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _run(command: Command, watch_memory: bool = False) -> Measurement:
    argv = [str(arg) for arg in command.argv]
    with (
        tempfile.TemporaryFile() as errors,
        psutil.Popen(
            [sys.executable, "-S", _LAUNCHER, *argv],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=errors,
        ) as launcher,
    ):
        sampled_peak = _watch_memory(launcher) if watch_memory else 0
        printed = launcher.stdout.read()
        report = json.loads(printed) if printed else {"code": None}
        if report["code"] not in command.exits:
            errors.seek(0)
            last_words = errors.read()[-2000:].decode(errors="replace")
            raise RuntimeError(f"{argv} exited with {report['code']}:\n{last_words}")
    # Sampling can miss a short peak, and the kernel's figure covers only the largest process.
    peak = max(sampled_peak, report["largest_process_bytes"])
    return Measurement(
        report["seconds"], report["cpu_seconds"], peak, report["first_output_seconds"]
    )


def _watch_memory(launcher: psutil.Popen) -> int:
    peak = 0
    while launcher.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, _resident_bytes(launcher.children(recursive=True)))
        time.sleep(_SAMPLE_SECONDS)
    return peak


def _resident_bytes(processes: list[psutil.Process]) -> int:
    # Between vfork and exec a child shows its parent's very figures: count those once.
    return sum(memory.rss for memory in {process.memory_info() for process in processes})
