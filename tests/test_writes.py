"""Whatever writes, and wherever it is pointed, nothing of the user's is lost."""

import os
import shutil
import tempfile
import zipfile
from contextlib import chdir, closing
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from onnx import helper

import inspector
from inspector.base.errors import WriteError
from inspector.base.files import atomic_writer
from inspector.base.guard import MODEL, Target, guard
from inspector.cli.main import COMMANDS, build_parser
from inspector.runtime.inputs import InputOptions
from inspector.runtime.inputs.data.dataset import Dataset
from tests.support.building import make_model
from tests.support.cli import run_cli, run_cli_process
from tests.support.sessions import Driven

WEIGHT = np.linspace(-1, 1, 400, dtype=np.float32)
REFERENCE = ("ref.onnx", "ref.bin")
CANDIDATE = ("cand.onnx", "cand.onnx.data")
INPUTS = ("d/inputs.npz", "d/linked.npz", "store/sample.npz")
ALL = (*REFERENCE, *CANDIDATE, *INPUTS)
LINKS = {
    "link.onnx": "ref.onnx",
    "link.svg": "ref.bin",
    "link.html": "cand.onnx.data",
    "link.npy": "w.npy",
    "alias": "d",
    "d/linked.npz": "../store/sample.npz",
    "old/candidate.onnx": "../cand.onnx",
}
FRESH = ("new.onnx", "new.npz", "new.npy", "new.html", "new.svg", "new.csv", "new", "no/new")
ROUNDABOUT = ("hard.npz", "alias/inputs.npz", "store/../ref.bin", "new/inputs.npz", "new.onnx.data")
# No command reads these. Each may give way only to the kind of result that it is, if any.
UNREAD = {
    "other.onnx": "model",
    "weights.bin": None,
    "values.npz": "npz",
    "tensor.pb": None,
    "notes": None,
    "notes.txt": None,
    "data.json": None,
    "letter.dot": None,
    "photos.zip": None,
    "project/reference.onnx": "model",
}
PATHS = (*ALL, *LINKS, *FRESH, *ROUNDABOUT, *UNREAD, "w.npy", "d", "old", "project", ".")

DIFF = "diff ref.onnx cand.onnx --inputs d"
# For each way to write: the files that it reads, and what each of its paths must then hold.
COMMAND_LINES = {
    "run cand.onnx --inputs d -o {}": ((*CANDIDATE, *INPUTS), ["npz"]),
    "show ref.onnx y --inputs d -o {}": ((*REFERENCE, *INPUTS), ["npy"]),
    "draw ref.onnx --against cand.onnx --inputs d -o {}": (ALL, ["svg"]),
    "extract ref.onnx --to y --inputs d -o {}": ((*REFERENCE, *INPUTS), ["model"]),
    "edit ref.onnx --replace-weight w=w.npy -o {}": (("ref.bin", "w.npy"), ["model"]),
    DIFF + " --repair 1 -o {} --report {}": (ALL, ["model", "html"]),
    "repair ref.onnx cand.onnx --inputs d -o {}": (ALL, ["model"]),
    DIFF + " --reproducer {} --repair 1 -o {}": (ALL, ["reproducer", "model"]),
}
VIEW_COMMANDS = {
    "save": (tuple(name for name in ALL if name != "cand.onnx"), ["model"]),
    "save-values": (ALL, ["npy"]),
    "export": (ALL, ["svg"]),
    "report": (ALL, ["html"]),
    "repair": (ALL, ["model"]),
    "reproducer": (ALL, ["reproducer"]),
}
METHODS = {
    "Model.save": (("ref.bin",), ["model"]),
    "Drawing.save": (ALL, ["svg"]),
    "Comparison.repair": (ALL, ["model"]),
    "Comparison.write_reproducer": (ALL, ["reproducer"]),
}
WRITERS = COMMAND_LINES | VIEW_COMMANDS | METHODS


