"""Heat maps, drawn from fixations."""

import numpy as np
import xarray as xr

from msgaze.core import blocks, graphs, schema
from msgaze.core.parameters import Numbers
from msgaze.maps import points as pt
from msgaze.maps.blur import Blur, Edge
from msgaze.maps.pooling import Pooling
from msgaze.maps.values import ABSENT
from msgaze.maps.weights import Weights, fixation_points


def heatmap(
    ds: xr.Dataset,
    *,
    sigma_px: Numbers | None = None,
    sigma_deg: Numbers | None = None,
    radius_px: int | None = None,
    edge: Edge | None = None,
    weights: Weights = None,
    pool: pt.Pool = None,
) -> xr.DataArray:
    """Each fixation's weight at its pixel, convolved with a Gaussian that sums to 1.

    Options default to the study's settings.

    Parameters
    ----------
    ds
        A dataset with fixations.
    sigma_px, sigma_deg
        The Gaussian's width; 0 gives the raw map. A list adds a dim of that name.
    radius_px
        Where the Gaussian is cut: 4 sigma, unless the study says otherwise.
    edge
        "reflect" keeps each fixation's whole weight, as `scipy.ndimage.gaussian_filter` does; "zero" lets
        weight leave the image.
    weights
        How much each fixation counts: an array from `msgaze.weights`, or text such as "order_decay(p=25)". Any
        further dim of the weights becomes a dim of the result.
    pool
        What to sum over, or a list of such: "observer", "task", or "scene" where all have one size. A coordinate of
        one of those, such as "condition" or a column of the observer table, gives a sum for each of its values,
        along a dim of its name.

    Returns
    -------
    heatmap (scene, observer, task, y, x)
        Weight per pixel, as float32, without the pooled dims. A trial without fixations on the image is all
        zeros, and one that was not recorded is NaN.

    Notes
    -----
    ``sigma_px=20, radius_px=100, edge="zero", weights="duration"`` gives the maps of Martínez-Domingo et
    al. (2021), who do not state their edge rule.

    Examples
    --------
    >>> import msgaze as mg
    >>> ds = mg.simulate.study(scenes=2, size=(60, 80))
    >>> mg.heatmap(ds, sigma_px=[0, 3], pool="observer").dims
    ('scene', 'task', 'sigma_px', 'y', 'x')
    """
    return _heatmap(ds, Blur.of(ds, sigma_px, sigma_deg, radius_px, edge), weights, pool, lazy=False)


def with_heatmap(ds: xr.Dataset) -> xr.Dataset:
    """The dataset with a lazy `heatmap` that follows its present fixations, sizes and settings."""
    if "fixation_x" not in ds:
        return ds
    # As sources, large arrays in memory let writing tell at once that a selection of the maps is unedited.
    gaze = {
        name: blocks.as_source(array)
        for name, array in ds.items()
        if str(name).startswith("fixation_") or name == "recorded"
        if graphs.is_loaded(array.variable) and array.nbytes >= graphs.SHARED_BYTES
    }
    maps = _heatmap(ds.assign(gaze) if gaze else ds, Blur.of(ds), None, None, lazy=True)
    return remembering(ds.assign(heatmap=maps), "heatmap")


def remembering(ds: xr.Dataset, *more: str) -> xr.Dataset:
    """Keep a copy of the dataset's gaze in its encoding, by which writing tells an edited heat map from a stale one."""
    names = [name for name, array in ds.items() if "fixation" in array.dims or name in ("recorded", *more)]
    ds.encoding = ds.encoding | {schema.AS_DRAWN: ds[names].drop_encoding().copy(deep=True)}
    return ds


def _heatmap(ds: xr.Dataset, blur: Blur, weights: Weights, pool: pt.Pool, lazy: bool) -> xr.DataArray:
    points, pooling = fixation_points(ds, weights), Pooling.of(ds, pool)
    points, ds = pooling.points(points, ds), pooling.like(ds, blur)
    schema.check_apart(points, blur.gaussian.array, "The weights")
    inputs = {"points": pt.as_input(points, pooling.whole), "gaussian": blur.gaussian}
    canvas = {dim: ds.sizes.get(dim, n) if lazy else n for dim, n in schema.canvas_of(ds).items()}
    maps = blocks.per_scene(_draw_maps, inputs, ds, canvas, np.float32, lazy=lazy)
    return maps.rename("heatmap").assign_attrs(schema.HEATMAP.attrs | blur.attrs | points.attrs | ABSENT)


def _draw_maps(scene: blocks.Scene, out: np.ndarray, points: np.ndarray, gaussian: np.ndarray) -> None:
    for index in np.ndindex(out.shape[:-2]):
        trial = blocks.at(points, index)
        if trial.size and np.isnan(trial[..., pt.WEIGHT]).all():
            out[index] = np.nan
        else:
            pt.draw(out[index], *pt.to_pixels(trial, scene.width), blocks.at(gaussian, index))
