"""Reads the argument of each edit in the table, and calls the edit."""

from collections.abc import Callable
from contextlib import suppress

from inspector.base.errors import UnknownNameError
from inspector.edit.attributes import attribute_from_text, set_attribute
from inspector.edit.bypasses import bypass_node
from inspector.edit.cleanup import remove_dead_nodes, sort_nodes
from inspector.edit.dimensions import fix_dimension, free_dimension
from inspector.edit.metadata import set_metadata
from inspector.edit.outputs import add_output, remove_output
from inspector.edit.renames import rename_node, rename_tensor
from inspector.edit.result import EditResult
from inspector.edit.weights import replace_weight
from inspector.graph.model import Model
from inspector.graph.node import Node


class MalformedError(Exception):
    """An argument does not follow its edit's syntax."""


def _split(text: str, mark: str, find: Callable[[str], object]) -> tuple[str, str]:
    """Names can hold any mark, so the cut goes after the longest start that `find` knows."""
    cuts = [index for index, character in enumerate(text) if character == mark]
    if not cuts:
        raise MalformedError
    for cut in reversed(cuts[1:]):
        with suppress(UnknownNameError):
            find(text[:cut])
            return text[:cut], text[cut + 1 :]
    # If nothing is known, the edit will say so of the likeliest name.
    return text[: cuts[0]], text[cuts[0] + 1 :]


def _pair(text: str, mark: str, *, last: bool = False) -> tuple[str, str]:
    left, found, right = text.rpartition(mark) if last else text.partition(mark)
    if not found:
        raise MalformedError
    return left, right


def _integer(text: str) -> int:
    try:
        return int(text)
    except ValueError as error:
        raise MalformedError from error


def _rename(model: Model, text: str) -> EditResult:
    old, new = _split(text, "=", model.find)
    rename = rename_node if isinstance(model.find(old), Node) else rename_tensor
    return rename(model, old, new)


def _fix_dimension(model: Model, text: str) -> EditResult:
    name, size = _pair(text, "=", last=True)
    return fix_dimension(model, name.strip(), _integer(size))


def _free_dimension(model: Model, text: str) -> EditResult:
    place, symbol = _pair(text, "=", last=True)
    name, axis = _pair(place, ":", last=True)
    return free_dimension(model, name, _integer(axis), symbol.strip())


def _set_attribute(model: Model, text: str) -> EditResult:
    node, setting = _split(text, ":", model.node)
    name, written = _pair(setting, "=")
    value = attribute_from_text(model, model.node(node), name, written)
    return set_attribute(model, node, name, value)


ACTIONS: dict[str, Callable[[Model, str], EditResult]] = {
    "rename": _rename,
    "rename-node": lambda model, text: rename_node(model, *_split(text, "=", model.node)),
    "add-output": add_output,
    "remove-output": remove_output,
    "fix-dim": _fix_dimension,
    "free-dim": _free_dimension,
    "set-attribute": _set_attribute,
    "set-metadata": lambda model, text: set_metadata(model, *_pair(text, "=")),
    "replace-weight": lambda model, text: replace_weight(model, *_split(text, "=", model.tensor)),
    "bypass": bypass_node,
    "remove-dead-nodes": lambda model, _: remove_dead_nodes(model),
    "sort": lambda model, _: sort_nodes(model),
}
