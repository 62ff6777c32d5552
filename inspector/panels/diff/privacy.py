"""A comparison without the user's data, for a page that goes to strangers."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import Any, cast

from inspector.base.guard import paths_in
from inspector.base.terms import option
from inspector.diff.investigation import Investigation
from inspector.diff.results import Comparison, Culprit, SampleResult
from inspector.runtime.inputs import Inputs
from inspector.runtime.inputs.data.dataset import Dataset

_LEFT_OUT = "…"
# The other fields hold figures, and the names of nodes and tensors.
_SENTENCES = ("failure", "warnings", "notes", "reasons")


def without_data(comparison: Comparison) -> Comparison:
    """Samples go by their numbers and models by their base names, and no text is quoted."""
    investigation = cast(Investigation, comparison._investigation)
    inputs: Inputs | None = getattr(investigation, "inputs", None)
    if inputs is not None and not inputs.made_up:
        # What the readers say may quote any file, title or cell.
        said = {*inputs.warnings, *inputs.notes}
        notice = (
            f"Samples and remarks on them are left out. {option('with_data', True)} keeps them."
        )
        comparison = replace(
            comparison,
            warnings=tuple(text for text in comparison.warnings if text not in said),
            notes=(*(text for text in comparison.notes if text not in said), notice),
        )
    data = Dataset.of(investigation.options.inputs.source)
    given = paths_in([data.inputs, data.labels])
    paths = set(map(str, given))
    numbers = {
        r.sample: f"sample {r._index + 1}"
        for r in comparison.by_sample
        if r.sample in paths or _is_file(r)
    }
    sentences = {
        f.name: getattr(comparison, f.name) for f in fields(comparison) if f.name in _SENTENCES
    }
    quoted: list[str] = []
    _edited(tuple(sentences.values()), quoted.append)
    stand_ins = dict(_private_words(investigation, inputs, given)) | numbers
    whole = "\n".join(quoted)
    words = sorted((word for word in stand_ins if word and word in whole), key=len, reverse=True)
    pattern = re.compile("|".join(map(_as_word, words)) or "$^")

    def hidden(text: str) -> str:
        return pattern.sub(lambda found: stand_ins.get(found[0], ""), text)

    decoding = comparison.decoding and replace(
        _edited(comparison.decoding, lambda text: numbers.get(text, text)),
        prompt=None,
        reference_text=_LEFT_OUT,
        candidate_text=_LEFT_OUT,
    )
    return replace(
        comparison,
        **{name: _edited(value, hidden) for name, value in sentences.items()},
        reference=Path(comparison.reference).name,
        candidate=Path(comparison.candidate).name,
        by_sample=tuple(
            SampleResult(
                numbers.get(r.sample, r.sample), r.match, r.error, r.measures, _index=r._index
            )
            for r in comparison.by_sample
        ),
        decoding=decoding,
        culprits=tuple(map(_without_folder, comparison.culprits)),
    )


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


def _edited(value: Any, edit: Callable[[str], Any]) -> Any:
    """With each text in it edited, through tuples and dataclasses."""
    if isinstance(value, str):
        return type(value)(edit(value))
    if isinstance(value, tuple):
        return tuple(_edited(item, edit) for item in value)
    if is_dataclass(value) and not isinstance(value, type):
        return replace(
            value, **{f.name: _edited(getattr(value, f.name), edit) for f in fields(value)}
        )
    return value


def _without_folder(culprit: Culprit) -> Culprit:
    if (source := culprit.source) is None:
        return culprit
    return replace(culprit, source=replace(source, file=PureWindowsPath(source.file).name))
