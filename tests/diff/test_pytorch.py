"""A PyTorch module against its export: the mistakes that people make, and the ways to give one."""

import json

import numpy as np
import pytest
import torch
from torch import nn

import inspector
from inspector.base.errors import InputError
from tests.support.cli import run_cli
from tests.support.modules import Calling, line_of, traced

X = torch.randn(2, 5, 4, generator=torch.Generator().manual_seed(0))
IMAGE = torch.randn(2, 3, 8, 8, generator=torch.Generator().manual_seed(0))


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(3, 8, 3, bias=False), nn.BatchNorm2d(8)
        self.act, self.drop, self.fc = nn.ReLU(), nn.Dropout(0.3), nn.Linear(8, 3)
        self.norm.running_mean.normal_(0, 0.3)
        self.norm.running_var.uniform_(0.5, 1)

    def forward(self, image):
        x = self.conv(image)
        x = self.norm(x)
        x = self.act(x).mean((2, 3))
        x = self.drop(x)
        return self.fc(x)


class Around(nn.Module):
    """A function between two layers."""

    def __init__(self, function):
        super().__init__()
        self.first, self.function, self.last = nn.Linear(4, 4), function, nn.Linear(4, 4)

    def forward(self, x):
        return self.last(self.function(self.first(x)))


def faults(comparison):
    """The proved causes, by module."""
    assert not comparison.match
    assert all(culprit.proof for culprit in comparison.culprits), comparison
    return {culprit.source.module: culprit.cause for culprit in comparison.culprits}


def test_a_sound_export_matches_at_other_sizes_too():
    module = Classifier().eval()
    comparison = inspector.compare(module, traced(module, (IMAGE,), free=[0]), (IMAGE,))
    assert (comparison.match, comparison.culprits, comparison.warnings) == (True, (), ())
    assert comparison.samples > 2
    assert comparison.coverage.reference == comparison.coverage.candidate == 1


def test_a_factor_after_a_gelu_is_not_taken_for_its_last_step():
    module = Around(nn.GELU())
    export = traced(module, (X,))
    module.function = Calling(lambda x: nn.functional.gelu(x) * 1.2)
    causes = faults(inspector.compare(module, export, (X,)))
    assert causes == {"function": "PyTorch computes mul here, and the export does not."}


def test_two_faults_are_two_culprits_each_with_its_line_and_its_blame():
    module = Classifier().eval()
    export = traced(module, (IMAGE,))
    before = module(IMAGE)
    module.act = nn.GELU()
    act_restored = module(IMAGE)
    nn.init.normal_(module.fc.weight)
    comparison = inspector.compare(module, export, [(IMAGE,), (IMAGE,)], blame=True)
    causes = faults(comparison)
    assert causes["act"] == "PyTorch computes gelu here. The export computes Relu (/act/Relu)."
    assert "In the export: The weight 'fc.weight' differs" in causes["fc"]
    [activation] = [culprit for culprit in comparison.culprits if culprit.source.module == "act"]
    left, whole = ((y - module(IMAGE)).norm().item() for y in (act_restored, before))
    assert activation.recovered == pytest.approx(1 - left / whole, abs=1e-4)
    line = line_of(Classifier.forward, "self.act")
    assert (activation.source.op, activation.source.file) == ("gelu", __file__)
    with pytest.raises(AssertionError, match=rf"test_pytorch.py:{line}  x = self.act\(x\)"):
        comparison.assert_match()


@pytest.mark.parametrize(
    ("change", "where", "words"),
    [
        (lambda m: nn.init.normal_(m.conv.weight), "conv", "'conv.weight' differs"),
        (lambda m: m.conv.weight.data.mul_(2), "conv", "'conv.weight', or the norm"),
        (lambda m: m.norm.running_var.uniform_(2, 3), "norm", "weight or running_var"),
        (lambda m: m.norm.running_mean.add_(1), "norm", "bias or running_mean"),
        (lambda m: setattr(m.norm, "eps", 0.1), "norm", "epsilon near 1e-05, not 0.1"),
    ],
)
def test_a_fault_in_a_folded_norm_is_told_from_one_in_its_convolution(change, where, words):
    module = Classifier().eval()
    export = traced(module, (IMAGE,))
    change(module)
    [(found, cause)] = faults(inspector.compare(module, export, [IMAGE, IMAGE])).items()
    assert found == where
    assert words in cause


def double(layer):
    for parameter in layer.parameters():
        parameter.data.mul_(2)


