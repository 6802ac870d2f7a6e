"""``--list-plugins``."""

import sys
import textwrap

from neuroharm.plugin.registry import KINDS, installed


def print_plugins() -> None:
    registry = installed()
    width = max(map(len, registry.plugins), default=0)
    for kind in KINDS:
        if names := registry.names(kind):
            print("Analyses" if kind == "analysis" else f"{kind.capitalize()}s")
        for name in names:
            known = registry.plugins[name]
            source = "" if known.distribution == "neuroharm" else f" [{known.distribution}]"
            print(f"  {name:{width}}  {known.spec.summary}{source}")
    if registry.pretrained:
        print("Pretrained models, for --model")
    for name, model in sorted(registry.pretrained.items()):
        source = "" if model.distribution == "neuroharm" else f" [{model.distribution}]"
        print(f"  {name:{width}}  {model.spec.summary}{source}")
    print("\nFor options: neuroharm --list-plugins NAME")
    for problem in registry.problems:
        print(f"neuroharm: warning: {problem}", file=sys.stderr)


def print_options(name: str) -> None:
    from neuroharm.options import options_of

    known = installed().find(name)
    options = options_of(known.load())
    print(f"{name} ({', '.join(known.kinds)}): {known.spec.summary}")
    print(f"\nSet with --set {name}.OPTION=VALUE:" if options else "\nIt has no options.")
    for key, option in options.items():
        choices = f", one of: {', '.join(map(str, option.choices))}" if option.choices else ""
        print(f"\n  {key} = {option.default!r}{choices}")
        print(textwrap.fill(option.description, 100, initial_indent=" " * 6, subsequent_indent=" " * 6))
