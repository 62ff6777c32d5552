"""A recording is right if onnxruntime, running it on other values, gives what torch gives."""

import random
from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

import inspector
from inspector.analysis.source_lines import source_of
from inspector.base.errors import FileChangedError, InputError, RunError
from inspector.base.progress import SILENT
from inspector.graph.value_type import ValueType
from inspector.graph.weights import read_chunks
from inspector.runtime.pytorch.arguments import Arguments
from inspector.runtime.pytorch.eager import Eager, ForwardError
from tests.support.building import parse_model
from tests.support.modules import Calling, line_of

torch.manual_seed(0)
X, OTHER = torch.randn(2, 2, 4, 6, 6)
W, ROW, KERNEL = torch.randn(6, 6), torch.randn(6), torch.randn(4, 2, 3, 3)
CHANNELS, PLACES = torch.rand(4) + 0.5, torch.tensor([[2, 0], [1, 1]])
W4, TURNED = W[:4], KERNEL.transpose(0, 1)


def recorded(module, x=X, opset=20):
    arguments = Arguments(module, (x,), {"x": ValueType()}, {})
    eager, feeds = Eager(module, seed=0), {"x": x.float().numpy()}
    outputs = {f"y{n}": path for n, path in enumerate(eager.outputs(arguments, feeds, SILENT))}
    export = inspector.load(parse_model("g (float x) => (float y) { y = Relu(x) }", opset))
    return eager.recording(arguments, feeds, outputs, export, SILENT)


def assert_replays(function, opset=20):
    model = recorded(Calling(function), opset=opset)
    got = inspector.run(model, {"x": OTHER.numpy()}, optimize="none").values()
    for number, (value, expected) in enumerate(zip(got, function(OTHER.clone()), strict=True)):
        np.testing.assert_allclose(value, expected, 1e-4, 1e-4, strict=True, err_msg=str(number))


def elements(x):
    unary = [
        "abs",
        "atan",
        "ceil",
        "cos",
        "erf",
        "exp",
        "floor",
        "neg",
        "relu",
        "sigmoid",
        "sign",
        "sin",
        "tanh",
        "square",
    ]
    layers = [F.hardswish, F.selu, F.silu, F.gelu, F.relu6, F.hardsigmoid, F.softplus, F.hardtanh]
    return [
        *(getattr(torch, name)(x) for name in unary),
        *(getattr(torch, name)(x.abs()) for name in ("log", "sqrt", "rsqrt", "reciprocal")),
        *(layer(x) for layer in layers),
        *(F.gelu(x, approximate="tanh"), F.leaky_relu(x, 0.2), F.elu(x, 0.5)),
        *(1 - x, x - ROW, x / 3, x**2, 2**x, torch.add(x, ROW, alpha=3), x * (x > 0)),
        *(x.clamp(min=0.1), x.clamp(-1, 1), x.clamp_max(0.2), torch.maximum(x, ROW), x.min(ROW)),
        *(x == 0, x != ROW, (x < 0) | (x >= 1), ~(x <= 0) & (x > ROW), x.long() / 2, x.half()),
        *(torch.where(x > 0, x, 2.0), x.masked_fill(x > 0, -3)),
    ]


def layouts(x):
    return [
        *(x.view(8, -1), x.flatten(1), x[None], x.permute(0, 2, 3, 1), x.mT, x[0, 0].T),
        *(x.transpose(1, -1).contiguous(), x[:, 1:, ::2, -2], x[:, :1].expand(-1, 3, -1, -1)),
        *(*x.split([1, 3], 1), *x.chunk(4, -1), *x.unbind(0), x.repeat(1, 2, 1, 1)),
        *(torch.cat([x, x + 1], -2), torch.stack([x, -x], -1), x[:, PLACES], x[PLACES % 2, PLACES]),
        *(x.index_select(2, PLACES[0]), x[0, 0].gather(1, PLACES), F.embedding(PLACES, x[0, 0])),
        *(F.pad(x, (1, 2, 0, 3), value=4), F.pad(x, (1, 0, 2, 1), "reflect")),
        *(x.mean((1, 2)), x.sum(), x.sum(1, keepdim=True), (x > 0).sum(1), x.amax(-1), x.amin(0)),
        *(x.cumsum(2), x.argmax(1), *x.topk(2, 1), x.softmax(1), x.log_softmax(-1)),
    ]


