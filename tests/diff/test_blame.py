"""Blame, repair and reproducers, checked on onnxruntime directly."""

import copy
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest

import inspector
from inspector.base.errors import InputError, WriteError
from inspector.base.sample import SAMPLE_INPUTS, SAMPLE_INT8, SAMPLE_MODEL
from tests.support import conversions, models


def output(model, feeds):
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return onnxruntime.InferenceSession(source).run(None, dict(feeds))[0]


def error(got, expected):
    return np.linalg.norm(got - expected) / np.linalg.norm(expected)


def recovered_by_brute_force(reference, candidate, feeds):
    """The quantiser kept the tensors' names, so each float product can simply be put back."""
    expected = output(reference, feeds)
    before = error(output(candidate, feeds), expected)
    weights = {tensor.name: tensor for tensor in reference.graph.initializer}
    for product in reference.graph.node:
        if product.op_type == "MatMul" and product.input[1] in weights:
            mended = copy.deepcopy(candidate)
            next(n for n in mended.graph.node if n.output == product.output).CopyFrom(product)
            mended.graph.initializer.append(weights[product.input[1]])
            yield product.name, 1 - error(output(mended, feeds), expected) / before


def test_the_quick_ranking_agrees_with_blame_on_a_qdq_model():
    files = SAMPLE_MODEL, SAMPLE_INT8, SAMPLE_INPUTS
    blamed = {c.candidate: c.recovered for c in inspector.compare(*files, blame=True).culprits}
    quick = {c.candidate: c.recovered for c in inspector.compare(*files).culprits}
    assert quick == pytest.approx(blamed, abs=0.03)


def test_on_minilm_blame_agrees_with_brute_force_and_three_regions_repair_most(tmp_path):
    feeds = models.sentences()
    reference, candidate = onnx.load(models.minilm()), onnx.load(models.minilm_int8())
    result = inspector.compare(models.minilm(), models.minilm_int8(), feeds, blame=True)
    measured = {name: c.recovered for c in result.culprits for name in c.reference_nodes}
    brute = dict(recovered_by_brute_force(reference, candidate, feeds))
    assert len(brute) == 36
    assert {name: measured[name] for name in brute} == pytest.approx(brute, abs=0.01)
    assert result.culprits[0].reference_nodes == (max(brute, key=brute.get),)
    assert len(str(result).splitlines()) <= 40

    # Unasked, a few runs find the one that matters, though it creates less than most.
    quick = inspector.compare(models.minilm(), models.minilm_int8(), feeds).culprits
    assert quick[0].reference_nodes == (max(brute, key=brute.get),)
    assert quick[0].recovered == pytest.approx(max(brute.values()), abs=0.02)
    assert sum(culprit.created > quick[0].created for culprit in quick) > 20

    repair = result.repair(3, tmp_path / "repaired.onnx")
    onnx.checker.check_model(repair.path, full_check=True)
    expected = output(reference, feeds)
    before, after = (error(output(m, feeds), expected) for m in (candidate, repair.path))
    assert after <= 0.3 * before
    assert (repair.before.error, repair.after.error) == pytest.approx((before, after), rel=1e-3)
    assert repair.before.bytes == models.minilm_int8().stat().st_size
    assert repair.after.bytes == repair.path.stat().st_size < 1.5 * repair.before.bytes
    assert max(brute, key=brute.get) in repair.nodes_to_exclude


@pytest.fixture(scope="module")
def digits():
    return inspector.compare(SAMPLE_MODEL, SAMPLE_INT8, SAMPLE_INPUTS, blame=True)


def test_restoring_every_region_of_a_qdq_model_gives_the_reference_back(digits, tmp_path):
    repair = digits.repair(len(digits.culprits), tmp_path / "all.onnx")
    assert repair.after.error < 1e-5 < 0.01 < repair.before.error


