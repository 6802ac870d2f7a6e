"""Each feature, as a call of the API and as a command."""

import harness  # noqa: F401  # isort: skip

from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

from feature_inputs import SIZES, read

import neuroharm


class Feature(NamedTuple):
    prepare: Callable
    """From the folder of inputs to the call that is timed."""
    arguments: str
    """Of the command, run in that folder. They may hold wildcards."""
    most_scans: int = SIZES[-1][0]
    draws: bool = False


def on_study(work):
    def prepare(folder):
        # As the peers get it: age, sex and site.
        study = neuroharm.load(read(folder), covariates=["age", "sex"])
        return lambda: work(study)

    return prepare


def harmonizer(name, arguments="", **options):
    def work(study):
        # The peers fit on everyone.
        everyone = study.with_groups(["control"] * len(study))
        return neuroharm.create(name, **options).fit(everyone).transform(everyone)

    return Feature(
        on_study(work), f"study.tsv out group --analysis harmonize --harmonizer {name} {arguments}"
    )


def classifier(name):
    def prepare(folder):
        features, labels, groups = import_module("speed_classification").standardized(
            neuroharm.load(read(folder))
        )
        model = neuroharm.create(name)
        return lambda: model.fit_grid(model.settings(), features, labels > 0, groups, features[:1])

    return Feature(prepare, f"study.tsv out group --analysis classify --classifier {name} --resamples 19")


def normative(name, **limit):
    arguments = f"study.tsv out group --analysis normative --normative-model {name} --resamples 0"
    return Feature(on_study(lambda study: neuroharm.create(name).fit(study)), arguments, **limit)


def endevs(folder):
    speed = import_module("speed_heterogeneity")
    z, subsets = speed.z_and_subsets(neuroharm.load(read(folder)), 400)
    return lambda: speed.ours(z, subsets)


def brain_map(folder):
    from neuroharm.plotting.matplotlib_figure import to_svg

    values = neuroharm.load(read(folder)).region_table().mean()
    return lambda: to_svg(neuroharm.plotting.plot_brain(values))


def run(folder, source="study.tsv", level="group", **options):
    return lambda: neuroharm.run(folder / source, folder / "api", level, nprocs=1, **options)


def pages(source, saved):
    model = f"{saved}/group/normative_model.npz"
    return Feature(
        lambda folder: run(folder, source, "participant", model=folder / model),
        f"{source} out participant --model {model}",
        most_scans=1_000,
        draws=True,
    )


def reading(source):
    return Feature(lambda folder: lambda: neuroharm.load(folder / source), f"{source} out group --dry-run")


def analysis(source, name, flags="", **options):
    def prepare(folder):
        study = neuroharm.load(folder / source)
        return lambda: neuroharm.analyse(study, name, nprocs=1, **options)

    return Feature(prepare, f"{source} out group --analysis {name} {flags}")


def on_untidy(source, work, flags):
    def prepare(folder):
        study = neuroharm.load(folder / source)
        return lambda: work(study)

    return Feature(prepare, f"{source} out group {flags}")


def gp(study):
    return neuroharm.create("gp").fit(study)


def rates(folder):
    study, bridge = neuroharm.load(folder / "visits.tsv"), import_module("mixed_bridge")
    return lambda: bridge.rates_of(study).against_controls(~study.is_control)


def whole_run(source):
    return Feature(lambda folder: run(folder, source), f"{source} out group", draws=True)


FEATURES = {
    "read stats files": reading("bids"),
    "read a table": reading("study.tsv"),
    "read gzipped UTF-16 †": reading("uneven.csv.gz"),
    "read parquet †": reading("uneven.parquet"),
    "read a workbook †": reading("uneven.xlsx"),
    "compare": analysis("study.tsv", "compare"),
    "compare, with associations and interactions †": analysis(
        "uneven.tsv",
        "compare",
        "--associate IQ --interactions age sex",
        associate=["IQ"],
        interactions=["age", "sex"],
    ),
    "meta †": Feature(
        lambda folder: lambda: neuroharm.meta(sorted(folder.glob("sites/*"))), "--meta out sites/*"
    ),
    "harmonization, with its evidence †": analysis("uneven.tsv", "harmonize"),
    "partial-pooling": harmonizer("partial-pooling"),
    "sequential": harmonizer("sequential"),
    "combat": harmonizer("combat"),
    "combat with smooth age": harmonizer("combat", "--set combat.smooth_age=true", smooth_age=True),
    "gp as harmonizer": harmonizer("gp"),
    "group-sparse": classifier("group-sparse"),
    "logistic": classifier("logistic"),
    "svm": classifier("svm"),
    "classification, with its test †": analysis("uneven.tsv", "classify"),
    "gp": normative("gp"),
    "gp-exact": normative("gp-exact", most_scans=100),
    "cvae": normative("cvae"),
    "gp and abnormality †": on_untidy(
        "uneven.tsv", lambda study: gp(study).abnormality(study), "--analysis normative --resamples 0"
    ),
    "lifespan, adapted †": on_untidy(
        "uneven.tsv",
        lambda study: neuroharm.load_model("lifespan").adapt(study).abnormality(study),
        "--analysis normative --model lifespan --resamples 0",
    ),
    "gp and change scores †": on_untidy(
        "visits.tsv", lambda study: gp(study).change_scores(study), "--analysis change"
    ),
    "rates of change †": Feature(rates, "visits.tsv out group --analysis change"),
    "endevs": Feature(endevs, "study.tsv out group --analysis heterogeneity"),
    "heterogeneity, with its test †": analysis("uneven.tsv", "heterogeneity"),
    "brain map": Feature(brain_map, "--rebuild-report saved", draws=True),
    "participant pages": pages("study.tsv", "saved"),
    "pages with visits †": pages("visits.tsv", "saved_visits"),
    "whole run": whole_run("study.tsv"),
    "whole run, untidy †": whole_run("uneven.tsv"),
    "whole run, with visits †": whole_run("visits.tsv"),
}