def layers(x):
    statistics = (CHANNELS - 1, CHANNELS)
    attention = F.scaled_dot_product_attention
    return [
        *(F.linear(x, W), F.linear(x, W, ROW), F.linear(x[0, 0], W, ROW), F.linear(x, x[0, 0])),
        *(x @ W, torch.addmm(ROW, x[0, 0], W, alpha=2), torch.einsum("abcd,de->abe", x, W)),
        F.conv2d(x, KERNEL, CHANNELS, (2, 1), (0, 2), (1, 2), 2),
        F.conv2d(x, KERNEL, padding="same", groups=2),
        F.conv1d(x[:, :2, 0], KERNEL[..., 0], stride=2),
        F.conv_transpose2d(x, KERNEL, None, 2, 1, 1),
        *(F.max_pool2d(x, 3, 2, ceil_mode=True), F.avg_pool2d(x, 3, 1, 1, False, False)),
        F.batch_norm(F.conv2d(x, KERNEL, CHANNELS, groups=2), *statistics, CHANNELS, -CHANNELS),
        F.batch_norm(F.conv_transpose2d(x[:, :2], TURNED), *statistics),
        F.batch_norm(F.linear(x[0, 0], W4, CHANNELS), *statistics),
        F.adaptive_avg_pool2d(x, 1),
        F.interpolate(x, scale_factor=2),
        F.interpolate(x, (9, 4), mode="bilinear"),
        F.interpolate(x, (9, 4), mode="bicubic", align_corners=True),
        *(F.batch_norm(x, *statistics, CHANNELS, eps=0.1), F.instance_norm(x)),
        *(F.layer_norm(x, (6, 6), W, eps=0.1), F.group_norm(x, 2, CHANNELS), F.rms_norm(x, [6])),
        *(attention(x, x, x, is_causal=True), attention(x, x, x, W > -1, scale=2)),
        attention(x, x[:, :2], x[:, 2:], W, enable_gqa=True),
    ]


@pytest.mark.parametrize("opset", [14, 20])
@pytest.mark.parametrize("function", [elements, layouts, layers])
def test_calls_become_the_operators_that_do_the_same(function, opset):
    assert_replays(function, opset)


VIEWS = [
    lambda t: t[..., 1:] if t.shape[-1] > 1 else t,
    lambda t: t[..., ::2],
    lambda t: t[-1] if t.ndim > 1 else t,
    lambda t: t.transpose(0, -1),
    lambda t: t.reshape(-1),
    lambda t: t.clone(),
]
WRITES = [
    lambda t: t.mul_(2),
    lambda t: t.relu_(),
    lambda t: F.silu(t, inplace=True),
    lambda t: t.zero_(),
    lambda t: t.fill_(3),
    lambda t: t.copy_(t.sum()),
    lambda t: t.unsqueeze_(0),
    lambda t: torch.add(t.clone(), 1, out=t),
]


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 9), st.sampled_from(VIEWS + WRITES)), min_size=4))
def test_a_write_reaches_every_view_of_its_memory(steps):
    def function(x):
        tensors = [x, x[0], x[:, 1]]
        for index, step in steps:
            tensors.append(step(tensors[index % len(tensors)]))
        return tensors

    assert_replays(function)


