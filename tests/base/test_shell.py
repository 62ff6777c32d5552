import shlex
import sys

from inspector.base.shell import shell_line

WORDS = ["diff", r"C:\out\a.onnx", r"C:\Ann's files\b.onnx", "R&D.npz"]


def test_a_line_is_quoted_for_the_desktop_that_it_is_on(monkeypatch):
    assert shlex.split(shell_line(WORDS)) == WORDS
    monkeypatch.setattr(sys, "platform", "win32")
    assert shell_line(WORDS) == f'diff {WORDS[1]} "{WORDS[2]}" "R&D.npz"'
