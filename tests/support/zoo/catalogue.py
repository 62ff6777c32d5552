"""The zoo's models and conversions, by name."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path

import onnx
from onnx import numpy_helper

from tests.support import conversions, models
from tests.support.cache import cached_folder, downloaded
from tests.support.models import Feeds
from tests.support.zoo import decoders
from tests.support.zoo.images import pixels
from tests.support.zoo.texts import decoder_inputs

_DISTILGPT2 = "distilbert/distilgpt2"
_SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
_MINILM = "Xenova/all-MiniLM-L6-v2"
_DETR = "facebook/detr-resnet-50"
_DINOV2 = "facebook/dinov2-small"
_RESNET50 = "microsoft/resnet-50"
_FOR_TEXT = ("config.json", "tokenizer.json", "tokenizer_config.json")
_FOR_IMAGES = ("config.json", "preprocessor_config.json")


@dataclass(frozen=True)
class Source:
    """A float model."""

    write: Callable[[Path], object]
    # A sample for each seed.
    inputs: Callable[[int], Feeds]
    # Where the files beside it come from, and their names.
    repository: str = ""
    files: tuple[str, ...] = ()
    # What onnxruntime's transformer optimiser calls its architecture.
    model_type: str = "bert"


def model(name: str, conversion: str = "float") -> Path:
    """Its file, in a folder that also has the tokenizer or the preprocessor's settings."""
    stem = name if conversion == "float" else f"{name}-{conversion}"
    source = SOURCES[name]

    def write(folder: Path) -> None:
        target = folder / f"{stem}.onnx"
        if conversion == "float":
            source.write(target)
        else:
            CONVERSIONS[conversion](name, model(name), target)
        for file in source.files:
            shutil.copyfile(downloaded(source.repository, file), folder / file)

    return cached_folder(f"zoo-{stem}", write) / f"{stem}.onnx"


def inputs(name: str, seed: int = 0) -> Feeds:
    """A small, realistic sample. Calibration uses the seeds from 100."""
    return SOURCES[name].inputs(seed)


def _imported_late(module: str, function: str, *given: object) -> Callable:
    """torch, transformers and scikit-learn take seconds to import."""
    return lambda last: getattr(import_module(f"{__package__}.{module}"), function)(*given, last)


def _copy_of(path: Callable[[], Path]) -> Callable[[Path], Path]:
    return lambda target: conversions.with_data_file(path().resolve(), target)


def _decoder(name: str, repository: str, write: Callable[[str, Path], None]) -> Source:
    def sample(seed: int) -> Feeds:
        return decoder_inputs(model(name), seed)

    return Source(partial(write, repository), sample, repository, _FOR_TEXT, "gpt2")


def _merged_distilgpt2(repository: str, target: Path) -> None:
    decoders.export(repository, target, past=False)
    both = decoders.merged(onnx.load(target), onnx.load(model("distilgpt2")))
    Path(f"{target}.data").unlink(missing_ok=True)
    conversions.save_with_data_file(both, target)


def _sentences(seed: int) -> Feeds:
    return models.sentences(*(models.SENTENCES[(seed + k) % len(models.SENTENCES)] for k in (0, 3)))


SOURCES = {
    # timm has no preprocessor file. This one has the same statistics and the same classes.
    "resnet18": Source(
        _copy_of(models.resnet18),
        lambda seed: {"images": pixels(seed, 224, 224)},
        _RESNET50,
        ("preprocessor_config.json",),
    ),
    "resnet50": Source(
        _imported_late("resnet50", "export", _RESNET50),
        lambda seed: {"pixel_values": pixels(seed, 224, 224)},
        _RESNET50,
        _FOR_IMAGES,
    ),
    "minilm": Source(_copy_of(models.minilm), _sentences, _MINILM, _FOR_TEXT),
    "distilgpt2": _decoder("distilgpt2", _DISTILGPT2, decoders.export),
    "distilgpt2-merged": _decoder("distilgpt2-merged", _DISTILGPT2, _merged_distilgpt2),
    "smollm2": _decoder("smollm2", _SMOLLM2, decoders.export),
    # Its first two layers: the same graph in a third of the bytes and a tenth of the nodes.
    "smollm2-short": _decoder(
        "smollm2-short", _SMOLLM2, partial(decoders.export, num_hidden_layers=2)
    ),
    "detr": Source(
        _imported_late("detr", "export", _DETR),
        lambda seed: {"pixel_values": pixels(seed, 256, 320)},
        _DETR,
        _FOR_IMAGES,
    ),
    "dinov2": Source(
        _imported_late("dinov2", "export", _DINOV2),
        lambda seed: {"pixel_values": pixels(seed, 112, 112)},
        _DINOV2,
        _FOR_IMAGES,
        "vit",
    ),
    "yolo": Source(
        _imported_late("yolo", "export"),
        lambda seed: {"images": pixels(seed, 640, 640, normalised=False)},
    ),
    "trees": Source(_imported_late("trees", "export"), _imported_late("trees", "inputs")),
}


