"""Directives that print the command's own help, so that the reference cannot fall behind it."""

import io
from contextlib import redirect_stdout

from docutils import nodes
from docutils.parsers.rst import Directive

from neuroharm.cli.parser import build_parser
from neuroharm.cli.plugin_list import print_options
from neuroharm.plugin.registry import installed


def _literal(text):
    return nodes.literal_block(text, text, language="text")


class CommandHelp(Directive):
    def run(self):
        return [_literal(build_parser().format_help())]


class SettingsHelp(Directive):
    def run(self):
        built_in = [name for name, known in installed().plugins.items() if known.distribution == "neuroharm"]
        blocks = []
        for name in built_in:
            with redirect_stdout(io.StringIO()) as text:
                print_options(name)
            blocks.append(_literal(text.getvalue()))
        return blocks


def setup(app):
    app.add_directive("command-help", CommandHelp)
    app.add_directive("settings-help", SettingsHelp)
    return {"parallel_read_safe": True}
