"""`repair` on quantised language models, judged on sentences that it never saw."""

import tempfile
import time
from pathlib import Path

import inspector
from tests.benchmarks import unseen
from tests.benchmarks.harness import Result
from tests.support import zoo
from tests.support.zoo.texts import decoder_inputs


def benchmark():
    texts = unseen.sentences(64)
    given, others = texts[::2], texts[1::2]
    for name, conversion, growth in (("distilgpt2", "dynamic", 1.1), ("smollm2", "int4", 1.3)):
        reference, candidate = zoo.model(name), zoo.model(name, conversion)
        samples = [decoder_inputs(reference, 0, text=text) for text in others]
        expected, before = (unseen.outputs(path, samples) for path in (reference, candidate))
        size = sum(file.stat().st_size for file in inspector.load(candidate)._files())
        goal = {"max_kl": unseen.kl(expected, before) / 2, "max_size": int(size * growth)}
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            repair = inspector.repair(
                reference, candidate, Path(folder, "r.onnx"), text=given, **goal
            )
            seconds = time.perf_counter() - start
            after = unseen.outputs(repair.path, samples)
            times = unseen.latencies([repair.path, candidate], samples[0], rounds=3)
        work = f"{name}, {conversion}"
        fixed, right, broken = (unseen.perplexity(x, samples) for x in (after, expected, before))
        kls = unseen.kl(expected, after), unseen.kl(expected, before)
        is_int8 = conversion == "dynamic"
        bounds = (1.1, None) if is_int8 else (None, 0.5)
        yield Result(f"{work}: perplexity before", broken, "number", right, "in float")
        yield Result(f"{work}: perplexity after", fixed, "number", right, "in float", bounds[0])
        yield Result(f"{work}: KL after", kls[0], "number", kls[1], "before", bounds[1])
        yield Result(f"{work}: size", repair.after.bytes, "bytes", size, "before", growth)
        yield Result(f"{work}: latency", times[0], "s", times[1], "before")
        yield Result(f"{work}: time to repair", seconds)
