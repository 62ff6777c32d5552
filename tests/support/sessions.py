"""Drive a session as a front end does, and read its screen as text."""

from inspector.diff.options import CompareOptions
from inspector.panels.parts import Bar, spans
from inspector.render.text.panels import plain_text
from inspector.runtime.inputs import InputOptions
from inspector.session.session import Session
from tests.support.building import parse_model

_PATIENCE = 300

# An If whose branch calls a function, with one shape-only node and a fork.
BRANCHING = """
<ir_version: 10, opset_import: ["": 21, "local": 1]>
main (float[n, 4] x, bool flag) => (float[n, 4] y) <float[4] w = {1, -2, 3, 4}> {
    [scale] a = Mul(x, w)
    [size] s = Shape(x)
    [left] b = Relu(a)
    [right] c = Tanh(a)
    [join] d = Add(b, c)
    [reshape] e = Reshape(d, s)
    [choose] y = If(flag) <
        then_branch = yes () => (float[n, 4] t) { [call] t = local.Twice(e) },
        else_branch = no () => (float[n, 4] f) { [negate] f = Neg(e) }
    >
}
<domain: "local", opset_import: ["": 21]>
Twice (v) => (doubled) { [double] doubled = Add(v, v) }
"""


def branching_model():
    return parse_model(BRANCHING)


def text_of(words) -> str:
    return "".join(span.text for span in spans(words))


class Driven(Session):
    """Each step waits for the work that it starts."""

    def do(self, command: str, argument: object = None) -> "Driven":
        self.send(command, None if argument is None else str(argument))
        return self.settled()

    def __init__(self, *models, inputs=None, **settings) -> None:
        super().__init__(*models, options=CompareOptions(inputs or InputOptions()), **settings)

    def press(self, key: str) -> None:
        self.send(self.screen.command_for(key).name)

    def keys(self, *keys: str) -> "Driven":
        for key in keys:
            self.press(key)
            self.settled()
        return self

    def settled(self) -> "Driven":
        assert self.wait(_PATIENCE)
        return self

    @property
    def selected(self) -> str:
        return self.screen.selected

    @property
    def status(self) -> str:
        return text_of(self.screen.status)

    @property
    def heading(self) -> str:
        return text_of(self.screen.heading)

    @property
    def panel(self) -> str:
        return plain_text(self.screen.panel, 200)

    @property
    def rows(self) -> list[str]:
        rows = self.screen.rows
        cells = ([c for c in row if not isinstance(c, Bar)] for row in rows.window(0, len(rows)))
        return [" ".join(" ".join(map(text_of, row)).split()) for row in cells]
