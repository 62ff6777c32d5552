import random
from collections import defaultdict

import pytest
from onnx.helper import make_node

from inspector.base.sample import SAMPLE_INT8, SAMPLE_MODEL
from inspector.render.text.panels import plain_text
from inspector.session.commands.command import ALWAYS
from inspector.session.commands.table import COMMANDS
from tests.support.building import make_model
from tests.support.sessions import branching_model

SLOW = {"export", "goal", "layers", "report", "repair", "reproducer", "profile", "blame", "check"}
ARGUMENTS = ("", "0", "-7", "x", "join", "n=3", "a=z", "op:Add", "/", "0, 1", "\x00", "~nobody/x")


def test_no_key_is_hidden_behind_a_command_that_always_applies():
    by_key = defaultdict(list)
    for command in COMMANDS.values():
        for key in command.keys:
            by_key[key].append(command)
    assert not [key for key, (*first, _) in by_key.items() if any(c.when is ALWAYS for c in first)]


def test_help_lists_every_command_that_a_user_can_give(opened):
    text = opened(SAMPLE_MODEL).keys("?").panel
    assert not [c.name for c in COMMANDS.values() if c.group and c.title not in text]


@pytest.mark.parametrize(
    "models",
    [
        [branching_model()],
        [SAMPLE_MODEL, SAMPLE_INT8],
        [make_model([], {"x": [1]}, {"x": [1]})],
        [make_model([make_node("Neg", ["x"], ["y"])] * 2, {"x": None}, {"y": None})],
    ],
    ids=["bodies", "comparison", "no nodes", "repeated names"],
)
def test_any_command_at_any_time_gives_a_screen(opened, models):
    """In tests a bug in a command or a panel raises. One in a job says so in its text."""
    session, chance = opened(*models), random.Random(0)
    session.resize(60, 19)
    names = [name for name in COMMANDS if name not in SLOW | {"stop-comparing"}]
    for _ in range(250):
        name = chance.choice([*names, "answer", "type", "down", "open", *["graph"] * 6])
        session.do(name, chance.choice(ARGUMENTS) if chance.random() < 0.4 else None)
        screen = session.screen
        text = session.status + session.panel + plain_text(screen.lanes(8))
        assert "a bug in" not in text, name
        assert screen.hints[-1].name == "help"
        assert len(screen.rows.window(screen.rows.cursor, screen.rows.cursor + 5)) <= 5
        assert session.heading
        if screen.graph is not None:
            screen.graph.diagram.lines(chosen=screen.graph.cursor)
