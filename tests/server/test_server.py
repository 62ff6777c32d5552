"""Whom the server answers, and how the command starts and ends."""

import asyncio
import json
import signal
from http.client import HTTPConnection
from urllib.parse import urlsplit

import psutil
import pytest
from tornado.websocket import websocket_connect

from inspector.base.sample import SAMPLE_MODEL
from tests.support.cli import run_cli
from tests.support.processes import Workplace, wait_for

UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "MDEyMzQ1Njc4OWFiY2RlZg==",
}


def answer(port, target, headers=None):
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("GET", target, headers=headers or {})
    response = connection.getresponse()
    connection.close()
    return response


@pytest.mark.parametrize(("path", "extra", "fine"), [("/", {}, 200), ("/socket", UPGRADE, 101)])
def test_only_its_own_page_with_the_token_is_answered(serve, path, extra, fine):
    server = serve()
    port, right = server.port, f"{path}?token={server.token}"

    def status(target, **headers):
        return answer(port, target, extra | headers).status

    assert status(right) == status(right, Origin=f"http://127.0.0.1:{port}") == fine
    # As through a port that SSH forwards under another number.
    assert status(right, Host="localhost:9000", Origin="http://localhost:9000") == fine
    for token in ("", "?token=", "?token=%C3%A9", f"?token={server.token[:-1]}"):
        assert status(path + token) == 403
    for origin in ("http://other.test", f"http://127.0.0.1:{port + 1}", "null"):
        assert status(right, Origin=origin) == 403
    for host in (f"other.test:{port}", f"127.0.0.1.other.test:{port}"):
        assert status(right, Host=host) == status(right, Host=host, Origin=f"http://{host}") == 403


def test_a_bad_start_is_one_line(serve, tmp_path):
    for arguments, cause in (
        ([tmp_path / "absent.onnx"], "absent.onnx"),
        (["--port", serve().port], "--port"),
        (["--port", "70000"], "not a port"),
    ):
        outcome = run_cli("view", "--no-browser", *arguments)
        assert (outcome.code, outcome.out, outcome.err.count("\n")) == (2, "", 1)
        assert cause in outcome.err


def test_ctrl_c_asks_before_it_drops_edits(tmp_path, monkeypatch):
    monkeypatch.setenv("SSH_CONNECTION", "set by sshd")
    monkeypatch.delenv("BROWSER", raising=False)
    place = Workplace(tmp_path)
    process = place.start("view", SAMPLE_MODEL)
    address = urlsplit(process.stdout.readline().decode().strip())
    listening = [c.laddr for c in process.net_connections() if c.status == psutil.CONN_LISTEN]
    assert listening == [("127.0.0.1", address.port)]

    async def edit():
        socket = await websocket_connect(address._replace(scheme="ws", path="/socket").geturl())
        command = {"kind": "command", "command": "rename", "argument": "logits=scores", "view": ""}
        await socket.write_message(json.dumps(command))
        while "(edited)" not in await socket.read_message():
            pass
        socket.close()

    asyncio.run(edit())
    process.send_signal(signal.SIGINT)
    said = ""
    while "again" not in said:
        said += (line := process.stderr.readline().decode())
        assert line, said
    assert f"-L {address.port}:127.0.0.1:{address.port}" in said and "not saved" in said
    assert answer(address.port, f"/?{address.query}").status == 200
    process.send_signal(signal.SIGINT)
    assert place.finish(process).code == 130


def test_the_browser_is_given_an_address_that_works_once(tmp_path, monkeypatch):
    (browser := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/given\n')
    browser.chmod(0o700)
    (tmp_path / "given").touch()
    monkeypatch.setenv("BROWSER", str(browser))
    place = Workplace(tmp_path)
    process = place.start("view")
    printed = urlsplit(process.stdout.readline().decode().strip())
    given = urlsplit(wait_for((tmp_path / "given").read_text).strip())
    assert given.query != printed.query
    assert answer(given.port, f"/?{given.query}").getheader("Location") == f"/?{printed.query}"
    assert answer(given.port, f"/?{given.query}").status == 403
    process.send_signal(signal.SIGINT)
    assert place.finish(process).code == 130
