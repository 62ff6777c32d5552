import json
from itertools import pairwise
from unittest.mock import Mock

import jiwer
import numpy as np
import onnx
import pytest

import inspector
from inspector.base.errors import InspectorError
from inspector.base.progress import Cancelled, Progress
from inspector.diff.repair.search import RemedySearch
from tests.support import exports, language
from tests.support.cli import run_cli
from tests.support.exports import APART, MERGED, SETTINGS, WEIGHTS, export, generated, with_sigmoid

PROMPTS = exports.prompts(4)


def coarse(name, step=0.12):
    """A weight that is rounded, as a quantiser would do it."""
    noise = np.random.default_rng(2).uniform(-step, step, WEIGHTS[name].shape)
    return {name: (WEIGHTS[name] + noise * WEIGHTS[name].std() * 3).astype(np.float32)}


def texts_of(comparison, side):
    rows = sorted(comparison.by_sample, key=lambda row: row.sample)
    return [getattr(row, f"{side}_text") for row in rows]


@pytest.fixture
def reference(tmp_path):
    return export(tmp_path / "float", (*MERGED, *APART))


@pytest.mark.parametrize("decoders", [MERGED, APART, APART[:1]])
def test_each_side_comes_to_its_own_text(tmp_path, reference, decoders):
    changed = coarse("mixer")
    export(tmp_path / "other/onnx", decoders, "_quantized", settings=None, **changed)
    found = inspector.compare(reference, tmp_path / "other", text=PROMPTS, max_wer=0.01)
    expected, got = ([generated(p, **weights) for p in PROMPTS] for weights in ({}, changed))
    assert expected != got
    assert (texts_of(found, "reference"), texts_of(found, "candidate")) == (expected, got)
    assert found.decoding.wer == pytest.approx(jiwer.wer(expected, got))
    assert found.match is False
    names = ["encoder_model", *decoders]
    assert [file.file for file in found.files] == [f"onnx/{name}_quantized.onnx" for name in names]
    assert [file.reference for file in found.files] == [f"{name}.onnx" for name in names]
    assert {culprit.file for culprit in found.culprits} == {found.files[0].file}


def test_swaps_tell_which_file_does_the_harm(tmp_path, reference):
    candidate = export(tmp_path / "other", **coarse("mixer", 0.001), **coarse("head"))
    run = run_cli("diff", reference, candidate, "--text", PROMPTS[0], "--json")
    decoder, encoder = json.loads(run.out)["files"]
    assert (run.code, decoder["file"]) == (1, "decoder_model_merged.onnx")
    assert decoder["recovered"] > 0.95
    assert abs(encoder["recovered"]) < 0.05
    worst = json.loads(run.out)["culprits"][0]
    assert (worst["file"], worst["node"][:-1]) == (decoder["file"], "/decoder/block/l")


def test_no_word_error_rate_passes_a_fault_in_the_later_branch(tmp_path, reference):
    candidate = export(tmp_path / "other")
    with_sigmoid(candidate / "decoder_model_merged.onnx", "/decoder/block/bent1")
    keywords = {"text": PROMPTS[:2], "max_wer": 100}
    found = inspector.compare(reference, candidate, **keywords)
    assert (found.match, [reason.kind for reason in found.reasons]) == (False, ["fault"])
    assert found.reasons[0].message.startswith("decoder_model_merged.onnx: ")
    assert inspector.compare(reference, candidate, allow="bent1", **keywords).match
    with pytest.raises(InspectorError, match="finds no node"):
        inspector.compare(reference, candidate, allow="nowhere", **keywords)


def test_a_merged_decoder_matches_the_two_that_it_was_made_of(tmp_path):
    folders = export(tmp_path / "apart", APART), export(tmp_path / "merged")
    for pair in (folders, folders[::-1]):
        assert inspector.compare(*pair, text=PROMPTS[:2]).match


