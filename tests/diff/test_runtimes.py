"""Faults on other runtimes: OpenVINO, tract, and onnxruntime with faults planted in it."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import inspector
from inspector.diff.sides import foreign
from inspector.runtime.foreign import setups
from inspector.runtime.foreign.child import ForeignChild
from tests.support.building import parse_model
from tests.support.cli import run_cli

FLOAT32 = {"INFERENCE_PRECISION_HINT": "f32"}
IMAGE = {"x": np.random.default_rng(0).standard_normal((1, 4, 8, 8), np.float32)}
RUNTIME = """
import os, numpy, onnx, onnxruntime
from onnx import helper, numpy_helper

def load(path):
    model = onnx.load(path)
    graph = model.graph
    makers = {{node.output[0]: node.op_type for node in graph.node}}
    for node in graph.node:
        {spoil}
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return lambda inputs: {result}
"""
TRACT = """
import tract

def load(path):
    model = tract.onnx().load(path).into_model().into_runnable()
    return lambda inputs: [each.to_numpy() for each in model.run(list(inputs.values()))]
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def network(middle="r = Elu<alpha=0.3>(c)", name="m.onnx", size=8, **constants):
    """Three convolutions around `middle`, which makes r from c. Nodes are named for results."""
    model = parse_model(
        f"""g (float[1,4,{size},{size}] x) => (float[1,4,?,?] y) {{
            a = Conv<pads=[1,1,1,1]>(x, w0)  b = Tanh(a)  c = Conv<pads=[1,1,1,1]>(b, w1)
            {middle}
            y = Conv<pads=[1,1,1,1]>(r, w2) }}""",
        opset=18,
    )
    random = np.random.default_rng(1)
    weights = {f"w{i}": random.standard_normal((4, 4, 3, 3), np.float32) / 4 for i in range(3)}
    for key, value in (weights | constants).items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), key))
    for node in model.graph.node:
        node.name = f"make_{node.output[0]}"
    onnx.save(model, name)
    return name


def antialiased():
    middle = 'r = Resize<mode="linear", antialias=1>(c, "", scales)'
    return network(middle, scales=np.float32([1, 1, 0.5, 0.5]))


def runtime(spoil="pass", result="session.run(None, inputs)"):
    Path("mine.py").write_text(RUNTIME.format(spoil=spoil, result=result))
    return "mine.py:load"


def compare(model, on, **keywords):
    return inspector.compare(model, model, IMAGE, candidate_runtime=on, **keywords)


def faults(found):
    return [culprit.reference_nodes for culprit in found.culprits if not culprit.expected]


IGNORES_ALPHA = 'if node.op_type == "Elu": del node.attribute[:]'
WRONG_AFTER_CONV = (
    'if node.op_type == "Tanh" and makers.get(node.input[0]) == "Conv": node.op_type = "Sigmoid"'
)


def test_a_sound_runtime_matches_and_shows_its_inner_values():
    found = compare(network(), runtime())
    assert (found.match, found.culprits) == (True, ())
    assert [pair.reference for pair in found.pairs] == ["a", "b", "c", "r", "y"]
    assert found.coverage.reference == 1


def test_a_kernel_that_ignores_an_attribute():
    found = compare(network(), runtime(IGNORES_ALPHA))
    assert (found.match, faults(found)) == (False, [("make_r",)])
    assert found.culprits[0].cause == "mine.py:load ignores Elu's attribute alpha."
    errors = {pair.reference: (pair.error > 0.01, pair.created > 0.01) for pair in found.pairs}
    assert [errors[name] for name in "cry"] == [(False, False), (True, True), (True, False)]


def test_a_fault_is_a_mismatch_under_a_loose_tolerance():
    assert compare(network(), runtime(IGNORES_ALPHA), max_error=10).match is False


def test_a_fault_of_a_fusion_and_its_reproducer():
    found = compare(network(), runtime(WRONG_AFTER_CONV))
    assert faults(found) == [("make_a", "make_b")]
    assert found.culprits[0].proof.created < 1e-5
    written = found.write_reproducer("bug")
    assert [node.op_type for node in onnx.load(written.files[1]).graph.node] == ["Conv", "Tanh"]
    assert run_cli(*written.command.split()[1:]).code == 1


def test_a_kernel_and_a_fusion_are_both_found():
    found = compare(network(), runtime(f"{IGNORES_ALPHA}\n        {WRONG_AFTER_CONV}"))
    assert sorted(faults(found)) == [("make_a", "make_b"), ("make_r",)]


