"""Sex, site and family."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from neuroharm.errors import DataError, count, listing, pasteable
from neuroharm.readers import headers
from neuroharm.readers.files.text import (
    divides,
    factor_of,
    is_code,
    label_key,
    relabelled,
    with_one_spelling,
    words_of,
)
from neuroharm.readers.options import NO_COLUMN
from neuroharm.readers.people.catalogue import Catalogue
from neuroharm.readers.people.control_words import usual_controls
from neuroharm.readers.people.fields import Field
from neuroharm.study import AGE, SEX, Factor, History, Study
from neuroharm.study.history import Question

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


def read_sex(catalogue: Catalogue) -> Factor | None:
    fields = catalogue.find(SEX, catalogue.options.sex_column, headers.SEX_KEYS)
    if not fields:
        alike = catalogue.unexplained(SEX)
        catalogue.lacks(SEX, [one for one in alike if len(one.text.levels) == 2])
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
        f"{field.place(int(np.argmax(sexes.is_in(*unexplained))))}: column {field.name!r} has unexplained "
        f"{listing(unexplained)}. Give {pasteable('--recode', SEX, *(f'{x}=n/a' for x in unexplained))}, "
        "with M, F or O in place of n/a where you know it."
    )


def read_site(catalogue: Catalogue) -> Factor:
    options, scans = catalogue.options, catalogue.scans
    fields = catalogue.find("site", options.site_column, headers.SITE_KEYS)
    site = with_one_spelling(catalogue.take("site", fields, explained, by_session=True)) if fields else None
    if site is None or not (site.levels or options.participant_label or len(site) == 1):
        site, fields = catalogue.renamed("site", _without_column(catalogue)), []
    alike = () if options.site_column else catalogue.unexplained("site", *["sample"] * (not fields))
    for other in (one for one in alike if one.link.kind != "phenotype" and AGE not in words_of(one.name)):
        labels = with_one_spelling(explained(other))
        if other.key == "cohort" and usual_controls(labels.levels):
            continue
        # Dates, notes and measurements have a value for nearly every scan.
        if divides(labels.codes, site.codes) and len(labels.levels) <= len(scans) / 3:
            text = (
                f"Column {other.name!r} ({listing(labels.levels)}) divides scans that would count as one "
                f"site. If it tells scanners apart, give {pasteable('--site-column', other.name)}, or else "
                f"{pasteable('--site-column', fields[0].name if fields else NO_COLUMN)}."
            )
            if fields:
                raise DataError(text)
            catalogue.questions.append(Question("site", text))
    return site


def _without_column(catalogue: Catalogue) -> Factor:
    """The data set is the site, unless tables of different people are."""
    options, scans = catalogue.options, catalogue.scans
    first, paths = np.full(len(scans.person.levels), -1), list[list[str]]()
    for link in (link for link in catalogue.links if link.kind == "measures" and len(link.scans)):
        people = scans.person.codes[link.scans]
        if (known := first[people].max()) < 0:
            paths.append(re.split(r"(?:\.[a-zA-Z]+)*(?:[/\\]| \(sheet |\)?$)", link.table.label))
        first[people] = len(paths) - 1 if known < 0 else known
    if len(paths) < 2:
        return scans.dataset
    names = ["/".join(x for x in path if any(x not in other for other in paths)) for path in paths]
    files = factor_of(first[scans.person.codes], [x or str(n) for n, x in enumerate(names, 1)])
    if options.site_per_file:
        return files
    # One table of controls or of training data beside the rest, or a table per person, tells of no sites.
    n_apart = sum(bool(usual_controls(x) or "train" in x) for x in map(words_of, names))
    is_plain = n_apart == 1 or len(paths) == len(scans.person.present)
    if not (is_plain or options.site_column) and divides(files.codes, scans.dataset.codes):
        text = (
            f"There is no site column, and different people come from {len(paths)} tables. If each table is "
            "a site, give --site-per-file; if all are one site, --site-column none. Or add a site column."
        )
        catalogue.questions.append(Question("site", text))
    return scans.dataset


def with_blanks_filled(study: Study, catalogue: Catalogue) -> Study:
    """A blank group, sex or site takes the one value that the person's other scans state."""
    for role in ("group", SEX, "site"):
        if role not in catalogue.roles.values() or role not in study.columns:
            continue
        column = study.factor(role)
        if (column.codes >= 0).all():
            continue
        # What is stated as unknown, or recoded to it, is not blank.
        fields = catalogue.recoded(role, (f for f in catalogue.fields if catalogue.roles.get(f.key) == role))
        is_blank, own = np.all([f.raw.codes < 0 for f in fields], axis=0), np.arange(len(study))
        n_values = pd.Series(column.codes).mask(is_blank).groupby(study.person).transform("nunique")
        stating = pd.Series(own).mask(is_blank).groupby(study.person).transform("first")
        is_lasting = role != "site" or n_values.max() < 2
        rows = np.where(is_blank & (n_values == 1) & is_lasting, stating, own).astype(np.intp)
        if n := (column.codes[rows] != column.codes).sum():
            is_control = study.is_control[rows if role == "group" else own]
            study = replace(study, columns={**study.columns, role: column[rows]}, is_control=is_control)
            study = study.with_history(
                notes=[f"In {count(n, 'scan')}, a blank {role} is taken from the person's other scans."]
            )
        n = (column.codes[rows] < 0).sum()
        if role == "site" and 2 * n > len(study) > 1 and not catalogue.options.site_column:
            text = (
                f"{n} of {len(study)} scans have no site, as when a spreadsheet's cells are merged. Fill "
                f"them in, or to leave those scans out, give {pasteable('--site-column', fields[0].name)}."
            )
            study = replace(study, history=study.history + History(questions=(Question(role, text),)))
    return study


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
