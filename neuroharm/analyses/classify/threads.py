"""Linear algebra on one thread."""

from contextlib import AbstractContextManager
from functools import cache

from threadpoolctl import ThreadpoolController


def one_thread() -> AbstractContextManager[object]:
    """Threads slow these small products down, and their number would change how sums are rounded."""
    return _libraries().limit(limits=1)


@cache
def _libraries() -> ThreadpoolController:
    # SciPy's BLAS must be loaded by now to be found.
    import scipy.linalg  # noqa: F401

    return ThreadpoolController()
