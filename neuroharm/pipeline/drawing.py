"""A group-level run's maps and report, and ``--rebuild-report``."""

import os
from pathlib import Path, PurePosixPath
from typing import Any

from neuroharm.errors import UsageError
from neuroharm.options import checked_options
from neuroharm.outputs.derivatives import read_results
from neuroharm.outputs.transaction import staged
from neuroharm.pipeline.config import ATLAS_OPTIONS, RunOptions, saved_options
from neuroharm.pipeline.run_log import log, recording
from neuroharm.pipeline.terminal import log_findings
from neuroharm.results import Results


def draw(results: Results, folder: Path, options: RunOptions) -> None:
    from neuroharm.outputs.maps import write_maps

    write_maps(results, folder, options.user_atlas)
    if not options.no_report:
        from neuroharm.outputs.report import write_report

        log_findings(write_report(results, folder, options.context, options.user_atlas).findings)


def rebuild_report(output: str | os.PathLike[str], **options: Any) -> None:
    """Draw the maps, figures and report of the group-level run in ``output`` again, without refitting."""
    check_only_drawing(options, "--rebuild-report")
    results, config = read_results(output), Path(output, "code", "config.toml")
    if not options.keys() & ATLAS_OPTIONS and config.exists():
        options |= saved_options(config, ATLAS_OPTIONS)
    checked = RunOptions(**checked_options(RunOptions, {"output": output, **options}, "neuroharm"))
    with recording():
        if checked.user_atlas and not results.grid:
            checked.user_atlas.check(results.regions)
        with staged(Path(output), _is_drawing, ["report.html"]) as folder:
            draw(results, folder, checked)
        log.info("Done: %s", Path(output, "report.html"))


def check_only_drawing(options: dict[str, Any], command: str, *also: str) -> None:
    if unused := sorted(set(options) - {*ATLAS_OPTIONS, "nprocs", "mem_mb", *also}):
        raise UsageError(f"{command} fits nothing, so --{unused[0].replace('_', '-')} has no effect.")


def _is_drawing(path: PurePosixPath) -> bool:
    return path.parts[0].startswith(("report.html", "figures", "tpl-", "atlas-"))


def is_group_file(path: PurePosixPath) -> bool:
    return _is_drawing(path) or path.parts[0] in ("group", "code")
