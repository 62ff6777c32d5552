import pytest
from hypothesis import given
from hypothesis import strategies as st

from inspector.base.names import Shortener, elide, file_names


def shortened(names, width):
    kept = (Shortener(names).kept(name, width) for name in names)
    return [
        "".join("…" if s is None else name[s.start : s.stop] for s in stretches)
        for name, stretches in zip(names, kept, strict=True)
    ]


@pytest.mark.parametrize(
    ("name", "width", "short"),
    [
        ("/encoder/layer.3/attention/self/Softmax", 22, "…layer.3/…self/Softmax"),
        ("/encoder/layer.3/attention/self/Softmax", 10, "…layer.3/…"),
        ("encoder.layer.11.output.dense.weight", 18, "…layer.11.…weight"),
        ("/layer1/layer1.0/conv1/Conv", 20, "…layer1.0/conv1/Conv"),
        ("a_name_with_no_pieces", 7, "…pieces"),
    ],
)
def test_the_number_of_a_layer_is_the_last_to_go(name, width, short):
    assert elide(name, width) == short


def test_rows_that_differ_stay_different():
    parts = ("intermediate", "output", "attention/output")
    names = [f"/encoder/layer.{n}/{part}/dense/MatMul" for n in range(6) for part in parts]
    assert len(set(shortened(names, 34))) == len(names)


def test_a_number_that_all_rows_share_gives_way():
    assert shortened(["/layer.4/dense/Cast", "/layer.4/dense/Mul"], 8) == ["…Cast", "…Mul"]


@given(st.text("a1/. +", max_size=40), st.integers(1, 30))
def test_it_fits_and_keeps_a_name_that_does(name, width):
    assert len(elide(name, width)) <= width
    assert len(name) > width or elide(name, width) == name


def test_files_of_one_name_go_by_their_folders():
    assert file_names("/a/fp32/model.onnx", "/a/int8/model.onnx") == (
        "fp32/model.onnx",
        "int8/model.onnx",
    )
    assert file_names("/a/x.onnx", "/b/y.onnx") == ("x.onnx", "y.onnx")
    assert file_names("/a/x.onnx", "/a/x.onnx") == ("x.onnx", "x.onnx")
    assert file_names("a/s/t/m.onnx", "b/s/t/m.onnx") == ("a/…/m.onnx", "b/…/m.onnx")
