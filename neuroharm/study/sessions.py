"""What the names of sessions, and dates written as text, say about time."""

import re
from functools import lru_cache

import numpy as np
import pandas as pd

from neuroharm.study.columns import Factor, FloatArray

PER_YEAR = {"y": 1.0, "m": 12.0, "w": 365.25 / 7, "d": 365.25}
TIME_UNIT = r"y|yo|yrs?|years?|m|mos?|months?|w|wks?|weeks?|d|days?"
DATE = r"(?:18|19|20)\d\d[-_.]?(?:0[1-9]|1[0-2])[-_.]?(?:0[1-9]|[12]\d|3[01])"
"""Year first, which is the one order that a name can show beyond doubt."""

ORIGIN, _ELAPSED, _COUNT, _PHASE = range(4)
_AFTER = r"(?:test|treatment|tx|op|intervention|training)?"
# A session's place on its scale is the number in its name, plus the offset.
_MEANINGS = (
    (r"sc|scmri|screen(?:ing)?", ORIGIN, -1),
    (rf"|bl|base|baseline(?:year1)?|initial|first|test|scan|before|pre{_AFTER}", ORIGIN, 0),
    (r"(?:session|tp?|time(?:point)?|v|visit|wave|scan|mri?|run)?(\d{1,4})", _COUNT, 0),
    (r"mid|during", _PHASE, 0.5),
    (rf"(?:after|retest|rescan|second|post{_AFTER})(\d?)", _PHASE, 1),
    (r"(?:fu|followup)(\d{0,2})", _PHASE, 11),
)
_SINCE = re.compile(rf"(?:fu|followup|post)?(?:(\d+)({TIME_UNIT})|({TIME_UNIT})(\d+))(?:fu|followupy?|post)?")


@lru_cache(maxsize=1024)
def meaning_of(session: str) -> tuple[float, float, float]:
    """A session's scale, its place on that scale, and its run. The first two are NaN for an unusual name.

    Places can be compared within one scale, and with those on the scale ``ORIGIN``.
    """
    run = re.search(r"(?:^|_)run-(\d+)", session)
    name = re.sub(r"(?:^|_)(?:run|acq|rec)-[^_]*|_arm_\d+$", "", session.casefold())
    name, number = re.sub(r"^ses(?!sion)|[\s_-]", "", name), int(run[1]) if run else 0
    if since := _SINCE.fullmatch(name):
        return _ELAPSED, int(since[1] or since[4]) / PER_YEAR[(since[2] or since[3])[0]], number
    for pattern, scale, offset in _MEANINGS:
        if found := re.fullmatch(pattern, name):
            return scale, offset + int("".join(found.groups()) or 0), number
    return np.nan, np.nan, number


def is_follow_up(session: str) -> bool:
    """Whether the name implies an earlier scan, as ``ses-2``, ``m12`` and ``retest`` do."""
    scale, place, _ = meaning_of(session)
    return place > (1 if scale == _COUNT else 0)


def years_since_baseline(sessions: Factor) -> FloatArray:
    """What names such as ``bl`` and ``m24`` say, or NaN."""
    meanings = map(meaning_of, sessions.levels)
    years = [place if scale == _ELAPSED else 0 if scale == ORIGIN else np.nan for scale, place, _ in meanings]
    return np.array([*years, np.nan])[sessions.codes]


def years_of(dates: Factor) -> FloatArray:
    """The date within each label, in years. Whether day or month leads must be shown by the dates."""
    texts = pd.Series(dates.present, dtype=object)
    year_first = texts.str.extract(rf"(?<!\d)({DATE.replace('_.', '_./')})(?:[T ]([\d:]{{4,8}}))?(?!\d)")
    stamps = year_first[0].fillna("").str.replace(r"\D", "", regex=True)
    stamps += year_first[1].fillna("").str.replace(":", "").str.ljust(6, "0")
    year_last = texts.str.extract(r"^(\d\d?)[-./ ]?([A-Za-z]{3}|(?<!\d)\d\d?(?!\d))[-./ ]?(\d{4})(?!\d)")
    spelt = year_last[0].fillna("") + " " + year_last[1].fillna("") + " " + year_last[2].fillna("")
    day_first, month_first = _parsed(spelt, "%d %m %Y"), _parsed(spelt, "%m %d %Y")
    readings = [x for x in (day_first, month_first) if x.count() == day_first.fillna(month_first).count()]
    sure = readings[0] if len(readings) == 1 else day_first.where(day_first == month_first)
    years = _parsed(stamps, "%Y%m%d%H%M%S").fillna(_parsed(spelt, "%d %b %Y")).fillna(sure)
    return np.append(years, np.nan)[dates.codes_in(dates.present)]


def _parsed(texts: pd.Series, layout: str) -> pd.Series:
    moments = pd.to_datetime(texts, format=layout, errors="coerce")
    return (moments - pd.Timestamp(0)) / pd.Timedelta(days=PER_YEAR["d"])
