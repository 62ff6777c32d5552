"""Candidates with one planted fault each. They are made once, and kept in the tests' cache."""

import hashlib
import itertools
import json
import random
import tempfile
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from tests.benchmarks.evidence import CANNOT_RUN, differ, graph_only, plain_run
from tests.benchmarks.planted.subjects import QUANTISED, SUBJECTS
from tests.support import conversions, enclosures, faults, quantiser_faults
from tests.support.cache import cached
from tests.support.models import Feeds

KINDS = (*faults.KINDS, *quantiser_faults.KINDS)
_ENCLOSURES = (enclosures.in_branch, enclosures.in_loop, enclosures.in_function)
_DRAWS_OF_A_KIND = 6


@dataclass(frozen=True)
class Case:
    model: str
    variant: str
    # Of its files in the cache.
    stem: str
    kind: str
    before_conversion: bool
    # A region that has one of these nodes holds the fault.
    reference_nodes: list[str]
    candidate_nodes: list[str]
    word: str
    in_weight: bool
    # The fault's place by its first name, for people.
    place: str
    # The files' names.
    reference: str
    clean: str

    @property
    def candidate(self) -> Path:
        return self.file(f"{self.stem}.onnx")

    @property
    def feeds(self) -> Feeds:
        return dict(np.load(self.file(f"{self.stem}.npz")))

    def file(self, name: str) -> Path:
        return _workshop(self.model).folder / name


def case(model: str, variant: str, seed: int, index: int, kind: str | None = None) -> Case | None:
    """None if the model has no place for the kind that is asked for."""
    stem = "-".join(str(part) for part in (variant, seed, index, kind) if part is not None)
    workshop = _workshop(model)

    def write(path: Path) -> None:
        made = workshop.make(variant, seed, index, kind, stem.replace(" ", "-"))
        path.write_text(json.dumps(made and asdict(made)))

    fields = json.loads(workshop.kept(f"{stem}.json", write).read_text())
    return fields and Case(**fields)


@cache
def _workshop(model: str) -> "_Workshop":
    return _Workshop(model)


def _kinds_in_turn(model: str, variant: str, seed: int, index: int) -> list[str]:
    """First the kind whose turn it is, then the others, for when the model has no place for it.

    Cases of even index are planted before the conversion. Of the others, two in three get a
    quantiser's fault if they can.
    """
    kinds, turn = list(faults.KINDS), index
    if variant in QUANTISED and index % 6 in (1, 3):
        kinds, turn = list(quantiser_faults.KINDS), index // 3
    random.Random(f"{model} {variant} {seed}").shuffle(kinds)
    return [kinds[turn % len(kinds)], *random.Random(index).sample(kinds, len(kinds))]


