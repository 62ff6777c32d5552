"""A model gets what its owner would feed it, or the data is refused."""

import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from PIL import Image

from inspector.base.errors import InputError
from inspector.graph.loader import load
from inspector.runtime.inputs import InputOptions, prepare_inputs
from inspector.runtime.inputs.data import pictures
from inspector.runtime.inputs.data.dataset import Dataset
from tests.support import language
from tests.support.building import parse_model, saved

PIXELS = np.random.default_rng(0).integers(0, 256, (24, 48, 3), np.uint8)
SQUARE = "float[1, 3, 32, 32] x"
TOKENS = "int64[1, n] input_ids"
VIT = {"image_processor_type": "ViTImageProcessor", "size": {"height": 32, "width": 32}}
WAVE = {"feature_extractor_type": "Wav2Vec2FeatureExtractor", "sampling_rate": 16000}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The working folder, with a picture and a tokenizer."""
    (folder := tmp_path / "here").mkdir()
    monkeypatch.chdir(folder)
    Image.fromarray(PIXELS).save("a.png")
    language.decoder(folder / "model.onnx")
    settle("tokenizer_config.json")
    return folder


def settle(name="preprocessor_config.json", **settings):
    Path(name).write_text(json.dumps(settings))


def read(signature, source=None, at="model.onnx", metadata=(), dims=(), **settings):
    """The inputs for a model that reads all of `signature`."""
    names = [part.split(",")[0].strip() for part in signature.split("]")[1:]]
    body = " ".join(f"y{n} = Identity({name})" for n, name in enumerate(names))
    model = parse_model(f"g ({signature}) => (float[1] y0) {{ {body} }}")
    for key, value in dict(metadata).items():
        model.metadata_props.add(key=key, value=value)
    options = InputOptions(Dataset(source, **settings), dict(dims))
    return prepare_inputs(load(saved(model, Path(at))), options)


def pixels(inputs):
    return inputs.first.feeds["x"][0].transpose(1, 2, 0)


def resized(size, resample=Image.Resampling.BILINEAR):
    return np.array(Image.fromarray(PIXELS).resize(size, resample)) / 255


def test_a_picture_of_unknown_scale_is_refused():
    with pytest.raises(InputError, match=r"Give std=1 for pixels in 0\.\.1"):
        read(SQUARE, "a.png")
    np.testing.assert_allclose(pixels(read(SQUARE, "a.png", std=1)), resized((32, 32)), atol=1e-6)
    with pytest.raises(InputError, match=r"for 0\.\.255, give 0\.5,0\.2,0\.4\."):
        read(SQUARE, "a.png", mean=(127.5, 51, 102))


def test_a_std_that_is_no_number_is_refused():
    with pytest.raises(InputError, match="does not suit"):
        read(SQUARE, "a.png", std=np.nan)


def test_a_processor_that_pads_says_where():
    size, padded = {"shortest_edge": 32, "longest_edge": 32}, {"height": 32, "width": 32}
    settle(image_processor_type="DetrImageProcessor", size=size, do_pad=True, pad_size=padded)
    sample = read(f"{SQUARE}, int64[1, 8, 8] pixel_mask", "a.png").first
    assert sample.feeds["x"][..., :16, :].all() and not sample.feeds["x"][..., 16:, :].any()
    assert sample.feeds["pixel_mask"][0, :, 0].tolist() == [1] * 4 + [0] * 4
    assert sample.padding[0, :, 0].tolist() == [False] * 16 + [True] * 16


def test_the_settings_of_transformers_5_and_the_flags_that_replace_them():
    settle("processor_config.json", image_processor=VIT | {"image_std": [0.25] * 3})
    expected = resized((32, 32))
    np.testing.assert_allclose(pixels(read(SQUARE, "a.png")), (expected - 0.5) * 4, atol=1e-5)
    flagged = read("float[1, 3, h, w] x", "a.png", mean=0, bgr=True, dims={"h": 8, "w": 9})
    np.testing.assert_allclose(pixels(flagged), resized((9, 8))[..., ::-1] * 4, atol=1e-5)
    raw = read("uint8[1, 32, 32, 3] x", "a.png").first.feeds["x"][0]
    np.testing.assert_array_equal(raw, np.rint(expected * 255))


@pytest.mark.parametrize(
    "settings",
    [
        VIT | {"size": 640},
        {"image_processor_type": "DetrImageProcessor", "size": 32},
        {"image_processor_type": "Unheard", "auto_map": {"AutoImageProcessor": "own.Unheard"}},
    ],
)
def test_settings_that_do_not_suit_the_model_are_refused(folder, settings):
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    settle(**settings)
    with pytest.raises(InputError, match=r"preprocessor_config\.json: .*Give mean=0 std=1"):
        read(SQUARE, "a.png")
    flagged = read(SQUARE, "a.png", mean=0, std=1)
    np.testing.assert_allclose(pixels(flagged), resized((32, 32)), atol=1e-6)
    assert not (folder / "ran").exists()


def test_free_channels_do_not_hide_a_wrong_size():
    settle(**VIT | {"size": 64})
    with pytest.raises(InputError, match=r"makes \[1,3,64,64\]"):
        read("float[n, c, 32, 32] x", "a.png")


def test_settings_beside_another_model_are_not_taken(folder):
    settle(**VIT)
    (folder / "small").mkdir()
    with pytest.raises(InputError, match="says how its pictures are prepared"):
        read(SQUARE, "a.png", at="small/m.onnx")
    assert "ViTImageProcessor" in read(SQUARE, "a.png", at="small/m.onnx", preprocess=".").notes[0]


@pytest.mark.parametrize(("side", "size", "left"), [(8, (20, 10), 6), (12, (24, 12), 6)])
def test_timm_crops_for_training_or_for_testing(side, size, left):
    sizes = {"input_size": [3, 8, 8], "test_input_size": [3, 12, 12]}
    steps = {"crop_pct": 0.8, "test_crop_pct": 1, "mean": [0.5] * 3, "std": [0.25] * 3}
    settle("config.json", pretrained_cfg=sizes | steps | {"interpolation": "bicubic"})
    top = (size[1] - side) // 2
    expected = resized(size, Image.Resampling.BICUBIC)[top : top + side, left : left + side]
    got = pixels(read(f"float[1, 3, {side}, {side}] x", "a.png"))
    np.testing.assert_allclose(got, (expected - 0.5) * 4, atol=1e-5)


@pytest.mark.parametrize(("shape", "grey"), [("24, 24", 6), ("h, w", 2)])
def test_ultralytics_letterbox(shape, grey):
    about = {"author": "Ultralytics", "imgsz": "[24, 24]", "stride": "8", "task": "detect"}
    inputs = read(f"float[1, 3, {shape}] x", "a.png", metadata=about)
    halved = PIXELS.reshape(12, 2, 24, 2, 3).mean((1, 3))
    expected = np.pad(halved, [(grey, grey), (0, 0), (0, 0)], constant_values=114)
    np.testing.assert_allclose(pixels(inputs) * 255, expected, atol=1)
    assert inputs.first.padding.sum() == 2 * grey * 24


def test_an_odd_exif_tag_does_not_keep_a_picture_from_being_turned(folder):
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "maker"
    Image.fromarray(PIXELS).save(content := io.BytesIO(), "JPEG", exif=exif)
    # The maker's name becomes a resolution, which is a number.
    odd = content.getvalue().replace(b"\x01\x0f\x00\x02", b"\x01\x1a\x00\x02", 1)
    assert odd != content.getvalue()
    (folder / "odd.jpg").write_bytes(odd)
    assert pixels(read("float[1, 3, h, w] x", "odd.jpg", std=1)).shape == (48, 24, 3)


def test_a_vast_picture_is_thinned_out_first(monkeypatch):
    monkeypatch.setattr(pictures, "_MOST_PIXELS", 1000)
    monkeypatch.setattr(pictures, "_THINNED_PIXELS", 100)
    assert pictures.open_picture("a.png").size == (16, 8)
    assert "thinned out" in read("float[1, 3, 4, 4] x", "a.png", std=1).notes[-1]
    with pytest.raises(InputError, match="too many pixels"):
        read("float[1, 3, h, w] x", "a.png", std=1)


def test_padding_is_on_the_tokenizers_side_and_is_marked():
    settle("tokenizer_config.json", padding_side="left", pad_token=".")
    fixed = "int64[1, 4] input_ids, int64[1, 4] attention_mask, int64[1, 4] position_ids"
    sample = read(fixed, text="the cat").first
    assert {name: row[0].tolist() for name, row in sample.feeds.items()} == {
        "input_ids": [15, 15, 1, 3],
        "attention_mask": [0, 0, 1, 1],
        "position_ids": [0, 0, 0, 1],
    }
    unmasked = read("int64[1, 4] input_ids", text="the cat").first
    assert unmasked.padding.tolist() == [[True, True, False, False]]


@pytest.mark.parametrize(
    "table",
    [
        "text,text_pair,label\nthe cat,a dog,1\n",
        "Passage;id;Query\na dog;7;the cat\n",
        "sentence\tquestion\na dog\tthe cat\n",
    ],
)
def test_both_texts_of_a_pair_are_fed(folder, table):
    (folder / "in.csv").write_text(table)
    feeds = read(f"{TOKENS}, int64[1, n] token_type_ids", "in.csv").first.feeds
    assert feeds["input_ids"].tolist() == [[1, 3, 2, 4]]
    assert feeds["token_type_ids"].tolist() == [[0, 0, 1, 1]]


@pytest.mark.parametrize(
    ("table", "texts"),
    [
        (
            "text\nthe cat\n# a dog\ntext\nso, then; no\n",
            ["the cat", "# a dog", "text", "so, then; no"],
        ),
        ("text,label\n# a dog,1\nTotal,0\n", ["# a dog", "Total"]),
        ('text\tlabel\n"a dog\t1\nthe cat\t0\na log"\t0\n', ['"a dog', "the cat", 'a log"']),
        ('text\tlabel\n"a ""dog"""\t1\n"the" cat\t0\n', ['a "dog"', '"the" cat']),
        ('text,label\n"a dog\nran",1\n', ["a dog\nran"]),
        ('Mine\ntext\tlabel\n"a dog\t1\na log"\t0\n', ['"a dog', 'a log"']),
        pytest.param(f"text\n{'a' * 140_000} cat\n", [f"{'a' * 140_000} cat"], id="long"),
        ("prompt\nPrompt 1\nQuestion?\nthe cat\n", ["Prompt 1", "Question?", "the cat"]),
    ],
)
def test_no_text_is_dropped_or_merged(folder, table, texts):
    (folder / "in.csv").write_text(table)
    assert [sample.text for sample in read(TOKENS, "in.csv")] == texts


