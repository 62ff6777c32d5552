"""A graph as the search for sizes sees it: in terms of the reference's input shapes."""

from collections.abc import Mapping
from functools import cached_property
from typing import TypeAlias

from inspector.analysis.layouts import Axes, inverse, permuted
from inspector.analysis.shapes.engine import trace_model
from inspector.analysis.shapes.trace import ShapeTrace
from inspector.base.progress import Progress
from inspector.runtime.inputs.formulas import evaluate, symbols_in
from inspector.runtime.inputs.needs import Needs
from inspector.runtime.inputs.probes.effort import Effort, Price
from inspector.runtime.inputs.probes.landmarks import Landmarks
from inspector.runtime.inputs.sizes import learn, named_dims

Shapes: TypeAlias = Mapping[str, tuple[int, ...]]


class Probed:
    """A graph that samples are chosen for.

    `sources` has, for each of its inputs, the reference's input and the axes that lead there.
    """

    def __init__(
        self, needs: Needs, sources: Mapping[str, tuple[str, Axes]], progress: Progress
    ) -> None:
        self.needs, self._sources = needs, sources
        self.sources = {name: source for name, (source, _) in sources.items()}
        self._dims = {name: named_dims(name, needs.types[name]) for name in sources}
        self._progress = progress

    @cached_property
    def landmarks(self) -> Landmarks:
        return Landmarks(self._trace, self.needs.roles)

    @property
    def branches_on_data(self) -> bool:
        nodes = (node for graph in self.needs.model.graphs() for node in graph.nodes)
        return any(node.op == "If" for node in nodes) and self.landmarks.branches_on_data

    @cached_property
    def _trace(self) -> ShapeTrace:
        return trace_model(self.needs.model, {}, self._progress)[0]

    @cached_property
    def _effort(self) -> Effort:
        return Effort(self._trace)

    def symbols(self, shapes: Shapes) -> dict[str, int]:
        """Its symbols' sizes, where the reference's inputs have these shapes."""
        return dict(self._free_axes(shapes))

    def price(self, shapes: Shapes) -> Price:
        return self._effort.price(self.symbols(shapes))

    def broken_dims(self, shapes: Shapes) -> set[str]:
        """The declared dimensions that these shapes contradict: `n` twice, or `past + 1`."""
        axes = self._free_axes(shapes)
        known = dict(axes)
        for dim, size in axes:
            learn(known, dim, size)
        return {
            dim
            for dim, size in axes
            if set(symbols_in(dim)) <= set(known) and evaluate(dim, known) != size
        }

    def _free_axes(self, shapes: Shapes) -> list[tuple[str, int]]:
        return [
            (dim, size)
            for name, (source, axes) in self._sources.items()
            for dim, size in zip(
                self._dims[name], permuted(shapes[source], inverse(axes)), strict=False
            )
            if isinstance(dim, str)
        ]