def test_each_sample_draws_the_same_random_numbers(tmp_path):
    folder = export(tmp_path / "noisy")
    model = onnx.load(folder / "encoder_model.onnx")
    model.graph.node[-1].input[0] = "noisy"
    model.graph.node.insert(2, onnx.helper.make_node("RandomNormalLike", ["mixed"], ["noise"]))
    model.graph.node.insert(3, onnx.helper.make_node("Mul", ["mixed", "noise"], ["noisy"]))
    onnx.save(model, folder / "encoder_model.onnx")
    found = inspector.compare(folder, folder, text=[PROMPTS[0]] * 4, max_wer=0)
    first, *others = texts_of(found, "reference")
    assert others == [first] * 3
    assert first != generated(PROMPTS[0])


def repeats(tokens):
    return [after for before, after in pairwise(tokens) if before == tokens[-1]]


WHISPER = {
    "lang_to_id": {"<|en|>": 3, "<|de|>": 4},
    "task_to_id": {"transcribe": 5, "translate": 6},
}


@pytest.mark.parametrize(
    ("settings", "start", "barred"),
    [
        ({"suppress_tokens": [1, 2, 3, 4, 5, 6]}, [0], lambda _: [1, 2, 3, 4, 5, 6]),
        ({"begin_suppress_tokens": [*range(14)]}, [0], lambda t: [] if t[1:] else [*range(14)]),
        ({"no_repeat_ngram_size": 2}, [0], repeats),
        ({"decoder_start_token_id": 7}, [7], lambda _: []),
        ({**WHISPER, "language": "de", "no_timestamps_token_id": 9}, [0, 4, 5, 9], lambda _: []),
        ({**WHISPER, "task": "translate"}, [0, None, 6], lambda _: []),
        ({**WHISPER, "forced_decoder_ids": [[1, None], [2, 5]]}, [0, None, 5], lambda _: []),
    ],
)
def test_decoding_follows_the_settings(tmp_path, settings, start, barred):
    folder = export(tmp_path / "float", settings=SETTINGS | settings)
    expected = []
    for prompt in PROMPTS:
        language = 3 + int(exports.next_scores(prompt, [0])[3:5].argmax())
        expected.append(generated(prompt, [language if t is None else t for t in start], barred))
    assert expected != list(map(generated, PROMPTS))
    found = inspector.compare(folder, folder, text=PROMPTS, max_wer=0)
    assert (found.match, texts_of(found, "reference")) == (True, expected)


def test_other_settings_in_the_candidate_are_no_match(tmp_path, reference):
    candidate = export(tmp_path / "other", settings=SETTINGS | {"suppress_tokens": [3]})
    found = inspector.compare(reference, candidate, text=PROMPTS[0])
    assert (found.match, [reason.kind for reason in found.reasons]) == (None, ["settings"])


def test_a_decoder_that_never_ran_is_no_match(tmp_path):
    settings = SETTINGS | {"max_length": 2}
    folders = [export(tmp_path / name, APART, settings=settings) for name in "ab"]
    with_sigmoid(folders[1] / "decoder_with_past_model.onnx", "/decoder/block/bent")
    found = inspector.compare(*folders, text=PROMPTS[0], max_wer=0)
    assert (found.match, [reason.kind for reason in found.reasons]) == (None, ["unrun file"])


def test_several_variants_are_asked_about(reference):
    export(reference, MERGED, "_int8", **coarse("head"))
    refusal = run_cli("diff", reference, reference).refusal()
    assert "several variants: int8, plain" in refusal
    assert "has no variant 'fp16'" in run_cli("diff", f"{reference}:fp16", reference).refusal()
    found = inspector.compare(f"{reference}:plain", f"{reference}:int8", text=PROMPTS[0])
    assert found.files[0].file == "decoder_model_merged_int8.onnx"
    assert "export of several files" in run_cli("summary", f"{reference}:plain").refusal()


