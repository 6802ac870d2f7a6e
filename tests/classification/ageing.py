"""Simulated studies in which patients are older but not ill. No two of them share a person."""

import numpy as np
import pandas as pd

from neuroharm.plugin import Study

EFFECTS = ("line", "curve", "local-curve", "site-slopes", "sex-slopes", "skew")


def older_patients(rng, n, effect, n_regions=40, n_sites=8):
    """Sites span different parts of the ages 6 to 85, and age has one of ``EFFECTS`` on the regions."""
    site, is_male = rng.integers(n_sites, size=n), rng.random(n) < 0.5
    youngest = np.resize([6, 6, 18, 8, 45, 6, 12, 20], n_sites)[site]
    oldest = np.resize([18, 85, 65, 40, 85, 25, 60, 85], n_sites)[site]
    seniority = rng.random(n)
    age = youngest * (oldest / youngest) ** seniority
    is_ill = seniority + rng.normal(0, 0.25, n) > 0.5

    # Neighbouring columns are pairs, which correlate at 0.6. Other regions do at 0.3.
    shared = rng.standard_normal((n, 1)) + rng.standard_normal((n, n_regions // 2)).repeat(2, axis=1)
    noise = np.sqrt(0.3) * shared + np.sqrt(0.4) * rng.standard_normal((n, n_regions))
    decades, childhood = (age[:, None] - 30) / 10, np.exp((6 - age[:, None]) / 5)
    values = 10 + decades * rng.normal(-0.3, 0.1, n_regions)
    if effect == "curve":
        values += childhood * rng.normal(1.5, 1, n_regions)
    elif effect == "local-curve":
        values[:, :2] += 4 * childhood
    elif effect == "site-slopes":
        values += (
            decades * (rng.normal(0, 0.1, (n_sites, 1)) + rng.normal(0, 0.1, (n_sites, n_regions)))[site]
        )
    elif effect == "sex-slopes":
        values += decades * is_male[:, None] * rng.normal(0, 0.2, n_regions)
    elif effect == "skew":
        # Like ventricles: lognormal, with a spread and a skew that grow with age.
        spread = 0.3 + age[:, None] / 200
        noise = np.exp(0.2 * decades) * (np.exp(spread * noise - spread**2 / 2) - 1) / spread
    scans = pd.DataFrame({"age": age, "sex": np.where(is_male, "M", "F"), "site": site.astype(str)})
    scans["group"] = np.where(is_ill, "A", "control")
    names = [f"{side}_r{pair}" for pair in range(n_regions // 2) for side in ("lh", "rh")]
    return Study.build(values + noise, names, scans)
