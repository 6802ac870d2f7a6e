"""The resampling test: the whole cross-validation again, on data in which the groups do not differ."""

from contextlib import AbstractContextManager
from functools import cache, partial

import numpy as np
from threadpoolctl import ThreadpoolController

from neuroharm.analyses.classify.null_model import NullModel
from neuroharm.analyses.classify.validation import Method, Validation
from neuroharm.execution import Context
from neuroharm.study import FloatArray

_CHUNKS = 32


def null_aucs(validation: Validation, method: Method, context: Context) -> FloatArray:
    if not context.resamples:
        return np.empty(0)
    streams = [context.rng("classification null", index) for index in range(context.resamples)]
    size = -(-len(streams) // _CHUNKS)
    chunks = [streams[start : start + size] for start in range(0, len(streams), size)]
    work = partial(_rerun, validation, method, NullModel.of(validation.design))
    return np.concatenate(list(context.map(work, chunks, f"Resampling {method.name}")))


def _rerun(
    validation: Validation, method: Method, null: NullModel, streams: list[np.random.Generator]
) -> FloatArray:
    with one_thread():
        scores = [validation.run(method, null.draw(rng)).scores for rng in streams]
    return validation.split.auc(np.array(scores))


def one_thread() -> AbstractContextManager[object]:
    """Threads slow these small products down, and their number would change how sums are rounded."""
    return _libraries().limit(limits=1)


@cache
def _libraries() -> ThreadpoolController:
    # SciPy's BLAS must be loaded by now to be found.
    import scipy.linalg  # noqa: F401

    return ThreadpoolController()


def verdict(observed: float, null: FloatArray) -> dict[str, float]:
    """The p-value, and a 95% interval whose width comes from the spread of the reruns."""
    from scipy.stats import t

    if not len(null):
        return {}
    margin = t.ppf(0.975, len(null) - 1) * null.std(ddof=1) if len(null) > 1 else np.nan
    low, high = np.clip([observed - margin, observed + margin], 0, 1)
    p_value = (1 + np.sum(null >= observed)) / (1 + len(null))
    return {"ci_low": low, "ci_high": high, "p_value": p_value, "null_mean_auc": null.mean()}
