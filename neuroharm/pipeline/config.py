"""A run's options, from flags, keywords and a TOML file. ``neuroharm --help`` says what each means."""

import math
import os
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

import pandas as pd
import tomli_w
from joblib import cpu_count
from pydantic import Field

from neuroharm.errors import NoInputError, UnknownLevelError, UsageError, suggestion
from neuroharm.execution import Context
from neuroharm.loading import load_inputs
from neuroharm.options import checked_options, options_of
from neuroharm.plugin import defaults
from neuroharm.plugin.registry import installed
from neuroharm.readers.layouts.inputs import path_of
from neuroharm.readers.options import ReadOptions
from neuroharm.regions.geometry import UserAtlas
from neuroharm.study import Study

Source: TypeAlias = Path | pd.DataFrame
Settings = dict[str, dict[str, Any]]

_PATHS = (
    *("input", "add_input", "path", "output", "participants", "freesurfer_dir", "region_groups", "mask"),
    *("column_names", "model", "atlas_image", "atlas_labels", "atlas_background"),
)
# The BIDS execution specification has its own words for the levels.
_LEVELS = {"group": "group", "participant": "participant", "dataset": "group", "subject": "participant"}
ATLAS_OPTIONS = ("atlas_image", "atlas_labels", "atlas_background")
# About what it costs a worker process to import the libraries, and the memory to allow it.
_START_SECONDS, _PROCESS_MB = 3.0, 1000


