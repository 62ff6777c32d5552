"""A shell, Python and a view are each told their own words."""

import ast
import operator
import re
import shlex
import sys
from pathlib import Path

import pytest

import inspector
from inspector.base.errors import InputError
from inspector.base.sample import SAMPLE_MODEL
from inspector.base.terms import caller, command, option, shell_line
from tests.support.cli import run_cli

PACKAGE = Path(inspector.__file__).parent


@pytest.mark.parametrize(
    ("keyword", "value", "flag", "python"),
    [
        ("max_error", None, "--max-error", "max_error="),
        ("max_error", 0.1, "--max-error 0.1", "max_error=0.1"),
        ("optimize", "none", "--optimize none", "optimize='none'"),
        ("static", True, "--static", "static=True"),
        ("dims", {"a": 1, "b": 2}, "--dim a=1 --dim b=2", "dims={'a': 1, 'b': 2}"),
        ("dims", {"past + 1": 9}, "--dim 'past + 1=9'", "dims={'past + 1': 9}"),
        ("judge", "logits*", "--judge 'logits*'", "judge='logits*'"),
    ],
)
def test_an_option_is_a_flag_or_a_keyword(keyword, value, flag, python):
    with caller(shell=True):
        assert option(keyword, value) == flag
    assert option(keyword, value) == python


def test_a_command_is_a_command_line_or_a_function():
    with caller(shell=True):
        assert command("summary") == "`onnx-inspector summary`"
    assert command("summary") == "`inspector.summarize()`"


@pytest.mark.parametrize(("shell", "seed"), [(True, "--seed"), (False, "seed=")])
def test_a_view_is_told_its_key_where_it_has_one(shell, seed):
    with caller(shell=shell, keys={"dims": "D", "check": "C"}):
        assert (option("dims"), command("check")) == ("the key D", "the key C")
        assert option("seed") == seed


def test_one_mistake_is_told_in_each_callers_words():
    ran = run_cli("diff", SAMPLE_MODEL, SAMPLE_MODEL, "--blame", "--trials", "0")
    assert "--trials 0: would try nothing" in ran.err
    with pytest.raises(InputError, match=r"^trials=0: would try nothing"):
        inspector.compare(SAMPLE_MODEL, SAMPLE_MODEL, blame=True, trials=0)


def trees():
    for path in PACKAGE.rglob("*.py"):
        if not path.is_relative_to(PACKAGE / "cli"):
            yield path.relative_to(PACKAGE).as_posix(), ast.parse(path.read_text("utf-8"))


def first_arguments(tree, function):
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == function:
            yield from (given for given in node.args[:1] if isinstance(given, ast.Constant))


def test_no_message_below_the_command_line_spells_a_flag():
    # The table itself, a program of its own, and CSS variables.
    allowed = {"base/terms.py", "runtime/outside/circle.py", "render/drawing/svg.py"}
    # A reproducer's command line, and the prompt that takes the flags of `repair` as they are.
    allowed |= {
        "runtime/foreign/setups.py",
        "session/commands/speed.py",
        "session/commands/table.py",
    }
    spelt = []
    for name, tree in trees():
        passed = {*first_arguments(tree, "command")}
        for node in ast.walk(tree):
            if isinstance(node, ast.Expr):
                passed.add(node.value)
            elif isinstance(node, ast.IfExp) and ast.unparse(node.test) == "in_shell()":
                passed.add(node.body)
            elif isinstance(node, ast.Call) and ast.unparse(node.func) == "shell_line":
                passed.update(ast.walk(node))
            elif isinstance(node, ast.Constant) and node not in passed and name not in allowed:
                # In a field of a template, it is spelt as the caller would.
                text = re.sub(r"\{(\w+:)?--\w+\}", "", str(node.value))
                spelt += [(name, flag) for flag in re.findall(r"(?<![\w-])--[a-z]+", text)]
    assert not spelt


def test_each_function_that_a_message_names_exists():
    for words in {given.value for _, tree in trees() for given in first_arguments(tree, "command")}:
        name = re.fullmatch(r"`inspector\.([\w.]+)\(\)`", command(words))
        assert name, words
        assert callable(operator.attrgetter(name[1])(inspector)), words


def test_a_line_is_quoted_for_the_desktop_that_it_is_on(monkeypatch):
    words = ["diff", r"C:\out\a.onnx", r"C:\Ann's files\b.onnx", "R&D.npz"]
    assert shlex.split(shell_line(words)) == words
    monkeypatch.setattr(sys, "platform", "win32")
    assert shell_line(words) == f'diff {words[1]} "{words[2]}" "R&D.npz"'
