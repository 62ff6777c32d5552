"""`validate`, with small drivers that keep or break the protocol, and with the real one."""

import os
import signal
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.helper import make_node

import inspector
from inspector.base.sample import SAMPLE_INPUTS, SAMPLE_MODEL
from inspector.runtime.outside import circle
from tests.support.building import make_model, saved
from tests.support.circle import CIRCLE_DRIVER, sample_weights, write_sample_as_circle
from tests.support.cli import run_cli
from tests.support.processes import Workplace, wait_for

CONVERTED = "my model;$x.bin"
# What the shell scripts below are called with.
PREAMBLE = '#!/bin/sh\nmodel="$1" count="$2" in="$3" out="$4"\n'


@pytest.fixture(autouse=True)
def place(tmp_path, monkeypatch):
    workplace = Workplace(tmp_path)
    monkeypatch.chdir(workplace.folder)
    Path(CONVERTED).touch()
    return workplace


def driver(script):
    path = Path("driver.sh")
    path.write_text(PREAMBLE + script)
    path.chmod(0o755)
    return "./driver.sh"


def copying(shape, index=0):
    return f'cp "${{in}}{index}" "${{out}}{index}"; printf "{shape}" > "${{out}}{index}.shape"\n'


def answering(values):
    """A script that gives these values, whatever it is fed."""
    Path("answer").write_bytes(values.tobytes())
    return f'cp answer "${{out}}0"; echo {",".join(map(str, values.shape))} > "${{out}}0.shape"'


def identity(shape, dtype=np.float32):
    declared = (dtype, shape)
    model = make_model([make_node("Identity", ["x"], ["y"])], {"x": declared}, {"y": declared})
    return saved(model, Path("m.onnx"))


def arguments(model, script):
    return "validate", "--driver", driver(script), "--onnx", model, "--circle", CONVERTED


def validate(model, script, *flags, **inputs):
    if inputs:
        np.savez("inputs.npz", **inputs)
        flags += ("--inputs", "inputs.npz")
    return run_cli(*arguments(model, script), *flags)


def compare_lines(outcome):
    return [line for line in outcome.out.splitlines() if line.startswith("Compare")]


def test_the_driver_gets_its_arguments_once_and_inputs_in_their_own_type():
    text = """g (float[1,2,3,4] b, int64[3] w, int64[3] a) => (float[1,2,3,4] y, int64[3] z)
        <int64[3] w = {0, 0, 0}> { y = Identity(b)  z = Add(a, w) }"""
    image, ids = np.arange(24, dtype=np.float32).reshape(1, 2, 3, 4), np.int64([7, -1, 2**60])
    script = 'printf "%s\\n" "$@" >> calls\n' + copying("1,3,4,2") + copying("3", 1)
    outcome = validate(saved(text, Path("m.onnx")), script, b=image, a=ids)
    assert (outcome.code, compare_lines(outcome)) == (0, ["Compare 0 True", "Compare 1 True"])
    called = [CONVERTED, "2", f"{CONVERTED}.input", f"{CONVERTED}.output"]
    assert Path("calls").read_text().splitlines() == called
    assert np.fromfile(f"{CONVERTED}.input0", "<f4")[:4].tolist() == [0, 12, 1, 13]
    assert np.fromfile(f"{CONVERTED}.input1", "<i8").tolist() == ids.tolist()


@pytest.mark.parametrize(
    ("layout", "right", "wrong", "other"),
    [("nhwc", "1,3,4,2", "1,2,3,4", "same"), ("same", "1,2,3,4", "1,3,4,2", "nhwc")],
)
def test_the_layout_decides_the_shape(layout, right, wrong, other):
    model = identity([1, 2, 3, 4])
    assert validate(model, copying(right), "--layout", layout).code == 0
    outcome = validate(model, copying(wrong), "--layout", layout)
    assert (outcome.code, compare_lines(outcome)) == (1, ["Compare 0 False"])
    assert f"[{wrong}], not [{right}]. Try --layout {other}." in outcome.err


