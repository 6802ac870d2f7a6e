"""The usual names of the columns that are not regions, as keys (see ``key_of``), best first."""

import re
from collections.abc import Iterable

ID_KEYS = (
    "participantid", "subjectid", "subjid", "subid", "participant", "subject", "subj", "sub", "id", "ptid",
    "rid", "eid", "srcsubjectid", "subjectkey", "patientid", "personid", "subjectname", "subjects", "sid",
    "pid", "fsid", "bidsid", "fileid", "scanid", "mrid", "imageid", "recordid", "filename",
)  # fmt: skip
PERSON_KEYS = (
    "participantid", "subjectid", "subjid", "subid", "participant", "subject", "subj", "ptid", "rid", "eid",
    "srcsubjectid", "subjectkey", "patientid", "patient", "personid", "person", "fsidbase",
)  # fmt: skip
"""Beside an id for each scan, these tell which scans are one person's."""
EVENT_KEYS = ("redcapeventname", "eventname")
"""The sessions of databases that record a person's site, sex and group at one event only."""
SESSION_KEYS = (
    "sessionid", "session", "ses", "visitid", "visit", "timepoint", *EVENT_KEYS, "viscode", "wave",
)  # fmt: skip
RUN_KEYS = ("runid", "run", "redcaprepeatinstance")
DATASET_KEYS = ("dataset",)
IMAGE_KEYS = ("image",)
SITE_KEYS = (
    "site", "siteid", "sitename", "sitecode", "scansite", "studysite", "imagingsite", "center", "centre",
    "centerid", "centreid", "institutionid", "institution", "scanner", "scannerid", "batch", "siteidl",
    "abgdyndesignsite", "ukbiobankassessmentcentreinstance2",
)  # fmt: skip
HINTS = {
    "site": r"\b(mri?|scan|study)?(site|cent(er|re))(s|id|num|no|code)?\b|scanner|manufacturer|institution"
    r"|\b(batch|vendor|machine|standort|zentrum)\b|field ?strength|station ?name|device ?serial"
    r"|^(hospital|clinic|(scan |mri )?loc(ation)?)( id| name| code)?$",
    "sample": r"^(study|cohort)$",
    "group": r"diagnos|\b(dx|group|grp)|\b(disease|disorder|cdr)\b|(subject|participant) (type|status)",
    "age": r"\b(pt)?age(at\w+|bl|baseline)?\b|\b(alter|edad|idade|leeftijd)\b",
    "sex": r"(\b|pt)sex|gender|\b(fe)?male|geschlecht|^m f$",
}
"""A heading whose words fit one of these may hold that role, and is asked about."""
GROUP_KEYS = (
    "group", "diagnosis", "dx", "dxgroup", "diagnosticgroup", "diagnosisgroup", "diag", "pathology",
    "researchgroup", "disease", "casecontrol",
)  # fmt: skip
VAGUE_GROUP_KEYS = (
    "condit", "condition", "type", "status", "cohort", "category", "class", "label", "phenotype",
)  # fmt: skip
"""These hold the group only if their levels say so."""
SEX_KEYS = (
    "sex", "biologicalsex", "sexatbirth", "gender", "ptgender", "sexmf", "gendermf", "abgstccohortsex",
    "demosexv2",
)  # fmt: skip
HEAD_SIZE_KEYS = (
    "etiv", "estimatedtotalintracranialvol", "intracranialvol", "icv", "tiv", "totalintracranial",
    "estimatedtotalintracranialvolume", "totalintracranialvolume", "intracranialvolume", "etivmm3", "icvmm3",
    "etivx", "fsintracranialvol", "headsize",
)  # fmt: skip
FAMILY_KEYS = (
    "familyid", "famid", "relfamilyid", "familyno", "familynumber", "familycode", "pedigreeid",
    "abgstcdesignidfam",
)  # fmt: skip
EULER_KEYS = ("euler", "eulernumber", "avgen", "meaneuler", "avgeuler")

_AGE = re.compile(
    r"(?:scan|mri|interview|subject|participant)?age(?:at)?(?:scan|mri|visit|session)?(?:in)?"
    r"(?:y|yr|yrs|years?|months?|mo|mos|weeks?|wks|days?|\d+yearbins?|range)?"
    r"|abgdynvisitage|agewhenattendedassessmentcentre(?:instance[23])?"
)
_STATS_CORNER = re.compile(r"(?i)measure[:. _]\w+|[lr]h\..+\.\w+")
_SURE_CORNER = re.compile(r"(?i)measure[:.]volume|[lr]h\.aparc(?:\.\w+)?\.(?:volume|thickness|area)")
_TOTAL = re.compile(
    r"(?:l|r|lh|rh|left|right)?"
    r"(?:brainseg|cortex|cerebralcortex|cerebralwhitematter|corticalwhitematter|subcortgray|totalgray|supratentorial"
    r"|mask|ventriclechoroid|surfaceholes|meanthickness|whitesurfarea|pialsurfarea|numvert|stiv|segmentedtotal)"
    r"(?:vol|volume|notvent|surf|vox|toetiv|thickness|area|intracranial)*\d?[xy]?"
    r"|(?:l|r|lh|rh|left|right)(?:thickness|surfarea)"
)
_ROW_NUMBER = re.compile(r"(?:unnamed|level)\d*|x|index|row|rowid|rownumber|no|nr|")
_NAMED = frozenset({
    *ID_KEYS, *SESSION_KEYS, *RUN_KEYS, *DATASET_KEYS, *IMAGE_KEYS, *SITE_KEYS, *GROUP_KEYS,
    *VAGUE_GROUP_KEYS, *SEX_KEYS, *HEAD_SIZE_KEYS, *FAMILY_KEYS, *EULER_KEYS, "split", "fold",
    "freesurferversion",
})  # fmt: skip


def is_age(key: str) -> bool:
    return bool(_AGE.fullmatch(key))


def is_stats_corner(name: str) -> bool:
    """The first cell of ``asegstats2table`` or ``aparcstats2table``."""
    return bool(_STATS_CORNER.fullmatch(name))


def is_moved_corner(name: str) -> bool:
    """The same, where a merge or a spreadsheet has put other columns before it."""
    return bool(_SURE_CORNER.fullmatch(name))


def is_row_number(key: str) -> bool:
    return bool(_ROW_NUMBER.fullmatch(key))


def roles_among(keys: Iterable[str]) -> list[str]:
    """Which of site, group, age and sex these headings give."""
    own = {"age" if is_age(key) else key for key in keys}
    usual = {"site": SITE_KEYS, "group": GROUP_KEYS, "age": ("age",), "sex": SEX_KEYS}
    return [role for role, names in usual.items() if not own.isdisjoint(names)]


def describes_people(key: str) -> bool:
    return is_age(key) or key in (*SEX_KEYS, *SITE_KEYS, *GROUP_KEYS, *VAGUE_GROUP_KEYS)


def describes_scans(key: str) -> bool:
    return key in _NAMED or is_age(key)


def has_other_meaning(key: str) -> bool:
    """Whether a column says who a scan is, or is a total or a row number."""
    return describes_scans(key) or is_row_number(key) or bool(_TOTAL.fullmatch(key))
