"""The ``neuroharm`` command. Nothing heavy is imported until there is work to do."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence

from neuroharm.cli.parser import parse
from neuroharm.errors import NeuroharmError

_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    # The libraries load a million lasting objects, which the collector would search again and again, and
    # several more times at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    arguments = list(sys.argv[1:] if argv is None else argv)
    options: dict[str, object] = {}
    try:
        try:
            options = parse(arguments)
            from neuroharm.cli.commands import dispatch

            dispatch(dict(options), arguments)
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        # A reader such as ``head`` has all it wants. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except NeuroharmError as error:
        if options.get("debug"):
            raise
        print(f"neuroharm: error: {error}", file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        print("neuroharm: interrupted. Any earlier results are unchanged.", file=sys.stderr)
        return _INTERRUPTED
    return 0
