"""From a model's map to a density: the choice of blur and of centre bias, and their use on one scene."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from msgaze.core import blocks
from msgaze.core.errors import InputError
from msgaze.core.resizing import resized
from msgaze.maps import bandwidth, grid
from msgaze.maps.mixture import LEAST_UNIFORM
from msgaze.models.calibration import curves
from msgaze.models.calibration.curves import PLACES, VALUES, Curves, Tables

FEWEST, _FEWEST_FIXATIONS = 4, 30
_BLURS = (0, 0.007, 0.011, 0.017, 0.026, 0.04, 0.06, 0.09, 0.135)  # Shares of a scene's longer side.
_ASPECTS = (0.6, 0.8, 1.0, 1.25, 1.6)  # An ellipse's height over its width, as shares of the scene's.
_SCENES_FOR_BANDWIDTH, _SCENES_FOR_LEVELS = 96, 128


class Small(NamedTuple):
    """A map on the grid or smaller. `plane` is less its minimum `low`, which float32 could not hold beside it."""

    shape: tuple[int, int]
    plane: np.ndarray
    low: float

    @classmethod
    def of(cls, plane: np.ndarray, low: float, factor: float) -> "Small":
        small = resized(plane, (min(plane.shape[0], grid.CELLS), min(plane.shape[1], grid.CELLS)))
        return cls(
            (plane.shape[0], plane.shape[1]), ((small - low) * factor).astype(np.float32), low * factor
        )

    def blurred(self, blur: float, lowest: float) -> np.ndarray:
        plane = resized(self.plane, grid.SHAPE)
        plane = grid.smoothed(plane, grid.sigmas(self.shape, blur)) if blur else plane
        return plane + np.float32(self.low - lowest)


class Example(NamedTuple):
    capture: str
    map: Small
    cells: np.ndarray
    weights: np.ndarray
    squares: float  # Of the single fixations' weights, as shares of the scene's.
    gaze: bandwidth.Gaze


class Ladder(NamedTuple):
    """The rising `values` that stand for some `levels`. Tied quantiles share a level."""

    values: np.ndarray
    levels: np.ndarray

    @classmethod
    def of(cls, planes: list[np.ndarray], ranks: np.ndarray) -> "Ladder":
        step = 2 * (len(planes) // 24) + 1  # Odd, so that every column of the grid has its turn.
        pool = np.sort(
            np.concatenate([plane.reshape(-1)[i % step :: step] for i, plane in enumerate(planes)])
        )
        values, first, n = np.unique(
            pool[(ranks * (len(pool) - 1)).astype(int)], return_index=True, return_counts=True
        )
        return cls(values, first + (n - 1) // 2)

    def nearest(self, planes: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        between = self.values[:-1] + np.diff(self.values) / 2
        edges = np.concatenate([np.full(self.levels[0], -np.inf), between.repeat(np.diff(self.levels))])
        return (curves.ranked(plane, edges.astype(np.float32)) for plane in planes)

    def through(self, curve: np.ndarray, plane: np.ndarray) -> np.ndarray:
        return np.interp(plane, self.values, curve[self.levels])


def _ranks(n: int, depth: float) -> np.ndarray:
    """Quantiles that crowd towards the top, where few pixels draw much of the gaze; the last is 1 - exp(-depth)."""
    ranks = -np.expm1(-np.linspace(0, depth, 4000))
    return np.interp(np.linspace(0, 2, n), ranks / ranks[-1] + np.linspace(0, 1, 4000), ranks)


_VALUE_RANKS, _PLACE_RANKS = _ranks(VALUES, 9), _ranks(PLACES, 7)


@cache
def _ellipse(aspect: float) -> np.ndarray:
    """Minus the distance from the middle."""
    axis = (np.arange(grid.CELLS) + 0.5) / grid.CELLS - 0.5
    return -np.hypot(axis[:, None] / aspect, axis).astype(np.float32)


class Mapping(NamedTuple):
    """`place` is the log density that a map of equal values would get."""

    blur: float
    lowest: float
    ladder: Ladder
    curve: np.ndarray
    place: np.ndarray

    def draw(self, small: Small, out: np.ndarray) -> None:
        logs = self.ladder.through(self.curve, small.blurred(self.blur, self.lowest)) + self.place
        grid.enlarge(np.exp((logs - logs.max()).astype(np.float32)), LEAST_UNIFORM, out)


class Calibration(NamedTuple):
    """A mapping for each fold. A capture that was not sampled was seen by none of them, and takes the first."""

    folds: dict[str, int]
    mappings: list[Mapping]

    def draw(self, capture: str, small: Small, out: np.ndarray) -> None:
        self.mappings[self.folds.get(capture, 0)].draw(small, out)


def too_few(n: int, folds: int) -> InputError | None:
    if n >= (needed := FEWEST if folds > 1 else 1):
        return None
    return InputError(
        f"Calibrating a model needs {needed} scenes that have gaze and a map, and that it did not learn from; there "
        f"are {n}. The tiles of one capture count as one. `score` takes maps as they are."
    )


def fit(folds: int, examples: list[Example]) -> Calibration:
    """Every choice for a fold is made by the likelihood of the other folds' gaze alone."""
    captures = list(dict.fromkeys(example.capture for example in examples))
    if error := too_few(len(captures), folds):
        raise error
    if (n := sum(len(example.gaze.points) for example in examples)) < _FEWEST_FIXATIONS:
        raise InputError(
            f"Calibrating a model needs {_FEWEST_FIXATIONS} fixations that weigh anything; there are {n}."
        )
    dealt = {capture: i % folds for i, capture in enumerate(captures)}
    fold = np.array([dealt[example.capture] for example in examples])
    trainings = [(fold != k) | (folds == 1) for k in range(fold.max() + 1)]
    search = _Search(examples, trainings)
    for blur in _BLURS:
        search.offer(range(len(trainings)), blur, _ellipse(1.0))
    for blur in {mapping.blur for mapping in search.best.values()}:
        chose = [k for k, mapping in search.best.items() if mapping.blur == blur]
        for aspect in (aspect for aspect in _ASPECTS if aspect != 1):
            search.offer(chose, blur, _ellipse(aspect))
        for k in chose:
            if trainings[k].sum() > 1:
                search.offer([k], blur, *_other_scenes(examples, trainings[k]))
    return Calibration(dealt, [search.best[k] for k in range(len(trainings))])


