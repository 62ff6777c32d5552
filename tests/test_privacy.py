"""Every prompt, path, pixel and doc string is marked, and no mark reaches a file for strangers."""

import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch
from onnx import helper
from PIL import Image

import inspector
from inspector.render.html.report import write_report
from inspector.runtime.inputs import InputOptions
from tests.support import language
from tests.support.building import make_model, parse_model, saved
from tests.support.cli import run_cli
from tests.support.modules import Calling
from tests.support.sessions import Driven

MARK = "zqmark"
PIXELS = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    (folder := tmp_path / f"{MARK} home").mkdir()
    monkeypatch.chdir(folder)
    return folder


def pair(signature, right, wrong):
    Path(f"{MARK}_models").mkdir()
    for name, nodes in (("reference", right), ("candidate", wrong)):
        model = parse_model(f"g {signature} {{ {nodes} }}")
        for part in (model, model.graph, *model.graph.node, *model.graph.input):
            part.doc_string = f"/home/{MARK}/train.py"
            part.metadata_props.add(key="author", value=MARK)
        yield saved(model, Path(f"{MARK}_models/{name}.onnx").absolute())


def written(*arguments):
    """All the bytes of a report and a reproducer."""
    outcome = run_cli("diff", *arguments, "--report", "bug.html", "--reproducer", "bug")
    files = [Path("bug.html"), *Path("bug").iterdir()]
    assert zipfile.is_zipfile("bug/inputs.npz"), outcome.err
    return b"".join(file.read_bytes() for file in files).decode("latin-1")


def assert_marked_only_with_data(*arguments):
    assert MARK in written(*arguments, "--with-data")
    assert MARK not in written(*arguments)


def test_photographs():
    ends = "(float[1,3,16,16] x) => (float[1,3] y)"
    mean = "y = ReduceMean<keepdims=0>(a, axes)"
    axes = "axes = Constant<value_ints=[2, 3]>()"
    models = pair(ends, f"{axes} a = Sin(x) {mean}", f"{axes} a = Cos(x) {mean}")
    for name in ("jane", "john"):
        (folder := Path(f"{MARK}_patients/{MARK} {name}")).mkdir(parents=True)
        Image.fromarray(PIXELS).save(folder / f"{MARK} scan.png")
        (folder / f"{MARK} unreadable.png").write_text(MARK)
        (folder / f"{MARK}.docx").touch()
    arguments = *models, "--inputs", Path(f"{MARK}_patients").absolute(), "--std", 1
    assert_marked_only_with_data(*arguments)
    held, real = np.load("bug/inputs.npz")["x"].ravel(), PIXELS.transpose(2, 0, 1).ravel() / 255
    assert (held.min(), held.max()) == pytest.approx((real.min(), real.max()))
    assert abs(np.corrcoef(held, real)[0, 1]) < 0.15
    again = "bug/reference.onnx", "bug/candidate.onnx", "--inputs", "bug/inputs.npz"
    assert run_cli("diff", *again).code == 1


def test_prompts():
    wrong = {"query": language.WEIGHTS["query"].T.copy()}
    models = language.decoder(Path("a.onnx")), language.decoder(Path("b.onnx"), **wrong)
    Path(f"{MARK}.txt").write_text(f"the cat sat on {MARK}\na dog ran {MARK}\n")
    assert_marked_only_with_data(*models, "--inputs", f"{MARK}.txt", "--steps", 2)
    assert "“…”" in Path("bug.html").read_text()


def test_a_table_with_a_bad_cell():
    models = pair("(float[n,2] x) => (float[n,2] y)", "y = Softmax(x)", "y = LogSoftmax(x)")
    rows = f"a,b,{MARK}_id\n3.25,1.75,p\n{MARK},1,q\n" + "3.25,1.75,r\n" * 30
    Path(f"{MARK}.csv").write_text(rows)
    assert_marked_only_with_data(*models, "--inputs", f"{MARK}.csv")
    assert not np.isin(np.load("bug/inputs.npz")["x"], [3.25, 1.75]).any()


@pytest.mark.parametrize("start", ["", "./", f"../{MARK} home/"])
def test_paths_as_they_are_typed(start):
    ends = "(float[2] x) => (float[2] y)"
    models = [
        f"{start}{path.parent.name}/{path.name}" for path in pair(ends, "y = Sin(x)", "y = Cos(x)")
    ]
    for name in ("jane", "john"):
        Path(f"{MARK}_{name}").mkdir()
        np.save(f"{MARK}_{name}/x.npy", np.float32([3.25, 1.75]))
    folders = "--inputs", f"{MARK}_jane", "--inputs", f"{MARK}_john"
    assert MARK not in written(*models, *folders)
    np.save("x.npy", np.float32([3.25, 1.75]))
    broken = f"g {ends} {{ s = Constant<value_ints=[5]>() y = Reshape(x, s) }}"
    saved(broken, Path(models[1]))
    run_cli("diff", *models, "--inputs", "x.npy", "--report", "failed.html")
    page = Path("failed.html").read_text()
    assert "candidate.onnx: onnxruntime" in page and MARK not in page


def test_a_fault_that_only_the_real_sample_shows():
    table, tokens = np.ones((1000, 2), np.float32), np.array([5, 317, 902])
    models = []
    for name in ("right.onnx", "wrong.onnx"):
        node = helper.make_node("Gather", ["table", "x"], ["y"])
        model = make_model([node], {"x": (np.int64, [3])}, {"y": [3, 2]}, {"table": table})
        models.append(saved(model, Path(name)))
        table[317] = -1
    np.savez("sample.npz", x=tokens)
    outcome = run_cli("diff", *models, "--inputs", "sample.npz", "--reproducer", "bug")
    assert "Only the real sample" in outcome.out + outcome.err
    assert "--with-data" in outcome.out + outcome.err
    assert not np.isin(np.load("bug/inputs.npz")["x"], tokens).any()
    real = inspector.compare(*models, "sample.npz").write_reproducer("bug", with_data=True)
    assert not real.warnings and np.array_equal(np.load("bug/inputs.npz")["x"], tokens)


def test_a_view_writes_the_same():
    models = pair("(float[2] x) => (float[2] y)", "y = Sin(x)", "y = Cos(x)")
    np.savez(f"{MARK}.npz", x=np.float32([3.25, 1.75]))
    with closing(Driven(*models, inputs=InputOptions(f"{MARK}.npz"))) as session:
        session.settled().do("report", "bug.html").do("reproducer", "bug")
    for file in (Path("bug.html"), *Path("bug").iterdir()):
        assert MARK.encode() not in file.read_bytes()
    assert 3.25 not in np.load("bug/inputs.npz")["x"]


def test_the_folder_of_pytorch_code(home):
    (script := home / "net.py").write_text("def function(x):\n    return x.sin()\n")
    exec(compile(script.read_text(), script, "exec"), names := {})
    export = parse_model("g (float[2] x) => (float[2] y) { y = Cos(x) }")
    result = inspector.compare(Calling(names["function"]), export, (torch.ones(2),))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home.parent)
        assert f"{MARK} home/net.py:2" in " ".join(str(result).split())
        write_report(result, "bug.html")
        page = Path("bug.html").read_text()
    assert "net.py:2" in page and MARK not in page
