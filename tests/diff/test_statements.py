"""Every statement that a cause can make has words, which use no figure that it lacks."""

import ast
from pathlib import Path
from string import Formatter

from inspector.diff import causes
from inspector.diff.wording.statements import SENTENCES


def test_each_statement_has_the_figures_of_its_sentence():
    trees = (ast.parse(path.read_text()) for path in Path(causes.__file__).parent.glob("*.py"))
    calls = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call)]
    made = [call for call in calls if getattr(call.func, "id", "") == "Statement"]
    assert len(made) > 50
    for call in made:
        given = {keyword.arg for keyword in call.keywords}
        kinds = [node.value for node in ast.walk(call.args[0]) if isinstance(node, ast.Constant)]
        for kind in kinds:
            used = {
                name.split(".")[0] for _, name, *_ in Formatter().parse(SENTENCES[kind]) if name
            }
            # None stands for figures that are passed on.
            assert None in given or used <= given | {"of_export"}, kind
