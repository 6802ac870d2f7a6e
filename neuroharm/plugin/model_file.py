"""Model files: an ``.npz`` of plain arrays and one JSON manifest. Loading one runs no code from it."""

import json
import os
import warnings
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from uuid import uuid4
from zipfile import BadZipFile

import numpy as np

from neuroharm._version import __version__
from neuroharm.errors import (
    DesignError,
    ModelFileError,
    NeuroharmWarning,
    NoInputError,
    PluginError,
    UsageError,
    listing,
)
from neuroharm.keywords import in_keywords
from neuroharm.plugin.base import Plugin
from neuroharm.plugin.blame import blamed_on
from neuroharm.plugin.migration import MIGRATIONS
from neuroharm.plugin.model import StudyModel
from neuroharm.plugin.registry import create, installed

FORMAT_VERSION = 2
_FORMAT = "neuroharm-model"


def save_model(model: Plugin, path: str | os.PathLike[str], *, keep_small_sites: bool = False) -> None:
    """Write a fitted model to exactly ``path``, whole or not at all.

    The file leaves out each site of under five controls, whose values it would give away, unless you
    ``keep_small_sites``. Where ``model.holds_participant_data``, the file contains the training scans.
    """
    if isinstance(model, StudyModel) and hasattr(model, "sites_") and not keep_small_sites:
        try:
            known, model = model.sites_, model.shareable()
        except DesignError as error:
            raise DesignError(
                f"The model was not saved. {error} For a file that you will not share, give "
                "keep_small_sites=True."
            ) from None
        for note in model.saving_notes(known):
            warnings.warn(note, NeuroharmWarning, stacklevel=2)
    arrays = packed(model)
    target = Path(path)
    partial = target.with_name(f".{target.name}.{uuid4().hex}")
    try:
        with partial.open("wb") as stream:
            np.savez(stream, **arrays)
        partial.replace(target)
    except OSError as error:
        # The user never named the partial file.
        raise OSError(error.errno, error.strerror, str(target)) from None
    finally:
        partial.unlink(missing_ok=True)


def packed(model: Plugin) -> dict[str, Any]:
    """The arrays of a model's file, its manifest among them."""
    known = installed().registration_of(model)
    if known is None:
        raise UsageError(
            f"{type(model).__name__} is not a registered plugin, so it could not be loaded again."
        )
    if not any(name.endswith("_") for name in vars(model)):
        raise UsageError(f"{known.spec.name} is not fitted yet: call fit before saving it.")
    # Where a model ran is no part of it.
    options = {name: value for name, value in model.get_params(deep=False).items() if name != "device"}
    arrays: dict[str, Any] = {}
    with blamed_on(model):
        state = model.get_state()
        manifest = {
            "format": _FORMAT,
            "format_version": FORMAT_VERSION,
            "neuroharm_version": __version__,
            "plugin": known.spec.name,
            "distribution": known.distribution,
            "options": _encode(options, arrays),
            "reference_sample": state.get("reference_sample_"),
            "state": _encode(state, arrays),
        }
    arrays["manifest"] = np.frombuffer(json.dumps(manifest).encode(), dtype=np.uint8)
    return arrays


@in_keywords
def load_model(
    path: str | os.PathLike[str],
    *,
    same_sites: Iterable[object] = (),
    same_sex_codes: bool = False,
    same_codes: Iterable[str] = (),
) -> Any:
    """Read a model that :func:`save_model` wrote, or one that is installed by name.

    It refuses scans whose site may only share a name with one of its own, or whose codes may mean something
    else than its training table's. ``same_sites`` names the sites that are the model's. ``same_sex_codes``
    vouches for the codes of sex, and ``same_codes`` for those of the columns that it names.
    """
    path = _located(path)
    try:
        with Path(path).open("rb") as stream, np.load(stream, allow_pickle=False) as arrays:
            manifest = json.loads(arrays["manifest"].tobytes())
            _check(manifest, path)
            options, state = _decode(manifest["options"], arrays), _decode(manifest["state"], arrays)
        for version in range(manifest["format_version"], FORMAT_VERSION):
            state = MIGRATIONS[version](state)
        model = create(manifest["plugin"], **options)
        model.set_state(state)
    except (ModelFileError, PluginError):
        raise
    except (BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, NotImplementedError) as error:
        raise ModelFileError(
            f"{path} is not a neuroharm model file, or is damaged or cut short. Copy or save it again."
        ) from error
    if not isinstance(model, StudyModel):
        return model
    sites = [same_sites] if isinstance(same_sites, str | int) else same_sites
    return model.doubting(sites, same_sex_codes, [same_codes] if isinstance(same_codes, str) else same_codes)


def _located(given: str | os.PathLike[str]) -> Path:
    path, pretrained = Path(given), installed().pretrained
    if (name := os.fspath(given)) in pretrained:
        if path.is_file():
            raise UsageError(
                f"{name} is both an installed model and a file here. For the file, give {path.absolute()}. "
                "For the installed model, rename the file."
            )
        return pretrained[name].path()
    if not path.is_file():
        named = f" Installed models go by name: {listing(pretrained)}." if pretrained else ""
        raise NoInputError(f"There is no model file at {given}.{named}")
    return path


def _check(manifest: Mapping[str, Any], path: object) -> None:
    if manifest["format"] != _FORMAT:
        raise ValueError(manifest["format"])
    if manifest["format_version"] > FORMAT_VERSION:
        raise ModelFileError(
            f"{path} has model format {manifest['format_version']}, and this neuroharm reads up to format "
            f"{FORMAT_VERSION}. Upgrade to neuroharm {manifest.get('neuroharm_version', '')} or later."
        )
    if manifest["plugin"] not in installed().plugins:
        raise ModelFileError(
            f"{path} needs the plugin {manifest['plugin']!r}. Install the distribution "
            f"{manifest['distribution']!r}, which provides it."
        )


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    """JSON in which every container is tagged, with arrays moved out into ``arrays``."""
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        key = f"array_{len(arrays)}"
        arrays[key] = value
        return {"array": key}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Mapping):
        return {"dict": [[_encode(key, arrays), _encode(item, arrays)] for key, item in value.items()]}
    if type(value) in (list, tuple):
        return {type(value).__name__: [_encode(item, arrays) for item in value]}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise TypeError(f"a model file cannot hold a {type(value).__name__}; override get_state and set_state")


def _decode(value: Any, arrays: Mapping[str, Any]) -> Any:
    match value:
        case {"array": key}:
            return arrays[key]
        case {"dict": pairs}:
            return {_decode(key, arrays): _decode(item, arrays) for key, item in pairs}
        case {"list": items}:
            return [_decode(item, arrays) for item in items]
        case {"tuple": items}:
            return tuple(_decode(item, arrays) for item in items)
    return value
