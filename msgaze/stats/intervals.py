"""Intervals of weighted means over independent units, such as scenes. Arrays are (row, unit)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

FEWEST = 3
"""With fewer units there is no interval and no test: two that happen to agree would pass for certainty."""
_DRAWS_AT_ONCE = 1 << 22
_STEADY = 0.15


class Estimate(NamedTuple):
    """`error` is the standard error of `mean`, from `units` of them."""

    mean: np.ndarray
    error: np.ndarray
    units: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray) -> "Estimate":
        """The error is the jackknife's, which under equal weights is the usual sd / sqrt(n)."""
        n, total = np.count_nonzero(weights, axis=1), weights.sum(axis=1, keepdims=True)
        with np.errstate(divide="ignore", invalid="ignore"):
            mean = (values * weights).sum(axis=1, keepdims=True) / total
            moves = weights * (values - mean) / (total - weights)
            error = np.sqrt((moves**2).sum(axis=1) * (n - 1) / n)
        return cls(mean[:, 0], np.where(n >= FEWEST, error, np.nan), n)

    def t_interval(self, confidence: float) -> np.ndarray:
        half = self.error * special.stdtrit(np.maximum(self.units - 1, 1), (1 + confidence) / 2)
        return np.array([self.mean - half, self.mean + half])

    def p(self) -> np.ndarray:
        """Of the t test against 0. It is under 1 - confidence just where `t_interval` leaves 0 out."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return 2 * special.stdtr(np.maximum(self.units - 1, 1), -np.abs(self.mean) / self.error)


def interval(
    values: np.ndarray, weights: np.ndarray, confidence: float, resamples: int, seed: int
) -> np.ndarray:
    """(2, row): Student's interval, widened on each side where the bootstrap-t reaches further.

    Where scores have a long tail, a few scenes mostly miss it. They then fall short of the mean and have a small
    spread as well, so Student's interval alone would cover too seldom.
    """
    estimate = Estimate.of(values, weights)
    bounds = estimate.t_interval(confidence)
    patterns, group = np.unique(weights > 0, axis=0, return_inverse=True)
    for i, used in enumerate(patterns):
        if resamples > 0 and len(rows := np.flatnonzero((group == i) & (estimate.error > 0))):
            mean, error = estimate.mean[rows], estimate.error[rows]
            centred = (values[rows][:, used] - mean[:, None]) / error[:, None]
            ts = _resampled_t(centred.T, weights[rows][:, used].T, resamples, seed)
            high, low = mean - error * np.quantile(ts, [(1 - confidence) / 2, (1 + confidence) / 2], axis=0)
            bounds[:, rows] = np.minimum(bounds[0, rows], low), np.maximum(bounds[1, rows], high)
    return bounds


def _resamples(n: int, resamples: int, seed: int) -> Iterator[np.ndarray]:
    """Batches (resample, unit). A resample is a count per unit, so the moments of all rows are matrix products."""
    rng = np.random.default_rng(seed)
    for start in range(0, resamples, step := max(1, _DRAWS_AT_ONCE // n)):
        draws = rng.integers(n, size=(min(step, resamples - start), n))
        draws += n * np.arange(len(draws))[:, None]
        yield np.bincount(draws.ravel(), minlength=draws.size).reshape(-1, n).astype(float)


def _resampled_t(values: np.ndarray, weights: np.ndarray, resamples: int, seed: int) -> np.ndarray:
    """(resample, row), for values (unit, row) with a mean of 0 and an error of 1."""
    n, ts = len(values), []
    terms = [weights, weights * values, weights**2, weights**2 * values, (weights * values) ** 2]
    for counts in _resamples(n, resamples, seed):
        total, first, heavy, mixed, second = (counts @ term for term in terms)
        mean = first / total
        variance = np.maximum(second - 2 * mean * mixed + mean**2 * heavy, 0) / total**2
        # A resample that repeats one unit has no spread. A little of the whole sample's keeps its t finite.
        ts.append(mean / np.sqrt(variance + _STEADY / n))
    return np.concatenate(ts)


def ratio(
    tops: np.ndarray, bottoms: np.ndarray, used: np.ndarray, confidence: float, resamples: int, seed: int
) -> np.ndarray:
    """(3, row): the ratio of two sums, and its interval. NaN where the bottom's own interval reaches 0.

    The interval is the bootstrap's percentiles, widened to Student's for the jackknife's error, as percentiles of few
    units are too narrow.
    """
    results, tails = np.full((3, len(tops)), np.nan), [(1 - confidence) / 2, (1 + confidence) / 2]
    for result, top, bottom, kept in zip(results.T, tops, bottoms, used, strict=True):
        top, bottom, n = top[kept], bottom[kept], int(kept.sum())
        if n < FEWEST or not Estimate.of(bottom[None], np.ones((1, n))).t_interval(confidence)[0, 0] > 0:
            continue
        result[0] = top.sum() / bottom.sum()
        error = np.std((top.sum() - top) / (bottom.sum() - bottom)) * (n - 1) ** 0.5
        result[1:] = Estimate(result[:1], np.array([error]), np.array([n])).t_interval(confidence)[:, 0]
        if resamples > 0:
            drawn = [
                counts @ top / np.maximum(counts @ bottom, 1e-300)
                for counts in _resamples(n, resamples, seed)
            ]
            low, high = np.quantile(np.concatenate(drawn), tails)
            result[1:] = min(result[1], low), max(result[2], high)
    return results


def holm(p: np.ndarray) -> np.ndarray:
    """Holm's correction of a symmetric table of p, in which each pair is one test."""
    upper, result = np.triu(np.isfinite(p), 1), np.full(p.shape, np.nan)
    order = np.argsort(p[upper])
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(p[upper][order] * np.arange(len(order), 0, -1)).clip(max=1)
    result[upper] = result.T[upper] = corrected
    return result