@pytest.mark.parametrize(("real", "other"), [("same", "nhwc"), ("nhwc", "same")])
def test_the_other_layout_is_named_where_no_shape_tells(real, other):
    text = "g (float[1,2,2,2] x) => (float[1,8] y) { y = Flatten(x) }"
    model, x = saved(text, Path("m.onnx")), np.arange(8, dtype=np.float32).reshape(1, 2, 2, 2)
    axes = (0, 3, 1, 2) if real == "nhwc" else (0, 1, 2, 3)
    code = f"import numpy, sys; numpy.fromfile(sys.argv[1], 'f').reshape(1,2,2,2).transpose{axes}"
    script = (
        f'{sys.executable} -c "{code}.tofile(sys.argv[2])" "${{in}}0" "${{out}}0"\n'
        'echo 1,8 > "${out}0.shape"'
    )
    assert validate(model, script, "--layout", real, x=x).code == 0
    outcome = validate(model, script, "--layout", other, x=x)
    assert outcome.code == 1
    assert f"It would match with --layout {real}" in outcome.err
    wrong = validate(model, answering(np.ones((1, 8), np.float32)), "--layout", other, x=x)
    assert wrong.code == 1
    assert "--layout" not in wrong.err


def test_a_goal_replaces_the_rule_for_values():
    model, x = identity([1, 3]), np.float32([[1, 5, 2]])
    near, far = np.float32([[1.2, 4.5, 2]]), np.float32([[5, 1, 2]])
    assert validate(model, answering(near), x=x).code == 1
    assert validate(model, answering(near), "--min-top1", "y=1", x=x).code == 0
    assert validate(model, answering(far), "--min-top1", "y=1", x=x).code == 1
    assert inspector.validate(model, CONVERTED, driver(answering(near)), x, max_error=0.2).match


@pytest.mark.parametrize(
    ("shape", "text", "code"),
    [
        ([2, 3], " 2 ,\\t3\\r\\n", 0),
        ([2, 3], "\\357\\273\\2772,3", 0),
        ([], "", 0),
        ([], "1\\n", 0),
        ([1], "1", 0),
        ([2, 3], "6", 1),
        ([2, 3], "3,2", 1),
        ([0, 3], "0,3", 2),
    ],
)
def test_shape_files(shape, text, code):
    assert validate(identity(shape), copying(text)).code == code


@pytest.mark.parametrize(
    ("ours", "theirs", "flags", "match"),
    [
        (np.float32([100]), np.float32([100.09]), (), True),
        (np.float32([100]), np.float32([100.11]), (), False),
        (np.float32([0]), np.float32([9e-5]), (), True),
        (np.float32([0]), np.float32([2e-4]), (), False),
        (np.float32([0]), np.float32([2e-4]), ("--atol", "y=1e-3"), True),
        # The driver's value is the one that scales the tolerance.
        (np.float32([1]), np.float32([2]), ("--rtol", 0.5), True),
        (np.float32([2]), np.float32([1]), ("--rtol", 0.5), False),
        (np.float32([np.nan, np.inf, 1]), np.float32([np.nan, np.inf, 1]), (), True),
        (np.float32([1]), np.float32([np.inf]), (), False),
        (np.float32([np.inf]), np.float32([-np.inf]), (), False),
        (np.float32([1]), np.float32([np.nan]), (), False),
        (np.int64([10**6]), np.int64([10**6 + 1]), (), False),
        (np.array([True, False]), np.uint8([255, 0]), (), True),
        (np.array([True]), np.array([False]), ("--atol", 5), False),
        (np.float16([1.5]), np.float16([1.5]), (), True),
    ],
)
def test_the_rule_for_values(ours, theirs, flags, match):
    outcome = validate(identity(list(ours.shape), ours.dtype), answering(theirs), *flags, x=ours)
    assert (outcome.code, compare_lines(outcome)) == (int(not match), [f"Compare 0 {match}"])


