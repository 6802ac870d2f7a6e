"""The command's flags. Their values are checked in ``neuroharm.pipeline.config``."""

import argparse
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from neuroharm._version import __version__
from neuroharm.cli.reading_flags import add_reading_flags
from neuroharm.errors import UsageError, suggestion
from neuroharm.plugin import defaults
from neuroharm.plugin.registry import installed

_USAGE = """%(prog)s INPUT OUTPUT {group,participant} [options]
       %(prog)s --meta OUTPUT RUN [RUN ...]
       %(prog)s --demo OUTPUT
       %(prog)s --list-plugins [NAME]"""
_DESCRIPTION = (
    "From regional brain measures of several sites: find where groups differ, harmonize the sites, score "
    "each person against norms and their own earlier scans, and measure each group's heterogeneity."
)
_SYNONYMS = {
    **dict.fromkeys(("--n-cpus", "--n-procs", "--nthreads"), "--nprocs"),
    "--skip-bids-validation": "--skip-bids-validator",
    "--subject-label": "--participant-label",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See neuroharm --help.")


def build_parser() -> argparse.ArgumentParser:
    """Only flags that were given reach the namespace, so that they alone override a config file."""
    parser = _Parser(
        prog="neuroharm",
        usage=_USAGE,
        description=_DESCRIPTION,
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add(
        "input", nargs="?", metavar="INPUT", help="a BIDS data set, a FreeSurfer subjects folder, or table(s)"
    )
    add("output", nargs="?", metavar="OUTPUT", help="the folder for the results")
    add("level", nargs="?", metavar="LEVEL", help="group (the whole study) or participant (each person)")
    add_reading_flags(parser.add_argument_group("reading the study").add_argument)
    methods = parser.add_argument_group("methods")
    _add_methods(methods.add_argument)
    _add_running(parser.add_argument_group("running").add_argument)
    _add_report(parser.add_argument_group("report").add_argument)
    _add_commands(parser.add_argument_group("other commands").add_argument)
    _add_bids_app(parser.add_argument_group("as in other BIDS Apps").add_argument)
    for _, flag in installed().flags:
        # Analyses may share a flag. One that the host has taken leaves the analysis with --set.
        if (name := f"--{flag.option.replace('_', '-')}") not in parser._option_string_actions:
            many: dict[str, Any] = {"nargs": "+", "action": "extend"} if flag.many else {}
            methods.add_argument(name, metavar=flag.metavar, help=flag.help.replace("%", "%%"), **many)
    return parser


def _add_methods(add: Any) -> None:
    analyses = installed().names("analysis")
    add(
        "--analysis",
        nargs="+",
        action="extend",
        choices=analyses,
        metavar="NAME",
        help=f"any of {', '.join(analyses)}; default: all that the design allows",
    )
    add("--contrast", nargs=2, metavar=("A", "B"), help="the two groups to separate")
    add("--harmonizer", metavar="PLUGIN", help=f"default: {defaults.HARMONIZER}")
    add("--classifier", metavar="PLUGIN", help=f"default: {defaults.CLASSIFIER}")
    add("--normative-model", metavar="PLUGIN", help=f"default: {defaults.NORMATIVE_MODEL}")
    add("--metric", metavar="PLUGIN", help=f"default: {defaults.METRIC}")
    add(
        "--model",
        metavar="NAME_OR_FILE",
        help=f"score with saved norms, such as {defaults.PRETRAINED_NORMS}; group level adapts new sites",
    )
    add(
        "--same-site",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="these sites are the very scanners that --model knows by these names",
    )
    add("--same-sex-codes", action="store_true", help="unexplained codes of sex mean what they do in --model")
    add(
        "--set",
        nargs="+",
        action="extend",
        metavar="NAME.OPTION=VALUE",
        help="an option of a plugin or an analysis; --list-plugins NAME lists them",
    )
    add("--resamples", type=int, metavar="N", help="null resamples of every test (default 199; 0 skips them)")
    add("--seed", type=int, metavar="N", help="default: 0")
    add("--save-training-data", action="store_true", help="save models whole, even if that gives people away")


def _add_running(add: Any) -> None:
    add("--config", metavar="FILE", help="a TOML file of options; flags override it")
    add("--dry-run", action="store_true", help="read and audit the study, and write nothing")
    add("--nprocs", type=int, metavar="N", help="local processes (default: every core); also --n-cpus")
    add("--mem-mb", type=int, metavar="MB", help="start no more than one process for each 1,000 MB")
    add("--scheduler", metavar="HOST:PORT", help="send the work to this Dask scheduler")
    add("--device", metavar="NAME", help="where a normative model computes, such as cuda (default: cpu)")
    add("--quiet", action="store_true", help="print only warnings and errors")
    add("-v", "--verbose", action="store_true", help="also print the audit's tables and every note")
    add("--debug", action="store_true", help="show the traceback of an error")


def _add_report(add: Any) -> None:
    add("--no-report", action="store_true", help="write the tables and maps alone")
    add("--atlas-image", metavar="FILE", help="a NIfTI label image, to draw any other atlas")
    add("--atlas-labels", metavar="FILE", help="its table of numbers and region names")
    add("--atlas-background", metavar="FILE", help="its anatomical image, if it is not in MNI space")


def _add_commands(add: Any) -> None:
    add("--demo", metavar="OUTPUT", help="simulate two data sets under OUTPUT/inputs, and analyse them")
    add("--meta", nargs="+", metavar=("OUTPUT", "RUN"), help="pool the site effects of several runs")
    add("--rebuild-report", metavar="OUTPUT", help="draw the report again from saved results")
    add("--list-plugins", nargs="?", const="", metavar="NAME", help="list the plugins, or one's options")
    add("--bids-exec-spec", action="store_true", help="print this command's Boutiques descriptor")
    add("--version", action="version", version=f"neuroharm {__version__}")


def _add_bids_app(add: Any) -> None:
    add("--input-dataset", nargs="+", metavar="PATH", help="INPUT, and then any more data sets")
    add("--skip-bids-validator", action="store_true", help="accepted, though no validator is run anyway")


def parse(arguments: Sequence[str]) -> dict[str, Any]:
    """The options that were given. ``--participant_label`` means ``--participant-label``, and so on."""
    parser = build_parser()
    spelt = [re.sub(r"^--[\w-]+", _spelt, word) for word in arguments]
    # Alone, -v asks for the version, as in the first BIDS Apps.
    spelt = ["--version"] if spelt == ["-v"] else spelt
    options, unknown = parser.parse_known_intermixed_args(spelt)
    if unknown and unknown[0].startswith("-"):
        flag = unknown[0].partition("=")[0]
        raise UsageError(f"There is no option {flag}. {suggestion(flag, parser._option_string_actions)}")
    if unknown:
        parser.error(f"unexpected argument {unknown[0]!r}")
    given = vars(options)
    given.pop("skip_bids_validator", None)
    if datasets := given.pop("input_dataset", None):
        if "level" in given:
            parser.error("--input-dataset stands in place of INPUT, so give only OUTPUT and LEVEL before it")
        moved = {new: given[old] for old, new in (("input", "output"), ("output", "level")) if old in given}
        given |= {"input": datasets[0], **moved}
        given |= {"add_input": [*datasets[1:], *given.get("add_input", ())]} if datasets[1:] else {}
    return given


def _spelt(flag: re.Match[str]) -> str:
    name = flag[0].replace("_", "-")
    return _SYNONYMS.get(name, name)
