"""What to draw."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from inspector.analysis.cost.results import Cost
from inspector.analysis.hierarchy import ModuleTree
from inspector.analysis.selection import Selector
from inspector.analysis.shapes import Shapes
from inspector.base.errors import InputError
from inspector.base.terms import option
from inspector.diff.results import Comparison
from inspector.panels.drawing.choices import COLOUR_CHOICES, MAX_BOXES, TIME_LIMIT

# What enters, the model, and what leaves.
_FEWEST_BOXES = 3
_A_DAY = 86_400


@dataclass(frozen=True)
class DrawOptions:
    """`inspector.draw` explains each."""

    selector: Selector = field(default_factory=Selector)
    max_boxes: int = MAX_BOXES
    columns: int | None = None
    plumbing: bool = False
    unfolded: Collection[str] = ()
    folded: Collection[str] = ()
    selected: str | None = None
    colour_by: str = "kind"
    comparison: Comparison | None = None
    dims: Mapping[str, int] | None = None
    timeout: float = TIME_LIMIT
    side_by_side: bool = False
    # Side by side: names in the reference and in the candidate, which are opened first, or alone.
    focus: tuple[Sequence[str], Sequence[str]] = ((), ())
    only_focus: bool = False
    # For a small pane: each graph is one box wide.
    narrow: bool = False
    # Set for a figure that is to be drawn as text, which is never cut into columns.
    text_width: int | None = None
    # Worked out here unless the caller has them already.
    cost: Cost | None = None
    shapes: Shapes | None = None
    tree: ModuleTree | None = None

    def __post_init__(self) -> None:
        if self.max_boxes < _FEWEST_BOXES:
            raise InputError(
                f"{option('max_boxes')} is {self.max_boxes}. Give {_FEWEST_BOXES} or more."
            )
        if self.columns is not None and self.columns < 1:
            raise InputError(f"{option('columns')} is {self.columns}. Give 1 or more.")
        if not 0 < self.timeout <= _A_DAY:
            raise InputError(
                f"{option('timeout')} is {self.timeout:g}. Give seconds, up to {_A_DAY:,}."
            )
        if self.colour_by not in COLOUR_CHOICES:
            choices = ", ".join(COLOUR_CHOICES)
            raise InputError(f"Cannot colour by {self.colour_by!r}. Choose one of {choices}.")
        if self.side_by_side and self.comparison is None:
            raise InputError(f"{option('side_by_side')} needs a second model: {option('against')}.")
        if self.comparison is not None and self.colour_by != "kind":
            raise InputError(
                f"{option('against')} and {option('colour_by')} both set the colours. Choose one."
            )
