"""Images, texts, tables, labels and iterables as inputs."""

import json
import weakref

import numpy as np
import pytest
from PIL import Image

from inspector.base.errors import InputError
from inspector.graph.loader import load
from inspector.runtime.inputs import InputOptions, prepare_inputs, samples
from inspector.runtime.inputs.data.dataset import Dataset
from tests.support import language
from tests.support.building import saved

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
ROWS = "g (float[n, 3] X) => (float[n, 3] y) { y = Neg(X) }"
MIXED = """g (float[n, 1] age, string[n, 1] city, int64[n] income) => (float[n, 1] y)
{ y = Neg(age) }"""


@pytest.fixture
def read(tmp_path):
    def prepared(model, source=None, **settings):
        path = saved(model, tmp_path / "model.onnx") if isinstance(model, str) else model
        return prepare_inputs(load(path), InputOptions(Dataset(source, **settings)))

    return prepared


def taking(kind="float[n, 3, h, w]"):
    return f"g ({kind} x) => ({kind} y) {{ y = Identity(x) }}"


def picture(path, image=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (image or Image.fromarray(PIXELS)).save(path, **options)
    return path


def test_a_picture_is_fed_as_a_viewer_shows_it(read, tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 6
    grey = np.repeat(PIXELS[..., :1], 3, 2)
    hidden = np.dstack((PIXELS, np.where(np.arange(8) < 4, 0, 255).repeat(6).reshape(8, 6).T))
    palette = Image.fromarray(PIXELS).quantize(64)
    cases = {
        "turned.png": (Image.fromarray(PIXELS), {"exif": turned}, np.rot90(PIXELS, -1)),
        "grey.PNG": (Image.fromarray(grey[..., 0]), {}, grey),
        "deep.png": (Image.fromarray(grey[..., 0].astype(np.uint16) * 257), {}, grey),
        "alpha.png": (
            Image.fromarray(hidden.astype(np.uint8)),
            {},
            np.where(hidden[..., 3:], PIXELS, 255),
        ),
        "palette.gif": (palette, {}, np.reshape(palette.getpalette(), (-1, 3))[np.array(palette)]),
    }
    for name, (image, options, expected) in cases.items():
        inputs = read(taking("uint8[1, h, w, 3]"), picture(tmp_path / name, image, **options))
        np.testing.assert_array_equal(inputs.first.feeds["x"][0], expected, name)


def test_flags_normalise_and_are_reported(read, tmp_path):
    inputs = read(taking(), picture(tmp_path / "a.png"), mean=(0.1, 0.2, 0.3), std=0.5, bgr=True)
    expected = (PIXELS[..., ::-1] / 255 - (0.1, 0.2, 0.3)) / 0.5
    np.testing.assert_allclose(inputs.first.feeds["x"][0].transpose(1, 2, 0), expected, atol=1e-6)
    assert inputs.notes == ("Images: at their own size, mean 0.1,0.2,0.3, std 0.5, BGR.",)
    assert not inputs.warnings


@pytest.mark.parametrize(
    ("kind", "settings", "resized", "box", "resample"),
    [
        ("ViTFeatureExtractor", {"size": 4}, (4, 4), None, 2),
        ("ConvNextImageProcessor", {"size": 7, "crop_pct": 0.5}, (18, 14), (5, 3, 12, 10), 3),
        ("CLIPImageProcessor", {"size": 12, "crop_size": 9}, (16, 12), (3, 1, 12, 10), 3),
        (
            "DetrImageProcessor",
            {"size": {"shortest_edge": 30, "longest_edge": 20}},
            (20, 15),
            None,
            2,
        ),
    ],
)
def test_the_file_above_the_model_is_followed(
    read, tmp_path, kind, settings, resized, box, resample
):
    key = "feature_extractor_type" if "Feature" in kind else "image_processor_type"
    statistics = {key: kind, "image_mean": [0.4] * 3, "image_std": [0.2] * 3}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(settings | statistics))
    (tmp_path / "onnx").mkdir()
    inputs = read(saved(taking(), tmp_path / "onnx/m.onnx"), picture(tmp_path / "a.png"))
    expected = (
        np.array(Image.fromarray(PIXELS).resize(resized, resample).crop(box)) / 255 - 0.4
    ) / 0.2
    np.testing.assert_allclose(inputs.first.feeds["x"][0].transpose(1, 2, 0), expected, atol=1e-5)
    assert "preprocessor_config.json says" in inputs.notes[0] and not inputs.warnings


def test_a_bad_file_is_named_and_labels_stay_in_step(read, tmp_path):
    for name in ("1.png", "2.png", "10.png"):
        picture(tmp_path / "photos" / name)
    (tmp_path / "photos/2.png").write_bytes((tmp_path / "photos/1.png").read_bytes()[:60])
    (tmp_path / "photos/Thumbs.db").write_text("x")
    inputs = read(taking(), tmp_path / "photos", labels=[7, 8, 9], std=1)
    assert [(s.file.name, s.truth) for s in inputs] == [("1.png", (7,)), ("10.png", (9,))]
    [warning] = inputs.warnings
    assert warning.startswith("Skipped 1 sample.") and "2.png: cannot be read" in warning
    with pytest.raises(InputError, match="2 labels, for 3 samples"):
        read(taking(), tmp_path / "photos", labels=[7, 8], std=1)


@pytest.mark.parametrize(
    "labels",
    [
        {},
        {"l.txt": "cat\r\n\r\n3\r\n"},
        {"l.txt": "b c.png 3\ncats/a.png\tcat\n"},
        {"l.csv": "Classes\nfile;Label\nA.PNG;cat\nb c.png;3,0\n"},
        {"l.csv": "image_id,label\nb c,3\na,cat\n"},
    ],
)
def test_labels_come_from_folders_or_a_file(read, tmp_path, labels):
    picture(tmp_path / "photos" / ("cats" if labels else "cat") / "a.png")
    picture(tmp_path / "photos" / ("dogs" if labels else "3") / "b c.png")
    path = None
    for name, content in labels.items():
        (path := tmp_path / name).write_text(content)
    found = {s.file.name: s.truth for s in read(taking(), tmp_path / "photos", labels=path, std=1)}
    assert found == {"a.png": ("cat",), "b c.png": (3,)}


def test_uneven_labels_are_refused(read):
    with pytest.raises(InputError, match="has uneven lists"):
        read(ROWS, {"X": [[1, 2, 3]]}, labels=[[1, [2]]])


def test_a_file_with_no_label_is_named(read, tmp_path):
    for name in "ab":
        picture(tmp_path / f"{name}.png")
    inputs = read(taking(), tmp_path, labels={"b.png": 1}, std=1)
    assert [sample.truth for sample in inputs] == [(None,), (1,)]
    assert "no label for 1 sample" in inputs.warnings[-1] and "a.png" in inputs.warnings[-1]


def test_a_picture_with_no_batch_axis_takes_one_label(read, tmp_path):
    for name in "ab":
        picture(tmp_path / f"{name}.png")
    inputs = read(taking("float[3, h, w]"), tmp_path, labels=[4, 5], std=1)
    assert [(sample.row, sample.truth) for sample in inputs] == [(0, (4,)), (1, (5,))]


def test_what_is_generated_for_a_sample_is_made_again_and_not_kept(read):
    model = "g (float[1] x, float[9] z) => (float[9] y) { y = Add(x, z) }"
    inputs, unbroken = (read(model, [{"x": [0]}] * 4) for _ in range(2))
    expected = [sample.feeds["z"].tolist() for sample in unbroken]
    stream = iter(inputs)
    next(stream)
    made = weakref.ref(next(stream).feeds["z"])
    next(stream)
    assert made() is None
    assert [sample.feeds["z"].tolist() for sample in inputs] == expected != expected[::-1]


def test_a_function_prepares_each_line(read, tmp_path):
    (tmp_path / "own.py").write_text("def rows(line):\n    return [[float(line)] * 3]\n")
    (tmp_path / "in.txt").write_text("1\nx\n3\n")
    inputs = read(ROWS, tmp_path / "in.txt", preprocess=f"{tmp_path / 'own.py'}:rows")
    assert [sample["X"][0, 0] for sample in inputs.samples] == [1, 3]
    assert (
        "in.txt:2" in inputs.warnings[0] and "ValueError at line 2 of own.py" in inputs.warnings[0]
    )


def test_a_prompt_is_tokenised_and_starts_with_an_empty_cache(read, tmp_path):
    (tmp_path / "in.txt").write_text("the cat sat\r\n\r\n" + "dog " * 30, "utf-8-sig")
    first, second = inputs = read(language.decoder(tmp_path / "lm.onnx"), tmp_path / "in.txt")
    assert first.feeds["input_ids"].tolist() == [language.tokens_of("the cat sat")]
    assert first.feeds["position_ids"].tolist() == [[0, 1, 2]]
    assert first.feeds["past.0.key"].shape == (1, 0, 8)
    assert second.label.endswith("in.txt:3") and second.feeds["input_ids"].shape == (1, 20)
    assert "Texts of more than 20 tokens were cut to that." in inputs.notes


CLEAN = [[1.5, 2250.25, -3], [0.25, 1200, 4]]
TABLES = {
    "no header": "1.5,2250.25,-3\n0.25,1200,4",
    "id and target": "id,a,b,c,target\n7,1.5,2250.25,-3,0\n8,0.25,1200,4,1\n",
    "pandas": ",0,1,2\n0,1.5,2250.25,-3\n1,0.25,1200,4\n",
    "a feature called y": "x,y,z,label\n1.5,2250.25,-3,0\n0.25,1200,4,1\n",
    "units": "a,b,c\n-,[kg],-\n1.5,2250.25,-3\n0.25,1200,4\n",
    "by name": "X_2,x_0,other,X 1\n-3,1.5,9,2250.25\n4,0.25,9,1200\n",
    "European": "\ufeffsep=;\r\nGröße;b;c\r\n1,5;2.250,25;−3\r\n0,25;1.200;4\r\n",
    "thousands": 'a,b,c\n1.5,"2,250.25",(3)\n25%,"1,200",4E0\n',
    "title and total": "Rows,,,\n,,,\na,b,c,\n1.5,2250.25,-3,\n\n0.25,1200,4,\nTotal,3450,1,\n",
    "numbered": "f10,f1,f2\n-3,1.5,2250.25\n4,0.25,1200\n",
    "numbered, and another": "f10,b,f2\n-3,2250.25,1.5\n4,1200,0.25\n",
    "numpy": "# f2,label,f0,f1\n-3,0,1.5,2250.25\n4,1,0.25,1200\n",
    "grouped": "a,b,c\n1.5,2'250.25,- 3\n25 %,1 200,4\n",
    "y last": "a,b,c,y\n1.5,2250.25,-3,0\n0.25,1200,4,1\n",
    "a format for each column": "day;a;b;c\n01.02.2024;1,5;2250.25;-3\n2.2.24;0,25;1,200;4\n",
}


@pytest.mark.parametrize("form", TABLES)
def test_a_table_gives_the_same_rows_however_it_was_saved(read, tmp_path, form):
    (tmp_path / "in.CSV").write_bytes(TABLES[form].encode())
    inputs = read(ROWS, tmp_path / "in.CSV")
    assert [sample["X"][0].tolist() for sample in inputs.samples] == CLEAN
    assert read(ROWS, tmp_path / "in.CSV").stacked().feeds["X"].tolist() == CLEAN
    assert not inputs.warnings


@pytest.mark.parametrize(
    ("content", "count", "passed"),
    [
        ("grade,a,b,c\naverage,1,2,3\ngood,4,5,6\naverage,7,8,9\n", 3, None),
        ("grade,a,b,c\nbad,1,2,3\ngood,4,5,6\naverage,7,8,9\n", 2, "line 4"),
        ("Title,,\na,b,c\n1,2,3\n# later\n4,5,6\n", 2, "line 1, line 4"),
    ],
)
def test_no_row_is_passed_over_in_silence(read, tmp_path, content, count, passed):
    (tmp_path / "in.csv").write_text(content)
    inputs = read(ROWS, tmp_path / "in.csv")
    told = [note.rpartition(": ")[2] for note in inputs.notes if "passed over" in note]
    assert (len(inputs.labels), told) == (count, [f"{passed}."] * bool(passed))


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("a,b,c\n0,1,2\n4,5,6\n", [[0, 1, 2], [4, 5, 6]]),
        ("0,1,2\n4,5,6\n0,1,2\n", [[4, 5, 6], [0, 1, 2]]),
        (",0,1\n0,0.25,0.75\n1,0.5,0.5\n", [[0.25, 0.75], [0.5, 0.5]]),
        ("price\r\n1,5\r\n-2,25\r\n3\r\n", [[1.5], [-2.25], [3]]),
    ],
)
def test_the_header_is_told_from_the_rows(read, tmp_path, content, rows):
    (tmp_path / "in.csv").write_text(content)
    inputs = read(taking("float[n, k]"), tmp_path / "in.csv")
    assert [sample["x"][0].tolist() for sample in inputs.samples] == rows
    assert any("taken for the header" in note for note in inputs.notes) == content.startswith("0")