def test_text_json_and_python_give_the_figures_of_max_diff():
    model, script = identity([3]), answering(np.float32([1, 2, 4.5]))
    document = validate(model, script, "--json", x=np.float32([1, 2, 4])).json()
    (pair,) = document["outputs"]
    assert document["match"] is False
    assert (pair["reference"], pair["candidate"]) == ("y", f"{CONVERTED}.output0")
    assert [pair[key] for key in ("abs", "rel", "sum", "n", "dnan", "error")] == pytest.approx(
        [0.5, 0.5 / 4.001, 0.5, 3, 0, 0.5 / 21**0.5]
    )
    printed = validate(model, script, x=np.float32([1, 2, 4])).out
    assert ["abs", "0.5"] in [line.split()[:2] for line in printed.splitlines()]
    result = inspector.validate(model, CONVERTED, driver(script), {"x": np.float32([1, 2, 4])})
    assert str(result).split() == printed.split()


def test_every_sample_counts_and_the_worst_is_named():
    for name, value in (("good", 1), ("bad", 5), ("fine", 1)):
        np.savez(f"{name}.npz", x=np.float32([value]))
    flags = [part for name in ("good", "bad", "fine") for part in ("--inputs", f"{name}.npz")]
    document = validate(identity([1]), answering(np.float32([1])), *flags, "--json").json()
    assert (document["match"], document["samples"], document["worst_sample"]) == (False, 3, 1)
    assert "bad.npz" in document["notes"][-1]


def test_an_earlier_runs_outputs_cannot_pass():
    model, kept = identity([2]), Path(f"{CONVERTED}.output.txt")
    kept.touch()
    assert validate(model, copying("2")).code == 0
    assert "output0: No such file" in validate(model, "true").refusal()
    assert kept.exists()


def test_surplus_outputs_are_warned_of_and_random_operators_show_nothing():
    model = saved("g (float[2] x) => (float[2] y) { y = RandomNormalLike(x) }", Path("m.onnx"))
    outcome = validate(model, copying("2") + 'touch "${out}1"')
    assert "wrote 2 outputs" in outcome.err
    assert outcome.code == 2 and "draws random numbers" in outcome.out


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("exit 3", "driver.sh: the driver exited with code 3"),
        ("kill -SEGV $$", "Segmentation fault"),
        ('cp "${in}0" "${out}0"', "output0.shape: No such file"),
        (copying("3"), "output0: has 8 bytes, but float32[3] takes 12"),
        (copying("2") + 'printf x >> "${out}0"', "output0: has 9 bytes, but float32[2] takes 8"),
        (copying("[2]"), "holds '[2]', which is not a shape"),
        (copying("1,-2"), "not a shape"),
        (copying("0,99999999999,99999999999") + ': > "${out}0"', "not a shape"),
        ("yes noise | head -n 200000 >&2; echo 'no NPU' >&2; exit 1", "noise | noise"),
    ],
)
def test_a_driver_that_fails_is_quoted(script, message):
    refusal = validate(identity([2]), f"printf 'no NPU\\033[2J\\n' >&2\n{script}").refusal()
    assert message in refusal
    assert "no NPU" in refusal.partition("Its standard error:")[2]
    assert refusal.isprintable()
    assert len(refusal) < 2000


def test_a_driver_that_hangs_is_stopped_with_its_children(place):
    script = "echo waiting for the board >&2; sleep 600 & wait"
    refusal = validate(identity([2]), script, "--timeout", 2).refusal()
    assert "did not finish in 2 s" in refusal
    assert "waiting for the board" in refusal
    wait_for(lambda: all(each.info["name"] != "sleep" for each in place.processes()), seconds=10)


def test_ctrl_c_stops_the_driver(place, monkeypatch):
    args = arguments(identity([2]), "sleep 600 & touch started; wait")
    monkeypatch.chdir(place.folder.parent)
    process = place.start(*args)
    wait_for((place.folder / "started").exists)
    os.killpg(process.pid, signal.SIGINT)
    wait_for(lambda: all(p.info["name"] != "sleep" for p in place.processes()), seconds=60)
    assert process.wait() == 128 + signal.SIGINT