def test_the_report_marks_words_and_a_page_leaves_them_out(tmp_path, reference):
    candidate, page = export(tmp_path / "other", **coarse("head")), tmp_path / "report.html"
    (reference / "texts.txt").write_text("\n".join(PROMPTS))
    flags = "--inputs", reference / "texts.txt", "--max-wer", "0", "--report", page
    out = run_cli("diff", reference, candidate, *flags).out
    assert any("│" in line and "[" in line for line in out.splitlines())
    assert [out.count(text) for text in ("Mismatch", "Texts  ", "Files  ")] == [1, 1, 1]
    said = [text for p in PROMPTS for text in (p, generated(p)) if len(text) > 10]
    assert not [text for text in (*said, "texts.txt", str(tmp_path)) if text in page.read_text()]


def test_a_folder_with_one_decoder_is_judged_by_its_words(tmp_path):
    head = language.WEIGHTS["head"] + np.random.default_rng(0).normal(0, 0.15, (8, 16))
    changed = {"head": head.astype(np.float32)}
    for name, weights in (("a", {}), ("b", changed)):
        (tmp_path / name).mkdir()
        language.decoder(tmp_path / name / "model.onnx", **weights)
    prompts = ["the cat", "a dog ran", "the log and"]
    expected, got = ([language.continued(p, 9, **w) for p in prompts] for w in ({}, changed))
    rate = jiwer.wer(expected, got)
    for bound, match in ((rate + 0.01, True), (rate - 0.01, False)):
        found = inspector.compare(
            tmp_path / "a", tmp_path / "b", text=prompts, steps=9, max_wer=bound
        )
        assert (found.match, found.decoding.wer) == (match, pytest.approx(rate))
        assert texts_of(found, "candidate") == got


def test_letters_are_merged_into_words(tmp_path):
    letters = ["<pad>", "<s>", "</s>", "<unk>", "|", "A", "L"]
    (tmp_path / "vocab.json").write_text(json.dumps({c: n for n, c in enumerate(letters)}))
    (tmp_path / "config.json").write_text('{"model_type": "wav2vec2"}')
    graph = "g (float[1, frames, 7] x) => (float[1, frames, 7] logits) { logits = Mul(x, gain) }"
    for name, gain in (("a", np.ones(7)), ("b", np.array([0.9, 1, 1, 1, 1, 1, 1]))):
        model = exports.parse_model(graph)
        model.graph.initializer.append(onnx.numpy_helper.from_array(gain.astype("f"), "gain"))
        onnx.save(model, tmp_path / f"{name}.onnx")
    scores = np.eye(7, dtype=np.float32)[None, [5, 5, 4, 5, 6, 0, 6, 4]]
    scores[0, 5, 6] = 0.95
    found = inspector.compare(tmp_path / "a.onnx", tmp_path / "b.onnx", {"x": scores}, max_wer=0.4)
    [row] = found.by_sample
    assert (row.reference_text, row.candidate_text) == ("A ALL", "A AL")
    assert (found.match, found.decoding.wer) == (False, 0.5)


def test_a_repair_mends_each_file_and_writes_a_folder(tmp_path, reference):
    candidate, mended = export(tmp_path / "other", suffix="_x", settings=None), tmp_path / "mended"
    for branch in "01":
        with_sigmoid(candidate / "decoder_model_merged_x.onnx", f"/decoder/block/bent{branch}")
    with_sigmoid(candidate / "encoder_model_x.onnx", "/encoder/block/last_hidden_state")
    (tmp_path / "texts.txt").write_text("\n".join(PROMPTS))
    command = "repair", reference, candidate, "--inputs", tmp_path / "texts.txt", "--max-wer", "0"
    assert run_cli(*command, "-o", f"{mended}/").code == 0
    unseen = exports.prompts(7)[4:]
    found = inspector.compare(mended, mended, text=unseen, max_wer=0)
    assert texts_of(found, "candidate") == list(map(generated, unseen))
    assert "input files" in run_cli(*command, "-o", candidate).refusal()
    (mended / "encoder_model_x.onnx").write_bytes((reference / "encoder_model.onnx").read_bytes())
    assert "earlier run" in run_cli(*command, "-o", mended).refusal()