def test_onnxruntime_does_not_quantise_a_restored_weight_again(digits, tmp_path):
    convolution = next(c for c in digits.culprits if c.reference_nodes == ("/blocks.0/conv1/Conv",))
    only = replace(digits, culprits=(convolution,))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "as run.onnx")
    onnxruntime.InferenceSession(only.repair(1, tmp_path / "one.onnx").path, options)
    graph = onnx.load(tmp_path / "as run.onnx").graph
    floats = {tensor.name for tensor in graph.initializer if tensor.data_type == tensor.FLOAT}
    assert sum(node.op_type == "Conv" and node.input[1] in floats for node in graph.node) == 1


def test_a_larger_repair_is_no_worse_than_the_best_region_alone(digits, tmp_path):
    one, four = (digits.repair(count, tmp_path / f"{count}.onnx") for count in (1, 4))
    assert four.after.error < one.after.error and len(four.nodes_to_exclude) > len(
        one.nodes_to_exclude
    )


def test_the_quantiser_accepts_nodes_to_exclude(tmp_path):
    from onnxruntime.quantization import quantize_dynamic

    def quantised(name, **options):
        quantize_dynamic(SAMPLE_MODEL, tmp_path / name, **options)
        return tmp_path / name

    result = inspector.compare(SAMPLE_MODEL, quantised("first.onnx"), SAMPLE_INPUTS)
    repair = result.repair(99, tmp_path / "repaired.onnx")
    again = onnx.load(quantised("again.onnx", nodes_to_exclude=list(repair.nodes_to_exclude)))
    assert not [node.name for node in again.graph.node if node.op_type.endswith("Integer")]


def with_a_faulty_weight(how, folder):
    proto = onnx.load(SAMPLE_MODEL)
    node = next(node for node in proto.graph.node if node.name == "/blocks.1/conv1/Conv")
    weight = next(tensor for tensor in proto.graph.initializer if tensor.name == node.input[1])
    weight.raw_data = (onnx.numpy_helper.to_array(weight) * 1.5).tobytes()
    if how == "nhwc":
        conversions.to_nhwc(proto)
    if how in ("nhwc", "scrambled"):
        conversions.scramble(proto)
        return proto
    onnx.save(proto, folder / "faulty.onnx")
    return getattr(conversions, how)(folder / "faulty.onnx", folder / "converted.onnx")


@pytest.mark.parametrize("how", ["scrambled", "nhwc", "float16", "fused"])
def test_a_fault_is_repaired_and_reproduced_across_conversions(how, tmp_path):
    result = inspector.compare(SAMPLE_MODEL, with_a_faulty_weight(how, tmp_path), SAMPLE_INPUTS)
    assert "scaled by 1.5" in result.culprits[0].cause
    assert result.repair(1, tmp_path / "repaired.onnx").recovered > 0.98
    reference, candidate, inputs = result.write_reproducer(tmp_path / "bug", with_data=True).files
    got, expected = (output(path, np.load(inputs)) for path in (candidate, reference))
    assert error(got, expected) == pytest.approx(result.culprits[0].created, rel=0.01)
    assert len(onnx.load(reference).graph.node) <= 2


def test_a_round_trip_through_int8_is_reproduced(digits, tmp_path):
    reference, candidate, inputs = digits.write_reproducer(tmp_path, with_data=True).files
    for path in (reference, candidate):
        onnx.checker.check_model(path, full_check=True)
    got, expected = (output(path, np.load(inputs)) for path in (candidate, reference))
    assert error(got, expected) == pytest.approx(digits.culprits[0].created, rel=1e-3)


def test_blame_says_when_it_stops_short():
    result = inspector.compare(SAMPLE_MODEL, SAMPLE_INT8, SAMPLE_INPUTS, blame=True, trials=2)
    assert sum(culprit.recovered is not None for culprit in result.culprits) == 2
    assert any("stopped after 2 of" in warning for warning in result.warnings)


def test_what_cannot_be_repaired_is_refused(tmp_path):
    with pytest.raises(InputError, match="no culprit"):
        inspector.compare(SAMPLE_MODEL, SAMPLE_MODEL).repair(1, tmp_path / "m.onnx")
    (own := tmp_path / "own.onnx").write_bytes(SAMPLE_INT8.read_bytes())
    with pytest.raises(WriteError, match="input files"):
        inspector.compare(SAMPLE_MODEL, own).repair(1, own)
