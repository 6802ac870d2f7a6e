"""BIDS labels for users' text."""

import hashlib
import re
import unicodedata

_LONGEST = 48


def bids_label(*parts: str, marked: bool = False) -> str:
    """Letters and digits that stand for ``parts`` and for nothing else, whatever other labels there are.

    Plain text is kept as it is. Anything else loses its other characters and gains a digest of what it was.
    So does text that is ``marked``.
    """
    text = "\0".join(parts)
    plain = re.sub("[^A-Za-z0-9]", "", unicodedata.normalize("NFKD", text))[:_LONGEST]
    if plain and plain == text and not marked:
        return plain
    return f"{plain}x{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:8]}"
