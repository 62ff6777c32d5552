"""A function of the user's, named as FILE.py:FUNCTION."""

import re
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from inspector.base.errors import InputError
from inspector.base.files import expanded
from inspector.base.text import did_you_mean, visible

_NAMED = re.compile(r"(.+\.py):(\w+)", re.IGNORECASE)


def names_function(text: object) -> bool:
    return isinstance(text, str) and _NAMED.fullmatch(text) is not None


def load_function(text: str) -> Callable[..., Any]:
    """Runs the file as an import would. It can import the files beside it."""
    file, _, name = text.rpartition(":")
    path = expanded(file)
    if not path.is_file():
        raise InputError(f"{file}: no such file. Check the path.")
    if (folder := str(path.absolute().parent)) not in sys.path:
        sys.path.append(folder)
    with users_code(file), redirect_stdout(sys.stderr):
        found = runpy.run_path(str(path), run_name=path.stem)
    functions: dict[str, Callable[..., Any]] = {k: v for k, v in found.items() if callable(v)}
    if name not in functions:
        advice = did_you_mean(name, functions, "Check the name.")
        raise InputError(f"{file}: has no function {name!r}. {advice}")
    return functions[name]


@contextmanager
def users_code(what: str) -> Iterator[None]:
    """Turns whatever the block raises into one line, with the place in the user's file."""
    try:
        yield
    except (Exception, SystemExit) as error:
        package = str(Path(__file__).parents[1])
        foreign = (package, "<", sys.base_prefix + "/lib", sys.prefix + "/lib")
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if not frame.filename.startswith(foreign)]
        place = f" at line {own[-1].lineno} of {Path(own[-1].filename).name}" if own else ""
        reason = visible(" ".join(str(error).split()))[:300].rstrip(".")
        raise InputError(f"{what}: raised {type(error).__name__}{place}: {reason}.") from error
