"""Greedy decoding: each step's sample is made from the last one's outputs."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector.base.errors import InputError
from inspector.base.terms import option
from inspector.runtime.inputs import Inputs
from inspector.runtime.inputs.entries import Sample, Values

Run = Callable[[Sample], Values]
# Each step's choice, with a token for each row.
Choices = Sequence[NDArray[Any]]

# A greedy text may go round in circles, and never come to an end token.
LONGEST_TEXT = 256


class Greedy(ABC):
    """The choice of the likeliest token, for up to `steps` steps. It stops at an end token."""

    # Whether each step scores the earlier tokens again, as a decoder with no cache does.
    rereads = False
    # Whether the texts of all samples are wanted, and not only those of the worst.
    tells_texts = False

    def __init__(self, inputs: Inputs, steps: int) -> None:
        if steps < 0:
            raise InputError(f"{option('steps', steps)}: cannot be negative. Give 0 or more.")
        self.steps, self._sidecars = steps, inputs.sidecars

    @abstractmethod
    def logits(self, outputs: Mapping[str, Any]) -> str:
        """The output that has a score for each token that the model knows."""

    @abstractmethod
    def chosen(self, sample: Sample, outputs: Values) -> NDArray[Any]:
        """The next token of each row."""

    def advanced(self, sample: Sample, outputs: Values, tokens: NDArray[Any]) -> Sample | None:
        """The sample with those tokens added. None where the model can go no further."""
        return None

    def with_cache(self, sample: Sample, own: Values) -> Sample:
        """The same step for another side, whose outputs at the last one were `own`."""
        return sample

    def decoded(self, run: Run, sample: Sample, before: Choices = ()) -> Iterator[Sample]:
        """This step and each later one, with its outputs as `expected`."""
        ends = list(self._sidecars.end_tokens)
        ended = np.isin(before, ends).any(0)
        while True:
            outputs = sample.expected or run(sample)
            tokens = self.chosen(sample, outputs)
            yield replace(sample, expected=outputs)
            ended = ended | np.isin(tokens, ends)
            if sample.step == self.steps or ended.all():
                return
            if (following := self.advanced(sample, outputs, tokens)) is None:
                return
            sample = replace(following, expected=None, step=sample.step + 1)

    def continued(self, run: Run, start: Sample, before: Choices = ()) -> tuple[Sample, list[str]]:
        """The step with its outputs as `expected`, and the text that each row comes to."""
        steps = self.decoded(run, start, before)
        first = next(steps)
        later = (self.chosen(s, s.expected or {}) for s in itertools.chain([first], steps))
        return first, self.texts([*before, *later])

    def texts(self, choices: Choices) -> list[str]:
        """One for each row. With no tokenizer, it has the tokens' numbers."""
        texts, tokenizer, ends = [], self._sidecars.tokenizer, self._sidecars.end_tokens
        for row in self._rows(choices):
            tokens = row[: next((n + 1 for n, token in enumerate(row) if token in ends), None)]
            if tokenizer is None:
                texts.append(" ".join(map(str, tokens)))
            else:
                texts.append(tokenizer.call("decode", tokens, skip_special_tokens=True))
        return texts

    def _rows(self, choices: Choices) -> list[list[int]]:
        """The tokens that were fed. The last step's choice never is."""
        return list(np.stack(choices[: self.steps], 1).tolist())


class Continuation(Greedy):
    """That of one file, which goes on from a prompt."""

    def __init__(self, inputs: Inputs, steps: int, tensors: object = None) -> None:
        """With no `steps`, it goes to the end. `tensors` were asked for instead of outputs."""
        super().__init__(inputs, steps or LONGEST_TEXT)
        decoder, self._model_name = inputs.decoder, inputs.model.name
        self._flag = option("steps", steps) if steps else option("max_wer")
        if tensors is not None:
            raise InputError(f"{self._flag}: decodes from the outputs. Name no tensor.")
        if decoder is None:
            raise self._refused("has no input that takes tokens")
        length = (decoder.types[decoder.tokens].shape or ())[-1]
        if isinstance(length, int) and not (length == 1 and decoder.caches):
            raise self._refused(f"takes exactly {length} tokens")
        self._decoder, self.rereads = decoder, not decoder.caches

    def logits(self, outputs: Mapping[str, Any]) -> str:
        caches, known = set(self._decoder.caches.values()), self._decoder.vocabulary
        for name, value in outputs.items():
            if name in caches or getattr(value, "ndim", 0) not in (2, 3):
                continue
            # Tables are often padded to a round size.
            if abs(value.shape[-1] - known) <= known // 10 if known else "logit" in name:
                return name
        raise self._refused("gives no scores for the next token")

    def chosen(self, sample: Sample, outputs: Values) -> NDArray[Any]:
        logits = outputs[self.logits(outputs)]
        if logits.ndim == 3:
            last = np.minimum(self._decoder.last_places(sample.feeds), logits.shape[1] - 1)
            logits = logits[np.arange(len(logits)), last]
        return np.asarray(logits.argmax(-1))

    def advanced(self, sample: Sample, outputs: Values, tokens: NDArray[Any]) -> Sample | None:
        feeds = self._decoder.advanced(sample.feeds, outputs, tokens)
        longest = self._decoder.longest
        if longest and any(feeds[name].max() >= longest for name in self._decoder.positions):
            return None
        return replace(sample, feeds=feeds)

    def with_cache(self, sample: Sample, own: Values) -> Sample:
        caches = self._decoder.caches.items()
        cache = {past: own[now] for past, now in caches if now in own}
        return replace(sample, feeds={**sample.feeds, **cache})

    def _refused(self, reason: str) -> InputError:
        return InputError(f"{self._flag}: {self._model_name} {reason}. Leave it out.")


class Spelling(Greedy):
    """That of a model such as wav2vec2, which scores the letters of all frames in one run (CTC)."""

    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs, 0)
        self._model_name, tokenizer = inputs.model.name, inputs.sidecars.tokenizer
        if tokenizer is None or "CTC" not in tokenizer.name:
            raise InputError(
                f"{option('max_wer')}: {self._model_name} takes no tokens, and has no vocabulary "
                f"of letters beside it. Give its files with {option('preprocess', 'FOLDER')}, or "
                "for an encoder the whole folder as the model."
            )
        self._tokenizer, self._letters = tokenizer, tokenizer.get("vocab_size")

    def logits(self, outputs: Mapping[str, Any]) -> str:
        scores = [n for n, v in outputs.items() if np.ndim(v) == 3 and v.shape[-1] >= self._letters]
        if not scores:
            raise InputError(
                f"{option('max_wer')}: {self._model_name} gives no scores for letters. "
                "Export it with its CTC head."
            )
        return min(scores, key=lambda name: outputs[name].shape[-1])

    def chosen(self, sample: Sample, outputs: Values) -> NDArray[Any]:
        """A token for each row and frame."""
        return np.asarray(outputs[self.logits(outputs)].argmax(-1))

    def texts(self, choices: Choices) -> list[str]:
        # The blank is a special token, and it must stay until repeats have been merged.
        return [self._tokenizer.call("decode", row) for row in choices[0].tolist()]
