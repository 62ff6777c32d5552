"""distilgpt2 against its export, beside that export against itself. Both are loaded already."""

from transformers import AutoModelForCausalLM

import inspector
from tests.benchmarks.harness import Result, time_calls
from tests.support import zoo


def benchmark():
    module = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()
    export, feeds = zoo.model("distilgpt2"), zoo.inputs("distilgpt2", 0)
    ours, itself = time_calls(
        lambda: inspector.compare(module, export, feeds).assert_match(),
        lambda: inspector.compare(export, export, feeds).assert_match(),
    )
    yield Result("distilgpt2 against its export", ours, "s", itself, "the export with itself", 2)
