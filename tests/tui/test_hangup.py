"""The program ends when its terminal goes, with a signal or without."""

import os
import pty
import select
import signal
import subprocess
import termios

import pytest

from inspector.base.sample import SAMPLE_MODEL
from tests.support.cli import COMMAND


@pytest.mark.parametrize(
    ("number", "controls"),
    [(None, False), (None, True), (signal.SIGHUP, False), (signal.SIGTERM, False)],
)
def test_it_ends_when_its_terminal_has_gone(number, controls):
    window, terminal = pty.openpty()
    # In a session that has no controlling terminal, closing the window sends no SIGHUP.
    program = subprocess.Popen(
        [*COMMAND, SAMPLE_MODEL],
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
        preexec_fn=(lambda: os.login_tty(0)) if controls else os.setsid,
        env=os.environ | {"TERM": "xterm"},
    )
    os.close(terminal)
    try:
        shown = b""
        while b"blocks" not in shown:
            assert select.select([window], [], [], 60)[0]
            shown += os.read(window, 65536)
        # Keys that are still being drawn when the terminal goes.
        os.write(window, b"jk" * 100)
        os.close(window)
        if number is not None:
            program.send_signal(number)
        assert program.wait(30) in (129, 128 + (number or 1))
    finally:
        program.kill()
        program.wait()


def test_it_draws_with_errors_redirected_and_signals_in_mid_draw_restore_the_terminal(tmp_path):
    window, terminal = pty.openpty()
    modes = termios.tcgetattr(terminal)
    with (tmp_path / "log").open("wb") as log:
        program = subprocess.Popen(
            [*COMMAND, SAMPLE_MODEL],
            stdin=terminal,
            stdout=terminal,
            stderr=log,
            start_new_session=True,
            env=os.environ | {"TERM": "xterm"},
        )

    def read_until(text, each=lambda: None):
        shown = b""
        while text not in shown:
            each()
            assert select.select([window], [], [], 60)[0]
            shown += os.read(window, 65536)

    try:
        read_until(b"blocks")
        os.write(window, b"jk" * 10)
        # The later ones land while the app is ending.
        read_until(b"\x1b[?1049l", program.terminate)
        assert program.wait(60) in (128 + signal.SIGTERM, -signal.SIGTERM)
        assert termios.tcgetattr(terminal) == modes
        assert (tmp_path / "log").read_bytes() == b""
    finally:
        program.kill()
        program.wait()
        os.close(window)
        os.close(terminal)
