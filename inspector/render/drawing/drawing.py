"""Drawings of a model, as SVG, PNG or DOT."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from inspector.analysis.selection import Selector
from inspector.base.errors import InspectorError, WriteError
from inspector.base.files import PathLike, write_atomically
from inspector.base.guard import Target, guard
from inspector.base.progress import SILENT, Progress
from inspector.diff.results import Comparison
from inspector.graph.loader import ModelLike, load
from inspector.graph.model import Model
from inspector.panels.drawing.choices import MAX_BOXES, TIME_LIMIT
from inspector.panels.drawing.composition import compose
from inspector.panels.drawing.figure import Figure
from inspector.panels.drawing.options import DrawOptions
from inspector.render.drawing.dot import to_dot
from inspector.render.drawing.layout import lay_out
from inspector.render.drawing.svg import finish_svg

_FORMATS = {".svg": "svg", ".png": "png", ".dot": "dot", ".gv": "dot"}


@dataclass(frozen=True, repr=False)
class Drawing:
    """A notebook shows it as a picture."""

    svg: str
    dot: str
    _figure: Figure = field(compare=False)
    _reads: tuple[object, ...] = field(compare=False)
    _timeout: float = field(compare=False)

    def save(self, path: PathLike, *, progress: Progress = SILENT) -> None:
        """Write SVG, PNG or DOT, as the extension says."""
        guard(Target(path), reads=self._reads)
        kind = picture_format(path)
        content = self.svg if kind == "svg" else export(self._figure, kind, self._timeout, progress)
        write_atomically(path, content)

    def _repr_svg_(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        return f"Drawing({self._figure.title!r}, boxes={len(self._figure.boxes)})"


def draw(
    model: ModelLike,
    *,
    around: str | None = None,
    hops: int = 2,
    sources: str | Sequence[str] = (),
    targets: str | Sequence[str] = (),
    scope: str | None = None,
    max_boxes: int = MAX_BOXES,
    columns: int | None = None,
    plumbing: bool = False,
    unfolded: str | Collection[str] = (),
    folded: str | Collection[str] = (),
    selected: str | None = None,
    colour_by: str = "kind",
    against: Comparison | ModelLike | None = None,
    side_by_side: bool = False,
    dims: Mapping[str, int] | None = None,
    timeout: float = TIME_LIMIT,
    progress: Progress = SILENT,
) -> Drawing:
    """Draw a model: with no selector, an overview whose modules and repeats are folded.

    Args:
        around: a node or tensor, drawn with all that is up to `hops` steps above or below it.
        sources, targets: draw the paths between these nodes or tensors. Either may be left out.
        scope: a module, or the start of node names.
        max_boxes: modules stay folded so that there are no more boxes than this.
        columns: the most columns to set it in. By default, as many as suit its depth.
        plumbing: also draw constants and shape arithmetic.
        unfolded: modules to open whatever the budget, by path or glob. `folded` ones stay shut.
        selected: a node, tensor or module to mark.
        colour_by: "kind", "macs", "parameters", "weight_bytes", "activation_bytes" or "time".
        against: another model or a comparison. Culprits and errors then give the colours.
        side_by_side: draw both models of `against`. A static comparison is always drawn so.
        dims: sizes for the inputs' symbols.
        timeout: the seconds that the layout may take.
    """
    model = load(model)
    if not (against is None or isinstance(against, Comparison)):
        from inspector.diff.compare import compare

        against = compare(model, against, dims=dims, progress=progress)
    options = DrawOptions(
        selector=Selector(around, hops, sources, targets, scope),
        max_boxes=max_boxes,
        columns=columns,
        plumbing=plumbing,
        unfolded=[unfolded] if isinstance(unfolded, str) else unfolded,
        folded=[folded] if isinstance(folded, str) else folded,
        selected=selected,
        colour_by=colour_by,
        comparison=against,
        side_by_side=side_by_side,
        dims=dims,
        timeout=timeout,
    )
    return drawing_of(model, options, progress)


def drawing_of(model: Model, options: DrawOptions, progress: Progress = SILENT) -> Drawing:
    figure = compose(model, options, progress)
    svg = export(figure, "svg", options.timeout, progress).decode()
    reads = (model, options.comparison)
    return Drawing(svg, to_dot(figure), figure, reads, options.timeout)


def picture_format(path: PathLike) -> str:
    """The format that a file's name asks for."""
    kind = _FORMATS.get(Path(path).suffix.lower())
    if kind is None:
        raise WriteError(f"{path}: is not the name of a picture. End it in .svg, .png or .dot.")
    return kind


def export(figure: Figure, kind: str, timeout: float, progress: Progress = SILENT) -> bytes:
    dot = to_dot(figure)
    if kind == "dot":
        return dot.encode()
    try:
        picture = lay_out(dot, kind, timeout, progress)
    except InspectorError as error:
        raise InspectorError(f"{figure.title}: {error}") from error
    return finish_svg(picture, figure).encode() if kind == "svg" else picture
