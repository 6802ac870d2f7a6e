"""A run's centile curves, with its people on them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import ndtri

from neuroharm.errors import UsageError, suggestion
from neuroharm.plotting.centiles import MARKERS, Chart, Curves, draw_centiles
from neuroharm.plotting.sheet import Sheet
from neuroharm.results import Results
from neuroharm.study import FloatArray

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CENTILES = {f"p{centile:g}": ndtri(centile / 100) for centile in (2.5, 25, 50, 75, 97.5)}
_MOST_REGIONS, _MOST_BANDS = 24, 10
PEOPLE_IN_A_BAND = 10


def plot_centiles(results: Results, regions: str | Sequence[str], each_person: bool = True) -> "Figure":
    """Centile curves of a run's norms, with the controls and up to four groups on them.

    People are drawn at their own age and centile, as if all came from one site. Without ``each_person``, a
    point sums up ten or more people of similar age, so that the figure can be shared.
    """
    names = [regions] if isinstance(regions, str) else list(regions)
    return draw_group_centiles(results, names, each_person).figure()


def draw_group_centiles(results: Results, names: Sequence[str], each_person: bool) -> Sheet:
    curves = results["centiles"]
    if not 0 < len(names) <= _MOST_REGIONS:
        raise UsageError(f"A centile figure holds 1 to {_MOST_REGIONS} regions.")
    for name in (name for name in names if name not in curves["region"].to_numpy()):
        raise UsageError(f"There are no curves for {name!r}. {suggestion(name, curves['region'].unique())}")
    people, described = _people(results, names), {region.name: region for region in results.regions}
    if "sex" not in curves:
        curves, people = curves.assign(sex=""), people.assign(sex="")
    is_control = people["group"].isin(results.tables["measures"].metadata["ControlLabels"])
    sizes = people[~is_control].value_counts(["group", "sex"])
    groups = sizes[sizes >= (1 if each_person else PEOPLE_IN_A_BAND)].index.unique("group")[: len(MARKERS)]

    def lines(name: str, sex: str, own: pd.DataFrame) -> Curves:
        def points(rows: pd.Series) -> FloatArray:
            placed = _placed(people.loc[rows & (people["sex"] == sex), ["age", name]].dropna(), own)
            return placed if each_person else _age_bands(placed)

        patients = {group: points(people["group"] == group) for group in groups}
        return Curves(
            sex, own["age"].to_numpy(), own[[*_CENTILES]].to_numpy().T, points(is_control), patients
        )

    return draw_centiles(
        [
            Chart(
                described[name].label_with_unit,
                [lines(name, *own) for own in curves[curves["region"] == name].groupby("sex")],
            )
            for name in names
        ]
    )


def _people(results: Results, regions: Sequence[str]) -> pd.DataFrame:
    """One scan of each person whose z does not include their scanner, with age, sex and the regions' z."""
    z, scans = results["zscores"], results["measures"]
    keys = [key for key in ("participant_id", "dataset", "session_id") if key in z and key in scans]
    if "deviation_summary" in results:
        z = z[~z["site"].isin(results["deviation_summary"].query("unseen_site")["site"])]
    about = scans.drop_duplicates(keys).reindex(columns=[*keys, "age", "sex"])
    people = z[[*keys, "group", *dict.fromkeys(regions)]].merge(about, on=keys)
    return people.sort_values("age", kind="stable").drop_duplicates(
        [key for key in keys if key != "session_id"]
    )


def _placed(people: pd.DataFrame, curves: pd.DataFrame) -> FloatArray:
    """From ages and z to ages and values, by straight lines between the curves and beyond them."""
    ages, z = people.to_numpy(float).T
    levels, each = np.array([*_CENTILES.values()]), np.arange(len(z))
    above = np.searchsorted(levels, z).clip(1, len(levels) - 1)
    share = (z - levels[above - 1]) / np.diff(levels)[above - 1]
    at_age = np.array([np.interp(ages, curves["age"], curves[name]) for name in _CENTILES])
    values = (1 - share) * at_age[above - 1, each] + share * at_age[above, each]
    return np.column_stack([ages, values.clip(min=0) if (at_age > 0).all() else values])


def _age_bands(points: FloatArray) -> FloatArray:
    """Each band's mean age and value, without its highest and lowest quarter. ``points`` go by age."""
    n_bands = min(len(points) // PEOPLE_IN_A_BAND, _MOST_BANDS)
    bands = [np.sort(band, axis=0) for band in np.array_split(points, n_bands)] if n_bands else []
    return np.reshape([band[len(band) // 4 : -(len(band) // 4)].mean(axis=0) for band in bands], (-1, 2))
