"""Does what the parsed flags ask for."""

import json
import logging
import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from neuroharm.errors import NothingSelectedError, UsageError
from neuroharm.keywords import recodings


def dispatch(options: dict[str, Any], arguments: Sequence[str]) -> None:
    if "list_plugins" in options:
        from neuroharm.cli.plugin_list import print_options, print_plugins

        name = options["list_plugins"]
        return print_options(name) if name else print_plugins()
    if "bids_exec_spec" in options:
        from neuroharm.cli.exec_spec import descriptor

        return print(json.dumps(descriptor(), indent=2))

    options.pop("debug", None)
    level = logging.WARNING if options.pop("quiet", False) else logging.INFO
    with _printing_log(logging.DEBUG if options.pop("verbose", False) else level), _font_cache():
        return _run(options, shlex.join(["neuroharm", *arguments]))


def _run(options: dict[str, Any], command: str) -> None:
    demo, rebuilt, pooled = (options.pop(name, None) for name in ("demo", "rebuild_report", "meta"))
    if (n_commands := sum(map(bool, (demo, rebuilt, pooled)))) and n_commands + ("input" in options) > 1:
        raise UsageError("--demo, --rebuild-report and --meta each stand alone, with no INPUT OUTPUT LEVEL.")
    if not n_commands and "level" not in options and ("input" in options or "config" not in options):
        raise UsageError(
            "Give INPUT OUTPUT LEVEL, where LEVEL is group or participant. See neuroharm --help."
        )
    for words in options.get("recode", ()):
        if "=" in words[0] or "=" not in words[-1]:
            raise UsageError(
                f"--recode takes COLUMN OLD=NEW ..., such as sex 1=M 2=F, not {shlex.join(words)}."
            )
    if "recode" in options:
        options["recode"] = recodings(options["recode"])
    for name in options.keys() & {"participant_label", "session_label"}:
        options[name] = _labels(options[name])
    # Work is shared out by process. Set before NumPy loads, this also saves starting idle thread pools.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS"):
        os.environ[variable] = "1"

    from neuroharm.pipeline import config, drawing, runs

    if demo:
        from neuroharm.pipeline.demo_run import run_demo

        run_demo(demo, options, command)
    elif rebuilt:
        drawing.rebuild_report(rebuilt, **options)
    elif pooled:
        from neuroharm.pipeline.meta import pool_runs

        pool_runs(pooled[1:], {"output": pooled[0], **options}, {"Command": command})
    elif (resolved := config.resolve(options)).options.output is None:
        raise UsageError("Give INPUT and OUTPUT, on the command line or in the config file.")
    else:
        runs.execute(resolved, {"Command": command})


def _labels(given: list[str]) -> list[str]:
    """The labels themselves, or the one file that lists them."""
    if len(given) > 1 or not os.path.isfile(given[0]):  # noqa: PTH113  Path raises on long names.
        return given
    labels = Path(given[0]).read_text(encoding="utf-8-sig", errors="replace").split()
    if not (labels := [label for label in labels if label not in ("participant_id", "session_id")]):
        raise NothingSelectedError(f"{given[0]} has no labels. Put one on each line.")
    return labels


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
def _printing_log(level: int) -> Iterator[None]:
    progress, problems = _Progress(sys.stdout), logging.StreamHandler(sys.stderr)
    progress.addFilter(lambda record: level <= record.levelno < logging.WARNING)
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
