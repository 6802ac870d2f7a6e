"""Errors that a user can act on. The command prints their message and exits with their BIDS App code."""

import shlex
from collections.abc import Iterable
from difflib import get_close_matches
from typing import SupportsInt


class NeuroharmError(Exception):
    """Base of every error whose message names a cause and a remedy."""

    exit_code = 1


class InvalidBidsError(NeuroharmError, ValueError):
    """The input claims to be a BIDS data set and is not a valid one."""

    exit_code = 16


class NothingSelectedError(NeuroharmError, ValueError):
    """The options select no scan."""

    exit_code = 18


class UsageError(NeuroharmError, ValueError):
    """An option is unknown, malformed or at odds with another."""

    exit_code = 64


class UnknownLevelError(UsageError):
    """The analysis level is unknown."""

    exit_code = 17


class DataError(NeuroharmError, ValueError):
    """The input is unreadable, ambiguous or impossible."""

    exit_code = 65


class DesignError(DataError):
    """The study's design cannot answer an analysis's question. A default run skips it and says why."""


class ModelFileError(DataError):
    """A model file is damaged, foreign or too new."""


class NoInputError(NeuroharmError):
    """An input does not exist, or holds no measures."""

    exit_code = 66


class ClusterError(NeuroharmError):
    """The cluster cannot be reached or used."""

    exit_code = 69


class PluginError(NeuroharmError):
    """A plugin is broken or returned something impossible."""

    exit_code = 70


class OutputError(NeuroharmError):
    """An output cannot be created."""

    exit_code = 73


class WriteError(OutputError):
    """The disk is full or failing."""

    exit_code = 74


class UnknownKeyError(UsageError, KeyError):
    """Something was looked up under a name that it does not have."""

    # KeyError would put quotes around the message.
    __str__ = Exception.__str__


class NeuroharmWarning(UserWarning):
    """Something was left out or assumed. A run copies these into its log and report."""


class Caution(str):
    """A note that qualifies the findings. The terminal and the report set it apart from plain notes."""

    __slots__ = ()


def suggestion(given: str, known: Iterable[str]) -> str:
    """A sentence that points from a misspelt name to the likely one, or lists them all."""
    names = sorted(known)
    close = get_close_matches(given, names, n=1)
    if close:
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {listing(names, most=30)}." if names else "There are none to choose from."


def count(n: SupportsInt, noun: str, plural: str = "") -> str:
    return f"{int(n):,} {noun if int(n) == 1 else plural or noun + 's'}"


def pasteable(*words: object) -> str:
    """Options as a shell takes them."""
    return shlex.join(map(str, words))


def listing(items: Iterable[object], most: int = 6) -> str:
    """The first few items, and how many more there are."""
    texts = [str(item) for item in items]
    more = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more
