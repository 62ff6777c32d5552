"""An encoder and its decoders, run one after the other as a single model.

What one file hands to the next stays in the child: Whisper's cache has 18 MB for each clip.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from inspector.base.errors import InputError
from inspector.graph.model import Model
from inspector.graph.signature import Signature
from inspector.graph.storage.skeleton import Skeleton
from inspector.graph.value_type import ValueType, numpy_dtype
from inspector.runtime.connection import Worker
from inspector.runtime.decoding import Choices, Greedy
from inspector.runtime.generation import Generation
from inspector.runtime.held import Held
from inspector.runtime.inputs import Inputs
from inspector.runtime.inputs.entries import Sample, Values
from inspector.runtime.options import RunOptions
from inspector.runtime.runs import session_source
from inspector.runtime.sessions import explained

# The decoder of the first token, and that of the later ones. A merged decoder is both.
Role: TypeAlias = Literal["encoder", "first", "later"]
# The scores of the next token, and the `DecoderRun` that gave them.
LOGITS, LAST_RUN = "logits", "last run"


@dataclass(frozen=True, eq=False)
class DecoderRun:
    role: Role
    # Arrays, or handles on them.
    feeds: Values
    # The text so far, by row.
    tokens: list[list[int]]
    # The encoder's output and the cache, by the names under which a decoder takes them.
    known: Values
    # What this step has added to memory.
    nbytes: int


class Past(NamedTuple):
    """A later step: the text so far, and the run that its side made last."""

    tokens: list[list[int]]
    last: DecoderRun


class HeldRun:
    """One file as a function that takes arrays or handles, and gives handles."""

    def __init__(self, worker: Worker, skeleton: Skeleton, options: RunOptions) -> None:
        self._worker, self._name = worker, skeleton.name
        self._outputs = [value.name for value in skeleton.proto.graph.output]
        self._next_session = session_source(worker, skeleton, options)

    def __call__(self, feeds: Values) -> dict[str, Held]:
        worker, session = self._worker, self._next_session()
        fed = [v if isinstance(v, Held) else Held.of(worker, v) for v in feeds.values()]
        made = [Held(worker, value_type) for value_type in session.output_types]
        keys = ([held.key for held in side] for side in (fed, made))
        with explained(self._name):
            worker.call("step", session.key, [*map(session.input_name, feeds)], *keys)
        for held in made:
            # Their shapes then come in one answer.
            held.preview()
        return dict(zip(self._outputs, made, strict=True))


class Chain:
    """A function from a step of decoding to its logits. `run` is each file's `HeldRun`."""

    def __init__(
        self, models: Mapping[Role, Model], start: list[int], run: Callable[[Role, Sample], Values]
    ) -> None:
        self._models, self._start, self._run = models, start, run
        self._types = {role: Signature(model).required for role, model in models.items()}

    def __call__(self, sample: Sample) -> Values:
        if sample.past is None:
            known = self._encoded(sample)
            tokens, cached = [self._start] * len(known["encoder_attention_mask"]), 0
        else:
            tokens, last = sample.past
            known, cached = dict(last.known), len(last.tokens[0])
        # After Whisper has chosen its language, `generate` reads the whole prompt afresh.
        if "later" not in self._models or len(tokens[0]) > cached + 1:
            cached = 0
        role: Role = "later" if cached else "first"
        feeds = self._feeds(role, np.array(tokens), cached, known)
        outputs = self._run(role, replace(sample, feeds=feeds))
        logits = outputs[LOGITS].fetch() if LOGITS in outputs else None
        if logits is None or logits.ndim != 3:
            raise InputError(
                f"{self._models[role].name}: gives no logits. Export it with its head."
            )
        sizes = {name: math.prod(_shape(value)) for name, value in outputs.items()}
        # A merged decoder gives its encoder's cache at the first step only.
        known |= {
            name.replace("present", "past_key_values", 1): value
            for name, value in outputs.items()
            if name.startswith("present") and sizes[name]
        }
        size = sum(sizes.values()) * logits.itemsize
        return {LOGITS: logits[:, -1], LAST_RUN: DecoderRun(role, feeds, tokens, known, size)}

    def _encoded(self, sample: Sample) -> dict[str, Any]:
        types = self._types["encoder"]
        feeds = {name: _as(types[name], v) for name, v in sample.feeds.items() if name in types}
        outputs = self._run("encoder", replace(sample, feeds=feeds))
        hidden = outputs.get("last_hidden_state", next(iter(outputs.values())))
        mask = feeds.get("attention_mask", np.ones(_shape(hidden)[:2], np.int64))
        return {"encoder_hidden_states": hidden, "encoder_attention_mask": mask}

    def _feeds(self, role: Role, tokens: NDArray[Any], cached: int, known: Values) -> Values:
        positions, mask = np.arange(cached, tokens.shape[1]), np.ones_like(tokens)
        values = {
            **known,
            **dict.fromkeys(("input_ids", "decoder_input_ids"), tokens[:, cached:]),
            **dict.fromkeys(("attention_mask", "decoder_attention_mask"), mask),
            "position_ids": np.tile(positions, (len(tokens), 1)),
            "cache_position": positions,
            "use_cache_branch": [cached > 0],
        }
        feeds = {}
        for name, wanted in self._types[role].items():
            if name.startswith("past_key_values") and not cached:
                sizes = (size if isinstance(size, int) else 0 for size in (wanted.shape or ())[1:])
                values[name] = np.zeros((len(tokens), *sizes))
            if name not in values:
                raise InputError(
                    f"{self._models[role].name}: no other file of its folder gives its input "
                    f"{name!r}. Export the model with Optimum, or compare the files one by one."
                )
            feeds[name] = _as(wanted, values[name])
        return feeds


class Translation(Greedy):
    """The decoding of a `Chain`. Its samples are the encoder's."""

    tells_texts = True

    def __init__(self, inputs: Inputs, steps: int, generation: Generation) -> None:
        """With no `steps`, it goes to the end of the text."""
        super().__init__(inputs, steps or generation.longest)
        self.generation = generation

    def logits(self, outputs: Mapping[str, Any]) -> str:
        return LOGITS

    def chosen(self, sample: Sample, outputs: Values) -> NDArray[Any]:
        rows = zip(outputs[LAST_RUN].tokens, outputs[LOGITS], strict=True)
        return np.array([self.generation.chosen(*row) for row in rows])

    def advanced(self, sample: Sample, outputs: Values, tokens: NDArray[Any]) -> Sample | None:
        last = outputs[LAST_RUN]
        rows = list(map(self.generation.extended, last.tokens, tokens.tolist()))
        is_full = len(rows[0]) >= self.generation.longest
        return None if is_full else replace(sample, past=Past(rows, last))

    def with_cache(self, sample: Sample, own: Values) -> Sample:
        return replace(sample, past=Past(sample.past.tokens, own[LAST_RUN]))

    def _rows(self, choices: Choices) -> list[list[int]]:
        """The language is no part of the text."""
        return list(
            np.stack(choices, 1)[:, int(self.generation.detects) :][:, : self.steps].tolist()
        )


def _shape(value: Held) -> tuple[int, ...]:
    return value.preview().shape or ()


def _as(wanted: ValueType, value: Any) -> Held | NDArray[Any]:
    """Files of one folder may differ in precision."""
    if isinstance(value, Held):
        return value.converted(ValueType(dtype=wanted.dtype))
    return np.asarray(value, numpy_dtype(wanted.dtype))
