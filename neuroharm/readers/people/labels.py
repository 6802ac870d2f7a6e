"""Sex, site and family."""

from functools import partial

import numpy as np

from neuroharm.errors import DataError, listing
from neuroharm.readers import headers
from neuroharm.readers.files.text import is_code, label_key, relabelled, with_one_spelling, words_of
from neuroharm.readers.people.catalogue import Catalogue
from neuroharm.readers.people.fields import Field
from neuroharm.study import SEX, Factor

_SEXES: dict[str, str | None] = {
    **dict.fromkeys(("m", "male", "man", "men", "boy", "males"), "M"),
    **dict.fromkeys(("f", "female", "woman", "women", "girl", "females"), "F"),
    **dict.fromkeys(("o", "other", "intersex", "non-binary", "nonbinary", "diverse"), "O"),
    **dict.fromkeys(
        ("u", "unk", "unknown", "missing", "none", "not reported", "prefer not to say", "-1", "-9", "-99"),
        None,
    ),
}
_LARGEST_USUAL_FAMILY = 5
_SITE_LIKE = frozenset({"site", "scanner", "center", "centre", "hospital"})


def read_sex(catalogue: Catalogue) -> Factor | None:
    fields = catalogue.find(SEX, catalogue.options.sex_column, headers.SEX_KEYS)
    if not fields:
        if catalogue.is_covariate(SEX):
            catalogue.notes.append("There is no sex column, so nothing adjusts these scans for sex.")
        return None
    return catalogue.take(SEX, fields, partial(_sexes, catalogue))


def _sexes(catalogue: Catalogue, field: Field) -> Factor:
    def sex(level: str) -> str | None:
        key = label_key(level)
        meaning = label_key(field.meanings.get(key, level))
        return _SEXES[meaning] if meaning in _SEXES else _SEXES.get(key, key if is_code(key) else level)

    sexes = relabelled(field.text, sex)
    unexplained = [level for level in sexes.levels if level not in ("F", "M", "O")]
    if not unexplained or not catalogue.is_covariate(SEX, [field]):
        return sexes
    if len(unexplained) == len(sexes.levels) <= 2 and all(map(is_code, unexplained)):
        # Adjusting for sex does not need to know which code is which.
        catalogue.notes.append(
            f"Sex is coded {' and '.join(unexplained)} with no explanation, and is used as such. To report "
            "it, or to share a model between studies, say which is which with --recode sex OLD=M OLD=F."
        )
        return sexes
    raise DataError(
        f"{field.place(int(np.argmax(sexes.is_in(*unexplained))))}: column {field.name!r} has the "
        f"unexplained code(s) {listing(unexplained)}. Say what they mean with --recode sex "
        f"{unexplained[0]}=F (or =M, =O, =n/a)."
    )


def read_site(catalogue: Catalogue) -> Factor:
    if fields := catalogue.find("site", catalogue.options.site_column, headers.SITE_KEYS):
        site = with_one_spelling(catalogue.take("site", fields, explained, by_session=True))
        if site.levels or catalogue.options.participant_label or len(site) == 1:
            return site
    alike = [
        one.name
        for one in catalogue.fields
        if not _SITE_LIKE.isdisjoint(words_of(one.name)) and len(one.text.levels) > 1
    ]
    if alike and not catalogue.options.site_column:
        catalogue.notes.append(
            f"The data set counts as one site. If {listing(alike)} tells its scanners apart, give "
            "--site-column."
        )
    return catalogue.renamed("site", catalogue.scans.dataset)


def read_family(catalogue: Catalogue) -> Factor | None:
    fields = catalogue.find("family", catalogue.options.family_column, (*headers.FAMILY_KEYS, "family"))
    if fields and fields[0].key == "family" and not catalogue.options.family_column:
        # Under this heading, a few values that many people share are a family history.
        fewest = max(2, len(catalogue.scans.person.present) / _LARGEST_USUAL_FAMILY)
        fields = [one for one in fields if len(one.raw.present) > fewest]
    return catalogue.take("family", fields, lambda field: field.text) if fields else None


def explained(field: Field) -> Factor:
    """Codes give way to their meaning in the sidecar. Words are short and known to the user, so they stay."""
    return relabelled(
        field.text, lambda level: field.meanings.get(label_key(level), level) if is_code(level) else level
    )
