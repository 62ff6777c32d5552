"""One run of a flow, step by step, in which any value can be replaced."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Container, Mapping, MutableMapping, Sequence
from contextlib import suppress
from typing import Any

from onnx import NodeProto

from inspector.graph.value_type import declared_type
from inspector.runtime.connection import ModelError, Reply
from inspector.runtime.flow import Flow, Step
from inspector.runtime.held import Held, Preview
from inspector.runtime.stepper import StepCache, Stepper

Source = Callable[[], Held]


class Evaluation:
    """One such run. Its values are a cache: one that is missing is computed again."""

    def __init__(
        self,
        flow: Flow,
        stepper: Stepper,
        sources: MutableMapping[str, Source],
        values: MutableMapping[str, Held] | None = None,
    ) -> None:
        self.flow = flow
        # What each step made when it ran, before any replacement.
        self.previews: dict[str, Preview] = {}
        self.stepper = stepper
        self._sources = sources
        self._values: MutableMapping[str, Held] = {} if values is None else values
        self.given_defaults: list[str] = []
        self._readers_done: dict[str, int] = {}
        self._replies: list[tuple[Step, Reply | ModelError]] = []

    @classmethod
    def start(cls, flow: Flow, stepper: Stepper, feeds: Mapping[str, Any]) -> Evaluation:
        evaluation = cls(flow, stepper, {})
        for tensor in flow.model.graph.inputs:
            if tensor.name in feeds:
                held = stepper.hold_input(feeds[tensor.name], declared_type(tensor))
                evaluation.previews[tensor.name] = held.preview()
                evaluation.replace(tensor.name, _constantly(held))
        for name in flow.constants.keys() & feeds.keys():
            evaluation.replace(name, _constantly(stepper.hold(feeds[name])))
            evaluation.given_defaults.append(name)
        return evaluation

    def restarted(self) -> Evaluation:
        """A new run on the same inputs."""
        evaluation = Evaluation(self.flow, self.stepper, {})
        for tensor in self.flow.model.graph.inputs:
            if tensor.name in self._sources:
                evaluation.previews[tensor.name] = self.previews[tensor.name]
                evaluation.replace(tensor.name, self._sources[tensor.name])
        for name in self.given_defaults:
            evaluation.replace(name, self._sources[name])
        evaluation.given_defaults = self.given_defaults
        return evaluation

    def fork(self, replaced: Mapping[str, Held] | None = None) -> Evaluation:
        """A trial that sees these values, and leaves no trace in them."""
        values = ChainMap(dict(replaced or {}), self._values)
        return Evaluation(self.flow, self.stepper, self._sources, values)

    def moved(self, cache: StepCache, steps: Sequence[Step]) -> Evaluation:
        """A run in another child, which starts from the values that these steps read here."""
        other = Evaluation(self.flow, self.stepper.moved(cache), {})
        made = {name for step in steps for name in step.outputs}
        for name in {name for step in steps for name in step.reads} - made:
            is_stored = name in self.flow.constants and name not in self.given_defaults
            if not is_stored and (held := self.fork().value(name)) is not None:
                other.replace(name, _constantly(other.stepper.hold(held.fetch(), held.type)))
        return other

    def replace(self, name: str, source: Source) -> None:
        """Put another value in a tensor's place.

        From now on, steps read what `source` gives. It is called only when one does.
        """
        self._sources[name] = source
        self._values.pop(name, None)

    def restore(self, name: str) -> None:
        """Take a replacement back."""
        self._sources.pop(name, None)
        self._values.pop(name, None)

    def tried(
        self, step: Step, given: Mapping[str, Held | None], proto: NodeProto | None = None
    ) -> dict[str, Held]:
        """What a step, or a changed `proto` of it, makes if it reads the `given` values."""
        reads = step.reads if proto is None else [*filter(None, proto.input), *step.reads]
        values = {
            n: given[n] if n in given else self.value(n)
            for n in reads
            if n in given or not self._embeds(step, n)
        }
        inputs = {name: held for name, held in values.items() if held is not None}
        with suppress(ModelError):
            if len(inputs) == len(values):
                return self.stepper.run(step.node, inputs, proto)[0]
        return {}

    def has(self, name: str) -> bool:
        return name in self._values or name in self._sources

    def value(self, name: str) -> Held | None:
        """A tensor's value, computed if need be. None if onnxruntime refuses a step on the way."""
        if not self.has(name):
            for step in self.flow.ancestors([name], self.has)[0]:
                self._execute(step)
        return self._known(name)

    def preview(self, name: str) -> Preview | None:
        if name not in self.previews and (held := self.fork().value(name)) is not None:
            self.previews[name] = held.preview()
        return self.previews.get(name)

    def recomputed(self, name: str) -> Held | None:
        """What a tensor's own step makes of its inputs, even if the tensor has been replaced."""
        if name not in self.flow.maker:
            return self.fork().value(name)
        trial = self.fork()
        for step in self.flow.ancestors([name], self.has)[0]:
            trial._execute(step)
        return trial._values.get(name)

    def advance(self, step: Step, *, keep: Container[str] = (), look: bool = True) -> None:
        """Run a step, with the constant steps that it needs, and free what has been used up."""
        varying = self.flow.varying
        # Constant steps run as late as they can, or all dequantised weights would be held at once.
        late = [name for name in step.reads if name not in varying and not self.has(name)]
        earlier = self.flow.ancestors(late, self.has)[0] if late else ()
        for due in (*earlier, step):
            for name, held in self._execute(due).items():
                if look:
                    self.previews[name] = held.preview()
            for name in due.reads:
                done = self._readers_done[name] = self._readers_done.get(name, 0) + 1
                if done >= len(self.flow.readers[name]) and name not in keep:
                    self._values.pop(name, None)

    def made(self, name: str) -> Held | None:
        """The value that a step has just given a tensor."""
        return self._values.get(name)

    def fetched_outputs(self) -> dict[str, Any]:
        """The outputs that could be computed."""
        outputs = {}
        for name in self.flow.outputs:
            with suppress(ModelError):
                if (held := self.value(name)) is not None:
                    outputs[name] = held.fetch()
        return outputs

    def first_failure(self) -> tuple[Step, str] | None:
        for step, reply in self._replies:
            try:
                if isinstance(reply, ModelError):
                    raise reply
                reply.result()
            except ModelError as error:
                return step, str(error)
        return None

    def _known(self, name: str) -> Held | None:
        if name not in self._values:
            if name in self._sources:
                self._values[name] = self._sources[name]()
            elif name in self.flow.constants:
                self._values[name] = self.stepper.hold_constant(name, self.flow.constants[name])
        return self._values.get(name)

    def _embeds(self, step: Step, name: str) -> bool:
        constant = self.flow.constants.get(name)
        return constant is not None and self.stepper.embeds(constant, step.node)

    def _execute(self, step: Step) -> dict[str, Held]:
        inputs = {}
        for name in step.reads:
            if self._embeds(step, name):
                continue
            if (held := self._known(name)) is None:
                return {}
            inputs[name] = held
        try:
            outputs, reply = self.stepper.run(step.node, inputs)
        except ModelError as refusal:
            self._replies.append((step, refusal.with_traceback(None)))
            return {}
        self._replies.append((step, reply))
        self._values.update(outputs)
        return outputs


def _constantly(held: Held) -> Source:
    return lambda: held
