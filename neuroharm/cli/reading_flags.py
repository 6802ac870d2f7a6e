"""The flags that say how to read a study. Each is a field of ``ReadOptions``."""

from typing import Any


def add_reading_flags(add: Any) -> None:
    many: dict[str, Any] = {"nargs": "+", "action": "extend"}
    add("--add-input", metavar="PATH", help="more data sets; one without a site column is one site", **many)
    add("--participants", metavar="FILE", help="the table of who each person is")
    add("--freesurfer-dir", metavar="DIR", help="the FreeSurfer subjects folder")
    for role in ("id", "session", "site", "group", "age", "sex"):
        add(f"--{role}-column", metavar="NAME", help=f"the column that holds the {role}")
    add("--group-from-id", metavar="REGEX", help="finds the group within each id, such as '[A-Z]+' in CTL01")
    add("--age-unit", metavar="UNIT", help="years, months, weeks or days, where the files do not say")
    add("--decimal", metavar="MARK", help="point or comma, where a table leaves it in doubt")
    add("--name", metavar="NAME", help="INPUT's name, and its site's if it has no site column")
    add("--control-label", metavar="LABEL", help="the reference group(s); usual words need no option", **many)
    add(
        "--recode",
        nargs="+",
        action="append",
        metavar=("COLUMN", "OLD=NEW"),
        help="name or merge a column's levels, such as: --recode sex 1=M 2=F",
    )
    add(
        "--covariates",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="or none; default: age and sex, and head size for volumes and areas, where the data has them",
    )
    add("--measure", metavar="NAME", help="volume, thickness or area, in order of preference", **many)
    add("--atlas", metavar="NAME", help="desikan (default), dkt, destrieux or wmparc; each comes with aseg")
    add(
        "--regions",
        metavar="NAME",
        help="the columns that are regions; patterns such as 'roi_*' work",
        **many,
    )
    add("--region-groups", metavar="FILE", help="regions to select together, in place of left/right pairs")
    add("--participant-label", metavar="LABEL", help="only these people, with or without sub-", **many)
    add("--mask", metavar="FILE", help="read one NIfTI map per scan, within this mask")
    add("--image-pattern", metavar="GLOB", help="which maps to read, such as '*label-GM_probseg.nii.gz'")