@pytest.mark.parametrize(
    ("least_variance", "change", "words"),
    [
        (0.2, lambda m: m[0].reset_parameters(), "So does its bias, or the norm"),
        (0.2, lambda m: double(m[0]), "'0.weight', or the norm after it"),
        (1, lambda m: double(m[0]), "or else it or '0.weight' is scaled"),
        (1, lambda m: double(m[1]), "or else it or '0.weight' is scaled"),
    ],
)
def test_what_folded_values_cannot_tell_apart_is_left_open(least_variance, change, words):
    module = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU()).eval()
    module[1].running_var.uniform_(least_variance, 1)
    export = traced(module, (IMAGE,))
    change(module)
    [cause] = faults(inspector.compare(module, export, [IMAGE, IMAGE])).values()
    assert words in cause


def test_eval_is_not_advised_where_it_was_called():
    module = Around(lambda x: nn.functional.dropout(x, 0.5)).eval()
    comparison = inspector.compare(module, traced(module, (X,)), [X, X])
    [cause] = faults(comparison).values()
    assert "even after eval()" in cause
    assert "even after eval()" in comparison.warnings[0]
    assert "Call eval()" not in str(comparison)


@pytest.mark.parametrize(
    ("function", "warns"),
    [
        (nn.BatchNorm1d(5, track_running_stats=False), False),
        (lambda x: (torch.rand([]), x)[1], False),
        (lambda x: x + 1e-9 * torch.rand_like(x), True),
        (lambda x: x if torch.rand([]).item() < 2 else -x, True),
    ],
)
def test_modes_and_random_numbers_are_warned_of_only_where_they_count(function, warns):
    module = Around(function).eval()
    comparison = inspector.compare(module, traced(module, (X,)), [X, X])
    assert any(warning.startswith("Around") for warning in comparison.warnings) == warns


class Caching(nn.Module):
    def forward(self, x, past):
        past.append(x)
        return x * len(past)


def test_an_empty_cache_is_empty_in_each_run_and_afterwards():
    past = []
    comparison = inspector.compare(Caching(), traced(Calling(lambda x: x * 1), (X,)), (X, past))
    assert (comparison.match, past) == (True, [])


def test_each_row_of_an_example_has_the_flags_of_that_example():
    export = traced(Flat(), (X[:1] > 0, X[:1], X[:1]), input_names=["mask", "a", "b"])

    class Scaled(Flat):
        def forward(self, mask, first, second, scale):
            return [scale * part for part in super().forward(mask, first, second)]

    comparison = inspector.compare(Scaled(), export, [(X > 0, X, -X, s) for s in (1, 2)])
    assert sorted((r.sample, r.match) for r in comparison.by_sample) == [
        (f"sample {n}, row {row}", n == 1) for n in (1, 2) for row in (0, 1)
    ]


@pytest.mark.parametrize("forgetful", ["PyTorch", "The export"])
def test_a_forgotten_eval(forgetful):
    module = Classifier()
    mode = (
        torch.onnx.TrainingMode.EVAL if forgetful == "PyTorch" else torch.onnx.TrainingMode.TRAINING
    )
    export = traced(module, (IMAGE,), training=mode, do_constant_folding=forgetful == "PyTorch")
    comparison = inspector.compare(module.train(forgetful == "PyTorch"), export, (IMAGE,))
    causes = faults(comparison)
    assert causes.keys() == {"norm", "drop"}
    assert causes["norm"].startswith(f"{forgetful} runs this batch_norm in training mode.")
    assert causes["drop"].startswith(f"{forgetful} runs this dropout in training mode.")
    assert module.training == (forgetful == "PyTorch")


def test_a_forgotten_eval_at_a_norm_that_was_not_folded():
    module = Around(nn.Sequential(nn.ReLU(), nn.BatchNorm1d(5))).eval()
    export = traced(module, (X,))
    [cause] = faults(inspector.compare(module.train(), export, (X,))).values()
    assert cause.startswith("PyTorch runs this batch_norm in training mode.")


class Gated(nn.Module):
    def forward(self, x, unused, gate):
        return x * gate


def test_an_argument_that_tracing_dropped_does_not_take_the_place_of_the_next():
    module, example = Gated(), (X, X + 1, X + 2)
    comparison = inspector.compare(module, traced(module, example, input_names=None), example)
    assert (comparison.match, comparison.culprits) == (True, ())
    assert "no input for unused" in comparison.warnings[0]


