import asyncio
import threading
from functools import partial

import pytest

from inspector.cli.commands import open as open_command
from inspector.cli.commands import view
from inspector.cli.main import build_parser
from inspector.server.server import Server


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Starts the server of `view` with some arguments, in this process and an empty folder."""
    monkeypatch.chdir(tmp_path)
    loop, servers = asyncio.new_event_loop(), []
    thread = threading.Thread(target=loop.run_forever)
    thread.start()

    async def start(arguments):
        args = build_parser(["view"]).parse_args(["view", *map(str, arguments)])
        session = args.model and open_command.session_of(args, draws=True)
        servers.append(Server(session, partial(view.open_chosen, args), args.port))
        return servers[-1]

    async def stop():
        for server in servers:
            server.close()
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()

    yield lambda *arguments: asyncio.run_coroutine_threadsafe(start(arguments), loop).result()
    asyncio.run_coroutine_threadsafe(stop(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()
