"""A module as the reference of a view."""

from contextlib import closing

import torch
from torch import nn

from inspector.runtime.inputs import InputOptions
from tests.support.modules import line_of, traced
from tests.support.sessions import Driven


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.act = nn.Linear(4, 4), nn.Tanh()

    def forward(self, features):
        hidden = self.fc(features.sort(0)[0])
        return self.act(hidden)


def test_the_recording_is_browsed_with_its_lines_and_values():
    net, x = Net(), torch.full((2, 4), 1.25)
    export = traced(net, (x,))
    net.act = nn.Sigmoid()
    session = Driven(net, export, inputs=InputOptions({"features": x})).settled()
    place = f"test_pytorch.py:{line_of(Net.forward, 'self.act')}"
    assert place in session.do("culprit", 0).panel
    assert "return self.act(hidden)" in session.panel
    assert place in session.do("select", "act/sigmoid").panel
    # No operator stands for this call, so only the recording has its value.
    assert "1.25" in session.do("select", "sort:0").do("values").panel
    offered = {command.name for command in session.screen.commands}
    assert "blame" in offered and not offered & {"changes", "goal", "repair", "reproducer"}
    session.close()


def test_a_view_that_is_opened_again_keeps_the_modules_arguments():
    net, arguments = Net(), {"features": torch.full((2, 4), 1.25)}
    export = traced(net, tuple(arguments.values()))
    with closing(Driven(net, export, inputs=InputOptions(arguments))) as session:
        assert session.choices["options"].inputs.source is arguments
