"""Providers other than the CPU. There is no GPU to test on, so a stand-in plays CUDA's part."""

import json

import numpy as np
import pytest

import inspector
from inspector.base.errors import RunError
from inspector.runtime import process
from inspector.runtime.runs import keeping_sessions
from tests.support.building import saved
from tests.support.cli import run_cli

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
STAND_IN = """
import json, os, onnxruntime

CUDA = "CUDAExecutionProvider"
loaded = []

class Session(onnxruntime.InferenceSession):
    def __init__(self, model, options=None, providers=(), **more):
        super().__init__(model, options, ["CPUExecutionProvider"], **more)
        name, settings = providers[0]
        self.names = [name] if loaded or name != CUDA else []
        if name == CUDA and set(settings) - {"use_tf32", "device_id"}:
            raise RuntimeError("Unknown provider option")
        with open(os.environ["SESSIONS_LOG"], "a") as log:
            print(json.dumps([name, settings]), file=log)

    def get_providers(self):
        return self.names

onnxruntime.InferenceSession = Session
onnxruntime.preload_dlls = lambda: loaded.append(True)
onnxruntime.get_available_providers = lambda: [CUDA, "CPUExecutionProvider"]
"""


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    """Where the children note each session. Their CUDA starts only after `preload_dlls`."""
    folder = tmp_path_factory.mktemp("cuda")
    (folder / "sitecustomize.py").write_text(STAND_IN)
    process.end_idle_child()
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        patch.setenv("SESSIONS_LOG", str(folder / "log"))
        yield folder / "log"
    process.end_idle_child()


@pytest.fixture
def sessions(log):
    """Gives the distinct providers and options of the test's sessions so far."""
    log.write_text("")
    return lambda: [json.loads(line) for line in sorted(set(log.read_text().splitlines()))]


@pytest.fixture
def model(tmp_path):
    return saved("g (float[2,2] x) => (float[2,2] y) { y = MatMul(x, x) }", tmp_path / "m.onnx")


@pytest.mark.parametrize(
    "words", ["run M", "check M", "cost M --profile", "diff M M", "show M y --values :"]
)
def test_options_reach_every_session(words, model, sessions):
    arguments = [model if word == "M" else word for word in words.split()]
    done = run_cli(*arguments, "--provider", "cuda", "--provider-option", "device_id=1")
    assert done.code == 0 and sessions() == [[CUDA, {"device_id": "1"}]]


def test_a_comparison_mentions_tf32_until_it_is_off(model, sessions):
    def mentions(**options):
        return any("TF32" in note for note in inspector.compare(model, model, **options).notes)

    assert not mentions(candidate_provider="cuda", provider_options={"use_tf32": False})
    assert [CUDA, {"use_tf32": "False"}] in sessions()
    assert mentions(candidate_provider="cuda") and not mentions()


def test_one_providers_options_do_not_go_to_another(model, sessions):
    flags = "--provider cpu --provider-option a=1 --candidate-provider cuda"
    run_cli("diff", model, model, *flags.split(), "--candidate-provider-option", "device_id=1")
    assert sessions() == [[CPU, {"a": "1"}], [CUDA, {"device_id": "1"}]]


def test_an_option_that_the_provider_refuses_is_no_fault_of_the_model(model, sessions):
    with pytest.raises(RunError, match="CUDAExecutionProvider could not start: Unknown provider"):
        inspector.run(model, provider="cuda", provider_options={"use_tf23": 0})


@pytest.mark.parametrize(("op", "loads"), [("Relu", 1), ("RandomUniformLike", 2)])
def test_a_kept_session_is_loaded_once_unless_it_draws_values(op, loads, sessions, log, tmp_path):
    path = saved(f"g (float[2] x) => (float[2] y) {{ y = {op}(x) }}", tmp_path / "m.onnx")
    feeds = {"x": np.float32([-1, 2])}
    with keeping_sessions():
        for _ in range(2):
            inspector.run(path, feeds)
    assert len(log.read_text().splitlines()) == loads
    inspector.run(path, feeds)
    assert len(log.read_text().splitlines()) == loads + 1
