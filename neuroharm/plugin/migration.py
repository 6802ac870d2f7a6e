"""Brings the state in an older model file up to the present format, one format at a time."""

from typing import Any

from neuroharm.plugin.reference import age_span


def _from_format_1(state: dict[str, Any]) -> dict[str, Any]:
    """Format 1 lists a region's fields by position, and has no roles, reference sample or site records."""
    if "schema_" not in state:
        return state
    names = ("name", "structure", "group", "hemisphere", "measure", "atlas")
    regions = [dict(zip(names, region, strict=True)) for region in state["schema_"]["regions"] or ()]
    sample = {
        "people": None,
        "sites": state["sites_"],
        "ages": age_span(state.get("ranges_", {}).get("age", ())),
        "atlases": tuple(sorted({region["atlas"] for region in regions} - {None})),
        "freesurfer_versions": None,
    }
    schema = state["schema_"] | {"regions": regions, "roles": {}}
    return state | {"schema_": schema, "reference_sample_": sample, "site_records_": {}}


MIGRATIONS = {1: _from_format_1}
"""By format, the step to the next."""