def test_a_column_of_texts_is_tokenised(read, tmp_path):
    (path := tmp_path / "in.csv").write_text("id,Text,label\n1,the cat sat,1\n2,a dog ran,0\n")
    inputs = read(language.decoder(tmp_path / "lm.onnx"), path, labels=path)
    found = [(sample.feeds["input_ids"][0].tolist(), sample.truth) for sample in inputs]
    tokens = language.tokens_of
    assert found == [(tokens("the cat sat"), (1,)), (tokens("a dog ran"), (0,))]


def test_a_bad_picture_in_a_list_is_named_and_pictures_bring_their_labels(read, tmp_path):
    (tmp_path / "empty.png").touch()
    depth = picture(tmp_path / "depth.tif", Image.fromarray(PIXELS[..., 0] / np.float32(255)))
    given = [depth, tmp_path / "empty.png", (Image.fromarray(PIXELS), 4)]
    inputs = read(taking(), given, std=1)
    assert [sample.truth for sample in inputs] == [(4,)]
    [warning] = inputs.warnings
    assert "depth.tif: has float or signed pixels" in warning and "empty.png" in warning


def test_a_refusal_names_the_cause(read, tmp_path):
    with pytest.raises(InputError, match="tensors of 4 rows, or export it with a free batch"):
        read(taking("float[4, 3, 6, 8]"), picture(tmp_path / "a.png"), std=1)
    with pytest.raises(InputError, match="no inputs shaped like"):
        read("g (float[n, 3, p, 8] past) => (float[n, 3, p, 8] y) { y = Neg(past) }", tmp_path)
    (tmp_path / "in.txt").write_text("\n \n")
    with pytest.raises(InputError, match=r"in\.txt: has only blank lines"):
        read(ROWS, tmp_path / "in.txt")


