"""Compares random models with themselves, equal rewrites and one changed node, and counts errors.

    python -m tests.random_pairs [COUNT] [--start SEED]

The suite runs a few seeds, in tests/diff/test_random_graphs.py.
"""

import argparse
import re
import sys
from collections import Counter
from collections.abc import Iterator

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import inspector
from tests.support.random_graphs import RandomModel, changed, nodes_of, rewritten

SEEDS = 2000


def count_wrong(seeds: range) -> int:
    """How many seeds get a wrong answer. Each answer is printed, and so is the progress."""
    wrong = 0
    for done, seed in enumerate(seeds, 1):
        answers = wrong_answers(seed)
        wrong += bool(answers)
        for answer in answers:
            print(f"seed {seed}: {answer}", file=sys.stderr, flush=True)
        if not done % 100:
            print(f"{done} seeds done", file=sys.stderr, flush=True)
    return wrong


def wrong_answers(seed: int) -> list[str]:
    made = RandomModel(seed)
    # Every fourth graph meets itself as it is.
    equal = rewritten(made, seed) if seed % 4 else made.model
    return [*_wrong_about_equal(made, equal), *_wrong_about_change(made, *changed(made, seed))]


def _wrong_about_equal(made: RandomModel, equal: onnx.ModelProto) -> Iterator[str]:
    result = inspector.compare(made.model, equal, made.feeds)
    if not result.match:
        yield f"equal: match is {result.match}"
    yield from (f"equal: {c.node}: {c.cause}" for c in result.culprits if not c.expected)
    yield from (f"equal: {warning}" for warning in result.warnings)


def _wrong_about_change(made: RandomModel, model: onnx.ModelProto, node: str) -> Iterator[str]:
    result = inspector.compare(made.model, model, made.feeds)
    claimed = [culprit for culprit in result.culprits if not culprit.expected]
    if len(claimed) > 1:
        yield f"{node}: several faults: {[(c.node, c.cause) for c in claimed]}"
    for culprit in claimed:
        labels = (*culprit.reference_nodes, *culprit.candidate_nodes)
        if node not in (label.partition("#")[0] for label in labels):
            yield f"{node}: a fault at {labels}: {culprit.cause}"
        elif culprit.kind == "fault" and culprit.node != node:
            yield f"{node}: the fault is named {culprit.node}: {culprit.cause}"
        if culprit.kind == "approximation":
            yield f"{node}: called an approximation: {culprit.cause}"
        if culprit.kind == "fault" and result.match:
            yield f"{node}: a match with a fault: {culprit.cause}"
        for claim in _false_claims(culprit.cause, made.model, model):
            yield f"{node}: not in the files: {claim}"
    outputs = zip(*(_plain_run(each, made.feeds) for each in (made.model, model)), strict=True)
    if not all(np.allclose(got, expected, 1e-2, 1e-2) for expected, got in outputs):
        if result.match is not False:
            yield f"{node}: the outputs differ, and match is {result.match}"
        if all(culprit.expected for culprit in result.culprits):
            yield f"{node}: the outputs differ, and there is no fault"


