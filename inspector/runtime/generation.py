"""The settings by which `transformers` generates a text from an encoder's output."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inspector.base.errors import InputError
from inspector.base.terms import option
from inspector.runtime.decoding import LONGEST_TEXT
from inspector.runtime.inputs.data.sidecars import Sidecars

FILE = "generation_config.json"
_FOLLOWED = (
    *("decoder_start_token_id", "eos_token_id", "language", "task", "forced_decoder_ids"),
    *("suppress_tokens", "begin_suppress_tokens", "forced_bos_token_id", "forced_eos_token_id"),
    *("bad_words_ids", "no_repeat_ngram_size", "repetition_penalty", "min_length"),
    *("min_new_tokens", "max_length", "max_new_tokens"),
)


class Generation:
    """The tokens that a text starts with, and the rules for choosing the others."""

    def __init__(self, sidecars: Sidecars, name: str) -> None:
        self._sidecars, config = sidecars, sidecars.settings("config.json")
        given = {"forced_decoder_ids": config.get("forced_decoder_ids")}
        given |= sidecars.settings(FILE) or config
        self._settings = {key: value for key, value in given.items() if value is not None}
        start = self._settings.get("decoder_start_token_id", self._settings.get("bos_token_id"))
        if not isinstance(start, int):
            raise InputError(
                f"{name}: has no {FILE} with the decoder's start token. "
                f"Give the model's own files with {option('preprocess', 'FOLDER')}."
            )
        try:
            self._prompt = [start, *self._forced()]
            self.longest = int(self._settings.get("max_length", LONGEST_TEXT))
            if "max_new_tokens" in self._settings:
                self.longest = len(self._prompt) + self._settings["max_new_tokens"]
            np.array(self._barred([start], 0), np.int64)
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(
                f"{name}: its {FILE} cannot be followed, because of {error}. Check that setting."
            ) from error
        # Whisper's first step then chooses the language.
        self.detects = None in self._prompt
        self.start = [start] if self.detects else self._prompt

    @property
    def unfollowed(self) -> list[str]:
        """The settings that greedy decoding of plain text passes over."""
        found = [key for key in ("do_sample", "return_timestamps") if self._settings.get(key)]
        return [*found, "num_beams"] if self._settings.get("num_beams", 1) != 1 else found

    def unlike(self, other: Sidecars) -> list[str]:
        """The settings that another folder gives otherwise. It may well have none."""
        own, given = self._settings, other.settings(FILE)
        return [k for k in _FOLLOWED if given.get(k) is not None and given[k] != own.get(k)]

    def extended(self, tokens: list[int], token: int) -> list[int]:
        if len(tokens) < len(self._prompt):
            return [token if known is None else known for known in self._prompt]
        return [*tokens, token]

    def chosen(self, tokens: list[int], logits: NDArray[Any]) -> int:
        settings, made = self._settings, len(tokens) - len(self._prompt)
        if made < 0:
            languages = sorted(settings["lang_to_id"].values())
            return int(languages[logits[languages].argmax()])
        if len(tokens) == 1 and "forced_bos_token_id" in settings:
            return int(settings["forced_bos_token_id"])
        if len(tokens) + 1 == self.longest and "forced_eos_token_id" in settings:
            return int(np.min(settings["forced_eos_token_id"]))
        scores = logits.astype(np.float32)
        penalty, used = settings.get("repetition_penalty", 1), scores[tokens]
        scores[tokens] = np.where(used < 0, used * penalty, used / penalty)
        scores[
            [token for token in self._barred(tokens, made) if 0 <= token < len(scores)]
        ] = -np.inf
        return int(scores.argmax())

    def _barred(self, tokens: list[int], made: int) -> list[int]:
        settings = self._settings
        barred = list(settings.get("suppress_tokens", ()))
        if not made:
            barred += settings.get("begin_suppress_tokens", ())
        if len(tokens) < settings.get("min_length", 0) or made < settings.get("min_new_tokens", 0):
            barred += self._sidecars.end_tokens
        phrases = list(settings.get("bad_words_ids", ()))
        if size := settings.get("no_repeat_ngram_size"):
            phrases += [tokens[n : n + size] for n in range(len(tokens) - size + 1)]
        return barred + [last for *lead, last in phrases if _ends_with(tokens, lead)]

    def _forced(self) -> list[Any]:
        """Whisper's language, task and "no timestamps". None is a language to detect."""
        settings = self._settings
        language, task = settings.get("language"), settings.get("task")
        if language or task:
            task = settings["task_to_id"][task or "transcribe"]
            forced = [self._language_token(language) if language else None, task]
        else:
            forced = [token for _, token in settings.get("forced_decoder_ids", ())]
        if "lang_to_id" not in settings:
            forced = [token for token in forced if token is not None]
        elif not forced:
            forced = [None]
        last = settings.get("no_timestamps_token_id")
        return forced if last is None or last in forced else [*forced, last]

    def _language_token(self, language: str) -> int:
        """It may be "<|en|>", "en" or "English"."""
        tokens, code = self._settings["lang_to_id"], f"<|{str(language).strip('<|>').lower()}|>"
        if code not in tokens and (tokenizer := self._sidecars.tokenizer):
            return int(tokenizer.call("get_decoder_prompt_ids", language=language)[0][1])
        return int(tokens[code])


def _ends_with(tokens: list[int], lead: Sequence[int]) -> bool:
    return not lead or tokens[-len(lead) :] == list(lead)