@pytest.mark.parametrize("opset", [13, 20])
def test_calls_with_no_operator_of_their_own_are_spelt_in_others(opset):
    places, rows = torch.randint(0, 4, X.shape), torch.tensor([0, 0, 1, 2])

    def function(x):
        moved = [F.pixel_unshuffle(x, 2), x.roll(2, 2), x.flip(1, 2), F.unfold(x, 2)]
        viewed = [(x + 1).as_strided((3, 4), (2, 5), 1), x.unfold(2, 3, 2), x.diagonal(0, 2, 3)]
        summed = [torch.zeros_like(x).scatter_add_(1, places, x), x.index_add(1, rows, x)]
        computed = [x.std(1), x.var(2, correction=0), F.normalize(x), F.silu(x + 1, inplace=True)]
        sampled = F.grid_sample(x, x[..., :2].tanh(), align_corners=True)
        return [*moved, *viewed, *summed, *computed, sampled]

    assert_replays(function, opset)


def test_a_call_has_every_line_of_its_statement():
    def function(x):
        return (
            x.sin()  # first
            + 1
        )

    source = source_of(recorded(Calling(function)).graph.nodes[0])
    assert source.code == "return ( x.sin()  # first + 1 )"
    assert source.path.endswith(f"pytorch/test_recording.py:{line_of(function, 'x.sin')}")


def test_an_unknown_call_keeps_its_name_its_inputs_and_its_value():
    recording = recorded(Calling(lambda x: torch.fft.rfft(x.cumprod(2)).abs()))
    product, transform, _ = recording.graph.nodes
    assert (product.op, product.domain, product.attrs["dim"]) == ("cumprod", "aten", "2")
    assert transform.inputs == product.outputs
    expected = np.abs(np.fft.rfft(np.cumprod(X.numpy(), 2)))
    np.testing.assert_allclose(recording.values["y0"].read(), expected, atol=1e-5)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.parts = nn.ModuleList([nn.Sequential(nn.ReLU(inplace=True))])

    def forward(self, x):
        x = x - 1
        return self.parts[0].forward(x)


def test_each_node_has_its_module_and_line_and_the_value_that_it_gave_at_the_time():
    recording = recorded(nn.Sequential(Block()))
    found = [source_of(node) for node in recording.graph.nodes]
    assert [(s.module, s.op, s.file, s.line) for s in found] == [
        ("0", "sub", __file__, line_of(Block.forward, "x - 1")),
        ("0.parts.0.0", "relu_", __file__, line_of(Block.forward, "return")),
    ]
    assert found[0].code == "x = x - 1"
    np.testing.assert_array_equal(recording.values["0/sub:0"].read(), X - 1)


def test_a_condition_is_recorded_as_the_branch_that_ran():
    def branches(x):
        return torch.cond(x.abs().sum() > 0, torch.sin, torch.cos, (x,))

    assert [node.op for node in recorded(Calling(branches)).graph.nodes] == ["Sin"]


def test_bfloat16_is_kept():
    module = nn.Linear(6, 3).bfloat16()
    value = recorded(module, X.bfloat16()).values["y0"].read()
    assert value.dtype.name == "bfloat16"
    np.testing.assert_array_equal(value.astype("f"), module(X.bfloat16()).float().detach())


def test_a_large_parameter_is_not_copied_and_a_later_change_is_noticed():
    module = nn.Linear(6, 4000, bias=False)
    [weight] = recorded(module).graph.initializers
    pieces = np.concatenate(list(read_chunks(weight, 1001)))
    np.testing.assert_array_equal(pieces, module.weight.detach().T.flatten())
    nn.init.normal_(module.weight)
    with pytest.raises(FileChangedError, match="changed since it was recorded"):
        _ = weight.values


class Restless(nn.Module):
    def __init__(self, fails):
        super().__init__()
        self.norm, self.drop, self.fc = nn.BatchNorm2d(4), nn.Dropout(), nn.Linear(6, 6)
        self.calls, self.seen, self.total, self.fails = 0, [], torch.zeros(()), fails

    def forward(self, x):
        self.calls += 1
        self.seen.append(x)
        self.total += x.mul_(2).sum()
        self.fc.weight.data.clamp_(min=0)
        self.fc.bias.data = self.fc.bias + 1
        self.register_buffer("made", x)
        y = self.fc(self.drop(self.norm(x)))
        self.eval()
        return y.view(7) if self.fails else y


