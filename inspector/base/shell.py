"""Commands for the user to paste into a shell."""

import re
import shlex
import sys
from collections.abc import Iterable

_BARE_ON_WINDOWS = re.compile(r"[\w:./\\=-]+")


def shell_line(words: Iterable[str]) -> str:
    """On Windows, double quotes are the only kind that both cmd and PowerShell take."""
    if sys.platform == "win32":
        return " ".join(word if _BARE_ON_WINDOWS.fullmatch(word) else f'"{word}"' for word in words)
    return shlex.join(words)