def test_many_harmless_reshapes_do_not_hide_a_difference_that_the_inputs_miss():
    def folded(x, top):
        for _ in range(30):
            x = (x.reshape(-1, 4) * 1.01).reshape(2, x.shape[1], -1).neg()
        return (x + x.sin()).clamp(max=top)

    export = traced(Calling(lambda x: folded(x, 20.0)), (X,), free=[1])
    comparison = inspector.compare(Calling(lambda x: folded(x, 30.0)), export, [(X,), (X,)])
    assert comparison.match is False and "is 20 instead of 30" in comparison.culprits[0].cause


@pytest.mark.parametrize(
    ("reference", "candidate", "step"),
    [
        (nn.ReLU, "net.onnx", "Give an instance of torch.nn.Module"),
        (nn.ReLU().forward, "net.onnx", "Give an instance of torch.nn.Module"),
        (nn.ReLU(), nn.ReLU(), "Export the other one"),
        ("net.onnx", nn.ReLU(), "Give it first"),
    ],
)
def test_a_side_of_the_wrong_kind_is_told_what_to_do(reference, candidate, step):
    with pytest.raises(InputError, match=step):
        inspector.compare(reference, candidate)


def branch_on_length(x):
    if x.shape[1] > 8:
        x = x.tanh()  # here
    return x


def mean_by_int(x):
    total = x.sum(1)
    return total / int(x.shape[1])  # here


def view_by_int(x):
    heads = x.view(2, int(x.shape[1]), 2, 2)  # here
    return heads.softmax(-1).flatten(2)


def positions_by_int(x):
    positions = torch.arange(int(x.shape[1]))  # here
    return x + positions[:, None]


def write_through_view(x):
    column = x.view(-1, 4)[:, 0]
    column.mul_(2)  # here
    return x


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (branch_on_length, "PyTorch computes tanh here, and the export does not."),
        (mean_by_int, "Div's input B is 5 instead of"),
        (view_by_int, "shape is [2, 5, 2, 2] instead of"),
        (positions_by_int, "has shape [5,1] instead of"),
        (write_through_view, "PyTorch writes through a view here"),
    ],
)
def test_what_tracing_loses_is_found_from_the_example_that_was_traced(function, words):
    module = Around(function)
    comparison = inspector.compare(module, traced(module, (X,), free=[1]), (X,), blame=True)
    [cause] = faults(comparison).values()
    assert words in cause
    assert comparison.culprits[0].source.line == line_of(function, "# here")
    depends_on_size = any("Tracing fixes" in warning for warning in comparison.warnings)
    assert depends_on_size == (function is not write_through_view)


def test_a_call_with_no_operator_is_named_and_blamed_but_given_no_cause():
    export = traced(module := Around(lambda x: x.sort(1)[0]), (X,))
    module.function = lambda x: x.sort(2)[0]
    [culprit] = inspector.compare(module, export, (X,), blame=True).culprits
    assert (culprit.source.op, culprit.proof) == ("sort", None)
    assert culprit.recovered > 0.99


PLACES = torch.zeros(2, 5, 4, dtype=torch.int64)


@pytest.mark.parametrize(
    ("op", "right", "wrong"),
    [
        ("roll", lambda x: x.roll(2, 1), lambda x: x.roll(1, 1)),
        ("scatter_add", lambda x: x.scatter_add(1, PLACES, x), lambda x: x.scatter(1, PLACES, x)),
        ("as_strided", *(lambda x, n=n: x.as_strided((3, 4), (2, n)) for n in (5, 4))),
    ],
)
def test_a_call_that_is_spelt_in_others_has_a_cause(op, right, wrong):
    export = traced(module := Around(wrong), (X,))
    module.function = right
    [culprit] = inspector.compare(module, export, (X,)).culprits
    assert culprit.source.op == op and culprit.proof is not None


def test_bfloat16_makes_only_rounding():
    module = Around(torch.tanh)
    comparison = inspector.compare(module, traced(module, (X,)), X, max_error=0.03)
    narrow = inspector.compare(module.bfloat16(), comparison._candidate_model, max_error=0.03)
    assert narrow.match
    assert narrow.outputs[0].error > 100 * comparison.outputs[0].error
    assert all(culprit.expected for culprit in narrow.culprits)


class Nested(nn.Module):
    def forward(self, pair, scale=1.0, *, mask=None, unused=None):
        total = (pair[0] - pair[1]) * scale
        return {"sum": total, "parts": [total * mask, None, (pair[0].sin(),)]}


class Flat(nn.Module):
    def forward(self, mask, first, second):
        total = (first - second) * 3
        return total * mask, total, first.sin()


