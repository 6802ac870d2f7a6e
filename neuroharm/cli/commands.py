"""Does what the parsed flags ask for."""

import gc
import json
import logging
import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

from neuroharm.errors import UsageError


def dispatch(options: dict[str, Any], arguments: Sequence[str]) -> None:
    if "list_plugins" in options:
        from neuroharm.cli.plugin_list import print_options, print_plugins

        name = options["list_plugins"]
        return print_options(name) if name else print_plugins()
    if "bids_exec_spec" in options:
        from neuroharm.cli.exec_spec import descriptor

        return print(json.dumps(descriptor(), indent=2))

    options.pop("debug", None)
    with _printing_log(quiet=options.pop("quiet", False)), _font_cache():
        return _run(options, shlex.join(["neuroharm", *arguments]))


def _run(options: dict[str, Any], command: str) -> None:
    demo, rebuilt = options.pop("demo", None), options.pop("rebuild_report", None)
    if (demo or rebuilt) and "input" in options:
        raise UsageError("--demo and --rebuild-report take one folder, and no INPUT OUTPUT LEVEL.")
    if not (demo or rebuilt) and "level" not in options and ("input" in options or "config" not in options):
        raise UsageError(
            "Give INPUT OUTPUT LEVEL, where LEVEL is group or participant. See neuroharm --help."
        )
    if "recode" in options:
        options["recode"] = _recodings(options["recode"])
    # Work is shared out by process. Set before NumPy loads, this also saves starting idle thread pools.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS"):
        os.environ[variable] = "1"
    # The libraries load a million lasting objects, which the default would search for cycles again and again.
    gc.set_threshold(100_000)

    from neuroharm.pipeline import config, demo_run, runs

    if demo:
        demo_run.run_demo(demo, options, command)
    elif rebuilt:
        runs.rebuild_report(rebuilt, **options)
    else:
        runs.execute(config.resolve(options), {"Command": command})


def _recodings(occurrences: list[list[str]]) -> dict[str, dict[str, str]]:
    """``sex 1=M 2=F group 1=autism`` as a mapping per column."""
    recodings: dict[str, dict[str, str]] = {}
    for words in occurrences:
        if "=" in words[0] or "=" not in words[-1]:
            raise UsageError(
                f"--recode takes COLUMN OLD=NEW ..., such as sex 1=M 2=F, not {shlex.join(words)}."
            )
        column = words[0]
        for word in words:
            if "=" in word:
                old, _, new = word.rpartition("=")
                recodings.setdefault(column, {})[old] = new
            else:
                column = word
    return recodings


@contextmanager
def _font_cache() -> Iterator[None]:
    """Without a home, matplotlib would warn in every process, and index the fonts again in each."""
    # Unlike Path.home, this does not fail for a user whom the system does not know, as in a container.
    if "MPLCONFIGDIR" in os.environ or os.access(os.path.expanduser("~"), os.W_OK):  # noqa: PTH111
        yield
        return
    with TemporaryDirectory(prefix="neuroharm-") as os.environ["MPLCONFIGDIR"]:
        try:
            yield
        finally:
            del os.environ["MPLCONFIGDIR"]


class _Progress(logging.StreamHandler[Any]):
    def handleError(self, record: logging.LogRecord) -> None:
        """A reader that leaves early, such as ``head``, does not disturb the run."""
        if isinstance(sys.exception(), BrokenPipeError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.stream.fileno())
        else:
            super().handleError(record)


@contextmanager
def _printing_log(quiet: bool) -> Iterator[None]:
    progress, problems = _Progress(sys.stdout), logging.StreamHandler(sys.stderr)
    progress.addFilter(lambda record: not quiet and record.levelno < logging.WARNING)
    problems.setLevel(logging.WARNING)
    problems.setFormatter(logging.Formatter("neuroharm: warning: %(message)s"))
    logger = logging.getLogger("neuroharm")
    logger.addHandler(progress)
    logger.addHandler(problems)
    try:
        yield
    finally:
        logger.removeHandler(progress)
        logger.removeHandler(problems)
