"""A merged decoder is mended in both branches, and the printed settings give that again."""

import json

import numpy as np
import onnx
import pytest
from onnx.helper import make_graph, make_node

import inspector
from tests.diff.test_remedies import impatient, kinds, products, samples, unseen_error  # noqa: F401
from tests.support import conversions
from tests.support.building import make_model, saved, value

WIDTH, WORDS = 32, 40


def merged_decoder(folder, alpha=0.1):
    """As Optimum writes it: an If whose branches share their weights. One channel is an outlier."""

    def branch(name, cache):
        def n(tensor):
            return f"{name}/{tensor}"

        nodes = [
            make_node("Gather", ["table", "input_ids"], [n("found")], n("embed")),
            make_node("Add", [n("found"), "outlier"], [n("wide")], n("shift")),
            make_node("MatMul", [n("wide"), "w"], [n("h")], n("fc")),
            make_node("LeakyRelu", [n("h")], [n("bent")], n("bend"), alpha=alpha),
            make_node("MatMul", [n("bent"), "head"], [n("logits")], n("head")),
            make_node("Concat", [*cache, n("bent")], [n("present")], n("cache"), axis=1),
        ]
        outputs = [value(n("logits"), ["n", "t", WORDS]), value(n("present"), ["n", "all", WIDTH])]
        return make_graph(nodes, name, [], outputs)

    branches = {
        "then_branch": branch("later", ["past_key_values"]),
        "else_branch": branch("first", []),
    }
    random = np.random.default_rng(0)
    shapes = {"table": (WORDS, WIDTH), "w": (WIDTH, WIDTH), "head": (WIDTH, WORDS)}
    weights = {name: random.normal(0, 0.4, shape).astype("f") for name, shape in shapes.items()}
    weights["w"][0], weights["outlier"] = 0, np.float32([200, *[0] * (WIDTH - 1)])
    inputs = {
        "input_ids": (np.int64, ["n", "t"]),
        "past_key_values": ["n", "past", WIDTH],
        "use_cache_branch": (np.bool_, [1]),
    }
    outputs = {"logits": ["n", "t", WORDS], "present": ["n", "all", WIDTH]}
    node = make_node("If", ["use_cache_branch"], list(outputs), "switch", **branches)
    return saved(make_model([node], inputs, outputs, weights), folder / f"{alpha}.onnx")


def steps(is_later, count=12, seed=0):
    past = np.zeros((1, 2 if is_later else 0, WIDTH), np.float32)
    return [
        {"input_ids": ids, "past_key_values": past, "use_cache_branch": np.array([is_later])}
        for ids in np.random.default_rng(seed).integers(0, WORDS, (count, 1, 3))
    ]


def errors_by_branch(reference, other):
    return [unseen_error(reference, other, steps(is_later, seed=9)) for is_later in (False, True)]


def called(setting, functions):
    """The printed text, run as Python. `...` becomes the first argument."""
    return eval(str(setting), {"json": json, **functions})


@pytest.mark.parametrize("given", [steps(False), steps(False, 6) + steps(True, 6)])
def test_both_branches_are_mended_in_integers_and_the_settings_convert_both(tmp_path, given):
    reference, options = merged_decoder(tmp_path), {"extra_options": {"EnableSubgraph": True}}
    candidate = conversions.dynamic_int8(reference, tmp_path / "q.onnx", **options)
    repair = inspector.repair(reference, candidate, tmp_path / "r.onnx", given, max_kl=0.02)
    assert repair.met
    assert (
        any("steps were decoded" in note for note in repair.notes)
        != given[-1]["use_cache_branch"][0]
    )
    assert repair.after.bytes < 1.3 * repair.before.bytes
    assert min(errors_by_branch(reference, candidate)) > 0.2
    assert max(errors_by_branch(reference, repair.path)) < 0.04

    def convert(_, **keywords):
        return conversions.dynamic_int8(reference, tmp_path / "again.onnx", **keywords)

    again = called(repair.settings[0], {"quantize_dynamic": convert})
    assert max(errors_by_branch(reference, again)) < 0.04
    assert [node.op for node in inspector.load(again).graph.walk()].count("MatMulInteger") == 2


def test_a_fault_in_both_branches_is_undone_in_both(tmp_path):
    reference, candidate = (merged_decoder(tmp_path, alpha) for alpha in (0.1, 0.5))
    repair = inspector.repair(reference, candidate, tmp_path / "r.onnx", steps(False))
    assert (repair.met, kinds(repair)) == (True, {"undo"})
    assert errors_by_branch(reference, repair.path) == [0, 0]


def test_an_allowed_fault_stays_if_the_goal_holds(tmp_path):
    reference, candidate = (merged_decoder(tmp_path, alpha) for alpha in (0.1, 0.11))
    arguments = reference, candidate, tmp_path / "r.onnx", steps(False)
    repair = inspector.repair(*arguments, max_error=0.1, allow=["op:LeakyRelu"])
    assert (repair.met, repair.remedies) == (True, ())
    assert kinds(inspector.repair(*arguments, max_error=0.1)) == {"undo"}


def test_the_printed_calls_for_8_bits_give_the_same_blocks_and_long_lists_go_to_a_file(tmp_path):
    from onnxruntime.quantization import matmul_nbits_quantizer as nbits

    def blocks(path):
        nodes = [node for node in inspector.load(path).graph.nodes if node.op == "MatMulNBits"]
        return {n.outputs[0].name: (n.attrs["bits"], n.attrs["block_size"]) for n in nodes}

    def convert(_, **keywords):
        """A user's call, with a configuration of their own."""
        keywords.setdefault("algo_config", nbits.DefaultWeightOnlyQuantConfig(block_size=16))
        with conversions.quietly():
            quantiser = nbits.MatMulNBitsQuantizer(onnx.load(made[-1]), **keywords)
            quantiser.process()
        made.append(tmp_path / f"{len(made)}.onnx")
        onnx.save(quantiser.model.model, made[-1])

    made = [reference := products(tmp_path, blocks=9)]
    convert(None)
    candidate = made.pop().rename(tmp_path / "q.onnx")
    goal = unseen_error(reference, candidate) * 0.4
    (own := tmp_path / "r.settings.json").write_text("the user's")
    repair = inspector.repair(
        reference, candidate, tmp_path / "r.onnx", samples(reference), max_error=goal, trials=2
    )
    assert repair.settings[0].file == tmp_path / "r.settings2.json"
    assert own.read_text() == "the user's"
    assert "/layers." not in str(repair.settings[0])
    config = {"DefaultWeightOnlyQuantConfig": nbits.DefaultWeightOnlyQuantConfig}
    for setting in repair.settings:
        called(setting, {"MatMulNBitsQuantizer": convert, **config})
    assert (8, 16) in blocks(made[-1]).values()
    assert blocks(made[-1]) == blocks(repair.path)
    assert unseen_error(reference, made[-1]) < goal
