"""The two curves of a calibration, fitted by Newton's method.

Each cell of a map has a level of value and a level of place, and its log density is a curve of the one plus a curve of
the other. So the likelihood needs only a table for each scene: how many cells have each pair of levels.
"""

from typing import NamedTuple

import numpy as np

from msgaze.core.compiling import kernel

VALUES, PLACES = 77, 34
_VALUE_KNOTS, _PLACE_KNOTS = 20, 12
_RISES = _VALUE_KNOTS - 1
# A weak prior, worth a few fixations. It keeps the curves sensible at levels where nobody looked.
_STIFFNESS, _FLATNESS = 4.0, 0.25


def _ramps(levels: int, knots: int) -> np.ndarray:
    """(level, step): a piecewise-linear curve is this times its steps from knot to knot."""
    return (np.linspace(0, knots - 1, levels)[:, None] - np.arange(knots - 1)).clip(0, 1)


def _prior(n: int) -> np.ndarray:
    bends = np.diff(np.eye(n), axis=0)
    return _STIFFNESS * bends.T @ bends + _FLATNESS * np.eye(n)


def _beside(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.block([[a, np.zeros((len(a), b.shape[1]))], [np.zeros((len(b), a.shape[1])), b]])


_RAMPS = _beside(_ramps(VALUES, _VALUE_KNOTS), _ramps(PLACES, _PLACE_KNOTS))
_PRIOR = _beside(_prior(_RISES), _prior(_PLACE_KNOTS - 1))


class Tables(NamedTuple):
    areas: np.ndarray  # (scene, place, value): the number of cells.
    looks: np.ndarray  # (scene, value and then place): the weight of the fixations at each level.


class Curves(NamedTuple):
    steps: np.ndarray
    cost: float  # The negative log posterior.

    @property
    def levels(self) -> list[np.ndarray]:
        """The log density at each level of value, and at each level of place."""
        return np.split(_RAMPS @ self.steps, [VALUES])


@kernel
def ranked(plane: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """For each value, how many of the rising `edges` lie below it."""
    flat, out = plane.reshape(-1), np.zeros(plane.size, np.uint8)
    for edge in edges:  # Comparing all with all vectorises, and so beats a search.
        for i in range(len(flat)):
            out[i] += flat[i] > edge
    return out


@kernel
def tally(
    values: np.ndarray,
    places: np.ndarray,
    cells: np.ndarray,
    weights: np.ndarray,
    areas: np.ndarray,
    looks: np.ndarray,
) -> None:
    """Fill one scene's part of `Tables`."""
    counts = np.zeros(
        (PLACES * VALUES, 2), np.int32
    )  # Neighbours share levels; two lanes let their adds overlap.
    for i in range(len(values)):
        counts[np.uint32(places[i]) * VALUES + np.uint32(values[i]), i & 1] += 1
    for place in range(PLACES):
        for value in range(VALUES):
            areas[place, value] = counts[place * VALUES + value, 0] + counts[place * VALUES + value, 1]
    for i in range(len(cells)):
        looks[values[cells[i]]] += weights[i]
        looks[VALUES + places[cells[i]]] += weights[i]


@kernel
def _moments(
    areas: np.ndarray, masses: np.ndarray, logs: np.ndarray, ramps: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """The scenes' summed log normalisers, with their gradient and Hessian in the steps."""
    n, (levels, steps) = len(areas), ramps.shape
    top = logs[:VALUES].max() + logs[VALUES:].max()
    by_value = np.exp(logs[:VALUES] - logs[:VALUES].max())
    by_place = np.exp(logs[VALUES:] - logs[VALUES:].max())
    total, joint, hessian = 0.0, np.zeros((PLACES, VALUES)), np.zeros((steps, steps))
    shares, means, expected = np.empty(levels), np.empty(steps), np.zeros(levels)
    for s in range(n):
        if masses[s] == 0:
            continue
        shares[:] = 0
        for p in range(PLACES):
            row, factor, line = areas[s, p], by_place[p], 0.0
            for v in range(VALUES):
                mass = row[v] * by_value[v] * factor
                shares[v] += mass
                line += mass
            shares[VALUES + p] = line
        whole = shares[VALUES:].sum()
        total += masses[s] * (np.log(whole) + top)
        scale = masses[s] / whole
        for p in range(PLACES):
            row, sums = areas[s, p], joint[p]
            for v in range(VALUES):
                sums[v] += scale * row[v]
        means[:] = 0
        for i in range(levels):
            share = shares[i] / whole
            expected[i] += masses[s] * share
            for j in range(steps):
                means[j] += share * ramps[i, j]
        for i in range(steps):
            for j in range(steps):
                hessian[i, j] -= masses[s] * means[i] * means[j]
    slopes, paired = np.zeros(steps), np.zeros((levels, steps))
    for p in range(PLACES):
        for v in range(VALUES):
            mass = joint[p, v] * by_value[v] * by_place[p]
            for j in range(steps):
                paired[v, j] += mass * ramps[VALUES + p, j]
                paired[VALUES + p, j] += mass * ramps[v, j]
    for level in range(levels):
        for i in range(steps):
            slopes[i] += expected[level] * ramps[level, i]
            for j in range(steps):
                hessian[i, j] += ramps[level, i] * (expected[level] * ramps[level, j] + paired[level, j])
    return total, slopes, hessian


def fit(tables: Tables, counts: np.ndarray, start: Curves | None = None) -> Curves:
    """The likeliest curves, of which that of value rises. Each scene's fixations count `counts` times."""
    from scipy.linalg import solve_triangular
    from scipy.optimize import nnls

    looks = np.einsum("s,sl->l", counts, tables.looks)
    masses, seen = counts * tables.looks[:, :VALUES].sum(axis=1), looks @ _RAMPS

    def at(steps: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        total, slopes, hessian = _moments(tables.areas, masses, _RAMPS @ steps, _RAMPS)
        return (
            total - seen @ steps + steps @ _PRIOR @ steps / 2,
            slopes - seen + _PRIOR @ steps,
            hessian + _PRIOR,
        )

    steps = np.zeros(len(_PRIOR)) if start is None else start.steps
    cost, slopes, hessian = at(steps)
    for _ in range(50):
        # The quadratic's minimum within the bounds is a non-negative least-squares problem.
        lowest = np.append(-steps[:_RISES], np.full(len(steps) - _RISES, -3.0))
        root = np.linalg.cholesky(hessian)
        move = (
            lowest
            + nnls(root.T, -solve_triangular(root, slopes + hessian @ lowest, lower=True), maxiter=999)[0]
        )
        if (gain := -slopes @ move - move @ hessian @ move / 2) < 1e-4 * masses.sum():
            return Curves(steps + move, cost - gain)
        while not (trial := at(steps + move))[0] <= cost and abs(move).max() > 1e-9:
            move /= 2
        steps, (cost, slopes, hessian) = steps + move, trial
    return Curves(steps, cost)
