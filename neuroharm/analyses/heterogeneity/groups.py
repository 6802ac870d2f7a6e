"""Which groups are compared, and at what size."""

import numpy as np

from neuroharm.analyses.heterogeneity.options import FEWEST_PEOPLE, Options
from neuroharm.analyses.heterogeneity.scoring import TITLE, narrowed
from neuroharm.errors import DesignError
from neuroharm.study import IntArray, Study
from neuroharm.study.selection import Selection


def group_rows(z: Study) -> dict[str, IntArray]:
    """Each group's rows, the controls first, each in an order that does not depend on the input's."""
    order = np.argsort(z.person)
    groups = {" + ".join(z.group[z.is_control].present) or "control": order[z.is_control[order]]}
    for name in z.group[~z.is_control].present:
        groups[name] = order[z.group.is_in(name)[order]]
    return groups


def check_controls(n_controls: int, options: Options) -> None:
    least = options.n or FEWEST_PEOPLE
    if n_controls < least:
        raise DesignError(
            f"Heterogeneity needs at least {least} controls whom the model has not seen, and there are "
            f"{n_controls}. Half of the controls train the model, so add controls, or use a model fitted "
            "to other people (--model, with --set heterogeneity.new_controls=true)"
            f"{', or lower heterogeneity.n' if options.n else ''}."
        )


def measurable(z: Study, options: Options) -> Study:
    """The people who have a group of sufficient size, and some z."""
    chosen, least = Selection(z, TITLE), options.n or FEWEST_PEOPLE
    chosen.leave_out((z.group.codes < 0) & ~z.is_control, "no group")
    chosen.leave_out(np.isfinite(z.values).sum(axis=1) == 0, "no z-score")
    check_controls(int(z.is_control[chosen.keep].sum()), options)
    for name in z.group[~z.is_control].present:
        if (members := chosen.keep & z.group.is_in(name)).sum() < least:
            chosen.leave_out(members, f"the group {name!r} has fewer than {least} people")
    return narrowed(chosen)
