"""One permutation test over people: of a measure, or of a map by the mass of its clusters."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from msgaze.core.errors import InputError
from msgaze.maps.values import check_finite, is_absent
from msgaze.stats import _masses
from msgaze.stats.designs import Design, effect, effect_interval

COUNTS = ("n", "n_a", "n_b")
_SHARED = ("difference", "low", "high", "t", "p", "effect")
OF_MEASURES = (*_SHARED, "effect_low", "effect_high", "mean_a", "mean_b")
OF_MAPS = (*_SHARED, "cluster", "mean_a", "mean_b")
CLUSTER_LEVEL = 0.95
"""Pixels join a cluster where their t is outside this share of Student's distribution."""
_NEAR, _FEWEST_NEAR = 0.5, 0.1  # The mask: half the density of an even spread, for a tenth of the people.
_STRIP = 1 << 16  # Values that are worked on at a time, so that they stay in the cache.

Result = dict[str, float | np.ndarray]
"""Variables by name. A test that cannot be made has only its counts."""


@dataclass(frozen=True)
class Settings:
    slope: bool
    permutations: int
    confidence: float
    seed: int
    mask: bool


def _counts(design: Design, slope: bool) -> Result:
    sizes = [design.n if slope else int((design.x == level).any(axis=1).sum()) for level in (1, 0)]
    return dict(zip(COUNTS, (design.n, *sizes), strict=True)) | {"paired": design.paired}


def _sides(design: Design, slope: bool) -> dict[str, np.ndarray]:
    """Weights (person, level) for the mean of each side. For a slope, both are the mean of everybody."""
    sides = {
        "mean_a": design.mean_weights(None if slope else 1),
        "mean_b": design.mean_weights(None if slope else 0),
    }
    return {name: weights / max(weights.sum(), 1) for name, weights in sides.items()}


def of_measure(values: np.ndarray, x: np.ndarray, settings: Settings) -> Result:
    """`values` and `x` are (person, level)."""
    design = Design.of(np.where(np.isnan(values), np.nan, x))
    values, result = np.nan_to_num(values[design.people]), _counts(design, settings.slope)
    result |= {name: (w * values).sum() for name, w in _sides(design, settings.slope).items() if w.any()}
    if not design.testable:
        return result
    each = (design.weights() * values).sum(axis=1, keepdims=True)
    if design.paired:  # Equal values must give no difference at all, however they were rounded.
        each[np.abs(each[:, 0]) < 1e-13 * np.abs(design.weights() * values).sum(axis=1)] = 0
    fit = design.fit(each)
    difference, reach, t = fit.difference[0], design.reach(settings.confidence) * fit.error[0], fit.t[0]
    result |= {"difference": difference, "low": difference - reach, "high": difference + reach}
    if np.isnan(t):
        return result
    blocks = design.contrasts(settings.permutations, settings.seed)
    r = np.abs(np.concatenate([np.einsum("kp,p->k", block, fit.unit[:, 0]) for block in blocks]))
    low, high = effect_interval(design, t, settings.slope, settings.confidence)
    sizes = {"effect": effect(design, t, settings.slope), "effect_low": low, "effect_high": high}
    return result | sizes | {"t": t, "p": (r >= r[0] - 1e-12).mean()}


def of_maps(maps: np.ndarray, x: np.ndarray, settings: Settings, what: str) -> Result:
    """`maps` are (person, level, y, x), and `x` is (person, level)."""
    totals = np.zeros(x.shape)
    for index in zip(*np.nonzero(np.isfinite(x)), strict=True):
        totals[index] = _total(maps[index], what)
    design = Design.of(np.where(totals > 0, x, np.nan))
    result = _counts(design, settings.slope)
    if not design.testable:
        return result
    planes, unit = _pixelwise(maps, totals, design, settings)
    t, reach = planes["t"], design.reach(settings.confidence) * planes.pop("error")
    threshold = design.reach(CLUSTER_LEVEL)
    cluster, mass = clusters(t, threshold)
    p = _p_of(mass, _null(unit, design, threshold, settings)) if len(mass) else mass
    return (
        result
        | planes
        | {"low": planes["difference"] - reach, "high": planes["difference"] + reach}
        | {"effect": effect(design, t, settings.slope), "cluster": cluster, "p": np.append(1.0, p)[cluster]}
    )


