"""The tensor viewer: the values of one tensor, or of a pair with their difference."""

from collections.abc import Iterator

from inspector.analysis.statistics import Stats, chunk_stats
from inspector.analysis.values.dequantiser import Dequantiser
from inspector.analysis.values.elements import Elements
from inspector.analysis.values.pair import PairValues
from inspector.analysis.values.picture import ColourRange, sampled
from inspector.analysis.values.slices import Plane
from inspector.analysis.values.tensor import TensorValues
from inspector.base.progress import SILENT
from inspector.graph.value_type import ValueType
from inspector.panels.parts import Fields, Heading, Line, Panel, Part, SideBySide, Span, Words
from inspector.panels.values.grid import GridRows, grid, number_text, slice_link, steppers
from inspector.panels.values.pictures import (
    as_matrix,
    channel_parts,
    heat_map,
    histogram,
    line_plot,
    picture_notes,
)

_GRID_LINES = 12
_USUAL_COLUMNS = 8
# A difference this much smaller than the values is hard to see on their scale.
_FAINT = 4


def values_panel(
    values: TensorValues | PairValues, index: str = "", columns: int = _USUAL_COLUMNS
) -> Panel:
    """`index` is a numpy-style slice, and `columns` how many numbers fit on a line."""
    if isinstance(values, PairValues):
        names = (
            Span(values.reference_name, "name"),
            " against ",
            Span(values.candidate_name, "name"),
        )
        name = names[:1] if values.reference_name == values.candidate_name else names
        elements, parts = values.reference, _pair_parts(values, index, columns)
    else:
        name = (Span(values.name, "name"),)
        elements, parts = values.elements, _tensor_parts(values, index, columns)
    title = (*name, "  ", *_type_words(values, elements))
    return Panel(title, tuple(parts) if elements.size else (Line("It has no elements."),))


def plane_of(values: TensorValues | PairValues, index: str) -> Plane:
    """An activation is best seen by its last two axes, and a weight by its two longest."""
    shape = (values.reference if isinstance(values, PairValues) else values.elements).shape
    axes = list(reversed(range(len(shape))))
    if isinstance(values, TensorValues) and values.is_weight:
        axes.sort(key=lambda axis: -shape[axis])
    return Plane.parse(index, shape, axes)


def _type_words(values: TensorValues | PairValues, elements: Elements) -> tuple[Span, ...]:
    if isinstance(values, PairValues) or values.packed is None:
        return (Span(_type_text(elements), "type"),)
    assert values.dequantiser is not None
    packing = values.dequantiser.quantisation.packing
    unpacked = _type_text(elements, packing and packing.dtype)
    return Span(unpacked, "type"), Span(f"  unpacked from {_type_text(values.packed)}", "muted")


def _type_text(elements: Elements, dtype: str | None = None) -> str:
    dtype = dtype or ("string" if elements.is_text else elements.dtype.name)
    return str(ValueType("tensor", dtype, elements.shape))


