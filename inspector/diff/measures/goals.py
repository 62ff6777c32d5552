"""Goals: the bounds that measures must keep, for outputs to match."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from inspector.diff.measures.tally import Measures


@dataclass(frozen=True)
class Measure:
    """A measure of your own: `function(reference, candidate)` on one output of one sample.

    Its figure is the mean over the samples. With a bound, it replaces the element-wise test.
    """

    function: Callable[[Any, Any], float]
    at_least: float | None = None
    at_most: float | None = None
    # By default, every output but a cache.
    output: str | None = None


# For each keyword: its measure, and whether it gives the least that will do.
KEYWORDS = {
    "min_top1": ("top1", True),
    "max_kl": ("kl", False),
    "min_cosine": ("cosine", True),
    "min_boxes": ("boxes", True),
    "max_accuracy_drop": ("accuracy", False),
    "max_wer": ("wer", False),
}
TITLES = {"top1": "top-1", "kl": "KL", "accuracy": "accuracy drop", "wer": "WER"}
BUILT_IN = ("wer", "top1", "kl", "cosine", "boxes", "perplexity", "accuracy")
# 1 - 0.99 is a little more than 0.01.
_SLACK = 1e-12


@dataclass(frozen=True)
class Goal:
    """A bound on one measure: the least or the most that will do."""

    measure: str
    bound: float
    is_least: bool

    def __str__(self) -> str:
        return f"{self.title} {'≥' if self.is_least else '≤'} {self.bound:g}"

    @property
    def title(self) -> str:
        return TITLES.get(self.measure, self.measure)

    def figure(self, measures: Measures) -> float | None:
        found = measures.get(self.measure)
        return found["reference"] - found["candidate"] if isinstance(found, dict) else found

    def holds(self, measures: Measures) -> bool | None:
        """Whether the goal is met. None if there was nothing to measure."""
        figure = self.figure(measures)
        return None if figure is None else bool(self.is_met_by(figure))

    def loss(self, measures: Measures) -> float:
        figure = self.figure(measures)
        return 0.0 if figure is None else float(self.loss_at(figure))

    def is_met_by(self, figures: Any) -> Any:
        """For one figure, or for each of an array."""
        gap = figures - self.bound
        return gap >= -_SLACK if self.is_least else gap <= _SLACK

    def loss_at(self, figures: Any) -> Any:
        """How far each figure is from perfect, in units of what the goal allows."""
        if not self.is_least:
            loss = np.maximum(figures, 0) / max(abs(self.bound), 1e-6)
        elif self.measure in BUILT_IN:
            loss = (1 - figures) / max(1 - self.bound, 1e-6)
        else:
            # Nobody says what is perfect for a measure such as PSNR.
            loss = np.exp(np.minimum((self.bound - figures) / max(abs(self.bound), 1e-6), 700))
        return np.where(np.isnan(figures), np.inf, loss)
