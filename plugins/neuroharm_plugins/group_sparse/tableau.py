"""Forward selection with swaps on a quadratic loss, for many problems at once.

The loss is w'Hw/2 - g'w. A group enters or leaves by one pivot of the sweep operator (Goodnight 1979), so the
work does not grow with the number of people.
"""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Self

import numpy as np

from neuroharm.plugin import FloatArray, IntArray

_LEAST_GAIN = 1e-4
"""A swap must gain this share of the dropped group's worth, which is well above rounding."""
_MOST_SWAPS = 50
_STATE = "chosen", "rows", "slope", "blocks"


@dataclass(frozen=True, eq=False)
class Quadratics:
    gram: FloatArray
    """Problems x regions x regions. H is this, less the outer product of ``centre``, plus the ridge."""
    centre: FloatArray
    slope: FloatArray
    """Problems x regions: g."""
    ridge: float
    members: IntArray
    """Width x groups: each group's regions, with -1 where it is narrower than the widest."""

    def path(self, most: int) -> tuple[IntArray, FloatArray]:
        """For k = 1 to ``most``, the regions (-1 is none) and their weights: problems x k x places."""
        n, width = len(self.slope), len(self.members)
        regions, weights = np.full((n, most, most * width), -1), np.zeros((n, most, most * width))
        tableau = _Tableau.empty(self, most)
        for k in range(1, most + 1):
            gains = _gains(list(tableau.slope.swapaxes(0, 1)), tableau.lower_blocks(), self.ridge)
            gains[np.arange(n)[:, None], tableau.chosen[:, : k - 1]] = -np.inf
            tableau.add(k, np.full(n, k - 1), gains.argmax(axis=1))
            unsettled = tableau
            for n_swaps in range(_MOST_SWAPS if k > 1 else 0):
                # Until something else changes, the group just added is the best for its slot.
                helps, slot, group = unsettled.best_swaps(k, k if n_swaps else k - 1)
                if not len(helps):
                    break
                unsettled = unsettled.take(helps)
                unsettled.drop(k, slot)
                unsettled.add(k, slot, group)
                tableau.put(unsettled)
            regions[:, k - 1, : k * width] = self.members.T[tableau.chosen[:, :k]].reshape(n, -1)
            weights[:, k - 1] = tableau.rows[..., self.members.size]
        return regions, weights