def test_arguments_and_results_may_be_nested_named_or_not_tensors():
    mask = X > 0
    names = {"input_names": ["mask", "a", "b"], "output_names": ["p", "sum", "q"]}
    export = traced(Flat(), (mask, X, -X.exp()), **names)
    example = {"pair": (X, X.exp()), "scale": 3.0, "mask": mask.numpy(), "unused": X[0]}
    comparison = inspector.compare(Nested(), export, [example, example | {"scale": 2.0}])
    assert {result.sample: result.match for result in comparison.by_sample} == {
        "sample 1": True,
        "sample 2": False,
    }
    assert [pair.candidate for pair in comparison.outputs] == ["sum", "p", "q"]
    assert any("no input for unused" in warning for warning in comparison.warnings)


def test_an_output_that_the_export_lacks_is_no_match():
    export = traced(Calling(torch.sin), (X,))
    comparison = inspector.compare(Calling(lambda x: (x.cos(), x.sin())), export, (X,))
    assert [pair.match for pair in comparison.outputs] == [True]
    assert not comparison.match
    assert "no output for output.0" in comparison.reasons[0].message


@pytest.mark.parametrize(
    ("inputs", "keywords", "message"),
    [
        ({"y": X}, {}, "unexpected keyword argument 'y'. It takes x"),
        ((X, X), {}, "too many positional arguments"),
        ((X,), {"static": True}, "needs the reference's nodes"),
    ],
)
def test_refusals(inputs, keywords, message):
    module = Calling(torch.sin)
    with pytest.raises(InputError, match=message):
        inspector.compare(module, traced(module, (X,)), inputs, **keywords)


SCRIPT = """
import torch

class Net(torch.nn.Module):
    def forward(self, x):
        return x.cos() + 1

def build():
    print("loading")
    return Net(), (torch.ones(2, 5, 4),)

def nothing():
    return 3
"""


def test_the_command_line_takes_a_function_and_never_a_checkpoint(tmp_path):
    script, export, checkpoint = (tmp_path / name for name in ("net.py", "net.onnx", "net.pt"))
    script.write_text(SCRIPT)
    traced(Calling(lambda x: x.sin() + 1), (X,)).save(export)
    done = run_cli("diff", f"{script}:build", export, "--json")
    assert done.code == 1
    source = json.loads(done.out)["culprits"][0]["source"]
    assert (source["module"], source["op"], source["file"], source["line"]) == (
        "",
        "cos",
        str(script),
        6,
    )
    assert "returns the type int" in run_cli("diff", f"{script}:nothing", export).err
    torch.save(nn.ReLU(), checkpoint)
    done = run_cli("diff", checkpoint, export)
    assert done.code == 2
    assert "FILE.py:FUNCTION" in done.err
    assert "is Python code" in run_cli("diff", script, export).err


def test_saved_tensors_are_a_reference_and_pair_with_the_modules_that_they_are_named_for(tmp_path):
    module, saved = Classifier().eval(), {"x": IMAGE.numpy()}
    export = traced(module, (IMAGE,))
    module.act = nn.Sigmoid()
    for name, part in module.named_children():
        part.register_forward_hook(lambda _, __, y, name=name: saved.update({name: y.detach()}))
    module(IMAGE)
    np.savez(tmp_path / "hooks.npz", **saved)
    comparison = inspector.compare(tmp_path / "hooks.npz", export)
    assert (comparison.reference, comparison.match) == ("hooks.npz", False)
    [culprit] = comparison.culprits
    assert (culprit.reference, culprit.candidate_nodes) == ("act", ("/act/Relu",))
    assert culprit.untested == ()
    assert {pair.reference for pair in comparison.pairs} == {"norm", "act", "fc"}


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.start, self.end = nn.Linear(4, 3), nn.Linear(4, 3)

    def forward(self, x):
        return {"start": self.start(x), "end": self.end(x)}


@pytest.mark.parametrize("as_model", [False, True])
def test_output_names_in_the_wrong_order_are_not_blamed_on_weights(as_model):
    module = TwoHeads().eval()
    reference = traced(module, (X[0],), output_names=["start", "end"]) if as_model else module
    export = traced(module, (X[0],), output_names=["end", "start"])
    comparison = inspector.compare(reference, export, {"x": X[0].numpy()})
    assert not comparison.match
    causes = {culprit.candidate: culprit.cause for culprit in comparison.culprits}
    assert causes.keys() == {"start", "end"}
    assert "'start' holds the values of the reference's 'end'" in causes["start"]
    assert "'end' holds the values of the reference's 'start'" in causes["end"]