def _calibration(name: str) -> Iterator[Feeds]:
    return (inputs(name, seed) for seed in range(100, 120))


def _plain(convert, **options):
    return lambda name, source, target: convert(source, target, **options)


def _calibrated(convert, **options):
    return lambda name, source, target: convert(source, target, _calibration(name), **options)


def _badly_calibrated(name: str, source: Path, target: Path) -> None:
    """On inputs of a quarter of the size, as when the normalisation is forgotten."""
    samples = ({key: value / 4 for key, value in feeds.items()} for feeds in _calibration(name))
    conversions.qdq(source, target, samples)


def _mispacked(name: str, source: Path, target: Path) -> None:
    """The middle MatMulNBits, renamed "mispacked", has the halves of each byte swapped."""
    spoilt = onnx.load(model(name, "int4"))
    products = [node for node in spoilt.graph.node if node.op_type == "MatMulNBits"]
    node = products[len(products) // 2]
    node.name = "mispacked"
    [weight] = (tensor for tensor in spoilt.graph.initializer if tensor.name == node.input[1])
    packed = numpy_helper.to_array(weight)
    weight.CopyFrom(numpy_helper.from_array(packed << 4 | packed >> 4, weight.name))
    conversions.save_with_data_file(spoilt, target)


def _optimised(name: str, source: Path, target: Path) -> None:
    conversions.transformer_optimised(source, target, SOURCES[name].model_type)


def _float8(name: str, source: Path, target: Path) -> None:
    """Its calibration takes only samples of one size."""
    conversions.float8(source, target, [next(_calibration(name))])


def _float8_by_peak(name: str, source: Path, target: Path) -> None:
    conversions.float8_by_peak(source, target, next(_calibration(name)))


def _repaired(conversion: str, **goal: float):
    def write(name: str, source: Path, target: Path) -> None:
        import inspector

        inspector.repair(source, model(name, conversion), target, list(_calibration(name)), **goal)

    return write


def _genai(precision: str):
    def build(name: str, source: Path, target: Path) -> None:
        decoders.build_with_genai(SOURCES[name].repository, target, precision)

    return build


# Each takes the model's name, a float file of it, and the file to write.
CONVERSIONS: dict[str, Callable[[str, Path, Path], object]] = {
    "qdq": _calibrated(conversions.qdq),
    "qdq-per-channel": _calibrated(conversions.qdq, per_channel=True),
    "qdq-badly-calibrated": _badly_calibrated,
    "qdq-products": _calibrated(conversions.qdq, **conversions.ONLY_PRODUCTS),
    "qoperator": _calibrated(conversions.qoperator),
    "qoperator-products": _calibrated(conversions.qoperator, **conversions.ONLY_PRODUCTS),
    "dynamic": _plain(
        conversions.dynamic_int8, signed=True, extra_options={"EnableSubgraph": True}
    ),
    "int4": _plain(conversions.four_bit),
    "int4-mispacked": _mispacked,
    "float16": _plain(conversions.float16),
    "fused": _plain(conversions.fused),
    "onnxslim": _plain(conversions.slimmed),
    "optimiser": _optimised,
    "o3": _plain(conversions.optimum_o3),
    "nncf": _calibrated(conversions.by_nncf),
    "nncf-smoothed": _calibrated(conversions.by_nncf, smoothed=True),
    "bnb4": _plain(conversions.code_book),
    "float8": _float8,
    "float8-by-peak": _float8_by_peak,
    "qdq-repaired": _repaired("qdq", max_kl=0.02),
    "dynamic-repaired": _repaired("dynamic", min_cosine=0.99),
    "genai": _genai("fp32"),
    "genai-int4": _genai("int4"),
}
