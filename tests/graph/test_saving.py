"""Saving loses nothing, and never leaves half a model."""

import os
import shutil
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import psutil
import pytest
from onnx import helper, numpy_helper

import inspector
from inspector.base.errors import WriteError
from inspector.base.progress import Cancelled, Progress
from inspector.graph.writer import files as saving
from tests.support.building import make_model, saved

WEIGHT = np.arange(3000, dtype=np.float32)
UNKNOWN_FIELD = b"\xc2\x3e\x02hi"

SAVE_AND_WAIT = """
import sys, inspector
from inspector.base.progress import Progress

def pause(step):
    print("half way", flush=True)
    sys.stdin.read()

model = inspector.load(sys.argv[1])
model.tensor("a").values[:] = 0
model.save(sys.argv[1], progress=Progress(pause))
"""


def two_weights():
    add = helper.make_node("Add", ["a", "b"], ["y"], "add", "sums")
    return make_model([add], {}, {"y": [3000]}, {"a": WEIGHT, "b": WEIGHT * 2})


def save_external(path):
    onnx.save(two_weights(), path, save_as_external_data=True, location="weights.bin")
    return path


def output(path):
    return onnxruntime.InferenceSession(path).run(None, {})[0]


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_unknown_fields_and_notes_survive_an_edit(tmp_path):
    proto = two_weights()
    graph = proto.graph
    for message in (proto, graph, graph.node[0], graph.initializer[0], graph.output[0]):
        message.MergeFromString(UNKNOWN_FIELD)
        message.metadata_props.add(key="note", value="kept")
    model = inspector.load(saved(proto, tmp_path / "m.onnx"))
    model.tensor("a").name = "renamed"
    model.save(tmp_path / "m.onnx")
    graph.initializer[0].name = graph.node[0].input[0] = "renamed"
    assert onnx.load(tmp_path / "m.onnx").SerializeToString() == proto.SerializeToString()


def test_past_the_size_of_a_proto_weights_go_beside_the_model(tmp_path, monkeypatch):
    monkeypatch.setattr(saving, "MAX_PROTO_BYTES", 20_000)
    path = tmp_path / "m.onnx"
    inspector.load(two_weights()).save(path)
    assert names(tmp_path) == ["m.onnx", "m.onnx.data"]
    assert np.array_equal(output(path), WEIGHT * 3)


def test_saving_again_shares_equal_data_and_keeps_the_older(tmp_path, caplog):
    model = inspector.load(save_external(tmp_path / "source.onnx"))
    (tmp_path / "out").mkdir()
    path, data = tmp_path / "out" / "m.onnx", tmp_path / "out" / "m.onnx.data"
    for _ in range(2):
        model.save(path)
        assert np.array_equal(output(path), WEIGHT * 3)
    assert (names(path.parent), caplog.messages) == (["m.onnx", "m.onnx.data"], [])

    other = data.read_bytes()[:-1] + b"\x01"
    data.write_bytes(other)
    for _ in range(2):
        model.save(path)
        assert np.array_equal(output(path), WEIGHT * 3)
    assert names(path.parent) == ["m.onnx", "m.onnx.1.data", "m.onnx.data"]
    assert data.read_bytes() == other
    [warning] = caplog.messages
    assert warning.startswith("m.onnx.data: no longer used by m.onnx.")


def test_a_model_that_lent_a_weight_is_not_overwritten(tmp_path):
    lender = inspector.load(saved(two_weights(), tmp_path / "lender.onnx"))
    model = inspector.load(saved(two_weights(), tmp_path / "m.onnx"))
    model.node("add").inputs[0] = lender.tensor("a")
    with pytest.raises(WriteError, match="input files"):
        model.save(tmp_path / "lender.onnx")


def test_saving_over_its_own_file_keeps_the_data_file(tmp_path):
    path = save_external(tmp_path / "m.onnx")
    model = inspector.load(path)
    model.tensor("y").name = "sum"
    model.save(path)
    assert names(tmp_path) == ["m.onnx", "weights.bin"]
    assert np.array_equal(output(path), WEIGHT * 3)


def test_a_file_that_is_open_is_replaced_as_on_windows(tmp_path, monkeypatch):
    def replace_unless_open(source, target, replace=os.replace):
        if str(target) in (file.path for file in psutil.Process().open_files()):
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", replace_unless_open)
    path = saved(two_weights(), tmp_path / "m.onnx")
    original, edited = inspector.load(path), inspector.load(path)
    edited.tensor("a").values = WEIGHT * 5
    edited.save(path)
    assert np.array_equal(output(path), WEIGHT * 7)
    assert np.array_equal(original.tensor("a").values, WEIGHT)
    assert original.changed_on_disk()

    with path.open("rb"), pytest.raises(WriteError, match="Access is denied"):
        original.save(path)
    assert names(tmp_path) == ["m.onnx"]


