"""Names the plugin at fault when one crashes or returns something impossible."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import ArrayLike

from neuroharm.errors import NeuroharmError, PluginError, count, listing
from neuroharm.plugin.registry import name_of
from neuroharm.study import FloatArray, Study


@contextmanager
def blamed_on(plugin: object) -> Iterator[None]:
    try:
        yield
    except (NeuroharmError, MemoryError, Warning):
        raise
    except (Exception, SystemExit) as error:
        raise PluginError(f"Plugin {name_of(plugin)!r} failed: {type(error).__name__}: {error}") from error


def checked_shape(plugin: object, output: ArrayLike, shape: tuple[int, ...]) -> FloatArray:
    array = np.asarray(output, dtype=np.float64)
    if array.shape != shape:
        raise PluginError(f"Plugin {name_of(plugin)!r} returned shape {array.shape} where {shape} was due.")
    return array


def checked_finite(plugin: object, output: ArrayLike, shape: tuple[int, ...]) -> FloatArray:
    array = checked_shape(plugin, output, shape)
    if not np.isfinite(array).all():
        raise PluginError(f"Plugin {name_of(plugin)!r} returned NaN or infinite values.")
    return array


def checked_cells(plugin: object, output: ArrayLike, study: Study) -> FloatArray:
    """One number for each of the study's cells: missing where the cell is, and nowhere else."""
    cells = checked_shape(plugin, output, study.values.shape)
    missing = np.isnan(study.values)
    faulty = ~(np.isfinite(cells) | missing)
    if faulty.any():
        regions = listing(study.regions[index].name for index in np.flatnonzero(faulty.any(axis=0)))
        raise PluginError(
            f"Plugin {name_of(plugin)!r} returned NaN or infinity for "
            f"{count(faulty.sum(), 'measured value')}, in {regions}."
        )
    return np.where(missing, np.nan, cells) if missing.any() else cells
