"""Each check takes an unfitted plugin, leaves it so, and raises ``AssertionError`` if it does not conform."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import joblib
import numpy as np
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from neuroharm.errors import DesignError, NeuroharmWarning, PluginError
from neuroharm.options import options_of
from neuroharm.outputs.derivatives import read_results
from neuroharm.outputs.report import build_report
from neuroharm.pipeline.api import run
from neuroharm.plugin import Analysis, Harmonizer, Methods, Metric, Plugin, Reader
from neuroharm.plugin.model import StudyModel
from neuroharm.plugin.model_file import load_model, save_model
from neuroharm.plugin.registry import name_of
from neuroharm.simulate import FollowUp
from neuroharm.study import FloatArray, Study
from neuroharm.study.privacy import FEWEST_DESCRIBED
from neuroharm.testing import trial
from neuroharm.testing.privacy import leak_of, with_small_site
from neuroharm.testing.trial import (
    fitted,
    held_out_study,
    outputs,
    training_study,
    trial_study,
    with_region_order,
)

Check = Callable[[Any], None]


def checks_for(plugin: Plugin) -> list[Check]:
    """The checks that apply to this plugin's kind."""
    checks: list[Check] = [check_options]
    if isinstance(plugin, Analysis):
        return [*checks, check_analysis]
    if not isinstance(plugin, Reader):
        checks += [check_no_mutation, check_order_invariance, check_seeding, check_report]
    if not isinstance(plugin, Reader | Metric):
        checks += [check_scores_each_scan_alone, check_save_and_load, check_keeps_no_ones_values]
        # A harmonizer that declares its use of diagnoses never feeds a classifier.
        if not (isinstance(plugin, Harmonizer) and plugin.uses_diagnosis):
            checks.append(check_ignores_held_out_diagnoses)
    return checks


def check_options(plugin: Any) -> None:
    """Every constructor parameter has a type and a default, and is stored unchanged."""
    for name, option in options_of(type(plugin)).items():
        assert option.annotation is not Any, f"Option {name!r} has no type."
        assert option.has_default, f"Option {name!r} has no default."
    try:
        clone(plugin)
    except (RuntimeError, AttributeError) as error:
        raise AssertionError(f"The constructor must only store its parameters: {error}") from error


def check_ignores_held_out_diagnoses(plugin: Any) -> None:
    """Scores are the same whatever the scored scans' groups, even if the host did not hide them."""
    model, study = fitted(plugin, training_study()), held_out_study()
    swapped = study.with_groups(np.where(study.is_control, "patient", "control"))
    complaint = "Changing the held-out scans' diagnoses changed their results."
    assert_array_equal(outputs(model, swapped), outputs(model, study), complaint)
    for _, implemented in trial.cell_methods(model):
        compute = getattr(model, implemented)
        assert_array_equal(compute(model.aligned(swapped)), compute(model.aligned(study)), complaint)


def check_scores_each_scan_alone(plugin: Any) -> None:
    """A scan's result does not depend on who is scored with it, which would let the group mix leak in."""
    model, study = fitted(plugin, training_study()), held_out_study()
    together = outputs(model, study)
    for rows in (np.flatnonzero(~study.is_control), np.array([0])):
        _assert_close(outputs(model, study.take(rows)), together[rows], together, "scoring fewer scans")


def check_no_mutation(plugin: Any) -> None:
    """Fitting changes neither the data nor the options, and scoring does not change the model."""
    training, study, model = training_study(), held_out_study(), clone(plugin)
    data, options = _fingerprint(training, study), joblib.hash(model.get_params())
    with _failing_on_plugin_errors():
        if not isinstance(model, Metric):
            model.fit(training)
        state = joblib.hash(model.get_state())
        outputs(model, study)
    assert _fingerprint(training, study) == data, "The plugin changed its input."
    assert joblib.hash(model.get_params()) == options, "The plugin changed its own options."
    assert joblib.hash(model.get_state()) == state, "Scoring changed the fitted model."


def check_order_invariance(plugin: Any) -> None:
    """The order of rows and of regions, in training or in scoring, changes no result."""
    training, study, rng = training_study(), held_out_study(), np.random.default_rng(0)
    model = fitted(plugin, training)
    expected = outputs(model, study)

    rows = rng.permutation(len(study))
    shuffled = with_region_order(study.take(rows), rng.permutation(len(study.regions)))
    reordered = expected[rows] if expected.ndim else expected
    _assert_close(outputs(model, shuffled), reordered, expected, "shuffling the scored scans and regions")
    for what, other in {
        "scans": training.take(rng.permutation(len(training))),
        "regions": with_region_order(training, rng.permutation(len(training.regions))),
    }.items():
        _assert_close(
            outputs(fitted(plugin, other), study), expected, expected, f"shuffling the training {what}"
        )


