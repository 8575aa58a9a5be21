"""The fixations of a whole collection, for shuffled negatives and the centre bias.

Both need "all other scenes". The collection is gathered once, and each scene takes its own share away.
"""

import math
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from msgaze.core import blocks, schema
from msgaze.core.compiling import kernel
from msgaze.maps import points as pt

Placing = Callable[[blocks.Scene, np.ndarray], tuple[blocks.Scene, np.ndarray]]
"""Moves a scene's points to a frame that all scenes share."""
_POINTS_AT_ONCE = 1 << 17
_MEMO_ENTRIES = 16
_MEMO_LOCK = threading.Lock()


@dataclass(frozen=True)
class Crowd:
    """Points from scenes of any sizes, with a column of weights for each task or weighting."""

    places: np.ndarray  # (point, 4): x, y, and the width and height of the point's scene.
    weights: np.ndarray  # (point, column)
    _memo: dict[Hashable, Any] = field(default_factory=dict, repr=False, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.places, self.weights)

    @classmethod
    def of(cls, scene: blocks.Scene, x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> "Crowd":
        places = np.empty((len(x), 4))
        places[:, 0], places[:, 1], places[:, 2:] = x, y, (scene.width, scene.height)
        return cls(places, weights)

    def remember(self, key: Hashable, make: Callable[[], Any]) -> Any:
        """Keep what is derived for a size of scene: most collections have few sizes."""
        if (value := self._memo.get(key)) is None:
            value = make()
            with _MEMO_LOCK:
                if len(self._memo) >= _MEMO_ENTRIES:
                    del self._memo[next(iter(self._memo))]
                self._memo[key] = value
        return value

    def on(self, shape: tuple[int, int], columns: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """The distinct pixels of a scene of this shape that the points fall on, and their weights."""
        return self.remember((shape, columns), partial(self._on, shape, columns))

    def pixels(self) -> np.ndarray:
        """Each point's flat pixel index in its own scene."""
        x, y, width = self.places[:, :3].astype(np.uint32).T
        return y * width + x

    def _on(self, shape: tuple[int, int], columns: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        weights = self.weights.take(columns, axis=1)
        pixels = _scaled(self.places, *shape)
        if len(pixels) > shape[0] * shape[1] // 100:
            return _sum_on_raster(pixels, weights, shape[0] * shape[1])
        used = weights.any(axis=1)
        return sum_by(pixels[used], weights[used])


@kernel
def _scaled(places: np.ndarray, height: int, width: int) -> np.ndarray:
    """Flat pixel indices. Multiplying first is exact for whole pixels, so equal sizes never shift one."""
    pixels = np.empty(len(places), np.uint32)
    for i in range(len(places)):
        row, column = int(places[i, 1] * height / places[i, 3]), int(places[i, 0] * width / places[i, 2])
        pixels[i] = min(row, height - 1) * width + min(column, width - 1)
    return pixels


@kernel
def _sum_on_raster(pixels: np.ndarray, weights: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """`sum_by` for the rows that weigh anything. With many points, numbering a raster beats sorting."""
    slots, distinct, n = np.zeros(size, np.uint32), np.empty(len(pixels) + 1, np.uint32), 0
    for i in range(len(pixels)):
        for column in range(weights.shape[1]):
            slots[pixels[i]] |= weights[i, column] != 0
    for pixel in range(size):
        used, distinct[n], slots[pixel] = slots[pixel], pixel, n
        n += used
    sums = np.zeros((n + 1, weights.shape[1]))
    for i in range(len(pixels)):
        for column in range(weights.shape[1]):
            sums[slots[pixels[i]], column] += weights[i, column]
    return distinct[:n], sums[:n]


def sum_by(keys: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted, distinct keys, and the sum of the weights' rows for each."""
    if len(keys) == 0:
        return keys, np.ascontiguousarray(weights)
    order = np.argsort(keys)
    keys = keys[order]
    starts = np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1]]))
    return keys[starts], np.ascontiguousarray(np.add.reduceat(weights[order], starts))


class _Raster(Crowd):
    """A crowd from scenes of one size. Nothing is ever rescaled, so `places` are just distinct pixels, and
    memory stops growing with the collection."""

    def pixels(self) -> np.ndarray:
        return self.places

    def _on(self, shape: tuple[int, int], columns: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        weights = self.weights.take(columns, axis=1)
        used = weights.any(axis=1)
        return self.places[used], weights[used]


def _merge(same_size: bool, parts: list[Crowd]) -> Crowd:
    if same_size and len(parts) > 2 and sum(len(part.places) for part in parts) > _POINTS_AT_ONCE:
        parts = [_merge(True, parts[: len(parts) // 2]), _merge(True, parts[len(parts) // 2 :])]
    weights = np.concatenate([part.weights for part in parts])
    if same_size:
        return _Raster(*sum_by(np.concatenate([part.pixels() for part in parts]), weights))
    return Crowd(np.concatenate([part.places for part in parts]), weights)


def gather(
    own: xr.DataArray, like: xr.Dataset | xr.DataArray, columns: dict[str, int], same_size: bool = False
) -> dict[str, blocks.Input]:
    """Kernel inputs from a Crowd per scene: that, everyone's, and the column for each cell of these dims."""
    table = schema.scenes(like)
    same_size |= not (np.ptp(table["height"]) or np.ptp(table["width"]))
    column = xr.DataArray(
        np.arange(math.prod(columns.values())).reshape([*columns.values()]), dims=[*columns]
    )
    everyone = blocks.fold(own if own.ndim else own.expand_dims("scene"), partial(_merge, same_size))
    return {"own": blocks.Input(own), "everyone": blocks.Input(everyone), "column": blocks.Input(column)}


def of_fixations(
    points: xr.DataArray, ds: xr.Dataset, pool: pt.Pool, count: bool = False, place: Placing | None = None
) -> dict[str, blocks.Input]:
    """`gather` for fixations, with a column for each task and weighting that is not pooled."""
    merged = ("scene", *pt.pooled(points, pool), "fixation", "field")
    columns = [str(dim) for dim in points.dims if dim not in merged]
    of_scene = partial(own_crowd, len(columns), count, place=place)
    own = blocks.per_scene(
        of_scene, {"points": pt.as_input(points, pool, *columns)}, ds, {}, object, cheap=True
    )
    return gather(own, ds, {dim: points.sizes[dim] for dim in columns}, place is not None)


def own_crowd(
    n_dims: int,
    count: bool,
    scene: blocks.Scene,
    out: np.ndarray,
    points: np.ndarray,
    place: Placing | None = None,
) -> None:
    """A scene's Crowd, with a column for each cell of the first `n_dims`. `count` makes each point weigh 1."""
    scene, points = (scene, points) if place is None else place(scene, points)
    n_columns = math.prod(points.shape[:n_dims])
    points = points.reshape(n_columns, -1, 3)
    column, point = np.nonzero(points[..., pt.WEIGHT] > 0)
    used = points[column, point]
    if n_columns == 1:
        out[()] = Crowd.of(
            scene, used[:, pt.X], used[:, pt.Y], np.ones((len(used), 1)) if count else used[:, pt.WEIGHT :]
        )
        return
    # Weightings of one fixation share a row, so that its pixel is looked up once for all of them.
    places, rows = np.unique(used[:, pt.X] + 1j * used[:, pt.Y], return_inverse=True)
    weights = np.zeros((len(places), n_columns))
    np.add.at(weights, (rows, column), 1.0 if count else used[:, pt.WEIGHT])
    out[()] = Crowd.of(scene, places.real, places.imag, weights)