def test_a_fault_in_a_node_that_makes_a_weight():
    model = network("k = Abs(shift)  r = Add(c, k)", shift=np.float32([-2]))
    found = compare(model, runtime('if node.op_type == "Abs": node.op_type = "Identity"'))
    assert faults(found) == [("make_k",)]


def test_a_fault_that_needs_a_free_size():
    is_free = "not graph.input[0].type.tensor_type.shape.dim[2].dim_value"
    spoil = f'if node.op_type == "Elu" and {is_free}: node.op_type = "LeakyRelu"'
    assert faults(compare(network(size="n"), runtime(spoil))) == [("make_r",)]


def test_a_fault_in_a_branch_is_named_there():
    branches = """r = If(yes) <then_branch = t () => (float[1,4,8,8] p) { p = Elu<alpha=0.3>(c) },
        else_branch = e () => (float[1,4,8,8] q) { q = Neg(c) }>"""
    nodes = "[node, *(inner for a in node.attribute for inner in a.g.node)]"
    spoil = f'[each.ClearField("attribute") for each in {nodes} if each.op_type == "Elu"]'
    found = compare(network(branches, yes=np.array(True)), runtime(spoil))
    assert [culprit.cause for culprit in found.culprits] == [
        "mine.py:load ignores Elu's attribute alpha."
    ]


def test_the_converters_fault_is_told_from_the_runtimes():
    other = network("r = Elu<alpha=0.9>(c)", "other.onnx")
    on = runtime('if node.op_type == "Tanh": node.op_type = "Sigmoid"')
    found = inspector.compare(network(), other, IMAGE, candidate_runtime=on)
    causes = {culprit.node: culprit.cause for culprit in found.culprits}
    assert causes.keys() == {"make_b", "make_r"}
    assert "mine.py:load" in causes["make_b"]
    assert "alpha" in causes["make_r"]
    assert "mine.py" not in causes["make_r"]


@pytest.mark.parametrize(("spoil", "named"), [("pass", []), (IGNORES_ALPHA, [("make_r",)])])
def test_a_runtime_in_float16_has_rounding_and_no_more(spoil, named):
    halved = "[each.astype('f2').astype('f4') for each in session.run(None, inputs)]"
    found = compare(network(), runtime(spoil, halved), rtol=1e-5, atol=1e-6)
    assert faults(found) == named
    assert found.culprits[-1].cause == "mine.py:load rounds about as coarsely as float16 does."


def test_a_runtime_in_int8_is_not_said_to_compute_in_a_float_type():
    steps = "((y, abs(y).max() / 127) for y in session.run(None, inputs))"
    found = compare(network(), runtime(result=f"[numpy.rint(y / s) * s for y, s in {steps}]"))
    assert faults(found) == []
    assert found.culprits[-1].cause == "mine.py:load rounds about as coarsely as bfloat16 does."


@pytest.mark.parametrize(("deed", "verb"), [("os.abort()", "crashes"), ("1 / 0", "fails")])
def test_a_crash_or_a_refusal_names_the_node(deed, verb):
    found = compare(network(), runtime(f'if node.op_type == "Elu": {deed}'))
    assert (found.match, faults(found)) == (None, [("make_r",)])
    assert f"mine.py:load {verb} on Elu." in str(found)
    written = found.write_reproducer("bug")
    assert [node.op_type for node in onnx.load(written.files[1]).graph.node] == ["Elu"]


def two_outputs():
    model = onnx.load(network("r = Elu(c)  z = Sigmoid(c)"))
    model.graph.output.append(onnx.helper.make_tensor_value_info("z", 1, [1, 4, 8, 8]))
    onnx.save(model, "m.onnx")
    return "m.onnx"


@pytest.mark.parametrize(
    ("spoil", "result", "match"),
    [
        ("raise OSError('no licence')", "None", None),
        ("pass", "session.run(None, inputs)[:1]", None),
        ("pass", "session.run(None, inputs)[::-1]", False),
        ("pass", "[each.ravel() for each in session.run(None, inputs)]", False),
        ("model = onnx.load('other.onnx')", "session.run(None, inputs)", False),
    ],
    ids=["raises", "too few", "other order", "flat", "other file"],
)
def test_a_function_that_is_wrong_on_any_model_blames_no_node(spoil, result, match):
    other = onnx.load(two_outputs())
    other.graph.node[3].op_type = "Relu"
    onnx.save(other, "other.onnx")
    found = compare("m.onnx", runtime(spoil, result))
    assert found.match is match
    assert not any(c.reference_nodes or c.kind == "fault" for c in found.culprits)
    assert {pair.reference for pair in found.pairs} <= {"y", "z"}
    assert "--optimize" not in str(found)
    assert ("a trivial model" in str(found)) == (match is False)


