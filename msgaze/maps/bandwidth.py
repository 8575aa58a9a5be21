"""The centre bias's bandwidth and uniform share, chosen by leave-one-scene-out likelihood."""

from collections import defaultdict
from functools import partial
from typing import NamedTuple

import numpy as np
import xarray as xr

from msgaze.core import blocks, fitting
from msgaze.maps import _draw, grid
from msgaze.maps import points as pt
from msgaze.maps.blur import Blur
from msgaze.maps.crowd import sum_by
from msgaze.maps.mixture import fit_mixture

BANDWIDTHS = (0.01, 0.5)  # Shares of a scene's longer side.
_MOST_POINTS, _MOST_IN_A_SCENE = 1 << 17, 256
_FINEST = 1024


class Gaze(NamedTuple):
    """A scene's points (point, field). `share` is its bandwidth where that is given, and else 1."""

    scene: blocks.Scene
    points: np.ndarray
    share: float = 1.0

    @classmethod
    def of(cls, scene: blocks.Scene, points: np.ndarray, share: float = 1.0) -> "Gaze":
        """Of very many points an even selection is kept, which weighs as much as all did."""
        points = points.reshape(-1, 3)
        points = points[points[:, pt.WEIGHT] > 0]
        if len(points) > _MOST_IN_A_SCENE:
            mass = points[:, pt.WEIGHT].cumsum()
            each = mass[-1] / _MOST_IN_A_SCENE
            points = points[np.searchsorted(mass, (np.arange(_MOST_IN_A_SCENE) + 0.5) * each)]
            points[:, pt.WEIGHT] = each
        return cls(scene, points, share)


class Bias(NamedTuple):
    bandwidth: float
    uniform_share: float


def fits(
    ds: xr.Dataset, points: xr.DataArray, pool: pt.Pool, blur: Blur | None, uniform_share: float | None
) -> xr.DataArray:
    """A lazy `Bias` for each task and weighting that is not pooled."""
    inputs = {"points": pt.as_input(points, pool), "gaussian": None if blur is None else blur.gaussian}
    entries = blocks.per_scene(_entries, inputs, ds, {}, object, cheap=True)
    return fitting.fitted(entries, ds, partial(fit, given=blur is not None, uniform_share=uniform_share))


def _entries(
    scene: blocks.Scene, out: np.ndarray, points: np.ndarray, gaussian: np.ndarray | None = None
) -> None:
    for index in np.ndindex(out.shape):
        share = 1.0 if gaussian is None else blocks.at(gaussian, index)[0] / max(scene.shape)
        gaze = Gaze.of(scene, blocks.at(points, index), share)
        n = len(gaze.points)
        out[index] = fitting.Entry.of(gaze, max(n, 128) / _MOST_POINTS, scene.label) if n else []


def fit(scenes: list[Gaze], given: bool = False, uniform_share: float | None = None) -> Bias:
    """With the bandwidths `given`, only the share is fitted. One scene tells nothing of another: all is uniform."""
    if len(scenes) < 2:
        return Bias(BANDWIDTHS[1], 1.0 if uniform_share is None else uniform_share)
    narrowest = max(min(gaze.share for gaze in scenes), 1 / _FINEST)
    cells = int(np.clip(2 / narrowest, grid.CELLS, _FINEST))
    places, weights = zip(*(grid.occupied(gaze.scene, gaze.points, cells) for gaze in scenes), strict=True)
    masses = np.array([part.sum() for part in weights])
    weights, others = tuple(part / masses.sum() for part in weights), all_but_each(masses / masses.sum())
    total = grid.raster(*sum_by(np.concatenate(places), np.concatenate(weights)), cells)
    rows = [
        np.column_stack([*np.divmod(part, cells), np.full(len(part), -1)]).astype(np.int32) for part in places
    ]
    alike = defaultdict(list)  # Scenes of about the same proportions and bandwidth share one blurred total.
    for i, gaze in enumerate(scenes):
        alike[
            round(4 * np.log2(gaze.scene.height / gaze.scene.width)), round(8 * np.log2(gaze.share + 1e-9))
        ].append(i)

    def densities(factor: float) -> np.ndarray:
        values = list(weights)
        for members in alike.values():
            first = scenes[members[0]]
            sigmas = grid.sigmas(first.scene.shape, factor * first.share, cells)
            blurred, tables = (
                grid.smoothed(total, sigmas).ravel(),
                [_draw.folded_taps(s, cells) for s in sigmas],
            )
            for i in members:
                own = _draw.at_points(rows[i], weights[i], 1, *tables, int(4 * sigmas[0] + 0.5))
                values[i] = (blurred[places[i]] - own) / max(others[i], 1e-10)
        return np.concatenate(values).clip(0) * cells**2

    shares = None if uniform_share is None else np.array([1 - uniform_share, uniform_share])
    width, shares = fit_mixture(densities, np.concatenate(weights), (1, 1) if given else BANDWIDTHS, shares)
    return Bias(width, float(shares[-1]))


def all_but_each(masses: np.ndarray) -> np.ndarray:
    """The sum of all the others, by adding only: subtracting from the total would lose small ones."""
    return np.append(0, masses[:-1].cumsum()) + np.append(masses[:0:-1].cumsum()[::-1], 0)
