"""The driver: a program that is run once for each sample, and whose outputs are brought back."""

import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from numpy.typing import NDArray

from inspector.base.errors import InputError, ModelFileError, RunError
from inspector.base.files import PathLike, expanded
from inspector.base.progress import SILENT, Progress
from inspector.base.terms import option
from inspector.base.text import visible
from inspector.runtime.outside import exchange

_POLL_SECONDS = 0.05
# The end of standard error says the most, and a message is one line.
_QUOTED_BYTES = 1000


class Driver:
    """A program that runs the converted `model` on another runtime."""

    def __init__(self, program: PathLike, model: PathLike, timeout: float) -> None:
        if not timeout > 0:
            raise InputError(
                f"{option('timeout', timeout)}: leaves the driver no time. Give more than 0."
            )
        # Some formats are folders.
        if not Path(model).exists():
            raise ModelFileError(f"{model}: no such file. Check the path of the converted model.")
        self._name = os.fspath(program)
        self._program = _find_program(self._name)
        self._model = model
        self._timeout = timeout

    def run(
        self,
        inputs: Sequence[NDArray[Any]],
        expected: Sequence[NDArray[Any]],
        progress: Progress = SILENT,
    ) -> list[NDArray[Any]]:
        """One output for each of `expected`, which only says what types they have."""
        exchange.delete_outputs(self._model, len(expected))
        exchange.write_inputs(self._model, inputs)
        with tempfile.TemporaryFile() as errors:
            try:
                self._execute(len(inputs), errors, progress)
                return [
                    exchange.read_output(self._model, index, like)
                    for index, like in enumerate(expected)
                ]
            except RunError as error:
                raise RunError(f"{error} {_quote(errors)}") from error

    def _execute(self, input_count: int, errors: IO[bytes], progress: Progress) -> None:
        arguments = [
            os.fspath(self._model),
            str(input_count),
            exchange.input_prefix(self._model),
            exchange.output_prefix(self._model),
        ]
        try:
            process = subprocess.Popen(
                [self._program, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                # Drivers are often scripts: a group of their own lets us stop what they started.
                start_new_session=True,
            )
        except OSError as error:
            raise RunError(
                f"{self._name}: the driver cannot be started: {error.strerror}. "
                "If it is a script, check its #! line, which must not end in CRLF."
            ) from error
        try:
            code = self._wait(process, progress)
        except BaseException:
            _kill_group(process)
            raise
        if code != 0:
            raise RunError(f"{self._name}: the driver {_ending(code)} on {self._model}.")

    def _wait(self, process: subprocess.Popen[bytes], progress: Progress) -> int:
        deadline = time.monotonic() + self._timeout
        while time.monotonic() < deadline:
            progress.check()
            with suppress(subprocess.TimeoutExpired):
                return process.wait(_POLL_SECONDS)
        raise RunError(
            f"{self._name}: the driver did not finish in {self._timeout:g} s, and was stopped. "
            f"Raise {option('timeout')} if it needs longer."
        )


def _find_program(name: str) -> str:
    """Our own environment's scripts count too, because it need not have been activated."""
    path = expanded(name)
    wanted = str(path) if name.startswith("~") else name
    found = shutil.which(wanted) or shutil.which(wanted, path=sysconfig.get_path("scripts"))
    if found:
        return found
    if not path.is_file():
        raise RunError(f"{name}: no such driver. Give a program's path, or its name on PATH.")
    if os.access(path, os.X_OK):
        raise RunError(f"{name}: this driver is not on PATH. Write ./{name} to run the one here.")
    raise RunError(f"{name}: the driver is not executable. Run chmod +x on it.")


def _kill_group(process: subprocess.Popen[bytes]) -> None:
    if sys.platform == "win32":
        process.kill()
    else:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _ending(code: int) -> str:
    if code > 0:
        return f"exited with code {code}"
    return f"was ended by signal {-code} ({signal.strsignal(-code)})"


def _quote(errors: IO[bytes]) -> str:
    start = max(0, errors.seek(0, os.SEEK_END) - _QUOTED_BYTES)
    errors.seek(start)
    lines = [visible(line.strip()) for line in errors.read(_QUOTED_BYTES).splitlines()]
    if not any(lines):
        return "Its standard error was empty."
    return f"Its standard error: {'…' if start else ''}{' | '.join(filter(None, lines))}"