def _other_scenes(
    examples: list[Example], training: np.ndarray
) -> tuple[np.ndarray, Callable[[int], np.ndarray]]:
    """For gaze that no ellipse describes: the density of all training scenes, and that without a given one."""
    used = np.flatnonzero(training)
    width = bandwidth.fit([examples[i].gaze for i in used[:_SCENES_FOR_BANDWIDTH]]).bandwidth
    sigmas = grid.sigmas(examples[used[0]].map.shape, width)
    masses = np.array([example.weights.sum() for example in examples]) * training
    counts = sum(grid.raster(examples[i].cells, examples[i].weights) for i in used) / masses.sum()

    def without(i: int) -> np.ndarray:
        others = (counts - grid.raster(examples[i].cells, examples[i].weights) / masses.sum()).clip(0)
        return grid.smoothed((others / max(others.sum(), 1e-10)).astype(np.float32), sigmas)

    return grid.smoothed(counts.astype(np.float32), sigmas), without


class _Search:
    """Keeps the likeliest mapping that each fold was offered."""

    def __init__(self, examples: list[Example], trainings: list[np.ndarray]) -> None:
        self.examples, self.lowest = examples, min(example.map.low for example in examples)
        masses, squares = np.array([(example.weights.sum(), example.squares) for example in examples]).T
        self.masses, self.counts = masses, []
        for (
            training
        ) in trainings:  # Weights have any unit. They count as the equal fixations that they are worth.
            shares = masses * training / masses[training].sum()
            self.counts.append(shares / (shares**2 * squares).sum())
        self.best: dict[int, Mapping] = {}
        self.fits: dict[int, Curves] = {}
        self.blur = -1.0

    def offer(
        self,
        folds: Iterable[int],
        blur: float,
        nearness: np.ndarray,
        own: Callable[[int], np.ndarray] | None = None,
    ) -> None:
        """`nearness` rises towards the places that draw gaze. `own` gives a training scene one of its own."""
        if blur != self.blur:
            planes = (example.map.blurred(blur, self.lowest) for example in self.examples)
            first = list(islice(planes, _SCENES_FOR_LEVELS))
            self.blur, self.ladder = blur, Ladder.of(first, _VALUE_RANKS)
            self.values = list(self.ladder.nearest(chain(first, planes)))
        n, folds, places = len(self.examples), list(folds), Ladder.of([nearness], _PLACE_RANKS)
        used = np.flatnonzero(sum(self.counts[k] for k in folds))
        levels = (
            places.nearest(map(own, used.tolist())) if own else list(places.nearest([nearness])) * len(used)
        )
        tables = Tables(np.zeros((n, PLACES, VALUES), np.float32), np.zeros((n, VALUES + PLACES)))
        for i, place in zip(used, levels, strict=True):
            cells, weights = self.examples[i].cells, self.examples[i].weights / self.masses[i]
            curves.tally(self.values[i], place, cells, weights, tables.areas[i], tables.looks[i])
        for k in folds:
            found = curves.fit(tables, self.counts[k], self.fits.get(k))
            if k not in self.fits or found.cost < self.fits[k].cost:
                by_value, by_place = found.levels
                place = places.through(by_place, nearness).astype(np.float32)
                self.fits[k], self.best[k] = found, Mapping(blur, self.lowest, self.ladder, by_value, place)


def example(scene: blocks.Scene, capture: str, small: Small, points: np.ndarray) -> Example | None:
    cells, weights = grid.occupied(scene, points)
    if len(cells) == 0:
        return None
    squares = np.nansum((points[..., 2] / weights.sum()) ** 2)
    return Example(capture, small, cells, weights, float(squares), bandwidth.Gaze.of(scene, points))
