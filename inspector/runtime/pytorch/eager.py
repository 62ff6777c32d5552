"""A user's module, run on the inputs of its export."""

import traceback
from collections.abc import Callable, Mapping
from typing import Any

from torch.nn.parameter import is_lazy

from inspector.base.errors import InputError, InspectorError, RunError
from inspector.base.progress import Progress
from inspector.base.text import visible
from inspector.graph.model import Model
from inspector.runtime.pytorch.arguments import Arguments
from inspector.runtime.pytorch.frames import Places
from inspector.runtime.pytorch.guard import Guard
from inspector.runtime.pytorch.norms import fold_norms
from inspector.runtime.pytorch.recorder import Recorder
from inspector.runtime.pytorch.trees import Path, leaves
from inspector.runtime.pytorch.values import array_of
from inspector.runtime.recording import Draft, Recording

# Older operators take as attributes what newer ones take as inputs.
_LOWEST_OPSET = 13


class ForwardError(InputError):
    """The module's own code raised. That exception is the cause."""


class Eager:
    """A module in eager mode. No run changes the module, and each draws the same random numbers."""

    def __init__(self, module: Any, seed: int) -> None:
        # What `torch.compile` wraps.
        self.module = getattr(module, "_orig_mod", module)
        self.name = type(self.module).__name__
        self._seed = seed
        if any(map(is_lazy, [*self.module.parameters(), *self.module.buffers()])):
            raise InputError(f"{self.name}: has lazy parameters. Load them, or run it once.")
        if any(parameter.is_meta for parameter in self.module.parameters()):
            raise InputError(f"{self.name}: has parameters with no values. Load them first.")

    def outputs(
        self, arguments: Arguments, feeds: Mapping[str, Any], progress: Progress
    ) -> dict[Path, Any]:
        """The module's outputs, as arrays."""
        guard = Guard(self.module, progress)
        return self._forward(guard, arguments, feeds, lambda *_: None, array_of)

    def recording(
        self,
        arguments: Arguments,
        feeds: Mapping[str, Any],
        outputs: Mapping[str, Path],
        export: Model,
        progress: Progress,
    ) -> Recording:
        """The recording of one run, in the export's opset, and with norms folded as there, so that
        their nodes compare.
        """
        progress.report(f"Recording {self.name}")
        draft = Draft(self.name, max(export.opsets.get("", 0), _LOWEST_OPSET), reserved=outputs)
        recorder = Recorder(self.module, draft, progress)

        def seen(name: str, tensor: Any) -> None:
            recorder.bind(tensor, draft.input(name, array_of(tensor)))

        names = self._forward(recorder, arguments, feeds, seen, recorder.name_of)
        fold_norms(draft, names.values(), export)
        return draft.finished({output: names[p] for output, p in outputs.items() if p in names})

    def _forward(
        self,
        guard: Guard,
        arguments: Arguments,
        feeds: Mapping[str, Any],
        seen: Callable[[str, Any], None],
        taken: Callable[[Any], Any],
    ) -> dict[Path, Any]:
        """The outputs of one call.

        An output is `taken` before the module is restored, since it may be a buffer.
        """
        call = arguments.filled(feeds, seen)
        with guard.undisturbed(self._seed, call.arguments):
            try:
                with guard:
                    result = self.module(*call.args, **call.kwargs)
            except InspectorError:
                raise
            except Exception as error:
                # What is recorded has run before, so the fault is then not the module's.
                if isinstance(guard, Recorder):
                    raise RunError(self._blamed(error, "could not be recorded:")) from error
                raise ForwardError(self._blamed(error, "raised")) from error
            return {path: taken(tensor) for path, tensor in leaves(result).items()}

    def _blamed(self, error: Exception, verb: str) -> str:
        frames = list(traceback.walk_tb(error.__traceback__))[::-1]
        source, _ = Places(self.module).of("", frames)
        place = f" at {source.place} ({source.code})" if source.file else ""
        reason = " ".join(str(error).split())[:300].rstrip(".")
        where = f"{self.name}.{source.module or 'forward'}"
        return visible(f"{where}: {verb} {type(error).__name__}{place}: {reason}.")
