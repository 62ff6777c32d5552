"""What the manual shows and the code offers, a line for each. Run it to rewrite surface.txt."""

import argparse
import dataclasses
import importlib
import inspect
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import inspector
from inspector.base.sample import SAMPLE_INPUTS, SAMPLE_INT8, SAMPLE_MODEL
from inspector.cli.main import build_parser
from tests.support.building import saved
from tests.support.cli import run_cli

RECORD = Path(__file__).with_name("surface.txt")
PACKAGES = ("inspector", *(f"inspector.{name}" for name in ("helpers", "graph", "edit", "runtime")))
# The keys of these objects are the model's own names.
_KEYED_BY_MODEL = {"ops", "opsets", "metadata", "bytes_by_dtype", "attributes", "dims", "assumed"}
_KEYED_BY_MODEL |= {"by_op", "by_scope", "by_node", "bodies"}
_BROKEN = "main (float[2] x) => (float[2] y) { y = Add(x, missing) }"
_ECHO_DRIVER = """#!{python}
import pathlib, shutil, sys
shutil.copy(sys.argv[3] + "0", sys.argv[4] + "0")
pathlib.Path(sys.argv[4] + "0.shape").write_text("2")
"""


def surface(folder: Path) -> list[str]:
    shown = words_of_the_manual()
    offered = {*_python(folder), *_flags(), *_json_keys(folder)}
    return sorted(line for line in offered if shown.issuperset(_names_in(line)))


def words_of_the_manual() -> set[str]:
    """The names and flags that it sets as code."""
    root = RECORD.parents[2]
    pages = {root / "README.md", *(root / "docs").glob("*.md")} - {root / "docs/architecture.md"}
    text = " ".join(page.read_text("utf-8") for page in pages)
    code = " ".join(re.findall(r"```.*?```|`[^`\n]+`", text, re.DOTALL))
    return {*re.findall(r"\w+", code), *re.findall(r"-[\w-]+", code)}


def _names_in(line: str) -> list[str]:
    kind, _, rest = line.partition(" ")
    if kind == "command":
        return re.findall(r" (-[\w-]+)", rest)
    if kind == "json":
        return re.findall(r"\w+", rest)
    return [rest.partition("(")[0].rpartition(".")[2]]


def _python(folder: Path) -> Iterator[str]:
    classes = set(map(type, _results(folder)))
    for package in map(importlib.import_module, PACKAGES):
        for name in package.__all__:
            exported = getattr(package, name)
            yield from _parameters(f"python {package.__name__}.{name}", exported)
            if inspect.isclass(exported):
                classes.add(exported)
    for cls in classes:
        for name in _members(cls):
            yield from _parameters(f"member {cls.__name__}.{name}", getattr(cls, name, None))


def _results(folder: Path) -> list[object]:
    comparison = inspector.compare(SAMPLE_MODEL, SAMPLE_INT8, SAMPLE_INPUTS, blame=True)
    summary, cost = inspector.summarize(SAMPLE_MODEL), inspector.cost(SAMPLE_MODEL)
    check = inspector.check(saved(_BROKEN, folder / "broken.onnx"))
    view = inspector.view(SAMPLE_MODEL)
    view.close()
    return [
        *(summary, summary.inputs[0], cost, cost.by_op["Conv"], check, check.problems[0], view),
        *(comparison.pairs[0], comparison.outputs[0], comparison.culprits[0]),
        *(comparison.coverage, comparison.changes[0]),
        comparison.repair(1, folder / "repaired.onnx"),
        comparison.write_reproducer(folder / "bug"),
        inspector.find(SAMPLE_MODEL, "Conv"),
        inspector.draw(SAMPLE_MODEL),
    ]


def _members(cls: type) -> set[str]:
    ours = [base for base in cls.__mro__ if base.__module__.startswith("inspector")]
    names = {name for base in ours for name in (*vars(base), *inspect.get_annotations(base))}
    for base in ours:
        if "__init__" in vars(base) and not dataclasses.is_dataclass(base):
            names.update(re.findall(r"self\.(\w+)(?::[^=]+)? = ", inspect.getsource(base.__init__)))
    return {name for name in names if not name.startswith("_")}


def _parameters(place: str, member: object) -> Iterator[str]:
    """Annotations are left out: they may be widened."""
    yield place
    is_built_by_users = inspect.isclass(member) and not dataclasses.is_dataclass(member)
    function = member.__init__ if is_built_by_users and member is not inspector.Model else member
    if not inspect.isfunction(function):
        return
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, parameter in enumerate(parameters):
        plain = str(parameter.replace(annotation=parameter.empty))
        if parameter.kind is parameter.VAR_KEYWORD:
            # Its position promises nothing, and a new keyword moves it, so its first line stays.
            pattern = rf"^{re.escape(place)}\(\d+: {re.escape(plain)}\)$"
            recorded = re.search(pattern, RECORD.read_text("utf-8"), re.MULTILINE)
            yield recorded[0] if recorded else f"{place}({position}: {plain})"
        elif parameter.name != "progress":
            slot = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else position
            yield f"{place}({slot}: {plain})"


def _flags() -> Iterator[str]:
    (commands,) = (a for a in build_parser()._actions if isinstance(a, argparse._SubParsersAction))
    for name, parser in commands.choices.items():
        yield f"command {name}"
        positional = [action for action in parser._actions if not action.option_strings]
        for position, action in enumerate(positional):
            yield f"command {name} {position}: {action.dest}"
        for action in parser._actions:
            yield from (f"command {name} {flag}" for flag in action.option_strings)


def _json_keys(folder: Path) -> Iterator[str]:
    model, written = SAMPLE_MODEL, ("-o", folder / "written.onnx")
    echo = saved("main (float[2] x) => (float[2] y) { y = Identity(x) }", folder / "echo.onnx")
    driver = folder / "driver"
    driver.write_text(_ECHO_DRIVER.format(python=sys.executable))
    driver.chmod(0o755)
    for command, *arguments in (
        ("summary", model),
        ("list", model),
        ("find", model, "Gemm"),
        ("show", model, "logits", "--run"),
        ("show", model, "@0"),
        ("cost", model),
        ("check", saved(_BROKEN, folder / "broken.onnx")),
        ("draw", model, "-o", folder / "drawing.dot"),
        ("run", model),
        ("diff", model, SAMPLE_INT8, "--repair", 1, *written, "--reproducer", folder / "again"),
        ("extract", model, "--around", "@0", *written),
        ("edit", model, "--rename", "logits=scores", *written),
        ("unroll", model, *written),
        ("validate", "--driver", driver, "--onnx", echo, "--circle", saved(_BROKEN, folder / "m")),
    ):
        yield from _keys(f"json {command} ", run_cli(command, *arguments, "--json").json())


def _keys(prefix: str, value: object) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _keys(prefix, item)
    elif isinstance(value, dict):
        by_model = prefix.rstrip(".").rpartition(" ")[2].rpartition(".")[2] in _KEYED_BY_MODEL
        for key, item in value.items():
            path = prefix + ("*" if by_model else key)
            yield path
            yield from _keys(f"{path}.", item)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        RECORD.write_text("".join(f"{line}\n" for line in surface(Path(scratch))), "utf-8")