def test_columns_go_to_the_inputs_of_their_names(read, tmp_path):
    (tmp_path / "in.csv").write_text('Income,City,age\n52000,"Paris, TX",\n7,Oslo,old\n1,Rome,3')
    first, last = inputs = read(MIXED, tmp_path / "in.csv")
    assert (first.feeds["income"], first.feeds["city"]) == ([52000], [["Paris, TX"]])
    assert np.isnan(first.feeds["age"]) and last.label.endswith("in.csv:4")
    assert "in.csv:3: age holds 'old'" in inputs.warnings[0]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("a;b;c\n1,234;5;6\n", "in.csv:2: '1,234' may have decimals or thousands"),
        ("a,b\n1,2\n", r"2 columns of values \(a, b\).*float32\[n,3\]"),
        ("a,b,c\n", "no rows"),
        ("day;a;b;c\n01.02.2024;1,234;0.5;6\n", "'1,234' may have decimals or thousands"),
        ("a\tb\tc\n1.200\t0,5\t6\n", "'1.200' may have decimals or thousands"),
        ("x,y,z,Survived\n1,2,3,0\n", "4 columns of values"),
        ("Survived,x,z,y\n0,1,2,3\n", "4 columns of values"),
        ("class,age,fare,Survived\n1,2,3,0\n", "4 columns of values"),
        ("Pclass,Sex,Age,Survived\n3,male,22,0\n1,female,38,1\n", "4 columns of values"),
        ("survived,age,fare,class\n0,22,7.25,3\n1,38,71.3,1\n", "4 columns of values"),
        ("X_0,X_1,X_2\n1,101 2023,3\n", "'101 2023', which is not a number"),
        ("a,b,label\n1,2,0\n", "2 columns of values"),
        ("Größe,b,c\n1,2,3\n", "line 1 is not UTF-8"),
    ],
)
def test_a_doubtful_table_is_refused(read, tmp_path, content, reason):
    (tmp_path / "in.csv").write_text(content, "cp1252")
    with pytest.raises(InputError, match=reason):
        read(ROWS, tmp_path / "in.csv")


