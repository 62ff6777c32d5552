"""The size and the thresholds of a tree ensemble, from its attributes."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from inspector.graph.node import Node


class Ensemble(NamedTuple):
    trees: int
    # The most splits between a root and a leaf.
    depth: int
    leaves: int
    # For each feature, the splits that test it.
    splits: Counter[int]


def ensemble_of(node: Node) -> Ensemble | None:
    """None for another operator, or for attributes that describe no trees."""
    try:
        if node.op == "TreeEnsemble":
            return _by_position(node)
        if node.op in ("TreeEnsembleClassifier", "TreeEnsembleRegressor"):
            return _by_id(node)
    except (TypeError, ValueError):
        pass
    return None


def thresholds_of(node: Node) -> dict[int, NDArray[np.float64]]:
    """For each feature, the values that the splits compare it with."""
    names = ("nodes_values", "nodes_values_as_tensor", "nodes_splits")
    given: Any = next((node.attrs[name] for name in names if name in node.attrs), [])
    values = np.asarray(getattr(given, "values", given), np.float64)
    features, modes = np.asarray(node.attrs["nodes_featureids"]), node.attrs["nodes_modes"]
    is_split = ~np.isin(np.array(modes, str), "LEAF") if isinstance(modes, list) else True
    return {int(n): values[is_split & (features == n)] for n in np.unique(features[is_split])}


def _by_id(node: Node) -> Ensemble | None:
    """The older operators list leaves as nodes, and number the nodes of each tree."""
    names = ("treeids", "nodeids", "modes", "featureids", "truenodeids", "falsenodeids")
    rows = list(zip(*(node.attrs.get(f"nodes_{name}", ()) for name in names), strict=True))
    splits = [row for row in rows if row[2] not in ("LEAF", b"LEAF")]
    children = {(tree, at): [(tree, yes), (tree, no)] for tree, at, _, _, yes, no in splits}
    roots = children.keys() - {child for both in children.values() for child in both}
    features = Counter(row[3] for row in splits)
    trees = len({row[0] for row in rows})
    depth = _depth(set(roots), children)
    return Ensemble(trees, depth, len(rows) - len(splits), features) if rows else None


def _by_position(node: Node) -> Ensemble | None:
    names = ("featureids", "truenodeids", "trueleafs", "falsenodeids", "falseleafs")
    rows = list(zip(*(node.attrs.get(f"nodes_{name}", ()) for name in names), strict=True))
    children = {
        at: [child for child, is_leaf in (row[1:3], row[3:]) if not is_leaf]
        for at, row in enumerate(rows)
    }
    roots, leaves = node.attrs.get("tree_roots", ()), len(node.attrs.get("leaf_targetids", ()))
    depth = _depth(set(roots), children)
    return Ensemble(len(roots), depth, leaves, Counter(row[0] for row in rows)) if rows else None


def _depth(level: set[Any], children: dict[Any, Any]) -> int:
    """It uses `children` up, and so a cycle ends too."""
    depth = 0
    while level := {split for split in level if split in children}:
        depth += 1
        level = {child for split in level for child in children.pop(split)}
    return depth