def _plain_run(model: onnx.ModelProto, feeds) -> list[np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def _false_claims(cause: str, reference: onnx.ModelProto, candidate: onnx.ModelProto) -> list[str]:
    """The sentences of a cause that the two files belie, or that this cannot read."""
    sentences = re.split(r"(?<=\.) (?=[A-Z])", re.sub(r"#\d+|@[\w/]+:", "", cause))
    return [s for s in sentences if not _is_true(s, _Facts(reference), _Facts(candidate))]


class _Facts:
    """What a file has in it."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.nodes = list(nodes_of(model.graph.node))
        self.ops = Counter(node.op_type for node in self.nodes)
        self.weights = {t.name: numpy_helper.to_array(t) for t in model.graph.initializer}
        self.reads = {(node.op_type, name) for node in self.nodes for name in node.input}
        self.inputs = {(node.op_type, *node.input) for node in self.nodes}
        self.attributes = {
            (node.op_type, a.name, f"{helper.get_attribute_value(a):g}")
            for node in self.nodes
            for a in node.attribute
            if a.type in (a.FLOAT, a.INT)
        }

    def is_converted(self, name: str, source: str) -> bool:
        """Whether only Cast and Identity nodes, or the end of a body, lie between two tensors."""
        makers = [node for node in self.nodes if node.output[0] == name]
        earlier = [n.input[0] for n in makers if n.op_type in ("Cast", "Identity")]
        earlier += [a.g.output[-1].name for n in makers for a in n.attribute if a.g.output]
        return name == source or any(self.is_converted(other, source) for other in earlier)


def _is_true(sentence: str, own: _Facts, other: _Facts) -> bool:
    def has_more(first: _Facts, second: _Facts, ops: str) -> bool:
        return all(first.ops[op] > second.ops[op] for op in re.findall(r"[A-Z]\w+", ops))

    if found := re.match(r"The candidate lacks the (.*)\.", sentence):
        return has_more(own, other, found[1])
    if found := re.match(r"The candidate adds (.*)\.", sentence):
        return has_more(other, own, found[1])
    if found := re.match(
        r"The (?:operator is|candidate computes) (.*) in\w*(?: place)? of (.*)\.", sentence
    ):
        return has_more(other, own, found[1]) and has_more(own, other, found[2])
    if found := re.match(r"(\w+) reads '(\w+)' instead of '(\w+)'", sentence):
        return (found[1], found[2]) in other.reads and (found[1], found[3]) in own.reads
    if found := re.match(r"'(\w+)' comes from '(\w+)' instead of '(\w+)'", sentence):
        return other.is_converted(found[1], found[2]) and not own.is_converted(found[1], found[2])
    if found := re.match(r"(\w+)'s inputs are swapped", sentence):
        return any((op, *reads[::-1]) in own.inputs for op, *reads in other.inputs - own.inputs)
    if found := re.match(r"(\w+)'s attribute (\w+) is (\S+) instead of (\S+)\.", sentence):
        op, name, got, wanted = found.groups()
        return (op, name, got) in other.attributes and (op, name, wanted) in own.attributes
    if found := re.match(r"The loop's number of passes is (\d+) instead of (\d+)", sentence):
        counts = (name for op, name, *_ in own.inputs if op == "Loop")
        both = int(found[1]), int(found[2])
        return any((other.weights[name], own.weights[name]) == both for name in counts)
    if (
        found := re.match(r"(\w+)'s input \w+ \('(\w+)'", sentence)
    ) and found.groups() not in own.reads:
        return False
    if found := re.match(r"(?:The weight |\w+'s input \w+ \()'(\w+)'\)? (.*)\.", sentence):
        return _is_true_of_weight(found[2], own.weights[found[1]], other.weights[found[1]])
    # These speak of a run, and not of the files.
    return sentence.startswith(("No cause was found", "Its result", "Rounding"))


def _is_true_of_weight(how: str, own: np.ndarray, other: np.ndarray) -> bool:
    numbers = np.array(re.findall(r"[-+]?\d[\d.e+-]*", how), float)
    if " instead of " in how and how.startswith("is "):
        return np.allclose(numbers, np.append(other, own), 1e-5)
    if how.startswith("is scaled by"):
        return np.allclose(other, own * numbers[0], 1e-2)
    if how.startswith("is shifted by"):
        return np.allclose(other - own, numbers[0], 1e-2)
    is_reordered = np.array_equal(np.sort(own, None), np.sort(other, None))
    return not np.array_equal(own, other) and (is_reordered or "another order" not in how)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("count", type=int, nargs="?", default=SEEDS)
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    args = parser.parse_args()
    wrong = count_wrong(range(args.start, args.start + args.count))
    print(f"{wrong} of {args.count} seeds have a wrong answer")
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
