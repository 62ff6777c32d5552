"""`diff`: its report, JSON, flags and exit codes."""

import shlex

import numpy as np
import pytest

import inspector
from inspector.base.errors import InputError
from inspector.base.sample import SAMPLE_INPUTS, SAMPLE_INT8, SAMPLE_MODEL
from inspector.panels.diff.culprit import culprit_panel
from inspector.panels.diff.pair import pair_panel
from inspector.render.text.panels import plain_text
from tests.support.building import parse_model, saved
from tests.support.cli import run_cli

PAIR = (SAMPLE_MODEL, SAMPLE_INT8, "--inputs", SAMPLE_INPUTS)


def test_a_model_matches_itself():
    outcome = run_cli("diff", SAMPLE_MODEL, SAMPLE_MODEL)
    assert (outcome.code, outcome.err) == (0, "")
    assert outcome.out.startswith("✓ Match") and "on generated inputs" in outcome.out


def test_a_match_lists_no_rounding_and_no_idle_notes_unless_verbose():
    arguments = "diff", SAMPLE_MODEL, SAMPLE_INT8, "--max-error", 1
    brief, verbose = run_cli(*arguments).out, run_cli(*arguments, "--verbose").out
    assert "top-1" in brief and not any(word in brief for word in ("Culprits", "·", "Next"))
    notes = run_cli(*arguments, "--json").json()["notes"]
    assert notes and all(note in " ".join(verbose.split()) for note in notes)
    assert "by rounding" in verbose and "100% of the reference" in verbose


@pytest.mark.parametrize(
    ("stage", "has_measures"),
    [("look_inside.look_inside", False), ("repair.ranking.ranked_by_harm", True)],
)
def test_a_mismatch_is_printed_before_the_slow_stages(monkeypatch, stage, has_measures):
    def stop(*_):
        raise InputError("The stage has started.")

    monkeypatch.setattr(f"inspector.diff.{stage}", stop)
    outcome = run_cli("diff", *PAIR)
    assert "The stage has started" in outcome.err and "Culprits" not in outcome.out
    assert outcome.out.count("✗ Mismatch") == 1 and ("top-1" in outcome.out) == has_measures


@pytest.mark.parametrize(
    ("weights", "label", "step"),
    [
        (lambda w: w.T, "Fault: ", "--reproducer"),
        (lambda w: w + 0.02 * np.sin(w * 1e4), "Approximation: ", "with a goal such as"),
    ],
)
def test_a_report_tells_the_verdict_the_kind_and_the_next_step(tmp_path, weights, label, step):
    def model(name, values):
        numbers = ", ".join(f"{value:.6f}" for value in values.ravel())
        text = f"g (float[4,16] x) => (float[4,16] y) <float[16,16] w = {{{numbers}}}>"
        return saved(f"{text} {{ y = MatMul(x, w) }}", tmp_path / name)

    values = np.random.default_rng(0).standard_normal((16, 16))
    report = run_cli("diff", model("a.onnx", values), model("b.onnx", weights(values))).out
    places = [report.index(text) for text in ("Mismatch", "created:", label, "Next", step)]
    assert places == sorted(places)


def test_the_report_names_the_culprit_and_its_cause():
    outcome = run_cli("diff", *PAIR)
    lines = outcome.out.splitlines()
    first = next(index for index, line in enumerate(lines) if line.startswith("1 "))
    assert outcome.code == 1 and "logits" in lines[first] and "saturates" in lines[first + 1]


def test_the_report_fits_40_lines_of_80_columns_whatever_there_is_to_say(tmp_path, monkeypatch):
    def model(name, body):
        outputs = ", ".join(f"float[n] {'long_name_' * 9}{n}" for n in range(30))
        nodes = " ".join(f"{'long_name_' * 9}{n} = {body}" for n in range(30))
        text = f"g (float[n] x) => ({outputs}) {{ r = RandomNormalLike(x) {nodes} }}"
        return saved(text, tmp_path / f"{name * 40}.onnx")

    monkeypatch.setenv("COLUMNS", "80")
    models = model("a", "Exp(x)"), model("b", "Log(x)")
    for flags in ((), ("--blame", "--trials", 2), ("--static",)):
        outcome = run_cli("diff", *models, *flags)
        warned = sum(-(-len(line) // 80) for line in outcome.err.splitlines())
        assert outcome.code == 1 and len(outcome.out.splitlines()) + warned <= 40


def test_json_has_the_promised_keys():
    document = run_cli("diff", *PAIR, "--json").json()
    pair = {
        "reference",
        "candidate",
        "paired_by",
        "abs",
        "rel",
        "sum",
        "n",
        "dnan",
        "error",
        "created",
    }
    culprit = {"reference_nodes", "candidate_nodes", "created", "recovered", "cause"}
    assert document["match"] is False and isinstance(document["warnings"], list)
    assert pair <= document["outputs"][0].keys() and pair <= document["pairs"][0].keys()
    assert culprit <= document["culprits"][0].keys() and document["culprits"][0]["recovered"] > 0.5
    unranked = run_cli("diff", *PAIR, "--json", "--trials", 0).json()["culprits"]
    assert all(each["recovered"] is None for each in unranked)
    assert document["changes"][0].keys() == {"kind", "reference", "candidate", "detail"}


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        ("--max-error 0.1", 0),
        ("--max-error 0.01", 1),
        ("--atol 0 --atol logits=1", 0),
        ("--rtol 0.1", 1),
    ],
)
def test_tolerances(flags, code):
    assert run_cli("diff", *PAIR, *flags.split()).code == code


