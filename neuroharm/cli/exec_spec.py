"""The Boutiques descriptor that the BIDS execution specification asks for, made from the parser."""

import argparse
from typing import Any

from neuroharm import errors
from neuroharm._version import __version__
from neuroharm.cli.parser import build_parser

# The specification's own names for what every BIDS App takes.
_STANDARD_IDS = {
    "input_dataset": "InputDataset",
    "output": "OutputLocation",
    "level": "AnalysisLevel",
    "participant_label": "SubjectLabel",
    "session_label": "SessionLabel",
    "help": "Help",
    "version": "ToolVersion",
}


def descriptor() -> dict[str, Any]:
    parser = build_parser()
    actions = sorted(parser._actions, key=lambda action: bool(action.option_strings))
    inputs = [_input(action) for action in actions if action.dest != "input"]
    failures = [kind for kind in vars(errors).values() if "exit_code" in getattr(kind, "__dict__", ())]
    return {
        "name": "neuroharm",
        "tool-version": __version__,
        "schema-version": "0.5",
        "description": parser.description,
        "command-line": " ".join(["neuroharm", *(entry["value-key"] for entry in inputs)]),
        "inputs": inputs,
        "output-files": [
            {"id": "results", "name": "Results", "path-template": "[OUTPUT]", "optional": False},
            {
                "id": "report",
                "name": "Group report",
                "path-template": "[OUTPUT]/report.html",
                "optional": True,
            },
        ],
        "error-codes": [{"code": kind.exit_code, "description": kind.__doc__} for kind in failures],
        "custom": {"BIDSAppSpecVersion": "0.1.0", "OutputDataSpecification": "1.11.0"},
    }


def _input(action: argparse.Action) -> dict[str, Any]:
    entry: dict[str, Any] = {
        "id": _STANDARD_IDS.get(action.dest, action.dest),
        "name": action.dest.replace("_", " "),
        "description": action.help,
        "type": _type(action),
        "value-key": f"[{action.dest.upper()}]",
        "optional": bool(action.option_strings) and action.dest != "input_dataset",
    }
    if action.option_strings:
        entry["command-line-flag"] = action.option_strings[-1]
    if action.nargs in ("+", 2):
        entry["list"] = True
    if action.nargs == 2:
        entry |= {"min-list-entries": 2, "max-list-entries": 2}
    if action.type is int:
        entry["integer"] = True
    if (
        choices := ("dataset", "subject", "group", "participant")
        if action.dest == "level"
        else action.choices
    ):
        entry["value-choices"] = list(choices)
    return entry


def _type(action: argparse.Action) -> str:
    if action.nargs == 0:
        return "Flag"
    if action.type is int:
        return "Number"
    return "File" if action.metavar in ("PATH", "FILE", "DIR") else "String"