@pytest.mark.parametrize(
    ("table", "reason"),
    [
        ("text,reply\nthe cat,a dog ran\n", "which of text, reply holds the texts"),
        ("text,reply\nthe cat,犬が走りました\n", "which of text, reply holds the texts"),
        ('text,label\n"the cat,1\na dog,0\n', r"in\.csv:2: is not CSV"),
    ],
)
def test_a_doubtful_table_of_texts_is_refused(folder, table, reason):
    (folder / "in.csv").write_text(table, "utf-8")
    with pytest.raises(InputError, match=reason):
        read(TOKENS, "in.csv")


def test_chat():
    with pytest.raises(InputError, match="has no template"):
        read(TOKENS, text="cat", chat=True)
    template = "the {{ messages[0].content }}{% if add_generation_prompt %} sat{% endif %}"
    settle("tokenizer_config.json", chat_template=template)
    assert read(TOKENS, text="cat", chat=True).first.feeds["input_ids"].tolist() == [[1, 3, 5]]


@pytest.mark.parametrize(("words", "limit"), [(40_000, "limit is 32,768"), (10**6, "2,000,000")])
def test_a_vast_text_is_refused(words, limit):
    with pytest.raises(InputError, match=limit):
        read(TOKENS, text="cat " * words)


def test_states_start_at_zero_and_lengths_follow():
    others = "float[b, 8, 3] past_conv, float[2, k, 4] state, int64[b] lengths"
    inputs = read(f"int64[b, n] input_ids, {others}", text="the cat sat")
    assert not inputs.generated and inputs.first.feeds["lengths"].tolist() == [3]
    np.testing.assert_array_equal(
        inputs.first.feeds["past_conv"], np.zeros((1, 8, 3)), strict=False
    )
    assert inputs.first.feeds["state"].tolist() == np.zeros((2, 1, 4)).tolist()


