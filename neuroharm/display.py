"""The short text and HTML forms of the objects that users hold."""

from collections.abc import Mapping
from html import escape
from textwrap import shorten

_WIDEST = 400


class Summarised:
    """Shows as a title and a few labelled lines, in a terminal and in a notebook."""

    def _summary(self) -> tuple[str, Mapping[str, str]]:
        raise NotImplementedError

    def _lines(self) -> tuple[str, dict[str, str]]:
        title, lines = self._summary()
        return title, {name: shorten(text, _WIDEST, placeholder=" …") for name, text in lines.items() if text}

    def __repr__(self) -> str:
        title, lines = self._lines()
        return "".join([f"<{title}", *(f"\n  {name}: {text}" for name, text in lines.items()), ">"])

    def _repr_html_(self) -> str:
        title, lines = self._lines()
        cell = '<{0} style="text-align: left">{1}</{0}>'.format
        rows = (
            f"<tr>{cell('th', escape(name))}{cell('td', escape(text))}</tr>" for name, text in lines.items()
        )
        return f"<p><b>{escape(title)}</b></p><table>{''.join(rows)}</table>"

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        # Notebooks ask for this first, and scikit-learn's estimators have their own.
        return {"text/plain": repr(self), "text/html": self._repr_html_()}
