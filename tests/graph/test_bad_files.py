"""A file that is not a model is named for what it is."""

import gzip
import io
import os

import numpy as np
import pytest
import safetensors.numpy
from onnx import ModelProto, helper

import inspector
from inspector.base.errors import ModelFileError
from inspector.base.sample import SAMPLE_MODEL
from inspector.graph.reader import limits, wire
from tests.graph.fuzz import fuzz
from tests.support.building import make_model
from tests.support.cli import run_cli


def npz():
    file = io.BytesIO()
    np.savez(file, x=np.ones(2))
    return file.getvalue()


def without_opset():
    proto = ModelProto.FromString(SAMPLE_MODEL.read_bytes())
    proto.ClearField("opset_import")
    return proto.SerializeToString()


FILES = {
    "is empty": b"",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
    "HTML": b"\n<!DOCTYPE html><html><body>404</body></html>",
    "GGUF": b"GGUF\x03\x00\x00\x00" + bytes(40),
    ".ort model": b"\x14\x00\x00\x00ORTM" + bytes(40),
    "safetensors": safetensors.numpy.save({"w": np.ones(4)}),
    ".npz": npz(),
    "gzip": gzip.compress(b"model", mtime=0),
    "is truncated or not ONNX": SAMPLE_MODEL.read_bytes()[:20_000],
    "has no graph": ModelProto(ir_version=9).SerializeToString(),
    "has no opset": without_opset(),
}


@pytest.mark.parametrize("cause", FILES)
def test_the_message_names_the_file_and_what_it_is(tmp_path, cause):
    path = tmp_path / "model.onnx"
    path.write_bytes(FILES[cause])
    message = run_cli("summary", path).refusal()
    assert str(path) in message
    assert cause in message.replace(str(path), "")


@pytest.mark.parametrize("zipped", [True, False])
def test_a_pytorch_checkpoint_is_named(tmp_path, zipped):
    import torch

    torch.save({"w": torch.ones(2)}, tmp_path / "m.pt", _use_new_zipfile_serialization=zipped)
    assert "PyTorch" in run_cli("summary", tmp_path / "m.pt").refusal()


def test_what_is_not_a_file_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "no such file" in run_cli("summary", tmp_path / "gone.onnx").refusal()
    assert "is a folder" in run_cli("summary", tmp_path).refusal()
    assert "is a pipe" in run_cli("summary", tmp_path / "pipe").refusal()


def nested(depth):
    """Built as bytes, since protobuf will not copy what is nested too deeply."""

    def field(number, payload):
        return wire.header(number, len(payload)) + payload

    graph = b""
    for _ in range(depth):
        attribute = field(1, b"body") + field(6, graph) + b"\xa0\x01\x05"
        graph = field(1, field(4, b"Loop") + field(5, attribute))
    return make_model([], {}, {}).SerializeToString() + field(7, graph)


def test_nesting_up_to_the_limit_opens():
    model = inspector.load(nested(limits.MAX_NESTING))
    assert len(list(model.graph.walk())) == limits.MAX_NESTING
    assert inspector.summarize(model).inner_nodes == limits.MAX_NESTING - 1


@pytest.mark.parametrize("depth", [40, 5000])
def test_deeper_nesting_is_refused(depth):
    with pytest.raises(ModelFileError, match="more than 30 deep"):
        inspector.load(nested(depth))


def test_deep_text_is_refused_before_it_is_parsed(tmp_path):
    (tmp_path / "m.onnxtxt").write_text("g () => () { y = If <b = " * 100_000)
    assert "deep" in run_cli("summary", tmp_path / "m.onnxtxt").refusal()


def test_too_many_nodes_are_refused(monkeypatch):
    monkeypatch.setattr(wire, "MAX_NODES", 500)
    proto = make_model([helper.make_node("Relu", ["x"], ["y"])] * 501, {}, {})
    with pytest.raises(ModelFileError, match="nodes, which is past the limit"):
        inspector.load(proto)


def test_mutated_files_open_or_are_refused(tmp_path):
    outcomes = fuzz(tmp_path, range(1500))
    assert outcomes["opened"] > 100
    assert outcomes["refused"] > 100
