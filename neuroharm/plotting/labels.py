"""Users' text as a figure's labels, and the room that it needs."""

import itertools
from collections.abc import Iterable, Sequence


def printable(text: object) -> str:
    return "".join(character if character.isprintable() else " " for character in str(text))


def shortened(text: object, most: int = 34) -> str:
    """Cut in the middle, since names often differ at the end."""
    text = printable(text)
    return text if len(text) <= most else f"{text[: most - most // 2 - 1]}…{text[-(most // 2) :]}"


def told_apart(labels: Iterable[object], most: int = 34) -> list[str]:
    """Shortened labels. Where that would make two alike, the start and end that all share go first."""
    whole = [str(label) for label in labels]
    texts = [shortened(label, most) for label in whole]
    if len(set(texts)) == len(set(whole)):
        return texts
    start = max(_shared_start(whole) - 6, 0)
    end = max(_shared_start([label[start:][::-1] for label in whole]) - 4, 0)
    return [
        shortened("…" * bool(start) + label[start : len(label) - end] + "…" * bool(end), most)
        for label in whole
    ]


def _shared_start(texts: Sequence[str]) -> int:
    return len(list(itertools.takewhile(lambda column: len(set(column)) == 1, zip(*texts, strict=False))))


def text_width(texts: Iterable[str]) -> float:
    """Inches that the longest of some tick labels needs, generously."""

    def width(character: str) -> float:
        return (
            0.105 if character > "\u2e7f" or character in "MWmw…" else 0.076 if character.isupper() else 0.06
        )

    return max((sum(map(width, text)) for text in texts), default=0.0)


def room_for(labels: Iterable[object], most: int = 34) -> float:
    """The left margin that ``Panel.name_rows`` needs."""
    return text_width(told_apart(labels, most)) + 0.2
