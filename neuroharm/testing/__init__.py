"""Conformance checks that every plugin should pass, as pytest cases.

::

    @parametrize_with_checks("my-plugin", neuroharm.create("my-plugin", depth=2))
    def test_conformance(plugin, check):
        check(plugin)
"""

from typing import Any

from neuroharm.plugin import Plugin
from neuroharm.plugin.registry import create, name_of
from neuroharm.testing.checks import checks_for

__all__ = ["checks_for", "parametrize_with_checks"]


def parametrize_with_checks(*plugins: str | Plugin) -> Any:
    """Give a test the arguments ``plugin`` and ``check``, once for each check that applies to each plugin."""
    import pytest

    made = [create(plugin) if isinstance(plugin, str) else plugin for plugin in plugins]
    cases = [
        pytest.param(plugin, check, id=f"{name_of(plugin)}-{check.__name__}")
        for plugin in made
        for check in checks_for(plugin)
    ]
    return pytest.mark.parametrize(("plugin", "check"), cases)
