"""Every comparison of people as one regression, and the relabellings under which it is repeated.

Two groups are a slope against 1 and 0, and a difference within people is each person's own slope, tested against 0.
With a column of values and a contrast that are both scaled to unit length, their product is a correlation r, and
t = r sqrt(df / (1 - r^2)). No relabelling changes the lengths, so all permutations together are one matrix product.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import special

_BLOCK = 1 << 18  # Numbers in a block of contrasts.
_FLAT = 1e-12  # A spread of under this share of the values is rounding.


class Fit(NamedTuple):
    """For each column. `unit` (person, column) has the values as centred columns of length 1; 0 where they are flat."""

    difference: np.ndarray
    error: np.ndarray
    t: np.ndarray
    unit: np.ndarray


@dataclass(frozen=True)
class Design:
    """Who takes part, and how. `x` (person, level) is what is compared, and NaN where a person gives nothing."""

    people: np.ndarray
    x: np.ndarray
    paired: bool

    @classmethod
    def of(cls, x: np.ndarray) -> "Design":
        """People are compared with themselves, unless more can be compared between those who have a single level."""
        known = np.isfinite(x)
        low, high = np.where(known, x, np.inf).min(axis=1), np.where(known, x, -np.inf).max(axis=1)
        several, single = low < high, low == high
        sizes = np.unique(low[single], return_counts=True)[1]
        paired = bool(several.sum() >= max(1, sizes.sum() - sizes.max(initial=0)))
        people = np.flatnonzero(several if paired else single)
        return cls(people, x[people], paired)

    @property
    def n(self) -> int:
        return len(self.people)

    @property
    def df(self) -> int:
        return self.n - (1 if self.paired else 2)

    @property
    def predictor(self) -> np.ndarray:
        """Between people: each one's number."""
        return np.fmax.reduce(self.x, axis=1)

    @property
    def testable(self) -> bool:
        """A group of one has no spread of its own, so that the test would only ask whether they are an outlier."""
        if self.paired or self.df < 1:
            return self.df >= 1
        sizes = np.unique(self.predictor, return_counts=True)[1]
        return len(sizes) > 2 or (len(sizes) == 2 and sizes.min() > 1)

    @property
    def scale(self) -> float:
        """t over this is the effect in standard deviations, for two groups and within people."""
        return math.sqrt(self.n if self.paired else self.n * self.predictor.var())

    def mean_weights(self, level: float | None = None) -> np.ndarray:
        """Weights (person, level) that give each person's mean, over all that they give or where `x` is `level`."""
        used = np.isfinite(self.x) if level is None else self.x == level
        return used / np.maximum(used.sum(axis=1, keepdims=True), 1)

    def weights(self) -> np.ndarray:
        """Weights (person, level) that give the one value of each person that is tested."""
        if not self.paired:
            return self.mean_weights()
        centred = np.nan_to_num(self.x - np.nanmean(self.x, axis=1, keepdims=True))
        return centred / (centred**2).sum(axis=1, keepdims=True)

    def contrast(self) -> np.ndarray:
        values = np.ones(self.n) if self.paired else self.predictor - self.predictor.mean()
        return values / math.sqrt((values**2).sum())

    def fit(self, values: np.ndarray) -> Fit:
        """Student's test of each column of `values` (person, column)."""
        mean, contrast = values.mean(axis=0), self.contrast()
        centred = values if self.paired else values - mean
        length = np.sqrt(np.einsum("pc,pc->c", centred, centred))
        along = np.einsum("p,pc->c", contrast, centred)
        residuals = centred - contrast[:, None] * along
        sd = np.sqrt(np.einsum("pc,pc->c", residuals, residuals) / self.df)
        varies = length > _FLAT * np.abs(mean)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            t, inverse = np.where(varies, along / sd, np.nan), np.where(varies, 1 / length, 0)
        return Fit(along / self.scale, sd / self.scale, t, centred * inverse)

    def reach(self, confidence: float) -> float:
        """The t that this share of all lies within."""
        return float(special.stdtrit(self.df, 0.5 + confidence / 2))

    def contrasts(self, permutations: int, seed: int) -> Iterator[np.ndarray]:
        """Blocks of contrasts (relabelling, person), the true one first. Where there are few, all; else a sample."""
        true, rows = self.contrast(), max(1, min(_BLOCK // self.n, 1024))
        if (every := self._all(true, permutations + 1)) is not None:
            yield from (every[start : start + rows] for start in range(0, len(every), rows))
            return
        rng = np.random.default_rng(seed)
        for start in range(0, permutations + 1, rows):
            block = np.tile(true, (min(rows, permutations + 1 - start), 1))
            drawn = block if start else block[1:]
            if self.paired:
                drawn *= 2 * rng.integers(0, 2, drawn.shape) - 1
            else:
                rng.permuted(drawn, axis=1, out=drawn)
            yield block

    def _all(self, true: np.ndarray, most: int) -> np.ndarray | None:
        if self.paired:
            if 2**self.n > most:
                return None
            return true * (1 - 2 * (np.arange(2**self.n)[:, None] >> np.arange(self.n) & 1))
        values, ranks, counts = np.unique(true, return_inverse=True, return_counts=True)
        if special.gammaln(self.n + 1) - special.gammaln(counts + 1).sum() > math.log(most) + 1e-9:
            return None
        places = np.argsort(np.argsort(ranks, kind="stable"))  # They turn the sorted order into the true one.
        return values[_arrangements(tuple(counts.tolist()))[:, places]]


@lru_cache(maxsize=16)
def _arrangements(counts: tuple[int, ...]) -> np.ndarray:
    """Every distinct order of 0, 1, ..., each as often as its count. The sorted one is the first."""
    if len(counts) == 1:
        return np.zeros((1, counts[0]), np.int8)
    rests, n = _arrangements(counts[1:]) + 1, sum(counts)
    zeros = np.array(list(itertools.combinations(range(n), counts[0])))
    free = np.ones((len(zeros), n), bool)
    np.put_along_axis(free, zeros, False, axis=1)
    rows = np.zeros((len(zeros), len(rests), n), np.int8)
    rows[np.broadcast_to(free[:, None], rows.shape)] = np.tile(rests.ravel(), len(zeros))
    return rows.reshape(-1, n)


def effect(design: Design, t: np.ndarray, slope: bool) -> np.ndarray:
    """Cohen's d; or, for a slope between people, Pearson's r."""
    if design.paired or not slope:
        return t / design.scale
    return np.sin(np.arctan(t / math.sqrt(design.df)))


def effect_interval(design: Design, t: float, slope: bool, confidence: float) -> np.ndarray:
    """d's exact interval, from the noncentral t distribution; r's, from Fisher's z."""
    tails = np.array([0.5 + confidence / 2, 0.5 - confidence / 2])
    if design.paired or not slope:
        return special.nctdtrinc(design.df, tails, t) / design.scale if np.isfinite(t) else tails * np.nan
    if design.n < 4:
        return tails * np.nan
    return np.tanh(np.arcsinh(t / math.sqrt(design.df)) - special.ndtri(tails) / math.sqrt(design.n - 3))