def _tensor_parts(values: TensorValues, index: str, columns: int) -> Iterator[Part]:
    plane = plane_of(values, index)
    elements, overview, dequantiser = values.elements, values.overview, values.dequantiser
    if not plane.shape:
        yield Line(Span(number_text(elements.read(0, 1)[0], 8), "number"))
        return
    # On a small screen there is room for one picture, and the slice is what was asked for.
    is_small = columns < _USUAL_COLUMNS
    distribution = None if overview is None else overview.distribution
    if values.stats is not None and overview is not None:
        rows = _stats_rows(values.stats, overview.landmarks, elements.size)
        yield Fields((*rows, *_quantisation_rows(dequantiser)))
    if distribution is not None and not is_small:
        yield histogram(distribution)

    yield from _slice_heading(plane, elements)
    if overview is not None and elements.size > 1:
        sample = sampled(plane)
        read = elements.take(sample.axes)
        matrix = as_matrix(dequantiser.real(read, sample.axes) if dequantiser else read, sample)
        colours = ColourRange.of(matrix)
        yield heat_map(matrix, colours) if len(plane.spread) == 2 else line_plot(matrix, sample)
        yield from picture_notes(plane, sample, colours)

    window = plane.window(_GRID_LINES // (2 if dequantiser else 1), columns)
    layers = [GridRows("stored", elements.take(window.axes))]
    if dequantiser is not None:
        layers.append(GridRows("real", dequantiser.real(layers[0].values, window.axes), "number"))
    yield from _grid_parts(plane, window, layers, columns)
    if distribution is not None and is_small:
        yield from (Heading("All values"), histogram(distribution))
    if overview is not None and overview.channels is not None:
        real = ", in real values" if dequantiser else ""
        yield Heading(f"Channels along axis {overview.channels.axis}{real}")
        yield from channel_parts(overview.channels, plane.shape)


def _stats_rows(
    stats: Stats, landmarks: dict[str, tuple[int, ...]], size: int
) -> Iterator[tuple[str, Words]]:
    def at(landmark: str) -> tuple[Span, Span]:
        place = landmarks[landmark]
        return Span(" at ", "muted"), slice_link(str(list(place)), place)

    if stats.min is not None:
        low, high = (Span(number_text(end), "number") for end in (stats.min, stats.max))
        yield "range", (low, *at("smallest"), Span("  to  ", "muted"), high, *at("largest"))
        mean, std = (Span(number_text(figure), "number") for figure in (stats.mean, stats.std))
        yield "mean", (mean, Span("  std ", "muted"), std)
    if stats.zeros:
        yield "zeros", f"{stats.zeros:,} of {size:,}"
    for landmark, count in (("NaN", stats.nan), ("infinity", stats.inf)):
        if count:
            yield landmark, (Span(f"{count:,}", "error"), ", the first", *at(landmark))


def _quantisation_rows(dequantiser: Dequantiser | None) -> Iterator[tuple[str, Words]]:
    if dequantiser is None:
        return
    source = Span(f"  as {dequantiser.quantisation.op} has it", "muted")
    yield "real", ("(stored − zero point) × scale", source)
    for label, operand in (("scale", dequantiser.scale), ("zero point", dequantiser.zero_point)):
        stats = None if operand is None else chunk_stats(operand.pieces(SILENT))
        if operand is None or stats is None or stats.min is None:
            continue
        ends = dict.fromkeys(map(number_text, (stats.min, stats.max)))
        each = (
            f"block of {block}" if (block := max(dequantiser.blocks, default=1)) > 1 else "channel"
        )
        extent = f"  one for each {each}" if operand.size > 1 else ""
        yield label, (Span(" to ".join(ends), "number"), Span(extent, "muted"))


def _slice_heading(plane: Plane, *sides: Elements) -> Iterator[Part]:
    yield Heading(f"Slice [{plane.text}]")
    yield from steppers(plane)
    if plane.focus is not None:
        place = [[position] for position in plane.focus]
        found = " against ".join(number_text(side.take(place).flat[0], 8) for side in sides)
        yield Line((f"{list(plane.focus)} = ", Span(found, "warning")))


def _grid_parts(
    plane: Plane, window: Plane, layers: list[GridRows], columns: int
) -> Iterator[Part]:
    yield Line()
    yield grid(window, layers, columns)
    if window != plane:
        yield Line(Span(f"The numbers are [{window.text}]. Slice to see others.", "muted"))


def _pair_parts(values: PairValues, index: str, columns: int) -> Iterator[Part]:
    plane = plane_of(values, index)
    yield Fields(tuple(_difference_rows(values)))
    if plane.shape:
        yield from _slice_heading(plane, values.reference, values.candidate)
    if values.difference.size > 1 and not (values.reference.is_text or values.candidate.is_text):
        yield from _pair_pictures(values, plane, columns)
    window = plane.window(_GRID_LINES // 3, columns)
    layers = [
        GridRows("reference", values.reference.take(window.axes)),
        GridRows("candidate", values.candidate.take(window.axes)),
        GridRows("difference", values.difference.take(window.axes), "number"),
    ]
    yield from _grid_parts(plane, window, layers, columns)
    if values.overview.distribution is not None:
        yield Heading("All differences")
        yield histogram(values.overview.distribution)


def _difference_rows(values: PairValues) -> Iterator[tuple[str, Words]]:
    stats, size, worst = values.stats, values.difference.size, values.worst_element
    if worst is None:
        yield "difference", Span(f"none, in {size:,} elements", "good")
        return
    amount = number_text(values.difference.take([[position] for position in worst]).flat[0])
    link = slice_link(str(list(worst)), worst)
    yield "worst", (Span(amount, "warning"), Span(" at ", "muted"), link)
    yield "differ", f"{size - stats.zeros:,} of {size:,} elements"
    if stats.mean is not None:
        mean, std = (Span(number_text(figure), "number") for figure in (stats.mean, stats.std))
        yield "mean", (mean, Span("  std ", "muted"), std, Span("  candidate − reference", "muted"))


def _pair_pictures(values: PairValues, plane: Plane, columns: int) -> Iterator[Part]:
    sample = sampled(plane)
    sides = {
        "reference": values.reference,
        "candidate": values.candidate,
        "difference": values.difference,
    }
    matrices = {name: as_matrix(side.take(sample.axes), sample) for name, side in sides.items()}
    colours = ColourRange.of(*matrices.values())
    panels = [Panel(name, (heat_map(matrix, colours),)) for name, matrix in matrices.items()]
    own = ColourRange.of(matrices["difference"])
    if 0 < own.reach * _FAINT < colours.reach:
        title = f"difference ×{colours.reach / own.reach:.3g}"
        panels.append(Panel(title, (heat_map(matrices["difference"], own),)))
    across = 2 if len(panels) == 4 and columns < _USUAL_COLUMNS else 4
    for start in range(0, len(panels), across):
        yield SideBySide(tuple(panels[start : start + across]))
    yield from picture_notes(plane, sample, colours)
