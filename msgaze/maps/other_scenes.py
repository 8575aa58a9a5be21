"""For each scene, the density of the points on all other scenes."""

import numpy as np
import xarray as xr

from msgaze.core import blocks, schema
from msgaze.maps import bandwidth, crowd, grid
from msgaze.maps import points as pt
from msgaze.maps.blur import Blur

_NOTHING = 1e-10  # What is left of the total, where the scene's own points were all that there was.


def density(
    ds: xr.Dataset, points: xr.DataArray, blur: Blur | None, per_task: bool, uniform_share: float | None
) -> tuple[xr.DataArray, xr.DataArray]:
    """The maps, and the `Bias` behind them. What is None is fitted."""
    pool = ("observer",) if per_task else ("observer", "task")
    if blur is None or uniform_share is None:
        bias = bandwidth.fits(ds, points, pool, blur, uniform_share)
    else:
        bias = xr.DataArray(np.empty((), object))
        bias.values.fill(bandwidth.Bias(1.0, uniform_share))
    inputs = crowd.of_fixations(points, ds, pool, place=_on_grid if blur is None else None)
    inputs |= {"bias": blocks.Input(bias)} | ({} if blur is None else {"gaussian": blur.gaussian})
    maps = blocks.per_scene(_center_bias, inputs, ds, schema.canvas_of(ds), np.float32)
    maps = maps.assign_coords({dim: points[dim].variable for dim in maps.dims if dim in points.indexes})
    attrs = {"sigma_px": "fitted"} if blur is None else blur.attrs
    share = "fitted" if uniform_share is None else uniform_share
    return maps.rename("center_bias").assign_attrs(attrs | points.attrs, uniform_share=share), bias


def _on_grid(scene: blocks.Scene, points: np.ndarray) -> tuple[blocks.Scene, np.ndarray]:
    return blocks.Scene(scene.label, *grid.SHAPE), grid.placed(scene, points)


def _center_bias(
    scene: blocks.Scene,
    out: np.ndarray,
    own: np.ndarray,
    everyone: np.ndarray,
    column: np.ndarray,
    bias: np.ndarray,
    gaussian: np.ndarray | None = None,
) -> None:
    for index in np.ndindex(out.shape[:-2]):
        crowds = own.item(), everyone.item(), (int(blocks.at(column, index)),)
        if gaussian is None:
            _from_grid(out[index], *crowds, blocks.at(bias, index))
        else:
            _from_stamps(
                out[index], *crowds, blocks.at(gaussian, index), blocks.at(bias, index).uniform_share
            )


def _from_grid(
    out: np.ndarray, own: crowd.Crowd, everyone: crowd.Crowd, columns: tuple[int], bias: bandwidth.Bias
) -> None:
    """A fitted bandwidth can be most of the scene. On the grid, the cost does not depend on it."""

    def counts(who: crowd.Crowd) -> np.ndarray:
        return grid.raster(who.pixels(), who.weights[:, columns[0]])

    total = everyone.remember(("grid", columns), lambda: counts(everyone))
    others = (total - counts(own)).clip(0)
    if (left := others.sum()) <= total.sum() * _NOTHING:
        out.fill(1 / out.size)
        return
    smooth = grid.smoothed((others / left).astype(np.float32), grid.sigmas(out.shape, bias.bandwidth))
    grid.enlarge(smooth, bias.uniform_share, out)


def _from_stamps(
    out: np.ndarray,
    own: crowd.Crowd,
    everyone: crowd.Crowd,
    columns: tuple[int],
    gaussian: np.ndarray,
    uniform_share: float,
) -> None:
    def draw_all() -> tuple[np.ndarray, float]:
        pixels, weights = everyone.on(out.shape, columns)
        total = pt.draw(np.zeros(out.shape), pixels.astype(np.int64), weights[:, 0], gaussian)
        return total, total.sum()

    total, mass = everyone.remember((out.shape, columns, *gaussian.tolist()), draw_all)
    pixels, weights = own.on(out.shape, columns)
    # In float64 the scene's own stamps cancel far below what the float32 result can show.
    others = pt.draw(total.copy(), pixels.astype(np.int64), -weights[:, 0], gaussian)
    if (left := others.sum()) <= mass * _NOTHING:
        out.fill(1 / out.size)
        return
    others *= (1 - uniform_share) / left
    np.add(others, uniform_share / others.size, out=out, casting="same_kind")
    if uniform_share < 1e-6:
        out[others < 1e-13 * total / left] = 0