def test_repair_reproducer_and_report_are_written(tmp_path):
    fixed, folder, page = tmp_path / "fixed.onnx", tmp_path / "my bug", tmp_path / "page.html"
    flags = "--repair", 1, "-o", fixed, "--trials", 3, "--reproducer", folder, "--report", page
    document = run_cli("diff", *PAIR, *flags, "--json").json()
    assert document["repair"]["after"]["bytes"] == fixed.stat().st_size
    assert "saturates" in page.read_text()
    again = run_cli(*shlex.split(document["reproducer"]["command"])[1:])
    assert again.code == 1 and "saturates" in again.out
    printed = run_cli("diff", *PAIR, *flags[:8]).out
    assert 'nodes_to_exclude=["/head/fc/Gemm"]' in printed
    assert document["reproducer"]["command"] in printed.splitlines()


def test_a_reproducer_is_not_advised_once_it_is_asked_for(tmp_path):
    text = "g (float[2] x) => (float[2] y) {{ y = {}(x) }}"
    models = [saved(text.format(op), tmp_path / f"{op}.onnx") for op in ("Sin", "Cos")]
    assert "For a bug report" in run_cli("diff", *models).out
    flags = "--reproducer", tmp_path / "bug", "--report", tmp_path / "bug.html"
    printed = run_cli("diff", *models, *flags).out
    assert "Correct that" in printed
    assert "For a bug report" not in printed + (tmp_path / "bug.html").read_text()


def test_a_model_that_cannot_run_still_shows_its_changes(tmp_path):
    text = "g (float[2] x) => (float[2] y) {{ y = {}(x) }}"
    models = [saved(text.format(op), tmp_path / f"{op}.onnx") for op in ("Neg", "Nonesuch")]
    outcome = run_cli("diff", *models)
    assert "Nonesuch" in outcome.refusal() and "Nonesuch instead of Neg" in outcome.out
    assert run_cli("diff", *models, "--json").json()["match"] is None
    assert run_cli("diff", *models, "--static").code == 1


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--repair 2", "go together"),
        ("--repair 0 -o x.onnx", "1 or more"),
        ("--repair 1 -o no/such/x.onnx", "folder"),
        ("--static --blame", "--static"),
        ("--atol -1", "0 or more"),
        ("--atol logit=1", "'logits'"),
        ("--map logits", "REF=CAND"),
        ("--memory lots", "not a size"),
        (f"--report {SAMPLE_MODEL}", "input files"),
    ],
)
def test_bad_flags_are_refused(flags, words):
    assert (
        words
        in run_cli("diff", *PAIR, *flags.split(" ", 1 if "--report" in flags else -1)).refusal()
    )


def test_assert_match_fails_with_the_report():
    inspector.compare(SAMPLE_MODEL, SAMPLE_MODEL).assert_match()
    with pytest.raises(AssertionError, match=r"(?s)Mismatch.*Culprits.*saturates"):
        inspector.compare(SAMPLE_MODEL, SAMPLE_INT8, SAMPLE_INPUTS).assert_match()


def test_the_cards_show_both_sides_and_max_diff():
    text = "g (float[2] x) => (float[2] y) {{ [{0}] y = {0}(x) }}"
    models = (parse_model(text.format(op)) for op in ("Abs", "Neg"))
    result = inspector.compare(*models, {"x": np.float32([1.5, -2])})
    for panel in (pair_panel(result, result.outputs[0]), culprit_panel(result, 0)):
        lines = plain_text(panel).splitlines()
        assert any(0 <= line.find("Abs") < line.find("│") < line.find("Neg") for line in lines)
        assert ["abs", "3"] in [line.split()[:2] for line in lines]
