"""Every statement that is made has words, which use no figure that it lacks."""

import ast
import re
from pathlib import Path

import pytest

from inspector import diff
from inspector.base.terms import caller
from inspector.diff.wording import reasons
from inspector.diff.wording.statements import SENTENCES, filled


def test_each_statement_has_the_figures_of_its_sentence():
    count = 0
    for path in Path(diff.__file__).parent.rglob("*.py"):
        sentences = reasons._SENTENCES if path.name == "verdict.py" else SENTENCES
        calls = (n for n in ast.walk(ast.parse(path.read_text())) if isinstance(n, ast.Call))
        for call in (call for call in calls if getattr(call.func, "id", "") == "Statement"):
            given = {keyword.arg for keyword in call.keywords}
            kinds = [n.value for n in ast.walk(call.args[0]) if isinstance(n, ast.Constant)]
            for kind in (kind for kind in kinds if isinstance(sentences[kind], str)):
                used = set(re.findall(r"\{(\w+)", sentences[kind]))
                # None stands for figures that are passed on.
                assert None in given or used <= given | {"of_export"}, kind
                count += 1
    assert count > 120


@pytest.mark.parametrize(
    ("template", "figure", "text"),
    [
        ("{x:is/are}", ["a"], "is"),
        ("{x:is/are}", 2, "are"),
        ("{x:with {x:few}|none}", ["a|b/c", "{x}"], "with a|b/c, {x}"),
        ("{x:with {x:few}|none}", [], "none"),
        ("{--mapping} or {x:--allow}", "a b", "--map or --allow 'a b'"),
    ],
)
def test_the_forms_of_a_template(template, figure, text):
    with caller(shell=True):
        assert filled(template, {"x": figure}) == text