def test_a_driver_that_cannot_start():
    def refusal(program, converted=CONVERTED):
        flags = ("--driver", program, "--onnx", identity([2]), "--circle", converted)
        return run_cli("validate", *flags).refusal()

    assert "no such driver" in refusal("./absent")
    assert "absent.circle: no such file" in refusal(driver("true"), "absent.circle")
    assert "Write ./driver.sh" in refusal("driver.sh")
    Path("driver.sh").write_bytes(b"#!/bin/sh\r\ntrue\r\n")
    assert "CRLF" in refusal("./driver.sh")
    Path("driver.sh").chmod(0o644)
    assert "chmod +x" in refusal("./driver.sh")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--timeout", "0"), "no time"),
        (("--timeout", "nan"), "no time"),
        (("--layout", "nchw"), "--layout"),
        (("--atol", "z=1"), "no such output"),
    ],
)
def test_bad_usage(flags, message):
    assert message in validate(identity([2]), copying("2"), *flags).refusal()


def test_values_that_files_cannot_carry_are_refused():
    strings = identity([2], onnx.TensorProto.STRING)
    assert "'x' holds strings" in validate(strings, "true").refusal()
    text = "g (float[2] x) => (seq(float[2]) y) { y = SequenceConstruct(x) }"
    assert "'y' is not a tensor" in validate(saved(text, Path("m.onnx")), "true").refusal()


def on_onert(weights, batch, *flags):
    path = write_sample_as_circle(Path("digits.circle"), weights, batch)
    return run_cli(
        "validate", "--driver", CIRCLE_DRIVER, "--onnx", SAMPLE_MODEL, "--circle", path, *flags
    )


@pytest.mark.parametrize(
    ("batch", "flags"), [(10, ("--inputs", SAMPLE_INPUTS)), (1, ("--dim", "batch=1"))]
)
def test_onert_passes_the_circle_twin_and_fails_it_with_one_weight_corrupted(batch, flags):
    weights = sample_weights()
    outcome = on_onert(weights, batch, *flags)
    assert (outcome.code, compare_lines(outcome)) == (0, ["Compare 0 True"]), outcome
    weights["stem.conv.weight"][0, 0, 1, 1] += 0.5
    outcome = on_onert(weights, batch, *flags)
    assert (outcome.code, compare_lines(outcome)) == (1, ["Compare 0 False"]), outcome


def test_the_circle_driver_says_what_is_wrong():
    assert "--dim" in on_onert(sample_weights(), 1, "--dim", "batch=3").refusal()
    flags = ("--driver", CIRCLE_DRIVER, "--onnx", SAMPLE_MODEL, "--circle", CONVERTED)
    assert "not a Circle" in run_cli("validate", *flags).refusal()


def test_without_onert_the_circle_driver_says_what_to_install(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "onert", None)
    assert circle.main([CONVERTED, "1", "in", "out"]) == 1
    assert "`circle` extra" in capsys.readouterr().err


@pytest.mark.parametrize("ending", ["input0", "output0", "output0.shape"])
def test_a_file_of_the_protocol_never_replaces_an_input(ending):
    model = identity([2]).rename(f"{CONVERTED}.{ending}")
    before = model.read_bytes()
    outcome = validate(model, copying("2"))
    assert (outcome.code, model.read_bytes()) == (2, before)
    assert "is one of the input files" in outcome.err


@pytest.mark.parametrize(("ending", "code"), [("input0", 2), ("output0", 2), ("output7", 0)])
def test_a_file_that_no_run_wrote_stays(ending, code):
    (mine := Path(f"{CONVERTED}.{ending}")).write_text("my own")
    outcome = validate(identity([2]), copying("2"))
    assert (outcome.code, mine.read_text()) == (code, "my own")
    assert "wrote 2 outputs" not in outcome.err


def test_the_files_of_an_earlier_run_may_lie_among_the_inputs():
    np.savez("sample.npz", x=np.ones(2, np.float32))
    for _ in range(2):
        assert validate(identity([2]), copying("2"), "--inputs", ".").code == 0