@pytest.mark.parametrize(
    ("others", "mask"),
    [
        ("int64[1, 7] attention_mask, float[1, 2, 4, 7] past_key", [0, 0, 0, 0, 1, 1, 0]),
        ("int64[1, 5] attention_mask, float[1, 2, 5, 2] past_key", [1, 1, 0, 0, 0]),
        ("int64[1, 1, 1, 3] attention_mask", [1, 1, 0]),
        ("int64[1, 1, 3, 3] attention_mask", None),
        ("int64[1, 9] attention_mask, float[1, 2, 4, 2] past_key", None),
    ],
)
def test_a_mask_hides_padding_and_an_empty_cache(others, mask):
    settle("tokenizer_config.json", pad_token=".")
    signature = f"int64[1, 3] input_ids, {others}"
    if mask is None:
        with pytest.raises(InputError, match="also takes 'attention_mask'"):
            read(signature, text="the cat")
    else:
        assert (
            read(signature, text="the cat").first.feeds["attention_mask"].ravel().tolist() == mask
        )


def test_a_square_mask_of_a_decoder_is_causal(folder):
    ends = f"{TOKENS}, int64[1, 1, n, n] attention_mask, float[1, p, 2] past"
    body = "present = Neg(past) y = Neg(attention_mask)"
    model = f"g ({ends}) => (float[1, p, 2] present, int64[1, 1, n, n] y) {{ {body} }}"
    inputs = prepare_inputs(
        load(saved(model, folder / "m.onnx")), InputOptions(Dataset(text="the cat"))
    )
    assert inputs.first.feeds["attention_mask"].tolist() == [[[[1, 0], [1, 1]]]]


