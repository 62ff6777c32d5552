"""A name means one thing, and a conditional looks like one."""

import ast
from collections import defaultdict
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[2] / "inspector"


@pytest.fixture(scope="module")
def nodes():
    return [
        (f"{file.relative_to(PACKAGE)}:{node.lineno}", node)
        for file in sorted(PACKAGE.rglob("*.py"))
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.ClassDef | ast.BinOp)
    ]


def test_no_two_classes_share_a_name(nodes):
    places = defaultdict(list)
    for place, node in nodes:
        if isinstance(node, ast.ClassDef):
            places[node.name.lstrip("_")].append(place)
    assert {name: found for name, found in places.items() if len(found) > 1} == {}


def test_no_text_or_list_is_multiplied_by_a_condition(nodes):
    assert [place for place, node in nodes if _is_times_a_condition(node)] == []


def _is_times_a_condition(node):
    if not (isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult)):
        return False
    is_text = isinstance(node.left, ast.Constant) and isinstance(node.left.value, str)
    if not (is_text or isinstance(node.left, ast.JoinedStr | ast.List | ast.Tuple)):
        return False
    starts = "not ", "bool(", "any(", "all(", "isinstance(", "is_", "has_"
    is_test = isinstance(node.right, ast.Compare | ast.BoolOp)
    return is_test or ast.unparse(node.right).startswith(starts)
