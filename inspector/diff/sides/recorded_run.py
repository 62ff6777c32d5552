"""A recorded run, as a side whose nodes give what they gave then."""

from collections.abc import Callable, Container, Iterable
from contextlib import AbstractContextManager
from functools import partial
from itertools import pairwise
from typing import Any

from inspector.analysis.source_lines import source_of
from inspector.base.progress import Progress
from inspector.diff.sides.onnx_model import ModelSide
from inspector.graph.storage.tensors import StoredTensor
from inspector.runtime.decoding import Run
from inspector.runtime.evaluation import Evaluation
from inspector.runtime.flow import Step
from inspector.runtime.held import Held
from inspector.runtime.inputs.entries import Sample
from inspector.runtime.options import RunOptions
from inspector.runtime.recording import CALL, Recording
from inspector.runtime.stepper import StepCache, Stepper

# A value of this size goes to the child at once, so that few wait in this process.
_LARGE_BYTES = 2**18


class RecordedSide(ModelSide):
    """A reference whose values were recorded.

    Its nodes run on onnxruntime only in an experiment.
    """

    editable = None
    recording: Recording
    takes_any_sample = False

    def __init__(
        self,
        recording: Recording,
        options: RunOptions,
        loaded: Callable[[Progress], AbstractContextManager[Run]],
    ) -> None:
        super().__init__(recording, options)
        self.recording = recording
        self._loaded = loaded
        # A step inside one activation would pair with a step inside another, and split the fault.
        for first, second in pairwise(recording.graph.nodes):
            source = source_of(first)
            is_activation = source is not None and source.op.rstrip("_") in ("silu", "gelu")
            if is_activation and first.metadata[CALL] == second.metadata.get(CALL):
                self.flow.blocked.add(first.outputs[0].name)

    def loaded(self, progress: Progress) -> AbstractContextManager[Run]:
        return self._loaded(progress)

    def optimized(self, progress: Progress) -> ModelSide:
        return self

    def evaluation(self, cache: StepCache, sample: Sample) -> Evaluation:
        stepper = Stepper(cache, self.skeleton, self.options)

        def held(stored: StoredTensor) -> Held:
            value = stepper.hold(stored.read())
            if stored.nbytes > _LARGE_BYTES:
                cache.worker.send()
            return value

        sources = {name: partial(held, stored) for name, stored in self.recording.values.items()}
        replay = _Replay(self.flow, stepper, {**sources})
        replay.look_at(tensor.name for tensor in self.model.graph.inputs)
        return replay

    def value(self, name: str, sample: Sample, progress: Progress) -> Any:
        return self.recording.values[name].read()


class _Replay(Evaluation):
    """The evaluation of a recording. No step runs: each has its value already."""

    def advance(self, step: Step, *, keep: Container[str] = (), look: bool = True) -> None:
        self.look_at(step.outputs)
        late = [name for name in step.reads if name not in self.previews]
        for earlier in self.flow.ancestors(late, self.previews.__contains__)[0]:
            for name in earlier.outputs:
                self.preview(name)

    def look_at(self, names: Iterable[str]) -> None:
        for name in names:
            if (held := self.value(name)) is not None:
                self.previews[name] = held.preview()
