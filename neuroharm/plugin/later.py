"""Work that a fit leaves until it is needed, since most fits are in folds that never need it."""

from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

Value = TypeVar("Value")


class Later(Generic[Value]):
    """A value that is computed on first use. Pickling computes it, so the data behind it goes nowhere."""

    def __init__(self, compute: Callable[[], Value]) -> None:
        self._compute: Callable[[], Value] | None = compute

    @classmethod
    def of(cls, value: Value) -> "Later[Value]":
        later = cls(lambda: value)
        later.get()
        return later

    def get(self) -> Value:
        if (compute := self._compute) is not None:
            self._value, self._compute = compute(), None
        return self._value

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Later.of, (self.get(),)
