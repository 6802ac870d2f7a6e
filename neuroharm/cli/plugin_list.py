"""``--list-plugins``."""

import sys
import textwrap

from neuroharm.analyses import ANALYSES, options_class
from neuroharm.plugin.registry import KINDS, installed


def print_plugins() -> None:
    registry = installed()
    width = max(map(len, registry.plugins), default=0)
    for kind in KINDS:
        if names := registry.names(kind):
            print(f"{kind.capitalize()}s")
        for name in names:
            known = registry.plugins[name]
            source = "" if known.distribution == "neuroharm" else f" [{known.distribution}]"
            print(f"  {name:{width}}  {known.spec.summary}{source}")
    print(f"\nFor options: neuroharm --list-plugins NAME. The analyses have some too: {', '.join(ANALYSES)}.")
    for problem in registry.problems:
        print(f"neuroharm: warning: {problem}", file=sys.stderr)


def print_options(name: str) -> None:
    from neuroharm.options import options_of

    if name in ANALYSES:
        owner, title = options_class(name), f"{name} (analysis)"
    else:
        known = installed().find(name)
        owner, title = known.load(), f"{name} ({', '.join(known.kinds)}): {known.spec.summary}"
    options = options_of(owner)
    print(title)
    print(f"\nSet with --set {name}.OPTION=VALUE:" if options else "\nIt has no options.")
    for key, option in options.items():
        choices = f", one of: {', '.join(map(str, option.choices))}" if option.choices else ""
        print(f"\n  {key} = {option.default!r}{choices}")
        print(textwrap.fill(option.description, 100, initial_indent=" " * 6, subsequent_indent=" " * 6))
