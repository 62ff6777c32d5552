"""Saved tensors as the reference: a recording, whose wiring is borrowed from the candidate."""

from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from onnx import helper

from inspector.base.errors import InputError
from inspector.base.progress import Progress
from inspector.diff.options import CompareOptions
from inspector.diff.sides.onnx_model import ModelSide
from inspector.diff.sides.recorded_run import RecordedSide
from inspector.diff.sides.saved_tensors import SavedSide
from inspector.runtime.recording import Draft

_DOMAIN = "saved"


class SavedReference(RecordedSide):
    """Saved tensors as the reference.

    Each tensor that has a partner becomes a node, which reads the nearest such tensors before.
    `mapping` has the partners, for the pipeline to take as given.
    """

    knows_nodes = False

    def __init__(
        self, source: Any, candidate: ModelSide, options: CompareOptions, progress: Progress
    ) -> None:
        saved = SavedSide(source)
        turned = replace(options, mapping={name: key for key, name in options.mapping.items()})
        saved.interface(candidate, turned, progress)
        self.own_inputs = saved.own_inputs
        sample = saved.own_inputs.first
        # Both by the candidate's name.
        pairs = {k.reference: k for k in saved.value_pairs().by_candidate.values()}
        names = {name: name for name in sample.feeds}
        draft = Draft(saved.name, candidate.model.opsets.get("", 1), reserved=())
        for name, value in sample.feeds.items():
            draft.input(name, value)
        for name in filter(pairs.__contains__, candidate.flow.maker):
            key = names[name] = pairs[name].candidate
            _, reads = candidate.flow.ancestors([name], names.__contains__, live_only=True)
            node = helper.make_node("Saved", [names[r] for r in reads], [key], key, domain=_DOMAIN)
            value = pairs[name].relation.to_reference(saved.value(key, sample, progress))
            draft.node(node, [value])
        judged = [name for name in candidate.flow.outputs if name in pairs]
        if not judged:
            raise InputError(
                f"{saved.name}: has none of the outputs of {candidate.name}. Save one too, or give "
                "the file as the candidate."
            )
        recording = draft.finished({names[name]: names[name] for name in judged})
        outputs = {names[name]: draft.value(names[name]) for name in judged}
        super().__init__(recording, candidate.options, lambda _: nullcontext(lambda _: outputs))
        self.path, self.warnings = saved.path, saved.warnings
        self.guessed_inputs = saved.guessed_inputs
        self.mapping = {names[name]: name for name in pairs if names[name] in self.flow.maker}
