"""``--demo``: two simulated data sets, each with controls and a disease of its own."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from neuroharm.errors import UsageError
from neuroharm.outputs.transaction import staged
from neuroharm.pipeline.config import resolve
from neuroharm.pipeline.runs import execute
from neuroharm.simulate import Cohort, Disease, simulate_frame, write_bids

DISEASES = {
    "north": Disease("disease A", {"Hippocampus": -1.5, "entorhinal": -1.5}),
    "south": Disease("disease B", {"Putamen": -1.5, "precentral": -1.5}),
}
_CONTROLS, _PATIENTS = 120, 80
_DESCRIPTION = (
    f"Two simulated data sets, each with {_CONTROLS} controls and {_PATIENTS} patients of its own disease, "
    "and with ageing, sex, head size and site effects in every region."
)


def run_demo(output: str, options: Mapping[str, Any], command: str) -> None:
    if options.get("dry_run"):
        raise UsageError("--demo writes its inputs, so it cannot be a --dry-run.")
    first, *others = (Path(output, "inputs", site) for site in DISEASES)
    config = resolve({"input": first, "add_input": others, "output": output, **options})
    with staged(Path(output), lambda path: path.parts[0] == "inputs") as folder:
        for index, (site, disease) in enumerate(DISEASES.items()):
            cohorts = [Cohort(site, _CONTROLS), Cohort(site, _PATIENTS, disease)]
            frame = simulate_frame(cohorts, seed=len(DISEASES) * config.options.seed + index)
            write_bids(frame, folder / "inputs" / site, f"Simulated data set {site}")
    planted = {disease.name: dict(disease.effects) for disease in DISEASES.values()}
    execute(config, {"Command": command, "Simulation": {"Diseases": planted, "Description": _DESCRIPTION}})