class _Workshop:
    """One model's folder: its clean conversions, and the candidates, which share their data."""

    def __init__(self, name: str) -> None:
        self._name, self._subject = name, SUBJECTS[name]
        self.folder = self._clean("float").parent

    def kept(self, name: str, write) -> Path:
        return cached(f"planted-1-{self._name}/{name}", write)

    def make(self, variant: str, seed: int, index: int, kind: str | None, stem: str) -> Case | None:
        """A fault that stops the model, or changes no output, is drawn again."""
        chance = random.Random(f"{self._name} {stem}")
        feeds = self._subject.inputs(chance.randrange(100))
        conversion = "float" if variant == "bodies" else variant
        kinds = [kind] if kind else _kinds_in_turn(self._name, variant, seed, index)
        for kind, _ in itertools.product(kinds, range(_DRAWS_OF_A_KIND)):
            before = kind in faults.KINDS and (index % 2 == 0 or variant == "fused")
            with suppress(faults.NoSuchPlace, *CANNOT_RUN):
                fault = self._draw(kind, conversion, chance)
                if model := fault and self._planted(fault, conversion, before, feeds):
                    break
        else:
            return None
        new_nodes = _scramble(model, chance, fault.new_nodes)
        reference, clean = self._clean("float"), self._clean(conversion)
        if variant == "bodies":
            enclose = _ENCLOSURES[index % len(_ENCLOSURES)]
            enclose(model)
            reference = clean = self.kept(f"{enclose.__name__}.onnx", partial(self._wrap, enclose))
            feeds |= {enclosures.SWITCH: np.array(True)} if enclose is _ENCLOSURES[0] else {}
        (self.folder / f"{stem}.onnx").write_bytes(model.SerializeToString())
        np.savez(self.folder / f"{stem}.npz", **feeds)
        nodes = [*fault.nodes, *([fault.beside] if fault.beside and not new_nodes else [])]
        place = fault.beside or (*fault.nodes, *fault.new_nodes)[0]
        found = (stem, kind, before, nodes, new_nodes, fault.word, fault.in_weight, place)
        return Case(self._name, variant, *found, reference.name, clean.name)

    def _draw(self, kind: str, variant: str, chance: random.Random) -> faults.Fault | None:
        if kind in faults.KINDS:
            return faults.draw_fault(self._typed, kind, chance)
        return quantiser_faults.draw_quantiser_fault(graph_only(self._clean(variant)), kind, chance)

    def _planted(
        self, fault: faults.Fault, variant: str, before: bool, feeds: Feeds
    ) -> onnx.ModelProto | None:
        """None unless it changes the float model's outputs, and also the converted one's."""
        if (variant, fault.kind, fault.word) == ("qoperator", "wrong input", "Relu"):
            return None  # That quantiser then drops the Relu for all readers: a second fault.
        model = None if before else self._with(fault, variant)
        if fault.kind in faults.KINDS and variant != "float":
            in_float = self._with(fault, "float")
            if not self._shows(in_float, "float", feeds):
                return None
            model = model or self._converted(in_float, variant)
        model = model or self._with(fault, variant)
        return model if self._shows(model, variant, feeds) else None

    def _with(self, fault: faults.Fault, variant: str) -> onnx.ModelProto:
        model = graph_only(self._clean(variant))
        fault.plant(model, self.folder)
        del model.graph.value_info[:]
        return model

    def _shows(self, model: onnx.ModelProto, variant: str, feeds: Feeds) -> bool:
        clean = graph_only(self._clean(variant))
        return differ(*(plain_run(each, self.folder, feeds) for each in (clean, model)))

    def _converted(self, model: onnx.ModelProto, variant: str) -> onnx.ModelProto:
        """Weights that the clean conversion also has are read from its file."""
        onnx.load_external_data_for_model(model, str(self.folder))
        with tempfile.TemporaryDirectory() as scratch:
            source = Path(scratch, "faulty.onnx")
            onnx.save(model, source)
            model = onnx.load(self._subject.convert(variant, source, Path(scratch, "made.onnx")))
        shared = _stored_weights(self._clean(variant))
        for tensor in model.graph.initializer:
            if stored := shared.get(_content(tensor)):
                name = tensor.name
                tensor.CopyFrom(stored)
                tensor.name = name
        return model

    def _clean(self, variant: str) -> Path:
        def write(path: Path) -> None:
            with tempfile.TemporaryDirectory() as scratch:
                source, target = self._subject.path().resolve(), Path(scratch, "made.onnx")
                model = onnx.load(self._subject.convert(variant, source, target))
            data = path.with_name(f"{variant}.data")
            data.unlink(missing_ok=True)
            onnx.save(model, path, save_as_external_data=True, location=data.name)

        return self.kept(f"{variant}.onnx", write)

    def _wrap(self, enclose, path: Path) -> None:
        model = graph_only(self._clean("float"))
        enclose(model)
        path.write_bytes(model.SerializeToString())

    @cached_property
    def _typed(self) -> onnx.ModelProto:
        return onnx.shape_inference.infer_shapes(graph_only(self._clean("float")))


def _scramble(model: onnx.ModelProto, chance: random.Random, names: tuple[str, ...]) -> list[str]:
    """Returns what those nodes are called afterwards."""
    made = {node.output[0] for node in model.graph.node if node.name in names}
    old = conversions.scramble(model, chance.randrange(2**32))
    return [n.name for n in model.graph.node if old.get(n.output[0], n.output[0]) in made]


@cache
def _stored_weights(path: Path) -> dict[tuple, onnx.TensorProto]:
    loaded, stored = onnx.load(path).graph.initializer, graph_only(path).graph.initializer
    return {_content(full): bare for full, bare in zip(loaded, stored, strict=True)}


def _content(tensor: onnx.TensorProto) -> tuple:
    digest = hashlib.sha1(numpy_helper.to_array(tensor).tobytes()).digest()
    return tensor.data_type, *tensor.dims, digest
