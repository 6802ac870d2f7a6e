"""Sex, site and family."""

import re

import numpy as np

from neuroharm.errors import DataError, count, listing, pasteable
from neuroharm.readers.files import text
from neuroharm.readers.files.text import divides, is_code, label_key, with_one_spelling
from neuroharm.readers.headers import HEADINGS, LABELS, words_of
from neuroharm.readers.ids import Ids
from neuroharm.readers.ledger import either
from neuroharm.readers.options import NO_COLUMN
from neuroharm.readers.people.catalogue import Catalogue
from neuroharm.readers.people.controls import usual_controls
from neuroharm.readers.people.fields import Field, recoded
from neuroharm.study import AGE, SEX, Factor

_SEXES = {word: sex or None for sex, words in LABELS.sexes.items() for word in words}
_LARGEST_USUAL_FAMILY = 5


def read_sex(catalogue: Catalogue) -> Factor | None:
    if fields := catalogue.find(SEX, HEADINGS.sex):
        return catalogue.take(SEX, fields, lambda field: _sexes(field, catalogue))
    catalogue.lacks(SEX, [one for one in catalogue.unexplained(SEX) if len(one.text.levels) == 2])
    return None


def _sexes(field: Field, catalogue: Catalogue) -> Factor:
    own = {x: _SEXES.get(label_key(x), label_key(x) if is_code(x) else x) for x in field.text.levels}
    sexes = text.relabelled(field.text, lambda level: _SEXES.get(label_key(field.meaning(level)), own[level]))
    odd = [x for x in sexes.levels if x not in LABELS.sexes and catalogue.is_covariate(SEX, field)]
    if odd and not (len(odd) == len(sexes.levels) <= 2 and all(map(is_code, odd))):
        answer = pasteable("--recode", SEX, *(f"{x}=n/a" for x in odd))
        found = f"{field.place(sexes.is_in(*odd))} has unexplained {listing(odd)}"
        raise DataError(f"{found}. Give {answer}, with M, F or O in place of n/a where you know it.")
    if odd:  # Adjusting for sex does not need to know which code is which.
        catalogue.ledger.note(
            f"Sex is coded {' and '.join(odd)} with no explanation, and is used as such. To report it, "
            "or to share a model between studies, say which is which with --recode sex OLD=M OLD=F."
        )
    return sexes


def read_site(catalogue: Catalogue) -> Factor:
    options, fields = catalogue.options, catalogue.find("site", HEADINGS.site)
    site = with_one_spelling(catalogue.take("site", fields, Field.explained)) if fields else None
    if site is None or not (site.levels or options.participant_label or len(site) == 1):
        site, fields = recoded(_without_column(catalogue), options.recode_of("site")), []
    alike = () if options.site_column else catalogue.unexplained("site", *["sample"] * (not fields))
    for other in (one for one in alike if one.table.kind != "phenotype" and AGE not in words_of(one.name)):
        labels = with_one_spelling(other.explained())
        is_group = other.key == "cohort" and usual_controls(labels.levels)
        # Dates, notes and measurements have a value for nearly every scan.
        if divides(labels, site.codes) and len(labels.levels) <= len(site) / 3 and not is_group:
            choices = either("--site-column", other.name, fields[0].name if fields else NO_COLUMN)
            said = f"Column {other.name!r} ({listing(labels.levels)}) divides scans that count as one site."
            said += f" Say which column tells scanners apart, with {choices}."
            if fields:
                raise DataError(said)
            catalogue.ledger.ask("site", said)
    return site


def _without_column(catalogue: Catalogue) -> Factor:
    """The data set is the site, unless tables of different people are."""
    options, scans = catalogue.options, catalogue.scans
    first, paths = np.full(len(scans.person.levels), -1), list[list[str]]()
    for link in (link for link in catalogue.links if link.table.kind == "measures" and len(link.scans)):
        people = scans.person.codes[link.scans]
        if (known := first[people].max()) < 0:
            paths.append(re.split(r"(?:\.[a-zA-Z]+)*(?:[/\\]| \(sheet |\)?$)", link.table.label))
        first[people] = len(paths) - 1 if known < 0 else known
    names = ["/".join(x for x in path if any(x not in other for other in paths)) for path in paths]
    files = text.factor_of(first[scans.person.codes], [x or str(n) for n, x in enumerate(names, 1)])
    if options.site_per_file and len(paths) > 1:
        return files
    # One table of controls or of training data beside the rest, or a table per person, tells of no sites.
    n_apart = sum(bool(usual_controls(x) or "train" in x) for x in map(words_of, names))
    is_plain = n_apart == 1 or len(paths) == len(scans.person.present)
    if not (is_plain or options.site_column) and divides(files, scans.dataset.codes):
        said = f"Different people come from {len(paths)} tables, with no site column. If each is a site"
        catalogue.ledger.ask("site", f"{said}, give --site-per-file; if all are one, --site-column none.")
    return scans.dataset


def with_blanks_filled(columns: dict, scans: Ids, catalogue: Catalogue) -> dict:
    """A blank group, sex or site takes the one value that the person's other scans state."""
    filled, ledger = dict(columns), catalogue.ledger
    for role in ("group", SEX, "site"):
        fields = catalogue.for_role(role, (x for x in catalogue.fields if catalogue.roles.get(x.key) == role))
        if not fields or role not in columns or (codes := columns[role].codes).min() >= 0:
            continue
        # What is stated as unknown, or recoded to it, is not blank.
        is_blank = np.all([one.raw.codes < 0 for one in fields], axis=0)
        person = text.combinations(scans.person, scans.dataset)
        stating, odd = text.agreed(person, np.where(is_blank, np.nan, codes))
        is_lasting = ~np.isin(person, person[odd]) if role != "site" else not len(odd)
        filled[role] = columns[role][np.where(is_blank & is_lasting, stating[person], np.arange(len(codes)))]
        if n := (filled[role].codes != codes).sum():
            ledger.note(f"In {count(n, 'scan')}, a blank {role} is taken from the person's other scans.")
        n = (filled[role].codes < 0).sum()
        if role == "site" and 2 * n > len(codes) > 1 and not catalogue.options.site_column:
            said = f"{n} of {len(codes)} scans have no site, as when cells are merged. Fill them in"
            ledger.ask(role, f"{said}, or to leave them out, give {either('--site-column', fields[0].name)}.")
    return filled


def read_family(catalogue: Catalogue) -> Factor | None:
    fields = catalogue.find("family", [*HEADINGS.family, "family"])
    if fields and fields[0].key == "family" and not catalogue.options.family_column:
        # Under this heading, a few values that many people share are a family history.
        fewest = max(2, len(catalogue.scans.person.present) / _LARGEST_USUAL_FAMILY)
        fields = [one for one in fields if len(one.raw.present) > fewest]
    return catalogue.take("family", fields, lambda field: field.text) if fields else None