def _total(plane: np.ndarray, what: str) -> float:
    if is_absent(plane):
        return 0.0
    total = check_finite(plane, what, float(plane.sum(dtype=np.float64)))
    if plane.min() < -1e-5 * plane.max():  # A filter may leave a trace below 0.
        raise InputError(
            f"{what} has negative values. Give each person's heat map as it is: the test scales it to sum to 1."
        )
    return total


def _pixelwise(
    maps: np.ndarray, totals: np.ndarray, design: Design, settings: Settings
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Each pixel's statistics, and the columns of unit length as `_masses` takes them."""
    (height, width), used = maps.shape[-2:], np.isfinite(design.x)
    planes = {name: np.empty((height, width)) for name in ("difference", "error", "t", "mean_a", "mean_b")}
    unit = np.zeros((height, _in_lanes(design.n), width), np.float32)
    shares = np.divide(1, totals[design.people], out=np.zeros(used.shape), where=used)
    levels = np.flatnonzero(used.any(axis=0))
    tested, own = ((weights * shares)[:, levels] for weights in (design.weights(), design.mean_weights()))
    sides = {name: (weights * shares)[:, levels] for name, weights in _sides(design, settings.slope).items()}
    step, fewest = max(1, _STRIP // (tested.size * width)), max(2, math.ceil(_FEWEST_NEAR * design.n))
    for top in range(0, height, step):
        rows = slice(top, top + step)
        strip = maps[design.people[:, None], levels, rows].reshape(*tested.shape, -1).astype(np.float64)
        strip[~used[:, levels]] = 0
        values = np.einsum("pl,plc->pc", tested, strip)
        fit = design.fit(values)
        if settings.mask:
            # Neither a person's group nor the order of their conditions counts here, so no permutation changes it.
            density = np.einsum("pl,plc->pc", own, strip) if design.paired else values
            out = np.count_nonzero(density >= _NEAR / (height * width), axis=0) < fewest
            fit.t[out], fit.unit[:, out] = np.nan, 0
        found = {"difference": fit.difference, "error": fit.error, "t": fit.t}
        for name, plane in (found | {n: np.einsum("pl,plc->c", w, strip) for n, w in sides.items()}).items():
            planes[name][rows] = plane.reshape(-1, width)
        unit[rows, : design.n] = fit.unit.reshape(design.n, -1, width).swapaxes(0, 1)
    return planes, unit


def clusters(t: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """The 4-connected pixels of one sign beyond the threshold, numbered from 1 by falling mass, and those masses."""
    (above, n), (below, _) = ndimage.label(t > threshold), ndimage.label(t < -threshold)
    labels = above + np.where(below > 0, below + n, 0)
    mass = np.bincount(labels[labels > 0] - 1, t[labels > 0])
    order = np.argsort(-np.abs(mass), kind="stable")
    return np.append(0, np.argsort(order) + 1)[labels], mass[order]


def _in_lanes(n: int) -> int:
    return -(-n // _masses.LANES) * _masses.LANES


def _null(unit: np.ndarray, design: Design, threshold: float, settings: Settings) -> np.ndarray:
    """The largest mass under each relabelling, the true one first."""
    r, parts = threshold / math.sqrt(threshold**2 + design.df), []
    for block in design.contrasts(settings.permutations, settings.seed):
        padded = np.zeros((_in_lanes(len(block)), unit.shape[1]), np.float32)
        padded[: len(block), : design.n] = block
        parts.append(_masses.largest_masses(unit, padded, r, float(design.df))[: len(block)])
    return np.concatenate(parts)


def _p_of(mass: np.ndarray, null: np.ndarray) -> np.ndarray:
    """The null is in float32. Its own value for the true labels caps the masses, so that those always count."""
    reached = np.minimum(np.abs(mass), null[0]) * (1 - 1e-6)
    return (len(null) - np.searchsorted(np.sort(null), reached)) / len(null)
