"""Sound files, turned into the model's waveform or features."""

from pathlib import Path
from typing import Any

import numpy as np

from inspector.base.errors import InputError
from inspector.base.notes import Aside
from inspector.graph.value_type import shape_text
from inspector.runtime.inputs.data.processor import Processor
from inspector.runtime.inputs.data.sidecars import PROCESSOR_FILES, Preparation, ways_to_prepare
from inspector.runtime.inputs.entries import Prepared
from inspector.runtime.inputs.fitter import fits
from inspector.runtime.inputs.sizes import fixed_dims

# A clip is one run, and attention over this much sound already takes gigabytes.
_MOST_MINUTES = 10


def read_sound(path: Path, rate: int) -> np.ndarray:
    """The mean of a file's channels, at this many samples a second."""
    import soundfile
    import soxr

    try:
        with path.open("rb") as content, soundfile.SoundFile(content) as file:
            if not 0 < file.frames <= _MOST_MINUTES * 60 * file.samplerate:
                raise InputError(f"{path}: is empty, or over {_MOST_MINUTES} minutes. Split it.")
            wave = file.read(dtype="float32", always_2d=True).mean(1)
    except soundfile.SoundFileError as error:
        raise InputError(f"{path}: is cut off, or is not sound. Save it as WAV.") from error
    return np.asarray(
        wave if file.samplerate == rate else soxr.resample(wave, file.samplerate, rate)
    )


class Sounds:
    """The preparation of sound for one model, with notes that say how."""

    def __init__(self, given: Preparation) -> None:
        model, signature, dims, _, sidecars, remarks = given
        model_name, types = model.name, signature.required
        if (path := sidecars.find(*PROCESSOR_FILES)) is None:
            raise sidecars.lacks(model_name, PROCESSOR_FILES[0])
        advice = f"Give {ways_to_prepare()}."
        extractor = self._extractor = Processor("AutoFeatureExtractor", path, advice)
        self._types, self._remarks, self._rate = types, remarks, extractor.get("sampling_rate")
        self._key = extractor.get("model_input_names")[0]
        self.name = self._key if self._key in types else next(iter(types), "")
        if not (self._rate and self.name):
            raise InputError(f"{path}: does not prepare sound for {model_name}. {advice}")
        sizes = fixed_dims(self.name, types[self.name], dims)
        self._length = sizes[1] if len(sizes) == 2 else None
        shape = self._prepared(np.zeros(self._rate, np.float32))[self.name].shape
        if not fits(shape, sizes) or "float" not in str(types[self.name].dtype):
            wanted = f"{model_name} takes {types[self.name]}"
            raise InputError(f"{path}: makes {shape_text(shape)}, but {wanted}. {advice}")
        remarks.note(
            Aside(f"Sound: one channel at {self._rate:,} Hz, prepared by {extractor.name}.")
        )

    def read(self, path: Path) -> Prepared:
        wave = read_sound(path, self._rate)
        if wave.size > (most := self._length or self._extractor.get("n_samples") or wave.size):
            self._remarks.note(f"Clips of more than {most / self._rate:g} s were cut to that.")
        return self._prepared(wave)

    def _prepared(self, wave: np.ndarray) -> Prepared:
        settings: dict[str, Any] = {"sampling_rate": self._rate, "return_attention_mask": True}
        if self._length:
            settings |= {"padding": "max_length", "max_length": self._length, "truncation": True}
        made = self._extractor(wave, **settings)
        made[self.name], mask = made.pop(self._key), made.get("attention_mask")
        return Prepared.typed(made, self._types, None if mask is None else mask == 0)