@dataclass(frozen=True)
class RunOptions:
    """Every option that is not about reading."""

    output: Path | None = None
    level: Literal["group", "participant"] = "group"
    analysis: list[str] | None = None
    contrast: tuple[str, str] | None = None
    harmonizer: str = defaults.HARMONIZER
    classifier: str | None = None
    normative_model: str | None = None
    metric: str = defaults.METRIC
    model: Path | None = None
    same_site: list[str] | None = None
    same_sex_codes: bool = False
    resamples: Annotated[int, Field(ge=0)] = 199
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    save_training_data: bool = False
    dry_run: bool = False
    nprocs: Annotated[int, Field(ge=1)] | None = None
    mem_mb: Annotated[int, Field(ge=1)] | None = None
    scheduler: str | None = None
    device: str | None = None
    no_report: bool = False
    atlas_image: Path | None = None
    atlas_labels: Path | None = None
    atlas_background: Path | None = None

    @property
    def context(self) -> Context:
        fitting = max(1, self.mem_mb // _PROCESS_MB) if self.mem_mb else math.inf
        return Context(
            self.seed, self.resamples, int(min(self.nprocs or cpu_count(), fitting)), _START_SECONDS
        )

    @cached_property
    def user_atlas(self) -> UserAtlas | None:
        if self.atlas_image and self.atlas_labels:
            return UserAtlas(self.atlas_image, self.atlas_labels, self.atlas_background)
        if any(getattr(self, name) for name in ATLAS_OPTIONS):
            raise UsageError("An atlas of your own needs both --atlas-image and --atlas-labels.")
        return None


@dataclass(frozen=True)
class Config:
    inputs: list[tuple[Source, ReadOptions]]
    options: RunOptions
    settings: Settings = field(default_factory=dict)
    """Options by plugin or analysis, not yet checked."""
    set_directly: frozenset[str] = frozenset()
    """Those named by ``--set``. A config file may also describe plugins that this run does not use."""
    flags: frozenset[str] = frozenset()
    """The analyses' own flags that were given."""
    loaded: Study | None = None
    """A study that stands in place of ``inputs``."""

    def study(self) -> Study:
        return load_inputs(self.inputs) if self.loaded is None else self.loaded

    def to_toml(self, settings: Settings) -> str:
        """A config file that repeats this run. ``settings`` has every option of what ran."""
        inputs = [
            {"path": source if isinstance(source, Path) else "(a DataFrame)", **_given(reading)}
            for source, reading in self.inputs
        ] or [{"path": "(a Study)"}]
        # One input goes at the top, where INPUT on the command line replaces it.
        reading = {"input": inputs} if len(inputs) > 1 else {"input": inputs[0].pop("path"), **inputs[0]}
        options = {name: str(x) if _is_installed(name, x) else x for name, x in _given(self.options).items()}
        return tomli_w.dumps(_tomlable({**options, **reading, "set": settings}))


def resolve(given: Mapping[str, Any]) -> Config:
    """Check and merge the options. Those given directly override those of the ``config`` file."""
    given = {name: value for name, value in given.items() if value is not None}
    saved = _read_config(Path(given.pop("config"))) if "config" in given else {}
    settings = _without_retired(_settings(saved.pop("set", {})))
    direct = _settings(given.pop("set", {}))
    for_run, for_reading = options_of(RunOptions), options_of(ReadOptions)
    of_host = [*for_run, *for_reading, "input", "add_input", "set", "config"]
    flagged = [(name, flag.option) for name, flag in installed().flags if flag.option not in of_host]
    flags = {option: (saved | given)[option] for _, option in flagged if option in saved or option in given}
    for name, option in flagged:
        if option in flags:
            direct.setdefault(name, {})[option] = flags[option]
    for owner, values in direct.items():
        settings.setdefault(owner, {}).update(values)
    blocks = saved.pop("input") if isinstance(saved.get("input"), list) else []
    merged = saved | given

    _refuse_unknown(merged, [*of_host, *(option for _, option in flagged)], "There is no option")
    if not ("input" in merged or blocks):
        raise UsageError("There is no input. Give one, directly or in the config file.")
    if (level := merged.get("level", "group")) not in _LEVELS:
        raise UnknownLevelError(f"There is no level {level!r}. {suggestion(str(level), _LEVELS)}")
    merged["level"] = _LEVELS[level]
    run_options = {name: value for name, value in merged.items() if name in for_run}
    if (sites := run_options.get("same_site")) is not None:
        run_options["same_site"] = list(map(str, [sites] if isinstance(sites, str | int) else sites))
    reading = {name: value for name, value in merged.items() if name in for_reading}
    options = RunOptions(**checked_options(RunOptions, run_options, "neuroharm"))
    config = Config([], options, settings, frozenset(direct), frozenset(flags))
    if isinstance(first := merged.get("input"), Study):
        if too_late := given.keys() & {*reading, "add_input"}:
            raise UsageError(f"A Study has been read already. Give {min(too_late)} to neuroharm.load.")
        return replace(config, loaded=first)
    return replace(config, inputs=_inputs(first, merged.get("add_input", []), blocks, reading, given))


def _without_retired(saved: Settings) -> Settings:
    """A saved config lists every option of its release, also those that have since lost their meaning."""
    plugins = installed().plugins
    retired = {
        name: getattr(plugins[name].load(), "retired_options", ()) for name in saved.keys() & plugins.keys()
    }
    return {
        name: {option: value for option, value in values.items() if option not in retired.get(name, ())}
        for name, values in saved.items()
    }


def saved_options(path: Path, names: Iterable[str]) -> dict[str, Any]:
    """Those of ``names`` that a config file sets."""
    saved = _read_config(path)
    return {name: saved[name] for name in names if name in saved}


def _inputs(
    first: Any, added: Any, blocks: list[Any], reading: dict[str, Any], overriding: Mapping[str, Any]
) -> list[tuple[Source, ReadOptions]]:
    """INPUT and ``--add-input``, then the ``[[input]]`` blocks. A block for one of the former replaces it."""
    described: dict[Path, list[tuple[Source, ReadOptions]]] = {}
    for block in blocks:
        if not isinstance(block, dict) or "path" not in block:
            raise UsageError('Each [[input]] block of the config file needs a line such as path = "study".')
        _refuse_unknown(block, [*options_of(ReadOptions), "path"], "An [[input]] block has no option")
        path = block.pop("path")
        flags = {name: value for name, value in reading.items() if name in overriding}
        described.setdefault(Path(path).resolve(), []).extend(_listed(path, [], reading | block | flags))
    added = added if isinstance(added, list | tuple) else [added]
    sources = [source for source in (first, *added) if source is not None]
    inputs: list[tuple[Source, ReadOptions]] = []
    for source, options in _listed(sources[0], sources[1:], reading) if sources else []:
        own = described.pop(source.resolve(), None) if isinstance(source, Path) else None
        inputs += own or [(source, options)]
    return inputs + [entry for entries in described.values() for entry in entries]


def _listed(first: Any, added: list[Any], reading: dict[str, Any]) -> list[tuple[Source, ReadOptions]]:
    options = ReadOptions.checked(reading, "neuroharm")
    inputs = [(first, options), *((source, options.for_added_input()) for source in added)]
    return [(source if isinstance(source, pd.DataFrame) else path_of(source), own) for source, own in inputs]


def _refuse_unknown(given: Iterable[str], known: list[str], complaint: str) -> None:
    for name in given:
        if name not in known:
            raise UsageError(f"{complaint} {name!r}. {suggestion(name, known)}")


def _settings(given: Mapping[str, Any] | Iterable[str] | str) -> Settings:
    """From ``["name.x=1"]``, ``{"name.x": 1}`` or ``{"name": {"x": 1}}``."""
    if not isinstance(given, Mapping):
        texts = [given] if isinstance(given, str) else list(given)
        if bare := [text for text in texts if "=" not in text]:
            raise UsageError(f"--set takes NAME.OPTION=VALUE, not {bare[0]!r}.")
        return _settings(dict(text.split("=", 1) for text in texts))
    settings: Settings = {}
    for key, value in given.items():
        owner, _, option = key.partition(".")
        if not option and not isinstance(value, Mapping):
            raise UsageError(f"--set needs a plugin or analysis before the option, as in NAME.{key}={value}.")
        values: Mapping[str, Any] = {option: value} if option else value
        settings.setdefault(owner, {}).update({name.replace("-", "_"): item for name, item in values.items()})
    return settings


def _read_config(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise NoInputError(f"There is no config file at {path}.")
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise UsageError(f"{path} is not valid TOML in UTF-8: {error}.") from None
    return _anchored(table, path.parent)


def _anchored(table: dict[str, Any], folder: Path) -> dict[str, Any]:
    """With underscores in option names, and paths taken from the config file's folder."""

    def anchor(value: Any) -> Any:
        if isinstance(value, list):
            return [anchor(item) for item in value]
        if isinstance(value, dict):
            return _anchored(value, folder)
        return folder / Path(str(value)).expanduser()

    named = {name.replace("-", "_"): value for name, value in table.items()}
    return {
        name: anchor(x) if name in _PATHS and not _is_installed(name, x) else x for name, x in named.items()
    }


def _is_installed(option: str, value: object) -> bool:
    """Whether this is the name of a pretrained model, and so no path."""
    return option == "model" and str(value) in installed().pretrained


def _given(options: RunOptions | ReadOptions) -> dict[str, Any]:
    values = {option.name: getattr(options, option.name) for option in fields(options)}
    return {name: value for name, value in values.items() if value is not None}


def _tomlable(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _tomlable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_tomlable(item) for item in value]
    if isinstance(value, os.PathLike):
        return str(Path(value).absolute())
    # TOML has no null, but options read this text as one.
    return "null" if value is None else value
