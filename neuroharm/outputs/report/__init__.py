"""The group report: one offline page, built from saved results alone."""

from neuroharm.outputs.report.assembly import Report, build_report, write_report