def check_seeding(plugin: Any) -> None:
    """The same options give the same results. Take any randomness from an option named ``seed``."""
    first, second = (outputs(fitted(plugin, training_study()), held_out_study()) for _ in range(2))
    assert_array_equal(first, second, "Two fits with the same options differ.")


def check_save_and_load(plugin: Any) -> None:
    """A model that is saved and loaded gives exactly the results that it gave before."""
    model, study = fitted(plugin, training_study()), held_out_study()
    with TemporaryDirectory() as folder, _failing_on_plugin_errors():
        save_model(model, Path(folder, "model.npz"))
        reloaded = outputs(load_model(Path(folder, "model.npz")), study)
    assert_array_equal(reloaded, outputs(model, study), "The loaded model gives other results.")


def check_keeps_no_ones_values(plugin: Any) -> None:
    """No one's values can be read back from a saved model, unless it declares ``holds_participant_data``.

    It is fitted, and then adapted, with a site of one control and with a site of four. A model may refuse
    such a site.
    """
    if plugin.holds_participant_data:
        return
    for people in (1, FEWEST_DESCRIBED - 1):
        leak = _small_site_leak(plugin, people)
        assert not leak, (
            f"The saved model gives people away: {leak}. Implement drop_sites and keep small sites out of "
            "any common mean, round what is one person's own value, or declare "
            "holds_participant_data = True."
        )


def _small_site_leak(plugin: Any, people: int) -> str | None:
    study, secret = with_small_site({"a": 28, "b": 27}, "small", people, seed=1)
    new, new_secret = with_small_site({"c": 9}, "annex", people, seed=2)
    with _failing_on_plugin_errors(), warnings.catch_warnings():
        warnings.simplefilter("ignore", NeuroharmWarning)
        try:
            model = fitted(plugin, study)
        except DesignError:
            study = study.take(slice(-people))
            model = fitted(plugin, study)
        leak = leak_of(model, study, secret)
        if not leak and isinstance(model, StudyModel):
            with suppress(DesignError):
                leak = leak_of(model.adapt(new), new, new_secret)
    return leak


def check_report(plugin: Any) -> None:
    """What the plugin adds to the report is of the right type, which a run finds out only at its end."""
    model = fitted(plugin, training_study())
    assert isinstance(model.methods(), Methods | None), "methods() must return Methods or None."
    for caption, figure in model.figures().items():
        assert isinstance(figure, Figure), f"figures() must give a matplotlib Figure for {caption!r}."


def check_analysis(plugin: Any) -> None:
    """Its tables are declared and the same for the same seed, and its section is drawn from saved results."""
    study = trial_study(30, seed=1, follow_up=FollowUp()).to_frame()
    options: dict[str, Any] = {
        "analysis": [name_of(plugin)],
        "set": {name_of(plugin): plugin.get_params()},
        "resamples": 19,
    }
    with TemporaryDirectory() as folder, _failing_on_plugin_errors():
        first, second = (run(study, folder, no_report=True, nprocs=1, **options) for _ in range(2))
        build_report(read_results(folder))
    assert first and second
    for name in first.analyses[name_of(plugin)].tables:
        assert first[name].equals(second[name]), f"Two runs with the same seed differ in {name}."


def _assert_close(found: FloatArray, expected: FloatArray, whole: FloatArray, cause: str) -> None:
    """To a thousandth of the results' spread, which leaves room for single precision and for iteration."""
    spread = np.nanstd(whole, axis=0) if whole.ndim else np.abs(whole)
    scale = np.where(spread > 0, spread, 1.0)
    assert_allclose(
        found / scale, expected / scale, rtol=0, atol=1e-3, err_msg=f"Results changed on {cause}."
    )


def _fingerprint(*studies: Study) -> str:
    return joblib.hash([(study.values, study.is_control, study.columns, study.regions) for study in studies])


@contextmanager
def _failing_on_plugin_errors() -> Iterator[None]:
    try:
        yield
    except PluginError as error:
        raise AssertionError(str(error)) from error
