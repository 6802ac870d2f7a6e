"""abess's group-sparse logistic regression. Arguments: a task, and an .npz of x, y and sorted groups.

``path`` times the sizes 1 to 10 and gives each one's training loss. ``select`` takes stacks of problems, and
gives the weights that its own cross-validation chooses for each.
"""

import json
import sys
import time

import numpy as np
from abess import LogisticRegression


def fit(x, y, groups, sizes, **options):
    return LogisticRegression(support_size=sizes, group=groups, thread=1, **options).fit(x, y)


def path(x, y, groups):
    sizes, times = list(range(1, min(10, groups.max() + 1) + 1)), []
    for _ in range(3):
        start = time.perf_counter()
        fit(x, y, groups, sizes)
        times.append(time.perf_counter() - start)
    # One call keeps only the size that it likes best, so each size's loss needs a fit of its own.
    models = [fit(x, y, groups, [size]) for size in sizes]
    losses = [np.logaddexp(0, -(2 * y - 1) * (x @ model.coef_ + model.intercept_)).mean() for model in models]
    return {"seconds": min(times), "losses": losses}


def select(xs, ys, groups):
    sizes = list(range(1, 11))
    return [fit(x, y, groups, sizes, cv=3).coef_.tolist() for x, y in zip(xs, ys, strict=True)]


if __name__ == "__main__":
    data = np.load(sys.argv[2])
    task = {"path": path, "select": select}[sys.argv[1]]
    print(json.dumps(task(data["x"], data["y"].astype(int), data["groups"])))
