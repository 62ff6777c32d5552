"""How the modules of `diff` depend on each other."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest

import inspector


def test_no_module_of_diff_is_in_an_import_circle():
    """Imports inside functions count. Those that only annotations need do not."""
    graph = grimp.build_graph("inspector", exclude_type_checking_imports=True, cache_dir=None)
    modules = graph.find_descendants("inspector.diff")
    imports = {name: graph.find_modules_directly_imported_by(name) & modules for name in modules}
    # A circle raises CycleError, which lists it.
    order = list(TopologicalSorter(imports).static_order())
    assert order.index("inspector.diff.results") < order.index("inspector.diff.investigation")


SOURCE = Path(inspector.__file__).parent
SIDES = SOURCE / "diff" / "sides"


KINDS = {
    node.name
    for file in SIDES.glob("*.py")
    for node in ast.walk(ast.parse(file.read_text()))
    if isinstance(node, ast.ClassDef) and node.name.endswith(("Side", "Reference"))
}


def kind_tests(source):
    """The lines that ask for the class of a side, or look for an attribute of one by name."""
    for node in ast.walk(ast.parse(source)):
        called = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
        asked = []
        if called in ("isinstance", "issubclass"):
            asked = node.args[1:]
        elif isinstance(node, ast.Compare):
            asked = [side for side in (node.left, *node.comparators) if isinstance(side, ast.Name)]
        elif isinstance(node, ast.MatchClass):
            asked = [node.cls]
        names = {name.id for each in asked for name in ast.walk(each) if isinstance(name, ast.Name)}
        is_peek = called in ("getattr", "hasattr") and ast.unparse(node.args[0]).endswith("side")
        if names & KINDS or is_peek:
            yield node.lineno


@pytest.mark.parametrize(
    "source",
    [
        "isinstance(candidate, ModelSide | None)",
        "type(candidate) is ModelSide",
        "hasattr(side, 'flow')",
        "match candidate:\n    case SavedSide(): pass",
    ],
)
def test_a_question_about_a_kind_is_noticed(source):
    assert list(kind_tests(source))


def test_nothing_outside_sides_asks_what_a_side_is():
    files = [file for file in SOURCE.rglob("*.py") if SIDES not in file.parents]
    texts = {file: file.read_text(encoding="utf-8") for file in files}
    asking = [(f, text) for f, text in texts.items() if "Side" in text or "attr(" in text]
    assert [f"{file}:{line}" for file, text in asking for line in kind_tests(text)] == []


def test_no_stage_knows_a_kind_of_candidate():
    """Those who make sides may. A graph is a `ModelSide`, whatever it came from."""
    stages = [f for f in SOURCE.glob("diff/*/*.py") if f.parent.name not in ("sides", "repair")]
    files = [*stages, *SOURCE.glob("panels/**/*.py"), SOURCE / "diff" / "investigation.py"]
    named = {
        name
        for file in files
        for name in re.findall(r"diff\.sides\.(\w+)", file.read_text("utf-8"))
    }
    assert named == {"side", "onnx_model"}