@pytest.fixture
def faulty(tmp_path):
    candidate = export(tmp_path / "faulty")
    with_sigmoid(candidate / "encoder_model.onnx", "/encoder/block/last_hidden_state")
    return candidate


def test_a_cancelled_repair_keeps_its_best_under_another_name(tmp_path, reference, faulty):
    def cancel(status):
        if status.stage == "Judging the repair":
            raise Cancelled

    keywords = {"text": PROMPTS, "max_wer": 0, "progress": Progress(cancel)}
    with pytest.raises(Cancelled) as stop:
        inspector.repair(reference, faulty, tmp_path / "mended", **keywords)
    kept = tmp_path / "mended.unjudged"
    assert sorted(tmp_path.iterdir()) == [faulty, reference, kept]
    assert str(kept) in stop.value.__notes__[0]
    assert inspector.compare(reference, kept, text=PROMPTS[0], max_wer=0).match


def test_cancelling_a_second_search_keeps_the_remedies_of_the_first(tmp_path, monkeypatch):
    # Decoders of another kind get no remedy, so the goal stays unmet and the encoder has two turns.
    reference, kept = export(tmp_path / "float"), tmp_path / "mended.unjudged"
    candidate = export(tmp_path / "other", APART, **coarse("head", 0.05))
    with_sigmoid(candidate / "encoder_model.onnx", "/encoder/block/last_hidden_state")
    run = RemedySearch.run

    def once(*arguments):
        monkeypatch.setattr(RemedySearch, "run", Mock(side_effect=Cancelled))
        run(*arguments)

    monkeypatch.setattr(RemedySearch, "run", once)
    with pytest.raises(Cancelled):
        inspector.repair(reference, candidate, tmp_path / "mended", text=PROMPTS, max_kl=1e-9)
    assert onnx.load(kept / "encoder_model.onnx").graph.node[-1].op_type == "Tanh"


def test_an_interrupt_between_two_files_leaves_no_folder(tmp_path, reference, faulty, monkeypatch):
    save = inspector.Model.save

    def interrupted(model, path, progress):
        if "decoder" in path.name:
            raise KeyboardInterrupt
        save(model, path)

    monkeypatch.setattr(inspector.Model, "save", interrupted)
    with pytest.raises(KeyboardInterrupt):
        inspector.repair(reference, faulty, tmp_path / "mended", text=PROMPTS[:2], max_wer=0)
    assert sorted(tmp_path.iterdir()) == [faulty, reference]


def test_a_long_job_tells_its_progress_in_a_pipe(reference, monkeypatch, capsys):
    from inspector.cli import output
    from inspector.cli.main import main

    monkeypatch.setattr(output, "_LOGGED_SECONDS", 0)
    main(["diff", str(reference), str(reference), "--text", PROMPTS[0], "--text", PROMPTS[1]])
    printed = capsys.readouterr()
    assert "progress: Running both models (1 of 2)\n" in printed.err
    assert "progress" not in printed.out.replace(str(reference), "")


def test_the_repair_of_a_folder_with_one_model_is_a_folder(tmp_path):
    for name in ("a", "b"):
        (tmp_path / name).mkdir()
        language.decoder(tmp_path / name / "model.onnx")
    with_sigmoid(tmp_path / "b/model.onnx", "make_bent")
    prompts = ["the cat", "a dog ran", "the log and", "then a mat"]
    repair = inspector.repair(*(tmp_path / n for n in "abc"), text=prompts, steps=5, max_wer=0)
    assert (repair.met, repair.after.measures["wer"]) == (True, 0)
    assert repair.path == tmp_path / "c"
    text = inspector.run(tmp_path / "c", text="on the", steps=5)["text"]
    assert text == language.continued("on the", 5)
