"""Which columns the analyses adjust for."""

from dataclasses import replace

import numpy as np

from neuroharm.errors import Caution, UsageError, pasteable, suggestion
from neuroharm.readers.headers import ABOUT_PEOPLE, HEADINGS
from neuroharm.readers.ledger import Ledger
from neuroharm.readers.options import NO_COLUMN, ReadOptions
from neuroharm.readers.people.age import ask_about_months
from neuroharm.regions.names import key_of
from neuroharm.study import AGE, HEAD_SIZE, SEX, Study
from neuroharm.study.columns import IDENTITY, is_missing

_FEW = 0.1
_FORBIDDEN = {"site": "site is always modelled", "group": "that would hand the models the answer"}


def with_covariates(study: Study, asked: list[str] | None) -> Study:
    has_sizes = study.grid is None and any(region.scales_with_head for region in study.regions)
    ledger, names = Ledger(ReadOptions()), [_resolved(study, x) for x in asked or () if x != NO_COLUMN]
    names = _defaults(study, has_sizes, ledger) if asked is None else list(dict.fromkeys(names))
    if AGE in names:
        ask_about_months(study, ledger)
    size, history = HEAD_SIZE if HEAD_SIZE in names and has_sizes else None, ledger.history((), [])
    return replace(study, covariates=tuple(names), size_covariate=size, history=study.history + history)


def _defaults(study: Study, has_sizes: bool, ledger: Ledger) -> list[str]:
    usual = (AGE, SEX, HEAD_SIZE) if has_sizes else (AGE, SEX)
    lacks = {name: is_missing(study.columns[name]) for name in usual if name in study.columns}
    names = [name for name in lacks if not lacks[name].all()]
    n_wrong = sum(x.region == HEAD_SIZE and "smaller" in x.reason for x in study.history.exclusions)
    if has_sizes and HEAD_SIZE not in names:
        ledger.note(Caution("There is no usable head size (eTIV), so volumes and areas are not adjusted."))
    # Some of those scans may have been excluded since.
    elif has_sizes and (n_wrong := min(n_wrong, lacks[HEAD_SIZE].sum())) > _FEW * len(study):
        names.remove(HEAD_SIZE)
        said = f"The analyses do not adjust for eTIV: it is smaller than the brain in {n_wrong} of"
        why = f"{len(study)} scans, which is over a tenth, so the rest cannot be trusted"
        ledger.note(Caution(f"{said} {why}. To use it, name it in --covariates."))
    # Scans that lack a covariate are left out, so where many do, the user must choose what to lose.
    is_empty = np.isnan(study.values[:, :: 1 + len(study.regions) // 20]).all(axis=1)
    counts = ~(is_missing(study.group) | is_empty)
    for name in names:
        if (n := lacks[name][counts].sum()) > counts.sum() * (_FEW if name == HEAD_SIZE else 0.5):
            rest = [other for other in names if other != name] or [NO_COLUMN]
            strict, lenient = pasteable("--covariates", *names), pasteable("--covariates", *rest)
            said = f"{n} of {counts.sum()} scans have no {name}. To leave them out, give {strict}"
            ledger.ask(name, f"{said}; to keep them, and not adjust for {name}, give {lenient}.")
    return names


def _resolved(study: Study, name: str) -> str:
    """The study's column that ``name`` means, which may be the heading that a table gave it."""
    known = dict.fromkeys(HEADINGS.head_size, HEAD_SIZE) | dict.fromkeys(HEADINGS.sex, SEX)
    known |= {key_of(x.column or ""): HEAD_SIZE for x in study.history.accounts if x.role == HEAD_SIZE}
    known |= {key_of(column): column for column in study.columns}
    for role in ABOUT_PEOPLE:
        known |= {key_of(x): role for x, own in study.roles.items() if own.get(f"{role}_column") == x}
    column = name if name in study.columns else known.get(key_of(name), name)
    if column not in study.columns:
        hint = suggestion(name, set(study.columns) - set(IDENTITY))
        raise UsageError(f"--covariates: there is no column {name!r}. {hint}")
    if column in IDENTITY:
        raise UsageError(f"Leave {name!r} out of --covariates: {_FORBIDDEN.get(column, 'it names scans')}.")
    return column
