"""What the caller calls an option or a command: a flag in a shell, a keyword in Python, or a key.

A message never spells one out. It asks here, when it is made.
"""

import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

# The keywords whose flags are not simply their own names with dashes.
_FLAGS = {
    "provider_options": "provider_option",
    "candidate_provider_options": "candidate_provider_option",
    "dims": "dim",
    "mapping": "map",
    "sources": "from",
    "targets": "to",
    "count": "repair",
}
_FUNCTIONS = {
    "summary": "summarize",
    "diff": "compare",
    "diff --reproducer DIR": "Comparison.write_reproducer",
    "edit --add-output": "edit.add_output",
    "edit --remove-dead-nodes": "edit.remove_dead_nodes",
    "edit --rename-node": "edit.rename_node",
    "edit --sort": "edit.sort_nodes",
    "extract": "edit.extract",
    "show --values": "view",
}

_in_shell = ContextVar("in_shell", default=False)
_keys: ContextVar[Mapping[str, str] | None] = ContextVar("keys", default=None)
_BARE_ON_WINDOWS = re.compile(r"[\w:./\\=-]+")


def option(keyword: str, value: object = None) -> str:
    """`--max-error 0.1`, `max_error=0.1` or, with no value, the key that sets it in a view."""
    if value is None and (key := _key(keyword)):
        return key
    if not _in_shell.get():
        return f"{keyword}={'' if value is None else repr(value)}"
    flag = f"--{_FLAGS.get(keyword, keyword).replace('_', '-')}"
    if isinstance(value, Mapping):
        return " ".join(shell_line([flag, f"{name}={item}"]) for name, item in value.items())
    return flag if value is None or value is True else shell_line([flag, str(value)])


def command(words: str) -> str:
    """`onnx-inspector check`, `inspector.check()`, or the key that runs it in a view."""
    if _in_shell.get():
        return _key(words) or f"`onnx-inspector {words}`"
    return _key(words) or f"`inspector.{_FUNCTIONS.get(words, words)}()`"


def in_shell() -> bool:
    return _in_shell.get()


@contextmanager
def caller(*, shell: bool, keys: Mapping[str, str] | None = None) -> Iterator[None]:
    """The block's messages are for this caller. `keys` are by keyword, and by command."""
    was_shell, were_keys = _in_shell.set(shell), _keys.set(keys)
    try:
        yield
    finally:
        _in_shell.reset(was_shell)
        _keys.reset(were_keys)


def _key(name: str) -> str | None:
    key = (_keys.get() or {}).get(name)
    return key and f"the key {key}"


def shell_line(words: Iterable[str]) -> str:
    """On Windows, double quotes are the only kind that both cmd and PowerShell take."""
    if sys.platform == "win32":
        return " ".join(word if _BARE_ON_WINDOWS.fullmatch(word) else f'"{word}"' for word in words)
    return shlex.join(words)
