"""`diff` beside Polygraphy, beside a plain script, and on models of 1.8 GB."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from tests.benchmarks.harness import Result, inspector, measure, python, script
from tests.support import models, zoo
from tests.support.cli import run_cli

_PLAIN_SCRIPT = """
import sys, numpy, onnx, onnxruntime
feeds = dict(numpy.load(sys.argv[3]))
for path in sys.argv[1:3]:
    onnxruntime.InferenceSession(path).run(None, feeds)
"""
# "bare" leaves out the search, and the probes that lead to it.
_DIFF = """
import sys
from inspector.cli.main import main
from inspector.diff import investigation, look_inside
if sys.argv[1] == "bare":
    look_inside.unexercised_differences = lambda *_: ([], False)
    investigation.Investigation._searched = lambda self, evidence, progress: evidence
sys.exit(main(sys.argv[2:]))
"""
# Polygraphy compares two models by saving the outputs of one, and loading them beside the other.
_POLYGRAPHY = """
import subprocess, sys
tool, reference, candidate, inputs, saved = sys.argv[1:]
options = ["--onnxrt", "--onnx-outputs", "mark", "all", "--load-inputs", inputs]
if subprocess.run([tool, "run", reference, *options, "--save-outputs", saved]).returncode:
    sys.exit(2)
sys.exit(subprocess.run([tool, "run", candidate, *options, "--load-outputs", saved]).returncode)
"""


def benchmark():
    with tempfile.TemporaryDirectory() as folder:
        yield from _minilm(Path(folder))
        yield from _search(Path(folder) / "inputs.npz")
    yield from _large_models()


def _minilm(folder: Path):
    from polygraphy.json import save_json

    feeds = models.sentences(" ".join(models.SENTENCES), length=128)
    inputs, inputs_json = folder / "inputs.npz", folder / "inputs.json"
    np.savez(inputs, **feeds)
    save_json([feeds], str(inputs_json))
    pair = models.minilm(), models.minilm_int8()
    diff = ("diff", *pair, "--inputs", inputs)
    tool = script("polygraphy").argv[0]
    polygraphy = python(_POLYGRAPHY, tool, *pair, inputs_json, folder / "outputs.json")
    ours, unranked, plain = measure(
        inspector(*diff, exits=(1,)),
        inspector(*diff, "--trials", 0, exits=(1,)),
        python(_PLAIN_SCRIPT, *pair, inputs),
        repeats=15,
    )
    blame, peer = measure(
        inspector(*diff, "--blame", exits=(1,)), replace(polygraphy, exits=(1,)), repeats=3
    )
    work = "diff, MiniLM against int8 at 1×128"
    for part, seconds, at_most in (
        ("to its first line", ours.first_output_seconds, 2),
        ("with no ranking by harm", unranked.seconds, 2),
        ("ranked by harm", ours.seconds, 4),
    ):
        yield Result(f"{work}, {part}", seconds, "s", plain.seconds, "plain script", at_most)
    yield Result(work, unranked.seconds, "s", peer.seconds, "Polygraphy", at_most=0.25)
    yield Result(work, ours.peak_bytes, "bytes", peer.peak_bytes, "Polygraphy", at_most=1)
    yield Result(f"{work}, --blame", blame.seconds, "s", peer.seconds, "Polygraphy", at_most=1)
    ran = run_cli(*diff)
    yield Result(f"{work}, lines", len((ran.out + ran.err).splitlines()), "count", at_most=40)


def _search(inputs: Path):
    """What the search adds to a match."""
    for twin, pair, flags in (
        ("int8", (models.minilm(), models.minilm_int8()), ("--max-error", 0.5)),
        ("its fused twin", (zoo.model("minilm"), zoo.model("minilm", "fused")), ()),
    ):
        diff = ("diff", *pair, "--inputs", inputs, *flags)
        ours, bare = measure(python(_DIFF, "search", *diff), python(_DIFF, "bare", *diff))
        work = f"diff that matches, MiniLM against {twin}"
        yield Result(work, ours.seconds, "s", bare.seconds, "with no search", at_most=1.25)


def _large_models():
    reference, candidate = models.large_model(), models.large_model(faulty_layer=13)
    [ours] = measure(inspector("diff", reference, candidate, exits=(1,)), repeats=1)
    work = "diff of two 1.8 GB models"
    yield Result(work, ours.peak_bytes, "bytes", reference.stat().st_size, "one model", at_most=1.5)
    yield Result(work, ours.seconds)
