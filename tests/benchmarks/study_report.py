"""Reports of several designs, and participants' pages, offline in headless Chromium.

With a folder as its argument, this keeps the runs there, each with a picture of its first screen.
"""

import harness

# isort: split
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(harness.ROOT))
from neuroharm.simulate import Cohort, Disease, FollowUp, simulate_frame
from tests.report.browser import chromium, faults_of

_MOST_MB, _TALLEST = 10, 12_400


def photographed(browser, report):
    """Saves a picture of a group report's first screen, and returns the page's height."""
    page = browser.new_page()
    page.set_viewport_size({"width": 980, "height": 800})
    page.goto(report.as_uri())
    if page.locator("#findings").count():
        findings = page.locator("#findings").bounding_box()
        clip = {"x": 0, "y": 0, "width": 980, "height": findings["y"] + findings["height"] + 16}
        page.screenshot(path=report.with_suffix(".png"), clip=clip, full_page=True)
    return page.evaluate("document.documentElement.scrollHeight")


def runs_in(folder):
    """By name: the input, the level, and further arguments."""
    data = harness.data_folder()
    ill, visits = Disease("ill", {"Hippocampus": -2.0}, rates={"Putamen": -3.0}), FollowUp(visits=3)
    for name, cohorts in {
        "visits": [Cohort("north", 60, follow_up=visits), Cohort("north", 30, ill, follow_up=visits)],
        "clinic": [Cohort("clinic", 8), Cohort("clinic", 12, ill)],
    }.items():
        simulate_frame(cohorts).to_csv(folder / f"{name}.csv", index=False)
    abide = "--recode group 1=autism 2=control sex 1=M 2=F --measure all --associate ADOS_TOTAL FIQ"
    abide += " --interactions age sex --flag qc_anat_rater_2=fail,maybe qc_anat_rater_3=fail,maybe"
    person = ["--model", folder / "visits/group/normative_model.npz", "--participant-label", "0070"]
    return {
        "demo": ["--demo"],
        "abide1": [data / "studies/abide1", "group", *abide.split()],
        "one-site": [data / "freesurfer/fs741_ds004604", "group"],
        "visits": [folder / "visits.csv", "group"],
        "clinic": [folder / "clinic.csv", "group"],
        "person": [folder / "visits.csv", "participant", *person],
    }


def main():
    failed = False
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        folder = Path(*sys.argv[1:] or [scratch]).resolve()
        folder.mkdir(exist_ok=True)
        for name, (source, *rest) in runs_in(folder).items():
            command = [sys.executable, "-m", "neuroharm", source, folder / name, *rest, "--quiet"]
            subprocess.run(command, check=True)
            for report in sorted((folder / name).rglob("*report.html"))[-2:]:
                size, faults = report.stat().st_size / 1e6, faults_of(browser, report)
                height = photographed(browser, report)
                print(f"{name}/{report.name}: {size:.1f} MB, {height} px; faults: {faults or 'none'}")
                failed |= size >= _MOST_MB or height > _TALLEST or bool(faults)
    sys.exit(failed)


if __name__ == "__main__":
    main()
