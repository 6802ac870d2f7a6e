"""What a run says as it goes: what it understood, what needs attention, and what it found."""

import logging
from collections.abc import Iterable, Mapping, Sequence

from neuroharm.errors import Caution, count, listing
from neuroharm.pipeline.run_log import log
from neuroharm.plugin.report.blocks import Finding
from neuroharm.results import Result
from neuroharm.study import Study


def log_study(study: Study, audit: Result, with_tables: bool) -> None:
    """The audit's tables always reach the log file, and the terminal only ``with_tables`` or by ``-v``."""
    people = study.group[study.is_first_scan]
    sizes = {name: n for name, n in zip(people.levels, people.counts, strict=True) if n}
    controls = study.group[study.is_control].present
    log.info(
        "Read %s of %s: %s, %s. Covariates: %s.",
        count(len(study), "scan"),
        count(len(people), "person", "people"),
        count(len(study.regions), "voxel" if study.grid else "region"),
        count(len(study.site.present), "site"),
        ", ".join(study.covariates) or "none",
    )
    groups = (f"{n:,} {name}{' (reference)' * (name in controls)}" for name, n in sizes.items())
    log.info("  Groups: %s.", listing(groups, most=10) or "none")
    for name, table in audit.tables.items():
        if len(table.frame) and name != "audit_flags":
            shown = table.frame.astype(object).where(table.frame.notna(), float("nan")).infer_objects()
            text = shown.to_string(index=False, max_rows=100, na_rep="n/a", float_format="{:.4g}".format)
            log.log(logging.INFO if with_tables else logging.DEBUG, "\n%s\n%s", table.description, text)
    for row in audit.tables["audit_exclusions"].frame.head(0 if with_tables else 6).itertuples():
        log.info("  Left out %s: %s", count(row[-1], row.kind.replace("cell", "value")), row.reason)
    unused = audit.tables["audit_inputs"].frame.query("not used")
    if len(unused) and not with_tables:
        n_columns = unused["count"][unused["column"].notna()].sum()
        kinds = [(unused["count"].sum() - n_columns, "file"), (n_columns, "column")]
        log.info(
            "  Not used: %s. audit_inputs.tsv says why.",
            " and ".join(count(*kind) for kind in kinds if kind[0]),
        )
    log_notes(dict.fromkeys((*study.history.notes, *audit.notes)), logging.INFO)


def log_notes(notes: Iterable[str], plain_level: int = logging.DEBUG) -> None:
    for note in sorted(notes, key=lambda note: isinstance(note, Caution)):
        if isinstance(note, Caution):
            log.info("  Caution: %s", note)
        else:
            log.log(plain_level, "  %s", note)


def log_findings(findings: Mapping[str, Sequence[Finding]]) -> None:
    log.info("Findings:" if findings else "No analysis ran.")
    for finding in (finding for own in findings.values() for finding in own):
        # A verdict that ends in a colon is only the start of its sentence.
        log.info(
            "  %s", f"{finding.verdict} {finding.detail}" if finding.verdict[-1:] == ":" else finding.verdict
        )