@pytest.mark.parametrize("fails", [False, True])
def test_the_module_its_input_and_the_random_state_are_as_they_were(fails):
    module, x = Restless(fails), X.clone()
    before = {name: value.clone() for name, value in module.state_dict().items()}
    random_state = torch.get_rng_state()
    if fails:
        line = line_of(Restless.forward, "view(7)")
        with pytest.raises(ForwardError, match=rf"RuntimeError at test_recording.py:{line} ") as e:
            recorded(module, x)
        assert isinstance(e.value.__cause__, RuntimeError)
    else:
        first, second = (recorded(module, x).values["y0"].read() for _ in range(2))
        np.testing.assert_array_equal(first, second)
    torch.testing.assert_close(dict(module.state_dict()), before, rtol=0, atol=0)
    assert (module.calls, module.seen, module.total, module.norm.training) == (0, [], 0, True)
    assert torch.equal(x, X)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert torch.is_grad_enabled()
    assert torch.backends.mha.get_fastpath_enabled()


class Hoarding(nn.Module):
    def __init__(self):
        super().__init__()
        for name in ("replaced", "reshaped", "grown"):
            self.register_buffer(name, torch.ones(2))
        self.register_buffer("empty", torch.ones(0))
        self.cache = SimpleNamespace(layers=[{"keys": torch.ones(2), "seen": []}], length=0)
        self.last, self.sizes = deque([1], maxlen=1), set()

    def forward(self, x):
        self.replaced.data = self.replaced + 1
        self.reshaped.unsqueeze_(0)
        self.grown.resize_(4000).zero_()
        self.empty.resize_(4).zero_()
        self.cache.layers[0]["keys"] += 1
        self.cache.layers[0]["seen"].append(1)
        self.cache.length += 1
        self.last.append(2)
        self.sizes.add(len(x))
        return x + random.random() + np.random.rand()


def test_all_that_a_module_holds_is_put_back():
    def random_states():
        return random.getstate(), str(np.random.get_state())

    module, fresh, before = Hoarding(), Hoarding(), random_states()
    first, second = (recorded(module).values["y0"].read() for _ in range(2))
    np.testing.assert_array_equal(first, second)
    torch.testing.assert_close(module.state_dict(), fresh.state_dict())
    assert repr(module.cache) == repr(fresh.cache)
    assert (module.last, module.sizes, random_states()) == (fresh.last, set(), before)


@pytest.mark.parametrize("is_child", [False, True])
def test_a_compiled_module_stays_compiled(is_child):
    calls = []

    def backend(graph, example):
        return lambda *args: calls.append(args) or graph(*args)

    torch.compiler.reset()
    compiled = Calling(torch.sin)
    compiled.compile(backend=backend)
    module = nn.Sequential(compiled) if is_child else compiled
    recorded(module)
    module(X)
    assert len(calls) == 1


def test_gradients_flow_after_a_recording_inside_autocast():
    module = nn.Linear(6, 6)
    with torch.autocast("cpu"):
        recorded(module)
        module(X).sum().backward()
    assert module.weight.grad.abs().sum() > 0


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_frozen_script_module_is_recorded():
    module = nn.Linear(6, 6).eval()
    model = recorded(torch.jit.freeze(torch.jit.script(module)))
    [got] = inspector.run(model, {"x": OTHER.numpy()}).values()
    np.testing.assert_allclose(got, module(OTHER).detach(), atol=1e-5)


def test_a_lazy_module_is_refused():
    with pytest.raises(InputError, match="lazy parameters"):
        recorded(nn.LazyLinear(3))


def test_a_fault_in_recording_is_not_laid_on_the_module(monkeypatch):
    monkeypatch.setattr("inspector.runtime.pytorch.recorder.form_of", lambda _: 1 / 0)
    with pytest.raises(RunError, match="could not be recorded: ZeroDivisionError"):
        recorded(nn.ReLU())
