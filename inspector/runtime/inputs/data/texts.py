"""Texts and pairs of texts, turned into the model's tokens."""

import re

import numpy as np

from inspector.base.errors import InputError
from inspector.base.notes import Aside
from inspector.base.terms import option
from inspector.runtime.inputs.data.sidecars import Preparation, short_path
from inspector.runtime.inputs.decoder import decoder_of
from inspector.runtime.inputs.entries import Prepared
from inspector.runtime.inputs.sizes import fixed_dims

# Attention over so many tokens already takes 4 GB for each head.
_MOST_TOKENS = 32_768
# A tokenizer reads the whole text before it cuts, at about a second and 200 MB for each million.
_MOST_CHARACTERS = 2_000_000


class Texts:
    """The preparation of texts for one model, with notes that say how."""

    def __init__(self, given: Preparation) -> None:
        model, chat = given.model, given.data.chat
        if (decoder := decoder_of(model)) is None:
            raise InputError(
                f"{model.name}: has no input that takes tokens. Turn each text into inputs "
                f"with {option('preprocess', 'FILE.py:FUNCTION')}."
            )
        if (tokenizer := given.sidecars.tokenizer) is None:
            raise given.sidecars.lacks(model.name, "tokenizer.json")
        if chat and not tokenizer.get("chat_template"):
            raise InputError(f"{option('chat')}: {tokenizer.file} has no template. Leave it out.")
        self.name, self._decoder, self._tokenizer = decoder.tokens, decoder, tokenizer
        self._chat, self._remarks = chat, given.remarks
        self._fixed = fixed_dims(self.name, decoder.types[self.name], given.dims)[1]
        limits = (self._fixed, tokenizer.get("model_max_length"), decoder.longest, 2**31)
        self._longest = int(min(n for n in limits if isinstance(n, int | float) and n > 0))
        padded = f", and padded to {self._fixed} tokens" if self._fixed else ""
        put = "put in the chat template, " if chat else ""
        given.remarks.note(Aside(f"Texts: {put}tokenised by {short_path(tokenizer.file)}{padded}."))

    def read(self, label: str, *texts: str) -> Prepared:
        """The inputs for one text, or for a pair."""
        decoder, made = self._decoder, self._tokenised(label, texts)
        tokens, count = made["input_ids"], made["input_ids"].size
        if not (count and "".join(texts).strip()):
            raise InputError(f"{label}: gives no tokens. Write some text.")
        if decoder.vocabulary is not None and tokens.max() >= decoder.vocabulary:
            raise InputError(
                f"{label}: gives token {tokens.max():,}, but {decoder.model_name} knows "
                f"{decoder.vocabulary:,}. Name its own tokenizer with {option('preprocess')}."
            )
        kinds = [name for name in decoder.types if re.search(r"token_type|segment", name)]
        rows = {self.name: tokens} | dict.fromkeys(kinds, made["token_type_ids"])
        if count >= (self._fixed or 0):
            return Prepared.typed(rows, decoder.types)
        ask = self._tokenizer.get
        filler, room = ask("pad_token_id"), (self._fixed or 0) - count
        if filler is None and decoder.mask is None:
            raise InputError(
                f"{label}: is shorter than the {self._fixed} tokens that {decoder.model_name} "
                "takes. It has no mask, so name a pad_token in tokenizer_config.json."
            )
        sides = (0, 0), (room, 0) if ask("padding_side") == "left" else (0, room)
        fillers = {self.name: filler or 0} | dict.fromkeys(kinds, ask("pad_token_type_id"))
        rows = {n: np.pad(row, sides, constant_values=fillers[n]) for n, row in rows.items()}
        return Prepared.typed(rows, decoder.types, ~np.pad(np.ones((1, count), bool), sides))

    def _tokenised(self, label: str, texts: tuple[str, ...]) -> dict[str, np.ndarray]:
        if sum(map(len, texts)) > _MOST_CHARACTERS:
            raise InputError(f"{label}: has over {_MOST_CHARACTERS:,} characters. Split it.")
        given = [text.encode(errors="replace").decode() for text in texts]
        if self._chat:
            turn = [{"role": "user", "content": given[0]}]
            asked = {"add_generation_prompt": True, "tokenize": False}
            given = [self._tokenizer.call("apply_chat_template", turn, **asked)]
        settings = {"return_token_type_ids": True, "add_special_tokens": not self._chat}
        made = self._tokenizer(*given, **settings)
        # Cutting a chat would take off the start of the answer's turn.
        most = min(self._longest, _MOST_TOKENS)
        if (count := made["input_ids"].size) <= most:
            return made
        if self._chat or self._longest > _MOST_TOKENS:
            raise InputError(f"{label}: has {count:,} tokens, and the limit is {most:,}. Split it.")
        self._remarks.note(f"Texts of more than {most} tokens were cut to that.")
        return self._tokenizer(*given, truncation=True, max_length=most, **settings)
