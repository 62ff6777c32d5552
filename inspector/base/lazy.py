"""Exports that are imported when first used, so that start-up pays only for what it needs."""

import ast
import importlib
import importlib.util
import sys
from pathlib import Path
from typing import Any


def export_lazily(package: str) -> None:
    """Exports what the package's `__init__.py` imports as `name as name` for type checkers."""
    namespace = vars(sys.modules[package])
    homes = {
        alias.name: statement.module
        for statement in ast.walk(ast.parse(Path(namespace["__file__"]).read_bytes()))
        if isinstance(statement, ast.ImportFrom) and statement.module
        for alias in statement.names
        if alias.asname == alias.name
    }

    def export(name: str) -> Any:
        if name in homes:
            namespace[name] = getattr(importlib.import_module(homes[name]), name)
            return namespace[name]
        # `import inspector` alone is enough for `inspector.helpers.max_diff`.
        if name.isidentifier() and name[0] != "_" and importlib.util.find_spec(f"{package}.{name}"):
            return importlib.import_module(f"{package}.{name}")
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    namespace.update(
        __all__=sorted(homes), __getattr__=export, __dir__=lambda: sorted({*namespace, *homes})
    )
