"""What every edit gives back, and how it refuses."""

from dataclasses import dataclass

from inspector.base.displayed import Report
from inspector.base.errors import EditError
from inspector.graph.model import Model


class Caution(str):
    """A sentence among the changes that warns, and tells of no change."""

    __slots__ = ()


@dataclass(frozen=True)
class EditResult(Report):
    """The edited copy of a model, and a sentence for each change, if there was any."""

    model: Model
    changes: tuple[str, ...]


def refusal(model: Model, reason: str) -> EditError:
    return EditError(f"{model.name}: {reason}")


def require_text(model: Model, text: str) -> None:
    """A shell can pass bytes that are not UTF-8, and protobuf stores none."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise refusal(model, f"{text!r} is not valid UTF-8. Type it again.") from error
