"""Whisper-tiny and T5-small as Optimum writes them, against `generate` and a plain loop.

The clips are spoken by espeak-ng.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jiwer

import inspector
from inspector.base.progress import Progress
from tests.benchmarks import unseen
from tests.benchmarks.harness import Result
from tests.support.zoo import optimum

_LOOP = Path(__file__).with_name("whisper_loop.py")


def benchmark():
    sentences = unseen.sentences(40)
    with tempfile.TemporaryDirectory() as scratch:
        given, others = (_spoken(sentences[n::2], Path(scratch, f"clips{n}")) for n in (0, 1))
        prompts = Path(scratch, "prompts.txt")
        prompts.write_text("".join(f"translate English to German: {s}\n" for s in sentences[:8]))
        t5, whisper = map(optimum.folders, ("google-t5/t5-small", "openai/whisper-tiny"))
        found = inspector.compare(*t5, prompts, max_wer=0.05)
        yield from _against_generate("google-t5/t5-small", "translate", t5[1], prompts, found)

        moments = [("", time.perf_counter())]
        progress = Progress(lambda status: moments.append((status.stage, time.perf_counter())))
        found = inspector.compare(*whisper, given, max_wer=0.05, progress=progress)
        judged = next(
            moment for stage, moment in moments if stage.startswith("Looking at the files")
        )
        start, end = moments[0][1], time.perf_counter()
        subprocess.run(
            [sys.executable, "-P", _LOOP, given, *whisper], check=True, capture_output=True
        )
        peer = "s", time.perf_counter() - end, "a plain loop"
        yield Result("whisper-tiny: the verdict on 20 clips", judged - start, *peer, 1.3)
        yield Result("whisper-tiny: that, the file and the nodes", end - start, *peer)
        yield from _against_generate("openai/whisper-tiny", "transcribe", whisper[1], given, found)
        yield from _repaired(*whisper, given, others, Path(scratch, "mended"))


def _spoken(sentences, folder):
    folder.mkdir()
    for number, text in enumerate(sentences):
        subprocess.run(
            ["espeak-ng", "-s", "150", "-w", folder / f"{number:02}.wav", text], check=True
        )
    return folder


def _against_generate(repository, job, candidate, inputs, found):
    expected, got = (optimum.texts(job, model, inputs) for model in (repository, candidate))
    own = {Path(row.sample).name: row.reference_text for row in found.by_sample}
    name, wer = repository.rpartition("/")[2], jiwer.wer([*expected.values()], [*got.values()])
    unlike = sum(own[sample] != text for sample, text in expected.items())
    yield Result(f"{name}: texts unlike those of generate", unlike, "count", at_most=0)
    yield Result(f"{name}: int8's word error rate", found.decoding.wer, "share", wer, "by Optimum")


def _repaired(reference, candidate, given, others, mended):
    size, start = _size(candidate), time.perf_counter()
    inspector.repair(reference, candidate, mended, given, max_wer=0.05, max_size=int(size * 1.2))
    yield Result("whisper-tiny: time to repair", time.perf_counter() - start)
    expected, before, after = (
        [*optimum.texts("transcribe", folder, others).values()]
        for folder in (reference, candidate, mended)
    )
    rates = jiwer.wer(expected, after), "share", jiwer.wer(expected, before)
    yield Result("whisper-tiny: unseen word error rate after", *rates, "before", 0.5)
    yield Result("whisper-tiny: size after", _size(mended), "bytes", size, "before", 1.2)


def _size(folder):
    return sum(file.stat().st_size for file in folder.glob("*.onnx"))
