"""Results go to standard output; progress and warnings to standard error."""

from __future__ import annotations

import os
import sys
import time
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, get_args

from inspector.base.progress import Progress, Status
from inspector.base.text import visible

if TYPE_CHECKING:
    from rich.console import Console, RenderableType

    from inspector.graph.model import Model
    from inspector.panels.parts import Line, Panel

# A file or a pipe has no width, and its reader wants names whole.
_PIPE_WIDTH = 160
_QUIET_SECONDS = 0.4
# Between two lines of progress in a log, and before the first.
_LOGGED_SECONDS = 5


def _console() -> Console:
    from rich.console import Console

    from inspector.render.text.panels import theme

    has_width = sys.stdout.isatty() or "COLUMNS" in os.environ
    return Console(theme=theme(), width=None if has_width else _PIPE_WIDTH, force_jupyter=False)


def output_width() -> int:
    return _console().width


def print_panel(panel: Panel) -> None:
    from inspector.render.text.panels import RichPanel

    print_rich(RichPanel(panel))


def print_rich(renderable: RenderableType) -> None:
    console = _console()
    # Rich would take a closed pipe for a failure, and exit with 1.
    with console.capture() as capture:
        console.print(renderable)
    sys.stdout.writelines(line.rstrip(" ") + "\n" for line in capture.get().splitlines())


def print_lines(lines: Iterable[Line]) -> None:
    """Unwrapped, and without Rich's layout, which takes seconds for a long listing."""
    from inspector.panels.parts import Tone, spans

    console = _console()
    codes = {}
    for tone in get_args(Tone):
        with console.capture() as capture:
            console.print("#", style=f"inspector.{tone}", end="")
        codes[tone] = capture.get().split("#")
    for line in lines:
        words = (visible(span.text).join(codes[span.tone]) for span in spans(line.words))
        sys.stdout.write(" " * line.indent + "".join(words) + "\n")


def print_json(document: object) -> None:
    from inspector.render.json import dumps

    print(dumps(document))


def note(*texts: str) -> None:
    sys.stderr.writelines(f"note: {visible(text)}\n" for text in texts)


def warn(*texts: str) -> None:
    sys.stderr.writelines(f"warning: {visible(text)}\n" for text in texts)


def _logged_progress() -> Progress:
    last = time.monotonic()

    def log(status: Status) -> None:
        nonlocal last
        if time.monotonic() - last >= _LOGGED_SECONDS:
            last = time.monotonic()
            count = f" ({status.done:,} of {status.total:,})" if status.total else ""
            print(f"progress: {visible(status.stage)}{count}", file=sys.stderr, flush=True)

    return Progress(log)


def erase_progress() -> None:
    """Clears the bar's line for a result. The bar draws itself again below that."""
    if sys.stderr.isatty():
        print("\r\x1b[2K", end="", file=sys.stderr, flush=True)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """On a terminal, a bar that appears once the work proves slow and leaves no trace.

    In a pipe or a file, a line now and then.
    """
    if not sys.stderr.isatty():
        yield _logged_progress()
        return
    from rich import progress as bars
    from rich.console import Console

    display = bars.Progress(
        bars.SpinnerColumn(),
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        console=Console(stderr=True),
        transient=True,
        # What is printed meanwhile goes above the bar.
        redirect_stdout=sys.stdout.isatty(),
    )
    started, stage = time.monotonic(), ""

    def show(status: Status) -> None:
        nonlocal stage
        if time.monotonic() - started < _QUIET_SECONDS:
            return
        if status.stage != stage:
            stage = status.stage
            for task in display.task_ids:
                display.remove_task(task)
            display.add_task(visible(stage), total=None)
            display.start()
        display.update(display.task_ids[0], completed=status.done, total=status.total)

    try:
        yield Progress(show)
    finally:
        if stage:
            display.stop()


def save_and_report(model: Model, changes: Sequence[str], args: Namespace) -> int:
    """The end of a command that writes a model."""
    from inspector.analysis.summary import summarize
    from inspector.panels.model.summary import written_panel
    from inspector.render.json import written_json

    summary = summarize(model)
    with progress_bar() as progress:
        model.save(args.output, progress=progress)
    if args.json:
        print_json(written_json(args.output, summary, changes))
    else:
        print_panel(written_panel(args.output, summary, changes))
    return 0
