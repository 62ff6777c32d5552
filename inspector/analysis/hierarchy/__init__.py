"""The module tree: from names, exporter metadata, bodies and functions, and else from structure."""

from inspector.analysis.hierarchy.tree import ModuleTree as ModuleTree
from inspector.analysis.hierarchy.tree import module_tree as module_tree
