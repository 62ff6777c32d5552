"""A comparison without the user's data, for a page that goes to strangers."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import cast

from inspector.base.guard import paths_in
from inspector.base.notes import Private
from inspector.base.terms import option
from inspector.diff.investigation import Investigation
from inspector.diff.results import Comparison, Culprit, Decoding, SampleResult
from inspector.runtime.inputs import Inputs
from inspector.runtime.inputs.data.dataset import Dataset

_LEFT_OUT = "…"


def without_data(comparison: Comparison) -> Comparison:
    """Samples go by their numbers and models by their base names, and no text is quoted."""
    investigation = cast(Investigation, comparison._investigation)
    inputs: Inputs | None = getattr(investigation, "inputs", None)
    data = Dataset.of(investigation.options.inputs.source)
    given = paths_in([data.inputs, data.labels])
    paths = set(map(str, given))
    numbers = {
        r.sample: f"sample {r._index + 1}"
        for r in comparison.by_sample
        if r.sample in paths or _is_file(r)
    }
    stand_ins = dict(_private_words(investigation, inputs, given)) | numbers

    def hidden(text: str) -> str:
        """A runtime's message may hold a path anywhere, so the user's words are searched for."""
        words = sorted((word for word in stand_ins if word and word in text), key=len, reverse=True)
        pattern = "|".join(map(_as_word, words)) or "$^"
        return type(text)(re.sub(pattern, lambda found: stand_ins.get(found[0], ""), text))

    warnings, notes = comparison.warnings, comparison.notes
    if inputs is not None and not inputs.made_up:
        notice = (
            f"Samples and remarks on them are left out. {option('with_data', True)} keeps them."
        )
        warnings = tuple(text for text in warnings if not isinstance(text, Private))
        notes = *(text for text in notes if not isinstance(text, Private)), notice
    return replace(
        comparison,
        reference=Path(comparison.reference).name,
        candidate=Path(comparison.candidate).name,
        failure=comparison.failure and hidden(comparison.failure),
        reasons=tuple(replace(r, message=hidden(r.message)) for r in comparison.reasons),
        warnings=tuple(map(hidden, warnings)),
        notes=tuple(map(hidden, notes)),
        by_sample=tuple(
            SampleResult(numbers.get(r.sample, r.sample), r.match, r.error, r.measures, r._index)
            for r in comparison.by_sample
        ),
        decoding=comparison.decoding and _without_texts(comparison.decoding, numbers),
        culprits=tuple(map(_without_folder, comparison.culprits)),
    )


def _without_texts(decoding: Decoding, numbers: Mapping[str, str]) -> Decoding:
    sample, first = numbers.get(decoding.sample, decoding.sample), decoding.first_mismatch
    first = first and replace(first, sample=sample)
    texts = None, _LEFT_OUT, _LEFT_OUT
    return Decoding(decoding.steps, first, decoding.by_step, sample, *texts, decoding.wer)


def _is_file(result: SampleResult) -> bool:
    """Or a place in one. The other samples have names of our own, such as "text 2"."""
    return result._file is not None or re.search(r"[/\\]|\.[a-zA-Z]", result.sample) is not None


def _private_words(
    investigation: Investigation, inputs: Inputs | None, given: list[Path]
) -> Iterator[tuple[str, str]]:
    """Each with what takes its place."""
    options = investigation.options
    functions = options.candidate_runtime, options.tolerances.postprocess
    # A side goes by its path as that was typed.
    typed = investigation.reference.name, investigation.candidate.name
    paths = paths_in([investigation.reads, functions, typed])
    for text in (*typed, *map(str, paths), *(str(path.absolute()) for path in paths)):
        if Path(folder := os.path.dirname(text)).name:  # noqa: PTH120
            yield f"{folder}{os.sep}", ""
    for path in given:
        yield from ((str(name), _LEFT_OUT) for name in (path, path.name) if Path(name).name)
    if inputs is not None:
        classes = (label for place in inputs._places for label in place.truth or ())
        words = (*inputs.warnings, *inputs._skipped, *inputs._skipped.values(), *classes)
        # A class such as 7 or "a" says nothing, and is a word of our own too.
        names = (str(word) for word in words if isinstance(word, str | Exception))
        yield from ((name, _LEFT_OUT) for name in names if len(name) > 2)


def _as_word(text: str) -> str:
    return rf"(?<![\w/]){re.escape(text)}" + (r"(?!\w)" if text[-1].isalnum() else "")


def _without_folder(culprit: Culprit) -> Culprit:
    if (source := culprit.source) is None:
        return culprit
    return replace(culprit, source=replace(source, file=PureWindowsPath(source.file).name))
