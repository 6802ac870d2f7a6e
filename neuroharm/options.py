"""A class's options are its constructor's typed parameters. This reads and checks them."""

import inspect
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, Literal, NamedTuple, get_args, get_origin, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from neuroharm.errors import UsageError, suggestion


class Option(NamedTuple):
    annotation: Any
    default: Any
    description: str
    choices: tuple[Any, ...]

    @property
    def has_default(self) -> bool:
        return self.default is not inspect.Parameter.empty


def _options_of(owner: type) -> Mapping[str, Option]:
    hints = get_type_hints(owner.__init__, include_extras=True)  # type: ignore[misc]
    options = {}
    for name, parameter in inspect.signature(owner).parameters.items():
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            annotation = hints.get(name, Any)
            info = FieldInfo.from_annotation(annotation)
            choices = get_args(info.annotation) if get_origin(info.annotation) is Literal else ()
            options[name] = Option(annotation, parameter.default, info.description or "", choices)
    return options


options_of: Callable[[type], Mapping[str, Option]] = cache(_options_of)


def checked_options(plugin_class: type, given: Mapping[str, Any], owner: str) -> dict[str, Any]:
    """``given`` as constructor arguments. Hyphens may stand for underscores, and text for any value."""
    options = options_of(plugin_class)
    checked = {}
    for key, value in given.items():
        name = key.replace("-", "_")
        if name not in options:
            raise UsageError(f"{owner} has no option {key!r}. {suggestion(name, options)}")
        adapter = TypeAdapter(options[name].annotation, config=ConfigDict(arbitrary_types_allowed=True))
        try:
            checked[name] = _validated(adapter, value)
        except ValidationError as error:
            reasons = dict.fromkeys(problem["msg"] for problem in error.errors())
            raise UsageError(f"{owner}.{key} cannot be {value!r}: {'; or '.join(reasons)}.") from None
    return checked


def _validated(adapter: TypeAdapter[Any], value: Any) -> Any:
    if isinstance(value, str):
        # From the command line every value is text: `null`, `[1, 2]` and `1,2` mean what they look like.
        for spelling in (value, json.dumps(value), f"[{value}]", json.dumps(value.split(","))):
            with suppress(ValidationError):
                return adapter.validate_json(spelling)
    return adapter.validate_python(value)
