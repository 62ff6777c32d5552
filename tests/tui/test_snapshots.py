"""The main screens as text. UPDATE_SNAPSHOTS=1 writes them anew.

The model has whole-number weights and inputs, so that every processor computes the same figures.
"""

import os
from pathlib import Path

import numpy as np
import pytest
from onnx.helper import make_node

from inspector.diff.options import CompareOptions
from inspector.runtime.inputs import InputOptions
from inspector.session.session import Session
from tests.support.building import make_model, saved
from tests.support.terminals import pilot

SNAPSHOTS = Path(__file__).with_name("snapshots")
INPUTS = InputOptions({"x": np.arange(12, dtype=np.float32).reshape(3, 4) % 5})
SCREENS = {
    "modules": ((80, 24), False, ["j", "l", "j"]),
    "search": ((80, 24), False, ["/", *"matmul", "down"]),
    "node": ((200, 60), False, ["/", *"layer.1/Add", "enter", "enter"]),
    "values": ((120, 40), False, ["2", "v"]),
    "graph": ((80, 24), False, ["V", "j", "j", "j", "j"]),
    "help": ((80, 24), False, ["?"]),
    "culprit": ((80, 24), True, []),
    "pairs": ((120, 40), True, ["5"]),
}


def residual_model(path, faulty_layer=None):
    nodes, weights, flowing = [], {}, "x"
    for layer in range(3):
        scope, weight = f"/layer.{layer}", f"layer.{layer}.weight"
        weights[weight] = (np.arange(16, dtype=np.float32).reshape(4, 4) + layer) % 3 - 1
        weights[weight] *= 2 if layer == faulty_layer else 1
        result = "y" if layer == 2 else f"sum{layer}"
        nodes += [
            make_node("MatMul", [flowing, weight], [f"product{layer}"], f"{scope}/MatMul"),
            make_node("Relu", [f"product{layer}"], [f"active{layer}"], f"{scope}/Relu"),
            make_node("Add", [flowing, f"active{layer}"], [result], f"{scope}/Add"),
        ]
        flowing = result
    return saved(make_model(nodes, {"x": ["batch", 4]}, {"y": ["batch", 4]}, weights), Path(path))


@pytest.mark.parametrize("name", SCREENS)
def test_screen(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NO_COLOR", raising=False)
    size, comparing, keys = SCREENS[name]
    other = residual_model("faulty.onnx", faulty_layer=1) if comparing else None

    async def steps(terminal):
        for key in keys:
            await terminal.keys(key)
        return terminal.text

    shown = pilot(Session(residual_model("model.onnx"), other, CompareOptions(INPUTS)), size, steps)
    snapshot = SNAPSHOTS / f"{name}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        snapshot.write_text(shown, encoding="utf-8")
    assert shown == snapshot.read_text(encoding="utf-8")
