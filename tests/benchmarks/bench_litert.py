"""onnx2tf's conversions: no false alarm on the sound ones, and faults that are planted in them.

`python -m tests.benchmarks.bench_litert [MODEL[:FORM]]...` prints a line for each comparison.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from inspector import compare
from inspector.base.sample import SAMPLE_INPUTS, SAMPLE_MODEL
from tests.benchmarks.harness import Result
from tests.benchmarks.lite_faults import FAULTS, planted, saturated_biases
from tests.support import zoo
from tests.support.zoo.onnx2tf import converted

_FLOAT, _INT8 = ("float32",), ("integer_quant", "full_integer_quant")
# onnx2tf quantises no transformer, and LiteRT refuses the int8 detector that it writes.
_FORMS = {
    "digits": _FLOAT + _INT8,
    "yolo": _FLOAT,
    "resnet18": _FLOAT + _INT8,
    "resnet50": _FLOAT + _INT8,
    "minilm": _FLOAT,
    "dinov2": _FLOAT,
}


class Conversion(NamedTuple):
    name: str
    reference: Path
    file: Path
    sample: dict


class Soundness(NamedTuple):
    covered: float
    false_faults: int
    # onnx2tf's own fault, which rounding or a Relu may hide.
    saturated_found: int
    saturated: int


class Score(NamedTuple):
    is_top: bool
    is_proved: bool
    false_causes: int


def conversion(name: str, form: str) -> Conversion:
    if name == "digits":
        images = np.load(SAMPLE_INPUTS)["image"]
        reference, samples = SAMPLE_MODEL, [{"image": image[None]} for image in images]
    else:
        reference, samples = zoo.model(name), [zoo.inputs(name, seed) for seed in range(100, 110)]
    folder = converted(name, reference, samples, int8=len(_FORMS[name]) > 1)
    return Conversion(f"{name}:{form}", reference, folder / f"model_{form}.tflite", samples[0])


def faults_of(comparison) -> list:
    return [c for c in comparison.culprits if c.kind in ("fault", "unexplained")]


def soundness(case: Conversion) -> Soundness:
    result = compare(case.reference, case.file, case.sample)
    faults, covered = faults_of(result), result.coverage.reference
    causes = [(c.candidate_nodes, c.cause) for c in faults]
    print(case.name, f"{covered:.0%}", causes, file=sys.stderr)
    saturated = saturated_biases(case.file)
    real = sum(not saturated.isdisjoint(fault.candidate_nodes) for fault in faults)
    return Soundness(covered, len(faults) - real, real, len(saturated))


def scores(case: Conversion) -> Iterator[Score]:
    with tempfile.TemporaryDirectory() as folder:
        for fault, operators, file in planted(case.file, Path(folder)):
            result = compare(case.reference, file, case.sample)
            top = result.culprits[0] if result.culprits else None
            proved = [culprit for culprit in faults_of(result) if culprit.proof]
            true = [
                culprit
                for culprit in proved
                if operators & set(culprit.candidate_nodes)
                and set(culprit.proof.kinds) <= set(FAULTS[fault].kinds)
            ]
            is_top = bool(top and operators & set(top.candidate_nodes) and not top.expected)
            score = Score(is_top, bool(true), len(proved) - len(true))
            causes = [(c.candidate_nodes, c.cause) for c in faults_of(result)]
            print(case.name, fault, operators, tuple(score), causes, file=sys.stderr)
            yield score


def results(cases: list[Conversion]) -> Iterator[Result]:
    sound = [soundness(case) for case in cases]
    covered, false_faults, saturated_found, saturated = zip(*sound, strict=True)
    title = f"{len(cases)} conversions by onnx2tf"
    yield Result(f"{title}: false faults", sum(false_faults), "count", at_most=0)
    yield Result(f"{title}: least covered", min(covered), "share", at_least=0.9)
    yield Result(f"{title}: of {sum(saturated)} saturated biases", sum(saturated_found), "count")
    clean = [case for case, real in zip(cases, saturated_found, strict=True) if not real]
    # The two int8 forms differ only at their ends.
    clean = [case for case in clean if ":integer" not in case.name]
    found = [score for case in clean for score in scores(case)]
    tops, proofs, false_causes = map(sum, zip(*found, strict=True))
    title = f"{len(found)} faults planted in .tflite files"
    yield Result(f"{title}: top culprit", tops / len(found), "share", at_least=0.95)
    yield Result(f"{title}: proved cause", proofs / len(found), "share", at_least=0.9)
    yield Result(f"{title}: false causes", false_causes, "count", at_most=0)


def conversions(words: list[str]) -> list[Conversion]:
    every = ((name, form) for name, forms in _FORMS.items() for form in forms)
    return [conversion(*c) for c in every if not words or {c[0], ":".join(c)} & set(words)]


def benchmark():
    yield from results(conversions([]))


if __name__ == "__main__":
    for result in results(conversions(sys.argv[1:])):
        print(result.work, f"{result.figure:.3g}")