def test_a_table_is_one_batch_of_its_good_rows(read, tmp_path):
    long = 2**60 + 1
    rows = f"income,city,age,label\n{long},Rome,3,0\n7,Oslo,old,1\n8,Bern,4\n9,Graz,5,1\n"
    (path := tmp_path / "in.csv").write_text(rows)
    inputs = read(MIXED, path, labels=[4, 5, 6, 7])
    batch = inputs.stacked()
    assert {name: value.tolist() for name, value in batch.feeds.items()} == {
        "age": [[3], [5]],
        "city": [["Rome"], ["Graz"]],
        "income": [long, 9],
    }
    assert batch.truth == (4, 7) and inputs.warnings[0].startswith("Skipped 2 samples.")
    assert [(s.row, s.feeds["income"][0]) for s in inputs] == [(0, long), (3, 9)]


def test_an_iterable_streams_and_brings_its_labels(read, monkeypatch):
    monkeypatch.setattr(samples, "_HELD_BYTES", 50)
    taken, reused = [], np.zeros((2, 3), np.float32)

    def batches():
        for number in range(4):
            taken.append(number)
            reused[:] = number
            yield reused, np.array([number, 5])

    inputs = read(ROWS, batches())
    assert taken == [0]
    assert [(s.feeds["X"][0, 0], s.truth) for s in list(inputs)] == [(n, (n, 5)) for n in range(4)]
    assert inputs.available == [0, 1] and inputs.sample(1).feeds["X"][0, 0] == 1
    with pytest.raises(InputError, match="sample 4: came from an iterable"):
        inputs.sample(3)