@pytest.mark.parametrize(
    ("spoil", "result"),
    [
        (IGNORES_ALPHA, "session.run(None, inputs)[0]"),
        (IGNORES_ALPHA, "[each.tolist() for each in session.run(None, inputs)]"),
        ('if node.op_type.endswith("lu"): node.op_type = "Selu"', "session.run(None, inputs)"),
    ],
    ids=["one output", "lists", "wrong in the trivial model too"],
)
def test_an_odd_function_is_still_searched(spoil, result):
    assert faults(compare(network(), runtime(spoil, result))) == [("make_r",)]


def test_a_node_that_does_not_run_alone_is_not_blamed():
    found = compare(
        network(), runtime('assert node.op_type != "Tanh" or "Conv" in makers[node.input[0]]')
    )
    assert (found.match, found.culprits) == (True, ())
    assert found.coverage.reference == pytest.approx(0.8)
    assert "make_b" in " ".join((*found.notes, *found.warnings))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["tensorrt"], "--candidate-runtime tensorrt: is no runtime"),
        (["absent.py:load"], "absent.py: no such file"),
        (["mine.py:lod"], "has no function 'lod'"),
        (["mine.py:load", "--candidate-provider", "GPU"], "takes no provider"),
        (["mine.py:load", "--blame"], "--blame"),
        (["openvino", "--candidate-provider", "TPU"], "choose from CPU"),
        (["openvino", "--candidate-provider-option", "FAST=1"], "FAST"),
    ],
)
def test_a_wrong_choice_is_refused(flags, message):
    model, _ = network(), runtime()
    assert message in run_cli("diff", model, model, "--candidate-runtime", *flags).refusal()


def test_tract_is_five_lines():
    Path("on_tract.py").write_text(TRACT)
    found = compare(antialiased(), "on_tract.py:load")
    assert (found.match, found.coverage.reference, len(found.pairs)) == (True, 1, 5)


def test_a_fault_of_openvino():
    found = compare(antialiased(), "openvino")
    assert (found.match, faults(found)) == (False, [("make_r",)])
    assert found.culprits[0].cause == "OpenVINO ignores Resize's attribute antialias."
    assert compare(network(), "openvino", candidate_provider_options=FLOAT32).match


def test_a_setting_that_cures_it_is_the_cause(monkeypatch):
    """Only some processors have bfloat16, so a runtime of ours has the setting."""
    exact = "open('settings').read() != '{}'"
    on = runtime(f'if node.op_type == "Elu" and not {exact}: node.op_type = "LeakyRelu"')
    setup = replace(setups.setup_of(on, None, None), exact=({"EXACT": "1"},))
    monkeypatch.setattr(foreign, "setup_of", lambda *_: setup)
    load = ForeignChild.load

    def noted(child, path, settings):
        Path("settings").write_text(str(settings["properties"]))
        load(child, path, settings)

    monkeypatch.setattr(ForeignChild, "load", noted)
    [culprit] = compare(network(), on).culprits
    assert (culprit.node, culprit.proof.undone, culprit.proof.created < 1e-5) == (
        "make_r",
        "EXACT=1",
        True,
    )