def test_a_limit_is_no_length_and_a_shared_input_is_given_once():
    signature = f"{TOKENS}, float[4] state, int64[1] max_length"
    with pytest.raises(InputError, match="also takes 'max_length'"):
        read(signature, text="the cat")
    for name in "ab":
        np.savez(name, max_length=[9])
    assert read(signature, "a.npz", text="the cat").first.feeds["state"].tolist() == [0] * 4
    with pytest.raises(InputError, match=r"b\.npz: gives 'max_length' again"):
        read(signature, ["a.npz", "b.npz"], text="the cat")


def test_the_nearer_settings_win_and_no_other_file_stands_for_them(folder):
    (folder / "onnx").mkdir()
    settle("config.json", pretrained_cfg={"input_size": [3, 32, 32], "mean": [0], "std": [1]})
    settle("onnx/preprocessor_config.json", **VIT)
    assert "ViTImageProcessor" in read(SQUARE, "a.png", at="onnx/m.onnx").notes[0]
    settle("onnx/mine.json", **VIT | {"image_std": [0.25] * 3})
    with pytest.raises(InputError, match="is neither a folder"):
        read(SQUARE, "a.png", preprocess="onnx/mine.json")


@pytest.mark.parametrize("name", ["encoder_hidden_states", "past_encoder_key", "style"])
def test_any_other_input_is_asked_for(name):
    signature = f"{TOKENS}, float[1, m, 2] {name}"
    with pytest.raises(InputError, match=f"also takes '{name}'"):
        read(signature, text="the cat")
    np.savez("more.npz", **{name: np.full((1, 5, 2), 7, np.float32)})
    inputs = read(signature, "more.npz", text=["the cat", "a dog ran"])
    assert [sample.feeds[name].sum() for sample in inputs] == [70, 70]


def test_a_misspelt_input_with_a_default_is_refused(folder):
    model = "g (float[1] x, float[1] scale = {2}) => (float[1] y) { y = Mul(x, scale) }"
    with pytest.raises(InputError, match=r"no input 'scael'\. Did you mean 'scale'"):
        prepare_inputs(
            load(saved(model, folder / "m.onnx")), InputOptions({"x": [1], "scael": [3]})
        )
    for name in ("scael.npy", "a.npy"):
        np.save(name, np.ones(1, np.float32))
    with pytest.raises(InputError, match="Did you mean 'scale'"):
        prepare_inputs(load("m.onnx"), InputOptions("scael.npy"))
    assert prepare_inputs(load("m.onnx"), InputOptions("a.npy")).first.feeds["x"] == [1]


def tone(rate, seconds=0.5):
    return np.sin(2 * np.pi * 440 * np.arange(int(rate * seconds)) / rate) / 4


def test_sound_is_mixed_resampled_and_padded(folder):
    (folder / "clips").mkdir()
    soundfile.write("clips/a.flac", np.c_[tone(44100) * 2, tone(44100) * 0], 44100)
    (folder / "clips/b.wav").write_text("no sound")
    with pytest.raises(InputError, match=r"has no preprocessor_config\.json"):
        read("float[1, n] audio", "clips")
    settle(**WAVE, do_normalize=False)
    [sample] = inputs = read("float[1, 9000] audio", "clips")
    np.testing.assert_allclose(sample.feeds["audio"][0, 100:7900], tone(16000)[100:7900], atol=1e-3)
    assert sample.padding[0].tolist() == [False] * 8000 + [True] * 1000
    assert sample.file.name == "a.flac" and "b.wav: is cut off" in inputs.warnings[0]


def test_features_that_do_not_suit_the_model_are_refused():
    soundfile.write("a.wav", tone(16000), 16000)
    settle(feature_extractor_type="WhisperFeatureExtractor", chunk_length=1)
    assert read("float[1, 80, 100] input_features", "a.wav").first.padding.sum() == 50
    with pytest.raises(InputError, match=r"makes \[1,80,100\], but model\.onnx takes"):
        read("float[1, 128, 100] input_features", "a.wav")


def test_no_process_loads_torch_and_the_users_has_no_transformers():
    script = """
import pathlib, sys, psutil, inspector
inspector.run("model.onnx", text="the cat")
assert not {"torch", "transformers"} & sys.modules.keys()
maps = [m.path for child in psutil.Process().children() for m in child.memory_maps()]
assert any("tokenizers" in path for path in maps) and not any("libtorch" in path for path in maps)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
