"""Run the command line as a user does, and keep what it printed."""

import io
import json
import re
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

COMMAND = (sys.executable, "-m", "inspector")


@dataclass(frozen=True)
class Outcome:
    code: int
    out: str
    err: str

    def __post_init__(self) -> None:
        # Whether these come depends on the machine's load.
        object.__setattr__(self, "err", re.sub(r"(?m)^progress: .*\n", "", self.err))

    def json(self):
        """Standard output as strict JSON."""
        return json.loads(self.out, parse_constant=_refuse_constant)

    def refusal(self) -> str:
        """The one line that a command prints when it cannot do its job."""
        assert self.code == 2, self
        assert len(self.err.splitlines()) == 1, self.err
        return self.err.strip()


def run_cli(*args: object) -> Outcome:
    """Call `main` in this process, which is quick. An unexpected exception fails the test."""
    from inspector.cli.main import main

    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with redirect_stdout(out), redirect_stderr(err):
        try:
            code = main([str(arg) for arg in args])
        except SystemExit as exit_request:
            code = exit_request.code or 0
    return Outcome(code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


def run_cli_process(*args: object, timeout: float = 300, **options) -> Outcome:
    """The same in a new process. `options`, such as `cwd` and `env`, go to subprocess.run."""
    done = subprocess.run(
        [*COMMAND, *map(str, args)],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=timeout,
        **options,
    )
    return Outcome(done.returncode, done.stdout, done.stderr)


def _refuse_constant(name: str):
    raise AssertionError(f"{name} is not strict JSON")