def test_openvino_is_not_imported_here_and_sends_nothing(monkeypatch):
    """A stand-in for the package that sends the reports notes whether it was imported."""
    Path("openvino_telemetry.py").write_text("open('imported', 'w').close()\nraise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()), prepend=":")
    monkeypatch.delenv("CI", raising=False)
    script = (
        f"import inspector, sys; m = {network()!r}\n"
        "assert inspector.compare(m, m, candidate_runtime='openvino', max_error=0.05)\n"
        "assert 'openvino' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert not Path("imported").exists()
    monkeypatch.setenv("CI", "true")
    subprocess.run([sys.executable, "-c", "import openvino"], check=True)
    assert Path("imported").exists()


@pytest.fixture(scope="module")
def openvino():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CI", "true")
        import openvino

        yield openvino


def as_ir(openvino, model, halved=False, change=lambda layers: None):
    converted = openvino.Core().read_model(model)
    change({op.get_friendly_name(): op for op in converted.get_ordered_ops()})
    openvino.save_model(converted, "m.xml", compress_to_fp16=halved)
    return "m.xml"


def compare_ir(model, ir, **keywords):
    return inspector.compare(model, ir, IMAGE, candidate_provider_options=FLOAT32, **keywords)


def insert_after(layer, make):
    """What `make` builds on the layer's result takes its place for the readers."""
    readers, port = layer.output(0).get_target_inputs(), layer.output(0)
    made = make(port).output(0)
    for reader in readers:
        reader.replace_source_output(made)
    return made


def test_a_sound_ir_is_paired_by_its_names(openvino):
    found = compare_ir(network(), as_ir(openvino, network()))
    assert (found.match, found.culprits, found.coverage.reference) == (True, (), 1)
    assert [pair.reference for pair in found.pairs] == ["a", "b", "c", "r", "y"]


def test_weights_in_float16_are_rounding(openvino):
    found = compare_ir(network(), as_ir(openvino, network(), halved=True), rtol=1e-5, atol=1e-6)
    [culprit] = found.culprits
    assert (found.match, culprit.kind) == (False, "rounding")
    assert "compress_to_fp16=False" in culprit.cause


def test_a_fault_of_openvinos_converter(openvino):
    model = antialiased()
    found = inspector.compare(model, as_ir(openvino, model, halved=True), IMAGE)
    assert faults(found) == [("make_r",)]
    assert found.culprits[0].cause == "The IR ignores Resize's attribute antialias."


def test_another_weight_in_an_ir(openvino):
    other = network(name="other.onnx", w1=np.full((4, 4, 3, 3), 0.1, np.float32))
    found = compare_ir(network(), as_ir(openvino, other, halved=True))
    assert faults(found) == [("make_c",)]
    assert found.culprits[0].cause == "The IR has other values for the weight 'w1'."


@pytest.mark.parametrize(("alpha", "named"), [(0.3, []), (0.9, [("make_r",)])])
def test_a_range_that_clips_is_told_from_a_fault(openvino, alpha, named):
    def quantise(layers):
        ends = [np.float32(end) for end in (-0.5, 0.5) * 2]
        insert_after(layers["make_b"], lambda x: openvino.opset13.fake_quantize(x, *ends, 256))

    other = network(f"r = Elu<alpha={alpha}>(c)", "other.onnx")
    found = compare_ir(network(), as_ir(openvino, other, change=quantise))
    assert faults(found) == named
    assert [(c.node, c.created > 0.1) for c in found.culprits if c.expected] == [("make_c", True)]


@pytest.mark.parametrize(("shift", "kind"), [(0.001, "approximation"), (1, "fault")])
def test_a_bias_that_a_quantiser_corrected_is_no_fault(openvino, shift, kind):
    def quantise(layers):
        ops, weight = openvino.opset13, layers["w1"].data
        step = np.abs(weight).max() / 127
        stored = ops.convert(ops.constant(np.rint(weight / step).astype(np.int8)), np.float32)
        layers["make_c"].input(1).replace_source_output(ops.multiply(stored, step).output(0))

    other = network("r = Add(c, bias)", "other.onnx", bias=np.float32([0.5 + shift]))
    model = network("r = Add(c, bias)", bias=np.float32([0.5]))
    found = compare_ir(model, as_ir(openvino, other, change=quantise))
    assert {c.node: c.kind for c in found.culprits} == {"make_c": "rounding", "make_r": kind}


def test_a_name_on_other_values_is_no_fault(openvino):
    def move_factor(layers):
        ops = openvino.opset13
        layers["make_c"].output(0).get_tensor().set_names(set())
        doubled = insert_after(layers["make_c"], lambda x: ops.multiply(x, np.float32(2)))
        insert_after(layers["make_r"], lambda x: ops.multiply(x, np.float32(0.5)))
        doubled.get_tensor().set_names({"c"})

    model = network("r = Relu(c)")
    found = compare_ir(model, as_ir(openvino, model, change=move_factor))
    assert (found.match, found.culprits) == (True, ())
    assert [pair.reference for pair in found.pairs] == ["a", "b", "y"]


def test_an_ir_that_cannot_be_used_is_refused(openvino):
    model = network()
    ir = as_ir(openvino, model)
    assert "is an OpenVINO IR" in run_cli("summary", ir).refusal()
    assert "is an OpenVINO IR" in run_cli("diff", ir, model).refusal()
    Path("m.bin").unlink()
    assert "Put m.bin beside it" in run_cli("diff", model, ir).refusal()


def test_an_ir_with_no_outputs_is_a_mismatch():
    Path("m.xml").write_text('<net name="empty" version="11"><layers/><edges/></net>')
    found = inspector.compare(network(), "m.xml", IMAGE)
    assert found.match is False
    assert "No output was judged." in str(found)


def test_saved_tensors_may_lack_the_batch_axis():
    other = network("r = Elu<alpha=0.9>(c)", "other.onnx")
    values = inspector.run(other, IMAGE, list("abcry")) | IMAGE
    saved = {name: value[0] for name, value in values.items()}
    assert inspector.compare(other, saved).match
    assert inspector.compare(saved, other).match
    assert faults(inspector.compare(network(), saved)) == [("make_r",)]
