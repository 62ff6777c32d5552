import base64
import io
import re

import numpy as np
import soundfile

import inspector
from inspector.panels.diff.samples import sample_panel
from inspector.panels.parts import spans
from inspector.render.html.panels import panel_html
from inspector.runtime.inputs import InputOptions
from inspector.runtime.inputs.data.dataset import Dataset
from tests.support.building import parse_model
from tests.support.exports import export, prompts, with_sigmoid
from tests.support.sessions import Driven


def test_two_folders_are_browsed_a_file_at_a_time(tmp_path):
    reference, candidate = export(tmp_path / "float"), export(tmp_path / "other")
    with_sigmoid(candidate / "decoder_model_merged.onnx", "/decoder/block/bent1")
    with_sigmoid(candidate / "encoder_model.onnx", "/encoder/block/last_hidden_state")
    inputs = InputOptions(Dataset(text=prompts(2)))
    session = Driven(reference, candidate, inputs=inputs, draws=True).settled()
    try:
        session.do("file", "decoder_model_merged.onnx")
        assert session.selected == "/decoder/block/bent1"
        assert "folders: differ" in "".join(span.text for span in spans(session.screen.heading))
        titles = {box.title.split()[-1] for box in session.screen.drawing._figure.boxes}
        assert {"Tanh", "Sigmoid"} <= titles
        assert "Sigmoid" in session.panel
        assert "[1,1,32]" in session.do("values").panel
        assert session.keys("Z").selected == "/encoder/block/last_hidden_state"
        session.do("sample", 1)
        assert session.selected == "/encoder/block/last_hidden_state"
        session.do("goal", f"--max-wer 0 {tmp_path / 'mended'}")
        assert (tmp_path / "mended/generation_config.json").exists()
    finally:
        session.close()


def test_the_card_of_a_clip_plays_it(tmp_path):
    wave = np.sin(np.arange(800, dtype=np.float32) / 9) / 2
    soundfile.write(tmp_path / "tone.flac", wave, 16_000)
    model = parse_model("g (float[n] x) => (float[n] y) { y = Neg(x) }")
    found = inspector.compare(
        model,
        model,
        tmp_path / "tone.flac",
        preprocess=lambda f: soundfile.read(f, dtype="float32")[0],
    )
    [source] = re.findall(
        '<audio controls[^>]*base64,([^"]*)', panel_html(sample_panel(found, 0, found))
    )
    np.testing.assert_allclose(
        soundfile.read(io.BytesIO(base64.b64decode(source)))[0], wave, atol=1e-4
    )
