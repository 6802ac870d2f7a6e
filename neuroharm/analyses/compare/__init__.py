"""Where groups differ once site is accounted for: effect sizes, meta-analysis and clinical associations."""

from neuroharm.plugin import Flag, PluginSpec

SPEC = PluginSpec(
    "compare",
    "Effect sizes by region and site, and clinical associations",
    f"{__name__}.analysis:Comparison",
    flags=(
        Flag("associate", "COLUMN", "relate each region to these numeric columns", many=True),
        Flag(
            "interactions", "COLUMN", "test whether the groups' difference changes with age or sex", many=True
        ),
        Flag(
            "flag",
            "RULE",
            "check the findings without these scans too; rules are as for --exclude",
            many=True,
        ),
    ),
)
