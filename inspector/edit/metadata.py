"""A model's key-value notes."""

from inspector.edit.result import EditResult, refusal, require_text
from inspector.graph.loader import ModelLike, load


def set_metadata(model: ModelLike, key: str, value: str) -> EditResult:
    """Add or change an entry of the model's metadata."""
    edited = load(model).copy()
    require_text(edited, key)
    require_text(edited, value)
    if not key:
        raise refusal(edited, "a metadata key cannot be empty. Give KEY=VALUE.")
    old = edited.metadata.get(key)
    if old == value:
        return EditResult(edited, ())
    edited.metadata[key] = value
    was = "" if old is None else f" (was {old!r})"
    return EditResult(edited, (f"Set the metadata {key!r} to {value!r}{was}.",))
