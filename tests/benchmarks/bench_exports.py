"""Whisper-tiny and T5-small as Optimum writes them, against `generate` and a plain loop.

The clips are spoken by espeak-ng.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jiwer
import psutil

import inspector
from tests.benchmarks import harness, unseen
from tests.benchmarks.harness import Result
from tests.support.cache import cached, cached_folder
from tests.support.zoo import optimum

_LOOP = Path(__file__).with_name("whisper_loop.py")
_T5, _WHISPER = "google-t5/t5-small", "openai/whisper-tiny"


def benchmark():
    sentences = unseen.sentences(40)
    given, others = (_spoken(f"spoken-sentences-{n}", sentences[n::2]) for n in (0, 1))
    lines = "".join(f"translate English to German: {text}\n" for text in sentences[:8])
    prompts = cached("german-prompts.txt", lambda path: path.write_text(lines))
    yield from _against_generate(_T5, "translate", prompts)
    yield from _against_generate(_WHISPER, "transcribe", given)
    yield from _against_the_loop(given)
    yield from _repaired(given, others)


def _spoken(name, sentences):
    def speak(folder):
        for number, text in enumerate(sentences):
            clip = folder / f"{number:02}.wav"
            subprocess.run(["espeak-ng", "-s", "150", "-w", clip, text], check=True)

    return cached_folder(name, speak)


def _known_texts(job, model, inputs):
    """Those of a model that never changes."""

    def write(path):
        path.write_text(json.dumps(optimum.texts(job, model, inputs)))

    return json.loads(cached(f"texts-{Path(model).name}-{inputs.stem}.json", write).read_text())


def _against_generate(repository, job, inputs):
    name, folders = Path(repository).name, optimum.folders(repository)
    expected, got = (_known_texts(job, model, inputs) for model in (repository, folders[1]))
    start = time.perf_counter()
    found = inspector.compare(*folders, inputs, max_wer=0.05)
    yield Result(f"{name}: the verdict, the file and the nodes", time.perf_counter() - start)
    own = {Path(row.sample).name: row.reference_text for row in found.by_sample}
    unlike = sum(own[sample] != text for sample, text in expected.items())
    yield Result(f"{name}: texts unlike those of generate", unlike, "count", at_most=0)
    wer = jiwer.wer([*expected.values()], [*got.values()])
    yield Result(f"{name}: int8's word error rate", found.decoding.wer, "share", wer, "by Optimum")
    gap = round(abs(found.decoding.wer - wer), 12)
    yield Result(f"{name}: the gap between those two", gap, "number", at_most=0)


def _against_the_loop(clips):
    folders = optimum.folders(_WHISPER)
    command = harness.inspector("diff", *folders, "--inputs", clips, "--max-wer", 0.05)
    ours = _until_printed("Mismatch", *command.argv)
    plain = _until_printed("WER", sys.executable, "-P", _LOOP, clips, *folders)
    work, peer = "whisper-tiny: the verdict on 20 clips", "a plain loop"
    yield Result(work, ours[0], "s", plain[0], peer, 1.3)
    yield Result(f"{work}, in processor time", ours[1], "s", plain[1], peer, 1.3)


def _until_printed(word, *argv):
    """The wall and processor time up to a command's first line, which must have that word."""
    start = time.perf_counter()
    with psutil.Popen([*map(str, argv)], stdout=subprocess.PIPE, text=True) as process:
        line = process.stdout.readline()
        seconds = time.perf_counter() - start
        # Its own, and that of the children that have ended.
        busy = sum(sum(p.cpu_times()[:4]) for p in (process, *process.children(recursive=True)))
        process.terminate()
    assert word in line, line
    return seconds, busy


def _repaired(given, others):
    reference, candidate = optimum.folders(_WHISPER)
    expected, before = (_known_texts("transcribe", m, others) for m in (_WHISPER, candidate))
    with tempfile.TemporaryDirectory() as scratch:
        mended, start = Path(scratch, "mended"), time.perf_counter()
        inspector.repair(reference, candidate, mended, given, max_wer=0.05)
        yield Result("whisper-tiny: time to repair", time.perf_counter() - start, at_most=180)
        sizes = _size(mended), "bytes", _size(candidate)
        yield Result("whisper-tiny: size after", *sizes, "before", 1.2)
        after = optimum.texts("transcribe", mended, others)
    old, new = (jiwer.wer([*expected.values()], [*got.values()]) for got in (before, after))
    yield Result("whisper-tiny: unseen word error rate after", new, "share", old, "before", 0.5)


def _size(folder):
    return sum(file.stat().st_size for file in folder.glob("*.onnx"))
