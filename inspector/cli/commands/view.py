"""`view`: the notebook's view in a browser."""

import signal
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from inspector.cli.commands import demo
from inspector.cli.commands import open as open_command

if TYPE_CHECKING:
    from inspector.session.session import Session

HELP = "browse a model in the web browser, or compare it with another"
_WELCOME = "This int8 model was badly calibrated. Click Repair to mend it."
_PORTS = range(1 << 16)


def configure(parser: ArgumentParser) -> None:
    open_command.configure(parser, needs_model=False)
    parser.add_argument(
        "--port", type=_port, default=0, metavar="N", help="listen here, not on any free port"
    )
    parser.add_argument("--no-browser", action="store_true", help="only print the address")


def run(args: Namespace) -> int:
    import asyncio

    from inspector.base.collector import paused_collector

    # Importing makes many objects and no garbage.
    with paused_collector():
        from inspector.server.launcher import serve

        session = None if args.model is None else open_command.session_of(args, draws=True)
    asyncio.run(serve(session, partial(open_chosen, args), args.port, not args.no_browser))
    return 128 + signal.SIGINT


def open_chosen(args: Namespace, model: Path | None) -> "Session":
    """What was chosen in the page. Flags that came with a model were meant for that one."""
    if model is None:
        return open_command.session_of(demo.arguments(), _WELCOME, draws=True)
    flags = args if args.model is None else open_command.parsed(["-"])
    return open_command.session_of(Namespace(**vars(flags) | {"model": model}), draws=True)


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) not in _PORTS:
        raise ArgumentTypeError(f"{text!r} is not a port, such as 8080")
    return int(text)
