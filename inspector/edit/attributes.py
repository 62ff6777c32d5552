"""A new value for an attribute of a node."""

import json
import re
import reprlib
from numbers import Integral, Real
from typing import Any

import numpy as np
from onnx import AttributeProto, helper

from inspector.analysis.slots import node_schema
from inspector.base.text import did_you_mean
from inspector.edit.result import EditResult, refusal, require_text
from inspector.edit.soundness import verified
from inspector.graph.loader import ModelLike, load
from inspector.graph.model import Model
from inspector.graph.node import Node
from inspector.graph.operators import attribute_types, function_attributes, function_defaults

# How the names end of the attributes that choose among a few words.
_CHOICES = ("mode", "auto_pad", "direction", "reduction", "approximate", "policy", "transform")


# For each type that can be set: what to call it, the type of an item, and if it is a list.
_TYPES: dict[int, tuple[str, type, bool]] = {
    AttributeProto.INT: ("an integer", int, False),
    AttributeProto.FLOAT: ("a number", float, False),
    AttributeProto.STRING: ("text", str, False),
    AttributeProto.INTS: ("integers, such as 1,2", int, True),
    AttributeProto.FLOATS: ("numbers, such as 0.5,2", float, True),
    AttributeProto.STRINGS: ("texts, such as a,b", str, True),
}


def set_attribute(model: ModelLike, node: str, name: str, value: Any) -> EditResult:
    """Set a number, a text or a list of them. The operator says which attributes there are."""
    source = load(model)
    edited = source.copy()
    target = edited.node(node)
    require_text(source, name)
    kind = _declared_kind(edited, target, name) or _kind_of(value)
    if kind not in _TYPES:
        raise refusal(
            source,
            f"{name} of {target.label!r} is not a number, a text or a list of them. "
            "Use replace-weight for a tensor, or the graph API.",
        )
    description, item_type, is_list = _TYPES[kind]
    value = value.tolist() if isinstance(value, np.ndarray) else value
    try:
        items = value if isinstance(value, list | tuple) else [value]
        value = [_as(item_type, item) for item in items] if is_list else _as(item_type, value)
    except (TypeError, OverflowError) as error:
        reason = f"{name} of {target.label!r} cannot be {_shown(value)}. Give {description}."
        raise refusal(source, reason) from error
    _require_a_documented_choice(edited, target, name, value)
    old = target.attrs.get(name)
    if old is not None and _as_stored(old) == _as_stored(value):
        return EditResult(edited, ())
    if target.op == "Constant" and node_schema(edited, target):
        target.attrs.clear()  # Each of its attributes is another way to give its one value.
    target.attrs[name] = value
    setting = f"{name} of {target.label!r} to {_shown(value)}"
    change = f"Set {setting} (was {'not set' if old is None else _shown(old)})."
    return verified(source, edited, change, f"set {setting}")


def _as(item_type: type, value: Any) -> Any:
    fits = isinstance(value, {int: Integral, float: Real, str: str}[item_type])
    if not fits or (item_type is int and not -(2**63) <= int(value) < 2**63):
        raise TypeError
    return item_type(value)


def attribute_from_text(model: Model, node: Node, name: str, text: str) -> Any:
    """What a user typed, read for that attribute: `3`, `1e-5`, `edge`, `1,2` or `[1, 2]`."""
    require_text(model, text)
    kind = _declared_kind(model, node, name)
    if kind == AttributeProto.STRING:
        return text
    inner = text.strip().removeprefix("[").removesuffix("]")
    words = [word.strip() for word in inner.split(",")] if inner.strip() else []
    if kind == AttributeProto.STRINGS:
        return [word.strip("\"'") for word in words]
    items = [_literal(word) for word in words]
    return items[0] if len(items) == 1 and inner == text.strip() else items


def _literal(word: str) -> Any:
    for parse in (int, float, json.loads):
        try:
            return parse(word)
        except (ValueError, RecursionError):
            continue
    return word


def _require_a_documented_choice(model: Model, node: Node, name: str, value: Any) -> None:
    """Schemas list the choices only in prose, and inference lets a misspelt one pass."""
    schema = node_schema(model, node)
    if schema is None or not isinstance(value, str) or not name.endswith(_CHOICES):
        return
    words = re.findall(r"\w+", f"{schema.attributes[name].description} {schema.doc}")
    if value not in words:
        hint = did_you_mean(value, words, "Its documentation lists the choices.")
        raise refusal(model, f"{node.op} knows no {name} {value!r}. {hint}")


def _declared_kind(model: Model, node: Node, name: str) -> int | None:
    """By the operator's schema or, where onnx has none, by the value that is there."""
    if schema := node_schema(model, node):
        _require_one_of(model, node, name, sorted(schema.attributes))
        return attribute_types(schema.name, schema.domain, schema.since_version)[name]
    values = node.attrs
    if function := model.function(node):
        _require_one_of(model, node, name, function_attributes(function))
        values = function_defaults(function) | values
    return _kind_of(values[name]) if values.get(name, []) != [] else None


def _require_one_of(model: Model, node: Node, name: str, known: list[str]) -> None:
    if name not in known:
        listed = f"It has {', '.join(known)}." if known else "It has none."
        hint = did_you_mean(name, known, listed)
        raise refusal(model, f"{node.op} has no attribute {name!r} at this opset. {hint}")


def _kind_of(value: Any) -> int:
    try:
        return int(helper.make_attribute("probe", value).type)
    except (TypeError, ValueError):
        return int(AttributeProto.UNDEFINED)


def _as_stored(value: Any) -> Any:
    """A file keeps an attribute's floats as float32, so 0.1 comes back a little different."""
    if isinstance(value, list):
        return [_as_stored(item) for item in value]
    with np.errstate(over="ignore"):
        return float(str(np.float32(value))) if isinstance(value, float) else value


def _shown(value: Any) -> str:
    return reprlib.repr(_as_stored(value))