def make_scene():
    for (name, data), scale in ((REFERENCE, 1), (CANDIDATE, 2), (("other.onnx", "weights.bin"), 3)):
        node = helper.make_node("Mul", ["x", "w"], ["y"], "scale")
        model = make_model([node], {"x": [400]}, {"y": [400]}, {"w": WEIGHT * scale})
        onnx.save(model, name, save_as_external_data=True, location=data)
    for folder in ("d", "store", "old", "project"):
        Path(folder).mkdir()
    shutil.copy("other.onnx", "project/reference.onnx")
    np.savez("values.npz", z=WEIGHT)
    onnx.save_tensor(onnx.numpy_helper.from_array(WEIGHT), "tensor.pb")
    for name in ("notes", "notes.txt", "data.json", "letter.dot"):
        Path(name).write_text('{"my": "own"}')
    shutil.make_archive("photos", "zip", "project")
    np.savez("d/inputs.npz", x=WEIGHT)
    np.savez("store/sample.npz", x=WEIGHT + 1)
    np.save("w.npy", -WEIGHT)
    for link, target in LINKS.items():
        Path(link).symlink_to(target)
    os.link("d/inputs.npz", "hard.npz")


@pytest.fixture
def scene(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_scene()


def contents():
    return {str(file): file.read_bytes() for file in Path().rglob("*") if file.is_file()}


def write_by_command_line(writer, paths):
    outcome = run_cli(*writer.format(*paths).split())
    # A refusal is one line, and comes before any work.
    assert outcome.code != 2 or (outcome.refusal() and not outcome.out)
    return outcome.code != 2


def write_in_view(writer, paths):
    with closing(Driven("ref.onnx", "cand.onnx", inputs=InputOptions("d"))) as session:
        session.settled()
        if writer == "save-values":
            session.do("values")
        answer = "1 " * (writer == "repair") + paths[0]
        before = contents()
        if asked := "Answer again" in session.do(writer).do("answer", answer).status:
            session.do("answer", answer)
        wrote = session.screen.prompt is None
        assert wrote or not asked, "it asked about a file that it then refused"
        assert asked or before.items() <= contents().items(), "it replaced a file without asking"
        return wrote


def write_in_python(writer, paths):
    try:
        if writer == "Model.save":
            inspector.load("ref.onnx").save(*paths)
            return True
        comparison = inspector.compare("ref.onnx", "cand.onnx", "d")
        if writer == "Drawing.save":
            inspector.draw("ref.onnx", against=comparison).save(*paths)
        elif writer == "Comparison.repair":
            comparison.repair(1, *paths)
        else:
            comparison.write_reproducer(*paths)
    except WriteError:
        return False
    return True


def assert_holds(path, kind):
    if kind == "reproducer":
        for name in ("reference.onnx", "candidate.onnx"):
            assert_holds(f"{path}/{name}", "model")
        assert_holds(f"{path}/inputs.npz", "npz")
    elif kind == "model":
        onnx.checker.check_model(onnx.load(path))
    else:
        marks = {"npz": b"PK", "npy": b"NUMPY", "svg": b"<svg", "html": b"<html"}
        assert marks[kind] in Path(path).read_bytes()[:500]
    # numpy.load goes by the content.
    suffixes = {"model": [".onnx"], "npy": [".npy", ".npz"], "npz": [".npy", ".npz"]}
    assert kind == "reproducer" or Path(path).suffix in ("", *suffixes.get(kind, [f".{kind}"]))


def check_write(writer, paths):
    """Whether it wrote."""
    reads, kinds = WRITERS[writer]
    paths = paths[: len(kinds)]
    write = write_in_view if writer in VIEW_COMMANDS else write_by_command_line
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        make_scene()
        before = contents()
        wrote = (write_in_python if writer in METHODS else write)(writer, paths)
        after = contents()
        assert before.keys() <= after.keys()
        assert [name for name in reads if after[name] != before[name]] == []
        named = set(zip(paths, kinds, strict=True))
        assert {(n, kind) for n, kind in UNREAD.items() if after[n] != before[n]} <= named
        if wrote:
            for path, kind in zip(paths, kinds, strict=True):
                # An unknown extension promises no format.
                if Path(path).suffix != ".bin":
                    assert_holds(path, kind)
        else:
            assert after == before
    return wrote


@settings(max_examples=100)
@given(st.sampled_from(list(WRITERS)), st.tuples(*[st.sampled_from(PATHS)] * 2))
@example("run cand.onnx --inputs d -o {}", ("cand.onnx.data",))
@example("run cand.onnx --inputs d -o {}", ("d/inputs.npz",))
@example("run cand.onnx --inputs d -o {}", ("store/sample.npz",))
@example("show ref.onnx y --inputs d -o {}", ("ref.bin",))
@example("show ref.onnx y --inputs d -o {}", ("new.csv",))
@example(DIFF + " --repair 1 -o {} --report {}", ("new.onnx", "ref.bin"))
@example(DIFF + " --repair 1 -o {} --report {}", ("new", "new"))
@example(DIFF + " --reproducer {} --repair 1 -o {}", ("d", "new.onnx"))
@example(DIFF + " --reproducer {} --repair 1 -o {}", ("new.onnx.data", "new.onnx"))
@example("save", ("ref.bin",))
@example("save", ("ref.onnx",))
@example("save-values", ("new.csv",))
@example("reproducer", ("alias",))
@example("Drawing.save", ("link.svg",))
@example("Comparison.repair", ("ref.bin",))
@example("Comparison.write_reproducer", ("d",))
@example("run cand.onnx --inputs d -o {}", ("weights.bin",))
@example("run cand.onnx --inputs d -o {}", ("photos.zip",))
@example("show ref.onnx y --inputs d -o {}", ("values.npz",))
@example("Model.save", ("tensor.pb",))
@example("Model.save", ("data.json",))
@example("Drawing.save", ("letter.dot",))
@example("report", ("notes.txt",))
@example("Comparison.write_reproducer", ("project",))
def test_nothing_is_lost(writer, paths):
    check_write(writer, paths)


@pytest.mark.parametrize("writer", WRITERS)
def test_each_writer_writes_where_nothing_is_in_the_way(writer):
    names = {"model": "new.onnx", "reproducer": "no/new"}
    assert check_write(writer, [names.get(kind, f"new.{kind}") for kind in WRITERS[writer][1]])


@pytest.mark.parametrize("command", COMMANDS)
def test_every_output_flag_is_guarded(command):
    [choices] = build_parser([command])._subparsers._group_actions
    for action in choices.choices[command]._actions:
        if action.dest in ("output", "report", "reproducer"):
            assert hasattr(action, "targets_of")


def test_a_replaced_model_s_data_stays_and_is_called_unused(scene, caplog):
    shutil.copy("cand.onnx", "cand.bak")
    outcome = run_cli("edit", "ref.onnx", "--sort", "-o", "cand.onnx")
    assert outcome.err.startswith("note: cand.onnx.data: no longer used by cand.onnx.")
    assert not caplog.messages, "it was said twice"
    for name, weight in (("cand.bak", WEIGHT * 2), ("cand.onnx", WEIGHT)):
        [stored] = onnx.load(name, format="protobuf").graph.initializer
        assert np.array_equal(onnx.numpy_helper.to_array(stored), weight)
    assert run_cli("edit", "cand.onnx", "--sort", "-o", "cand.onnx").err == ""


@pytest.mark.parametrize(
    "line",
    [
        "run ref.onnx --inputs d -o d/output.npz",
        "show ref.onnx y --inputs d -o d/y.npy",
        DIFF + " --report d/report.txt --reproducer d/bug --repair 1 -o d/repaired.onnx",
        "run ref.onnx -o values.npy",
        "run ref.onnx -o values.data",
        *(f"draw ref.onnx -o picture.{kind}" for kind in ("svg", "png", "dot")),
        *(f"edit ref.onnx --sort -o copy.{kind}" for kind in ("json", "txtpb", "onnxtxt", "bin")),
    ],
)
def test_a_result_that_is_not_read_can_be_written_again(scene, line):
    for _ in range(2):
        assert run_cli(*line.split()).code != 2
    assert Path(line.split()[-1]).is_file()


def test_a_reproducer_that_the_user_has_changed_stays(scene):
    line = f"{DIFF} --reproducer bug".split()
    assert run_cli(*line).code == 1
    np.savez("bug/inputs.npz", x=WEIGHT * 7)
    before = contents()
    assert "not a file that an earlier run left" in run_cli(*line).refusal()
    assert contents() == before


def test_a_private_file_is_never_open_to_others(scene):
    Path("cand.onnx").chmod(0o600)
    with atomic_writer("cand.onnx"):
        [partial] = Path().glob(".*.partial")
        assert partial.stat().st_mode & 0o777 == 0o600
    inspector.load("ref.onnx").save("cand.onnx")
    assert {file.stat().st_mode & 0o777 for file in Path().glob("cand.onnx.1.data")} == {0o600}


def test_a_tilde_that_names_no_user_is_part_of_the_name(scene):
    assert run_cli("edit", "ref.onnx", "--sort", "-o", "~copy.onnx").code == 0
    assert run_cli("run", "~copy.onnx", "-o", "~values.npz").code == 0
    assert Path("~values.npz").is_file()
    assert "No such file" in run_cli("run", "ref.onnx", "--inputs", "~none.npz").refusal()


def test_a_name_that_ends_as_a_folder_s_is_not_made_a_file(scene):
    assert "is a folder" in run_cli("run", "ref.onnx", "-o", "results/").refusal()


def test_a_model_keeps_its_own_odd_name(scene):
    assert "does not stand for" in run_cli("edit", "ref.onnx", "--sort", "-o", "m.pt").refusal()
    shutil.copy("ref.onnx", "m.pt")
    assert run_cli("edit", "m.pt", "--sort", "-o", "m.pt").code == 0


@pytest.mark.parametrize("name", ["cand.onnx.data", "m.onnx_data", "m.onnx.1.data"])
def test_the_weights_of_a_model_that_is_not_read_are_safe(scene, name):
    assert "a model's weights" in run_cli("run", "ref.onnx", "-o", name).refusal()


def test_a_folder_s_file_is_refused_whenever_it_is_an_input(scene):
    np.save("d/output.npy", WEIGHT)
    run_cli("edit", "ref.onnx", "--rename", "x=output", "-o", "odd.onnx")
    line = ["run", "odd.onnx", "--inputs", "d", "-o", "d/output.npy"]
    assert "input files" in run_cli(*line).refusal()
    Path("d/page.html").touch()
    Path("store/cats").mkdir()
    for name in ("a.png", "b.png"):
        Path("store/cats", name).touch()
    for name, reads in {
        "d/output.npy": [inspector.load("odd.onnx"), "d"],
        "d/page.html": [Dataset("d", preprocess=print)],
        "alias/page.html": ["d", "prepare.py:prepare"],
        "store/cats/a.png": ["store"],
    }.items():
        with pytest.raises(WriteError, match="input files"):
            guard(Target(name), reads=reads)


def test_a_view_asks_before_it_replaces_a_reproducer(scene):
    with closing(Driven("ref.onnx", "cand.onnx")) as session:
        session.settled().do("reproducer", "small").do("reproducer").do("answer", "small")
        assert session.status.endswith("inputs.npz exist. Answer again to replace them.")


def test_a_view_keeps_the_saved_tensors_that_are_its_reference(scene):
    np.savez("saved.npz", x=WEIGHT, y=WEIGHT * WEIGHT)
    with closing(Driven("saved.npz", "ref.onnx")) as session:
        session.settled().do("select", "y").do("values").do("save-values")
        assert "input files" in session.do("answer", "saved.npz").status


def test_the_files_of_a_data_set_are_read_too(scene):
    Path("prepare.py").touch()
    Path("tokenizer.json").touch()
    Path("link.onnx").unlink()
    Path("link.onnx").symlink_to("prepare.py")
    data = Dataset(text=".", preprocess="prepare.py:prepare", labels="ref.bin")
    for name in ("link.onnx", "tokenizer.json", "ref.bin"):
        with pytest.raises(WriteError, match="settings" if "json" in name else "input files"):
            guard(Target(name, MODEL), reads=[data])
    with np.load("hard.npz") as arrays:
        guard(Target("cand.onnx", MODEL), reads=[data, arrays])


def test_redirected_output_is_utf_8_whatever_the_code_page(scene):
    run_cli("edit", "ref.onnx", "--rename", "y=出力", "-o", "ref.onnx")
    windows = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert "出力" in run_cli_process("summary", "ref.onnx", env=windows).out
    assert "出力" in run_cli_process("show", "ref.onnx", "出", env=windows).refusal()


@pytest.mark.parametrize(
    ("name", "members"),
    [
        ("own.zip", ["w.npy", "notes.txt"]),
        ("own.npz", ["w.npy", "notes.txt"]),
        ("own.zip", ["w.npy"]),
    ],
)
def test_an_archive_that_the_user_packed_stays_though_it_starts_with_an_array(scene, name, members):
    with zipfile.ZipFile(name, "w") as archive:
        for member in members:
            archive.write(member)
    before = contents()
    assert "exists, and is not" in run_cli("run", "ref.onnx", "-o", name).refusal()
    assert contents() == before


def test_an_archive_of_results_can_be_written_again_as_a_zip(scene):
    for seed in (0, 1):
        assert run_cli("run", "ref.onnx", "--seed", seed, "-o", "results.zip").code == 0
