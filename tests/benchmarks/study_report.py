"""The reports of the demo, abide1 and a one-site study, offline in headless Chromium.

With a path as its argument, this also saves the README's screenshot of the demo's report there.
"""

import harness

# isort: split
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(harness.ROOT))
from tests.report.browser import chromium, faults_of


def screenshot(browser, report, path):
    page = browser.new_page()
    page.set_viewport_size({"width": 980, "height": 800})
    page.goto(report.as_uri())
    findings = page.locator("#findings").bounding_box()
    clip = {"x": 0, "y": 0, "width": 980, "height": findings["y"] + findings["height"] + 16}
    page.screenshot(path=path, clip=clip, full_page=True)


def main():
    data, failed = harness.data_folder(), False
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        runs = {
            "demo": ["--demo", Path(folder, "demo")],
            "abide1": [data / "tidy/abide1.tsv", Path(folder, "abide1"), "group"],
            "one-site": [data / "freesurfer/fs741_ds004604", Path(folder, "one-site"), "group"],
        }
        for name, arguments in runs.items():
            subprocess.run([sys.executable, "-m", "neuroharm", *arguments], check=True, capture_output=True)
            report = Path(folder, name, "report.html")
            size, faults = report.stat().st_size / 1e6, faults_of(browser, report)
            print(f"{name}: {size:.1f} MB (target under 10); faults: {faults or 'none'}")
            failed |= size >= 10 or bool(faults)
        if sys.argv[1:]:
            screenshot(browser, Path(folder, "demo/report.html"), sys.argv[1])
    sys.exit(failed)


if __name__ == "__main__":
    main()