def test_a_data_file_is_never_overwritten(tmp_path):
    model = inspector.load(save_external(tmp_path / "m.onnx"))
    with pytest.raises(WriteError, match="input files"):
        model.save(tmp_path / "weights.bin")


@pytest.mark.parametrize("write", [save_external, lambda path: saved(two_weights(), path)])
def test_a_cancelled_save_leaves_nothing(tmp_path, write):
    model = inspector.load(write(tmp_path / "m.onnx"))
    before = names(tmp_path)
    progress = Progress(lambda step: progress.cancel())
    with pytest.raises(Cancelled):
        model.save(tmp_path / "copy.onnx", progress=progress)
    assert names(tmp_path) == before


def test_a_save_that_is_killed_half_way_leaves_the_old_file_whole(tmp_path):
    path = saved(two_weights(), tmp_path / "m.onnx")
    before = path.read_bytes()
    command = [sys.executable, "-c", SAVE_AND_WAIT, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdout.readline() == b"half way\n"
        child.kill()
    assert path.read_bytes() == before


def test_a_large_sparse_weight_from_memory_is_saved_whole(tmp_path):
    proto = two_weights()
    parts = proto.graph.initializer.pop(), numpy_helper.from_array(np.arange(3000))
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [3000]))
    inspector.load(proto).save(tmp_path / "m.onnx")
    assert onnx.load(tmp_path / "m.onnx", load_external_data=False) == proto


@pytest.mark.parametrize("backup", ["m.bak", "m.onnx.bak"])
def test_data_that_another_model_names_is_not_deleted(tmp_path, backup):
    path = tmp_path / "m.onnx"
    onnx.save(two_weights(), path, save_as_external_data=True, location="m.onnx.data")
    shutil.copy(path, tmp_path / backup)
    inspector.load(two_weights()).save(path)
    assert np.array_equal(output(tmp_path / backup), WEIGHT * 3)


def test_data_that_an_earlier_state_needs_is_not_deleted(tmp_path):
    path = tmp_path / "m.onnx"
    onnx.save(two_weights(), path, save_as_external_data=True, location="m.onnx.data")
    original = inspector.load(path)
    edited = original.copy()
    edited.tensor("a").values = edited.tensor("b").values = -WEIGHT - 1
    edited.save(path)
    assert np.array_equal(original.tensor("a").values, WEIGHT)


def test_a_link_into_a_cache_is_replaced_by_a_model_that_opens(tmp_path):
    cache, folder = tmp_path / "blobs", tmp_path / "snapshot"
    cache.mkdir()
    folder.mkdir()
    save_external(cache / "m.onnx")
    for name in names(cache):
        (folder / name).symlink_to(cache / name)
    inspector.load(folder / "m.onnx").save(folder / "m.onnx")
    assert np.array_equal(inspector.load(folder / "m.onnx").tensor("a").values, WEIGHT)
    assert names(cache) == ["m.onnx", "weights.bin"]


def test_a_text_format_that_would_lose_something_is_refused(tmp_path):
    proto = two_weights()
    with pytest.raises(WriteError, match=r"would lose NodeProto\.doc_string"):
        inspector.load(proto).save(tmp_path / "m.onnxtxt")
    proto.graph.node[0].ClearField("doc_string")
    inspector.load(proto).save(tmp_path / "m.onnxtxt")
    assert np.array_equal(inspector.load(tmp_path / "m.onnxtxt").tensor("a").values, WEIGHT)


def test_a_tensor_does_not_inherit_the_type_of_one_that_is_gone():
    proto = two_weights()
    proto.graph.value_info.append(helper.make_tensor_value_info("old", onnx.TensorProto.BOOL, [1]))
    model = inspector.load(proto)
    model.tensor("y").name = "old"
    assert not model.to_proto().graph.value_info


def test_a_rename_reaches_training_and_sharding():
    def named(name):
        proto = two_weights()
        proto.graph.node[0].output[0] = proto.graph.output[0].name = name
        proto.graph.node[0].device_configurations.add().sharding_spec.add(tensor_name=name)
        proto.training_info.add().update_binding.add(key="a", value=name)
        return proto

    model = inspector.load(named("y"))
    model.tensor("y").name = "z"
    assert model.to_proto() == named("z")
