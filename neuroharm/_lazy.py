"""Package attributes that are imported on first use, so that ``--help`` stays instant."""

import ast
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any


def lazy_attributes(package: str) -> tuple[Callable[[str], Any], list[str]]:
    """A ``__getattr__`` for the names that ``package`` imports ``if TYPE_CHECKING``, and those names.

    The imports are read from its source, so what runs is what the type checker and import-linter see.
    """
    source = ast.parse(Path(str(sys.modules[package].__file__)).read_bytes())
    lines = (line for block in source.body if isinstance(block, ast.If) for line in block.body)
    homes = {
        item.name: str(line.module)
        for line in lines
        if isinstance(line, ast.ImportFrom)
        for item in line.names
    }

    def attribute(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        is_submodule = homes[name] == package
        return (
            import_module(f"{package}.{name}") if is_submodule else getattr(import_module(homes[name]), name)
        )

    return attribute, sorted(homes)
