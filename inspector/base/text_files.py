"""The one place where the bytes of a user's file become text."""

from pathlib import Path

from inspector.base.errors import InputError


def read_text(path: Path) -> str:
    """The text of a UTF-8 file, with every kind of line end as \\n."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}: line {line} is not UTF-8. Save the file as UTF-8.") from error
    if "\0" in text:
        raise InputError(f"{path}: holds zero bytes, so it is no text. Save the file as UTF-8.")
    return text


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank, each with its number and without the space around it."""
    numbered = enumerate(read_text(path).split("\n"), 1)
    return [(number, text) for number, line in numbered if (text := line.strip())]