@dataclass(frozen=True, eq=False)
class _Tableau:
    """Some problems, each solved on its chosen groups A. A chosen group has a slot, of a row per region."""

    quadratics: Quadratics
    problems: IntArray
    chosen: IntArray
    """Problems x slots."""
    rows: FloatArray
    """H_AA⁻¹ [H_A, g_A, I], whose first columns are laid out as ``members``."""
    slope: FloatArray
    """Problems x width x groups: what A leaves of g."""
    blocks: FloatArray
    """Problems x width x width x groups: what it leaves of each group's own block of H."""

    @classmethod
    def empty(cls, quadratics: Quadratics, n_slots: int) -> Self:
        members, (n, kind) = quadratics.members, (len(quadratics.slope), quadratics.slope.dtype)
        is_real, size = members >= 0, n_slots * len(members)
        centre = quadratics.centre[:, members]
        blocks = quadratics.gram[:, members[:, None], members] - centre[:, None] * centre[:, :, None]
        blocks *= is_real[:, None] & is_real
        blocks += quadratics.ridge * np.eye(len(members), dtype=kind)[..., None]
        rows, chosen = np.zeros((n, size, members.size + 1 + size), kind), np.zeros((n, n_slots), np.intp)
        slope = quadratics.slope[:, members] * is_real
        return cls(quadratics, np.arange(n), chosen, rows, *map(np.ascontiguousarray, (slope, blocks)))

    def take(self, which: IntArray) -> Self:
        return replace(
            self, problems=self.problems[which], **{name: getattr(self, name)[which] for name in _STATE}
        )

    def put(self, part: Self) -> None:
        for name in _STATE:
            getattr(self, name)[part.problems] = getattr(part, name)

    def lower_blocks(self) -> list[list[FloatArray]]:
        return [[self.blocks[:, i, j] for j in range(i + 1)] for i in range(self.blocks.shape[1])]

    def add(self, k: int, slot: IntArray, group: IntArray) -> None:
        """Put each problem's ``group`` in its empty ``slot``, one of the first ``k``."""
        quadratics, members = self.quadratics, self.quadratics.members
        (width, n_groups), each, within = (
            members.shape,
            np.arange(len(slot))[:, None],
            np.arange(len(members)),
        )
        self.chosen[each[:, 0], slot] = group
        regions, columns = members.T[group], within * n_groups + group[:, None]
        places, rows = slot[:, None] * width + within, self.rows[:, : k * width]

        new = np.zeros((len(slot), width, rows.shape[2]), rows.dtype)
        own, centre = quadratics.gram[self.problems[:, None], regions], quadratics.centre[self.problems]
        own -= centre[each, regions, None] * centre[:, None]
        np.multiply(own.take(members.ravel(), axis=2), members.ravel() >= 0, out=new[..., : members.size])
        new[..., members.size] = quadratics.slope[self.problems[:, None], regions]
        new[regions < 0] = 0.0
        new[each, within, columns] += quadratics.ridge
        new[each, within, members.size + 1 + places] = 1.0
        active = (self.chosen[:, :k, None] + within * n_groups).reshape(len(slot), -1)
        new -= new[each, :, active].mT @ rows
        rows[each, places] = self._pivot(rows, new, columns, -1)

    def drop(self, k: int, slot: IntArray) -> None:
        width, size = len(self.quadratics.members), self.quadratics.members.size
        each, places = np.arange(len(slot))[:, None], slot[:, None] * width + np.arange(width)
        rows = self.rows[:, : k * width]
        self._pivot(rows, rows[each, places], size + 1 + places, 1)
        rows[each, places] = 0.0
        rows[each, :, size + 1 + places] = 0.0

    def _pivot(self, rows: FloatArray, pivots: FloatArray, columns: IntArray, sign: int) -> FloatArray:
        """Clear ``columns`` of ``rows`` with ``pivots``, and return those, scaled to a unit block there."""
        each, size = np.arange(len(rows))[:, None], self.quadratics.members.size
        scaled = np.linalg.inv(pivots[each, :, columns]) @ pivots
        rows -= rows[each, :, columns].mT @ scaled
        products = (sign * pivots[..., : size + 1]).mT
        self.slope[:] += (products[:, size:] @ scaled[..., :size]).reshape(self.slope.shape)
        left, right = (
            part[..., :size].reshape(len(rows), -1, *self.slope.shape[1:]) for part in (pivots, scaled)
        )
        self.blocks[:] += sign * np.einsum("nrig,nrjg->nijg", left, right)
        return scaled

    def best_swaps(self, n_filled: int, k: int) -> tuple[IntArray, IntArray, IntArray]:
        """The problems that a swap in the first ``k`` slots helps, each with its slot and its new group."""
        members, n = self.quadratics.members, len(self.rows)
        (width, n_groups), size = members.shape, members.size
        slots = self.rows[:, : k * width].reshape(n, k, width, -1)
        # Emptying a slot gives back the outer products of its rows, whitened by its block of H⁻¹.
        inverse = slots[..., size + 1 : size + 1 + k * width].reshape(n, k, width, k, width)
        whitener = _whitener(np.einsum("nkikj->nkij", inverse))
        weights = whitener @ slots[..., size : size + 1]
        costs = np.square(weights).sum(axis=(2, 3))
        mixed = np.empty((width, width + 1, n, k, n_groups), slots.dtype)
        mixing = np.concatenate([whitener, weights.mT @ whitener], axis=2)
        for i in range(width):
            np.matmul(
                mixing, slots[..., i * n_groups : (i + 1) * n_groups], out=mixed[i].transpose(1, 2, 0, 3)
            )
        slope = [mixed[i, width] + self.slope[:, None, i] for i in range(width)]
        blocks = self.lower_blocks()
        for j, i in combinations_with_replacement(range(width), 2):
            block = np.einsum("rnkg,rnkg->nkg", mixed[i, :width], mixed[j, :width])
            block += blocks[i][j][:, None]
            blocks[i][j] = block
        gains = _gains(slope, blocks, self.quadratics.ridge)
        gains -= costs[..., None] * (1 + _LEAST_GAIN)
        gains[np.arange(n)[:, None], :, self.chosen[:, :n_filled]] = 0.0
        gains = gains.reshape(n, -1)
        best = gains.argmax(axis=1)
        helps = np.flatnonzero(gains[np.arange(n), best] > 1e-6)
        return helps, best[helps] // n_groups, best[helps] % n_groups


def _whitener(blocks: FloatArray) -> FloatArray:
    """The inverse Cholesky factor of each small matrix. Calling LAPACK for each would be slower."""
    width = blocks.shape[-1]
    work = np.zeros((width, 2 * width, *blocks.shape[:-2]), blocks.dtype)
    work[:, :width] = np.moveaxis(blocks, (-2, -1), (0, 1))
    for i in range(width):
        work[i, width + i] = 1.0
        work[i] /= np.sqrt(np.maximum(work[i, i], 1e-30))
        work[i + 1 :] -= work[i, i + 1 : width, None] * work[i]
    return np.ascontiguousarray(np.moveaxis(work[:, width:], (0, 1), (-2, -1)))


def _gains(slope: list[FloatArray], blocks: list[list[FloatArray]], ridge: float) -> FloatArray:
    """slope' blocks⁻¹ slope by Gaussian elimination, from the lower triangle. The lists are used up."""
    terms = []
    for j in range(len(slope)):
        pivot = np.maximum(blocks[j][j], ridge)
        terms.append(slope[j] * slope[j] / pivot)
        for i in range(j + 1, len(slope)):
            ratio = blocks[i][j] / pivot
            slope[i] = slope[i] - ratio * slope[j]
            for h in range(j + 1, i + 1):
                blocks[i][h] = blocks[i][h] - ratio * blocks[h][j]
    return sum(terms[1:], terms[0])
