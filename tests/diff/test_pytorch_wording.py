"""What the report says of a PyTorch module: in its own terms, and only what was shown."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import inspector
from inspector.base.errors import InputError
from tests.diff.test_pytorch import (
    IMAGE,
    Around,
    Classifier,
    TwoHeads,
    X,
    faults,
    mean_by_int,
    view_by_int,
)
from tests.support.modules import Calling, line_of, traced


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def undone(comparison):
    return {culprit.source.module: culprit.proof.undone for culprit in comparison.culprits}


def test_a_proof_names_what_was_undone():
    module = Classifier().eval()
    export = traced(module, (IMAGE,))
    folded = "the weight put right"
    assert undone(inspector.compare(module.train(), export, [IMAGE])) == {
        "drop": "the operator put right",
        "norm": folded,
    }
    module.eval().norm.eps = 0.1
    assert undone(inspector.compare(module, export, [IMAGE])) == {"norm": folded}
    module = Around(mean_by_int)
    comparison = inspector.compare(module, traced(module, (X,), free=[1]), [X, X[:, :3]])
    assert undone(comparison) == {"": "Div's input B put right"}


@pytest.mark.parametrize("rest", [0, 1])
def test_a_sound_sum_has_no_culprit_however_its_terms_cancel(rest):
    module, x = Calling(torch.sum), torch.randn(4, 300)
    x += rest * 1e-5 - x.mean()
    comparison = inspector.compare(module, traced(module, (x,)), [x], atol=1e-3)
    assert comparison.outputs[0].error > 1e-5
    assert (comparison.match, comparison.culprits) == (True, ())


def test_outputs_that_pass_under_a_mismatch_are_explained_and_each_warning_is_told_once():
    module = Around(view_by_int)
    comparison = inspector.compare(module, traced(module, (X,), free=[1]), [X, X[:, :3]])
    report = " ".join(str(comparison).split())
    assert "The candidate fails on the sample" in report
    assert all(" ".join(warning.split())[:60] in report for warning in comparison.warnings)
    assert report.count("cannot be reshaped") == 1
    both = Calling(lambda x: (x.cos(), x.sin()))
    report = str(inspector.compare(both, traced(Calling(torch.sin), (X,)), [X]))
    assert "has no output for output.0" in report


@pytest.mark.parametrize(
    ("kind", "settings", "name"),
    [
        (nn.LSTM, {"batch_first": True}, "weight_hh_l0"),
        (nn.LSTM, {"num_layers": 2, "bidirectional": True}, "bias_hh_l1_reverse"),
        (nn.GRU, {"bias": False}, "weight_ih_l0"),
        (nn.RNN, {"nonlinearity": "relu"}, "weight_ih_l0"),
    ],
)
def test_a_stale_recurrent_weight_is_one_culprit_with_its_own_name_and_rows(kind, settings, name):
    module = Calling(kind(4, 12, **settings)).eval()
    export = traced(module, (X,))
    getattr(module.function, name).data[7:10] += torch.rand(1) + 1
    [culprit] = inspector.compare(module, export, [X]).culprits
    unit = "elements" if "bias" in name else "rows"
    assert f"The weight 'function.{name}' differs in {unit} 7–9" in culprit.cause


def test_an_opaque_call_with_several_results_is_one_culprit():
    export = traced(Calling(lambda x: torch.var_mean(x, 1)), (X,))
    [culprit] = inspector.compare(Calling(lambda x: torch.var_mean(x, 2)), export, [X]).culprits
    assert (culprit.source.op, culprit.untested) == ("var_mean", ())


def summed(x):
    total = 0
    for step in range(x.shape[1]):
        total = total + x[:, step]  # here
    return total


def stacked(x):
    return torch.stack([x[:, step].tanh() for step in range(x.shape[1])], 1)  # here


def repeated(x):
    for _ in range(x.shape[1]):
        x = (x.sin() * 1.5).exp().log1p()  # here
    return x


@pytest.mark.parametrize(
    ("function", "length", "words"),
    [
        (summed, 20, "PyTorch calls add here 20 times, and the export lacks 15 of them"),
        (stacked, 7, "PyTorch calls tanh here 7 times, and the export lacks 2 of them"),
        (repeated, 1, "4 more times after this than PyTorch"),
    ],
)
def test_a_loop_that_tracing_unrolled(function, length, words):
    module, other = Around(function), torch.randn(2, length, 4)
    comparison = inspector.compare(module, traced(module, (X,), free=[1]), [X, other])
    [cause] = faults(comparison).values()
    assert words in cause
    assert comparison.culprits[0].source.line == line_of(function, "# here")
    assert any("each `if`, loop and `int()`" in warning for warning in comparison.warnings)


def attending(is_causal):
    return Around(lambda x: functional.scaled_dot_product_attention(x, x, x, is_causal=is_causal))


def masking(diagonal):
    mask = torch.ones(5, 5, dtype=torch.bool).triu(diagonal)
    return Around(lambda x: (x @ x.transpose(1, 2)).masked_fill(mask, -torch.inf).softmax(-1) @ x)


@pytest.mark.parametrize(
    ("build", "own", "exported", "words"),
    [
        (attending, True, False, "PyTorch applies a causal mask to these scores, and the export"),
        (attending, False, True, "The export applies a causal mask to these scores, and PyTorch"),
        (masking, 2, 1, "The export masks 8 of these 50 scores that PyTorch leaves."),
    ],
)
def test_another_mask_is_called_a_mask(build, own, exported, words):
    export = traced(module := build(exported), (X,))
    module.function = build(own).function
    [cause] = faults(inspector.compare(module, export, [X])).values()
    assert cause.startswith(words)


def test_the_keys_of_a_dict_name_its_outputs():
    export = traced(module := TwoHeads(), (X,), output_names=["a", "b"])
    module.end.reset_parameters()
    comparison = inspector.compare(module, export, [X], judge="start")
    assert comparison.match
    assert [(p.key, p.reference, p.judged) for p in comparison.outputs] == [
        ("start", "a", True),
        ("end", "b", False),
    ]
    assert comparison.criterion.startswith("start: ")
    assert "end (b)" in str(comparison)
    loose = inspector.compare(module, export, [X], judge=["a", "e*"], max_error={"end": 9})
    assert all(pair.judged and pair.match for pair in loose.outputs)
    with pytest.raises(InputError, match="Did you mean 'start'"):
        inspector.compare(module, export, [X], judge="starts")


def test_a_state_dict_is_told_to_be_loaded(tmp_path):
    export, state = traced(module := TwoHeads(), (X,)), module.state_dict()
    np.savez(tmp_path / "weights.npz", **state)
    for reference in (state, {"model": state, "epoch": 3}, tmp_path / "weights.npz"):
        with pytest.raises(InputError, match=r"Give the module itself .* load_state_dict"):
            inspector.compare(reference, export, {"x": X})


def test_no_internal_name_or_line_of_torch_is_shown():
    module = nn.Sequential(nn.Linear(4, 6), nn.ReLU(), nn.Linear(6, 3))
    export = traced(module, (X,), dynamic_axes={"x": {0: "s77"}})
    nn.init.normal_(module[0].bias)
    nn.init.normal_(module[2].weight)
    comparison = inspector.compare(module, export, X)
    sources = {(culprit.source.file, culprit.source.code) for culprit in comparison.culprits}
    assert sources == {("", repr(module[0])), ("", repr(module[2]))}
    assert "The weight '0.bias' differs in 6 of 6 elements" in faults(comparison)["0"]
    assert "The weight '2.weight' differs" in faults(comparison)["2"]
    assert "x.shape[0]=1" in [result.sample for result in comparison.by_sample]
