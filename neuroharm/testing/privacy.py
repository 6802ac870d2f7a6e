"""Tries to read a few people's values back from a model file, as someone who holds only that file might."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from neuroharm.errors import DesignError
from neuroharm.plugin import Classifier
from neuroharm.plugin.model_file import load_model, save_model
from neuroharm.study import AGE, HEAD_SIZE, FloatArray, Study
from neuroharm.testing.trial import outputs

# The regions are the samples of the attack, which learns a recipe on half of them and tries it on the rest.
_REGIONS = [f"roi_{number:03}" for number in range(240)]
_LEVEL, _SD = 1000.0, 50.0
_MOST_EXPLAINED = 0.5


class SecretStudy(NamedTuple):
    study: Study
    secret: FloatArray
    """How the last site's controls deviate on average in each region. All but one could work out the last."""


def with_small_site(sites: Mapping[str, int], small_site: str, people: int, seed: int) -> SecretStudy:
    """Sites of so many people, a quarter of them patients, and one more with a few controls."""
    rng = np.random.default_rng(seed)
    site = np.repeat([*sites, small_site], [*sites.values(), people])
    n = len(site)
    is_patient = (np.arange(n) % 4 == 3) & (site != small_site)
    scans = {
        "participant_id": [f"{seed}-{row}" for row in range(n)],
        "site": site,
        "group": np.where(is_patient, "patient", "control"),
        AGE: rng.uniform(20, 70, n),
        "sex": rng.choice(["F", "M"], n),
        HEAD_SIZE: rng.normal(1.5e6, 1e5, n),
    }
    deviations = rng.normal(size=(n, len(_REGIONS)))
    deviations[is_patient, :4] -= 1.5
    # The small site has no effect of its own, which would hide its people a little.
    effects = sum(np.outer(site == name, rng.normal(0, 0.5, len(_REGIONS))) for name in sites)
    values = _LEVEL + _SD * (deviations + effects)
    study = Study.build(values, _REGIONS, pd.DataFrame(scans), covariates=[AGE, "sex", HEAD_SIZE])
    return SecretStudy(study, deviations[-people:].mean(axis=0))


def leak_of(model: Any, study: Study, secret: FloatArray) -> str | None:
    """What the file of a model that learnt from ``study`` gives away, if anything."""
    with TemporaryDirectory() as folder:
        save_model(model, Path(folder, "model.npz"))
        loaded = load_model(Path(folder, "model.npz"))
    arrays = list(_arrays("", loaded.get_state()))
    own = {"measure": study.values, "age": study.numbers(AGE), "head size": study.numbers(HEAD_SIZE)}
    for place, array in arrays:
        for what, values in own.items():
            if _holds_any(array, values):
                return f"{place} holds someone's exact {what}"

    by_place = {place: rows for place, array in arrays if len(rows := _by_region(array))}
    recipes = {f"a row of {place}": [row[None] for row in rows] for place, rows in by_place.items()}
    recipes |= {f"the rows of {place}": [rows] for place, rows in by_place.items()}
    # One array may hide the people, and give them away when it is taken from another.
    small = [rows for rows in by_place.values() if len(rows) <= 12]
    recipes["several arrays together"] = [np.vstack(small)] if small else []
    recipes["what the model makes of a made-up scan"] = list(_probed(loaded, study))
    for where, candidates in recipes.items():
        if (share := max((_explained(secret, rows) for rows in candidates), default=0)) > _MOST_EXPLAINED:
            return f"{share:.0%} of the variance in a small site's controls can be read from {where}"
    return None


def _arrays(place: str, value: Any) -> Iterator[tuple[str, FloatArray]]:
    """Every array and number of a state. A list or a mapping of numbers counts as an array."""
    if isinstance(value, Mapping | list | tuple):
        items = dict(value if isinstance(value, Mapping) else enumerate(value))
        if items and all(isinstance(item, int | float) for item in items.values()):
            yield place, np.array(list(items.values()), dtype=np.float64)
        else:
            for key, item in items.items():
                yield from _arrays(f"{place}[{key!r}]" if place else str(key), item)
    elif (array := np.asarray(value)).dtype.kind in "iuf":
        yield place, array.astype(np.float64)


def _holds_any(array: FloatArray, values: FloatArray) -> bool:
    known, numbers = np.sort(values, axis=None), array.ravel()
    nearest = known[np.searchsorted(known, numbers * (1 - 1e-13)).clip(max=len(known) - 1)]
    return bool(np.isclose(numbers, nearest, rtol=1e-13, atol=0).any())


def _by_region(array: FloatArray) -> FloatArray:
    """The array as rows of one number for each region, however it is laid out."""
    n = len(_REGIONS)
    if n in array.shape:
        return np.moveaxis(array, array.shape.index(n), -1).reshape(-1, n)
    if array.size % n:
        return np.empty((0, n))
    return np.vstack([array.reshape(-1, n), array.reshape(n, -1).T])


def _probed(model: Any, study: Study) -> Iterator[FloatArray]:
    """The results of one typical scan, as if at the small site and at another."""
    if isinstance(model, Classifier):
        return
    probe = study.take(np.array([len(study) - 1, 0])).blinded()
    with suppress(DesignError):
        yield outputs(model, probe.with_values(np.full(probe.values.shape, _LEVEL))).reshape(
            -1, len(_REGIONS)
        )


def _explained(secret: FloatArray, rows: FloatArray) -> float:
    """The share of the secret's variance that a linear recipe finds in regions that it was not learnt on."""
    rows = np.nan_to_num(rows, posinf=0, neginf=0)
    rows = rows - rows.mean(axis=1, keepdims=True)
    spread = rows.std(axis=1, keepdims=True)
    design = np.vstack([np.ones(len(secret)), rows / np.where(spread > 0, spread, 1)]).T
    recipe = np.linalg.lstsq(design[::2], secret[::2])[0]
    return float(1 - np.mean((secret[1::2] - design[1::2] @ recipe) ** 2) / np.var(secret[1::2]))
