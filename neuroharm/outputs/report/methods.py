"""The report's methods text, for a manuscript, and the works that it cites."""

from neuroharm.outputs.report.study import covariates_used, overview
from neuroharm.plugin.report.wording import joined
from neuroharm.results import Methods, Results

_FREESURFER = "Fischl B (2012). FreeSurfer. NeuroImage 62:774-781."
_ATLASES = {
    "aseg": Methods(
        "its subcortical segmentation (Fischl et al. 2002)",
        (
            "Fischl B, Salat DH, Busa E, et al. (2002). Whole brain segmentation: automated labeling of "
            "neuroanatomical structures in the human brain. Neuron 33:341-355.",
        ),
    ),
    "desikan": Methods(
        "the Desikan-Killiany atlas (Desikan et al. 2006)",
        (
            "Desikan RS, Ségonne F, Fischl B, et al. (2006). An automated labeling system for subdividing "
            "the human cerebral cortex on MRI scans into gyral based regions of interest. NeuroImage "
            "31:968-980.",
        ),
    ),
    "dkt": Methods(
        "the Desikan-Killiany-Tourville atlas (Klein and Tourville 2012)",
        (
            "Klein A, Tourville J (2012). 101 labeled brain images and a consistent human cortical labeling "
            "protocol. Frontiers in Neuroscience 6:171.",
        ),
    ),
    "destrieux": Methods(
        "the Destrieux atlas (Destrieux et al. 2010)",
        (
            "Destrieux C, Fischl B, Dale A, Halgren E (2010). Automatic parcellation of human cortical gyri "
            "and sulci using standard anatomical nomenclature. NeuroImage 53:1-15.",
        ),
    ),
    "wmparc": Methods(
        "its white matter parcellation (Salat et al. 2009)",
        (
            "Salat DH, Greve DN, Pacheco JL, et al. (2009). Regional white matter volume differences in "
            "nondemented aging and Alzheimer's disease. NeuroImage 44:1247-1258.",
        ),
    ),
}


def methods_text(results: Results) -> tuple[list[str], list[str]]:
    """One paragraph for each analysis, and the references. A plugin that served two is described once."""
    version = results.provenance.get("Versions", {}).get("neuroharm", "")
    atlases = _atlases(results)
    opening = (
        results.provenance.get("Overview") or f"We analysed {overview(results)} {covariates_used(results)}"
    )
    paragraphs = [" ".join(filter(None, [opening, atlases.text, f"Analyses used neuroharm {version}."]))]
    said: dict[str, None] = {}
    references = set(atlases.references)
    for result in results.analyses.values():
        new = dict.fromkeys(methods.text for methods in result.methods if methods.text not in said)
        paragraphs += [" ".join(new)] if new else []
        said |= new
        references |= {cited for methods in result.methods for cited in methods.references}
    return paragraphs, sorted(references)


def _atlases(results: Results) -> Methods:
    # Other programs' regions take FreeSurfer's names too, so this does not say what measured them.
    used = [_ATLASES[name] for name in dict.fromkeys(r.atlas for r in results.regions) if name in _ATLASES]
    if not used:
        return Methods("")
    text = f"Regions are named as in FreeSurfer (Fischl 2012), after {joined(atlas.text for atlas in used)}."
    return Methods(text, (_FREESURFER, *(atlas.references[0] for atlas in used)))
