"""Greedy decoding: each step's sample is made from the last one's outputs."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector.base.errors import InputError
from inspector.base.terms import option
from inspector.runtime.inputs import Inputs
from inspector.runtime.inputs.entries import Sample, Values

Run = Callable[[Sample], Values]


class Greedy:
    """A decoder of up to `steps` tokens after a prompt. It stops at an end token."""

    def __init__(self, inputs: Inputs, steps: int, tensors: object = None) -> None:
        """A decoder for these inputs. `tensors` are any that were asked for instead of outputs."""
        decoder, self.steps, self._sidecars = inputs.decoder, steps, inputs.sidecars
        self._model_name = inputs.model.name
        if steps < 0:
            raise InputError(f"{option('steps', steps)}: cannot be negative. Give 0 or more.")
        if tensors is not None:
            raise InputError(f"{option('steps', steps)}: decodes from the outputs. Name no tensor.")
        if decoder is None:
            raise self._refused("has no input that takes tokens")
        length = (decoder.types[decoder.tokens].shape or ())[-1]
        if isinstance(length, int) and not (length == 1 and decoder.caches):
            raise self._refused(f"takes exactly {length} tokens")
        self.decoder = decoder

    def decoded(self, run: Run, prompt: Sample) -> Iterator[Sample]:
        """The prompt and each later step, with its outputs as `expected`."""
        sample, ended = prompt, np.zeros(len(prompt.feeds[self.decoder.tokens]), bool)
        ends, longest = list(self._sidecars.end_tokens), self.decoder.longest
        while True:
            outputs = sample.expected or run(sample)
            tokens = self.chosen(sample, outputs)
            yield replace(sample, expected=outputs)
            ended |= np.isin(tokens, ends)
            if sample.step == self.steps or ended.all():
                return
            feeds = self.decoder.advanced(sample.feeds, outputs, tokens)
            if longest and any(feeds[name].max() >= longest for name in self.decoder.positions):
                return
            sample = replace(prompt, feeds=feeds, expected=None, step=sample.step + 1)

    def continued(self, run: Run, prompt: Sample) -> tuple[Sample, str]:
        """The prompt with its outputs as `expected`, and the text that follows its first row."""
        steps = self.decoded(run, prompt)
        first = next(steps)
        chosen = (
            self.chosen(step, step.expected or {}) for step in itertools.chain([first], steps)
        )
        return first, self.text([int(tokens[0]) for tokens in chosen])

    def chosen(self, sample: Sample, outputs: Values) -> NDArray[Any]:
        """The next token of each row."""
        logits = outputs[self.logits(outputs)]
        if logits.ndim == 3:
            last = np.minimum(self.decoder.last_places(sample.feeds), logits.shape[1] - 1)
            logits = logits[np.arange(len(logits)), last]
        return np.asarray(logits.argmax(-1))

    def logits(self, outputs: Mapping[str, Any]) -> str:
        """The output that has a score for each token that the model knows."""
        caches, known = set(self.decoder.caches.values()), self.decoder.vocabulary
        for name, value in outputs.items():
            if name in caches or getattr(value, "ndim", 0) not in (2, 3):
                continue
            # Tables are often padded to a round size.
            if abs(value.shape[-1] - known) <= known // 10 if known else "logit" in name:
                return name
        raise self._refused("gives no scores for the next token")

    def text(self, tokens: list[int]) -> str:
        """The text of the tokens that were chosen. With no tokenizer, their numbers."""
        tokenizer, fed = self._sidecars.tokenizer, tokens[: self.steps]
        if tokenizer is None:
            return " ".join(map(str, fed))
        return str(tokenizer.call("decode", fed, skip_special_tokens=True))

    def _refused(self, reason: str) -> InputError:
        return InputError(
            f"{option('steps', self.steps)}: {self._model_name} {reason}. Leave it out."
        )
