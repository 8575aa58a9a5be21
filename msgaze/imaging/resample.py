"""Resizing, which happens only where it is asked for."""

import numpy as np
import xarray as xr

from msgaze.core import blocks, schema, settings
from msgaze.core.errors import InputError
from msgaze.core.resizing import resized
from msgaze.maps.heatmap import with_heatmap
from msgaze.maps.values import is_density, is_log_density


def resized_map(plane: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """`resized`, after which a density or a log density is still one."""
    if plane.shape == shape or not is_log_density(plane):
        summed = (
            plane.shape != shape
            and 0 < plane.flat[0] < 1
            and is_density(plane.min(), plane.sum(dtype=np.float64))
        )
        return (
            resized(plane, shape) * (plane.size / (shape[0] * shape[1])) if summed else resized(plane, shape)
        )
    # The density is what is interpolated. Between logarithms, a cell of zero would wipe out its neighbours.
    density = resized(np.exp(plane.astype(np.float64)), shape)
    with np.errstate(divide="ignore"):
        return np.log(density / density.sum()).astype(np.promote_types(plane.dtype, np.float32))


def resize(
    data: schema.Data, size: tuple[int, int] | None = None, *, scale: float | None = None
) -> schema.Data:
    """Scale every scene to one `size`, (height, width), or by a factor.

    Values are area means where a side shrinks, and bilinear where it grows.

    Parameters
    ----------
    data
        A dataset, or images or maps (..., y, x).
    size
        (height, width) in pixels.
    scale
        The factor, in place of `size`.

    Returns
    -------
    Dataset or DataArray
        `data` at the new size, with the same dims. A dataset's gaze, pixels per degree and heat-map settings are
        scaled along with its images.

    Examples
    --------
    >>> import msgaze as mg
    >>> mg.resize(mg.simulate.study(scenes=2, size=(60, 80)), scale=0.5).cube.shape
    (2, 8, 30, 40)
    """
    table = schema.scenes(data)
    old = np.stack([table["height"], table["width"]], axis=1)
    if (size is None) == (scale is None) or np.min(size or scale or 0) <= 0:
        raise InputError("Give either a size, (height, width), or a scale, above 0.")
    new = np.broadcast_to(size, old.shape) if size else np.maximum(np.floor(old * (scale or 1) + 0.5), 1)
    like = schema.canvas(table["label"], new)
    like = (
        like
        if "scene" in data.dims
        else like.isel(scene=0, drop="scene" not in data.coords).assign_coords(
            height=int(new[0, 0]), width=int(new[0, 1])
        )
    )
    down, across = (xr.DataArray(factor, dims="scene").squeeze() for factor in (new / old).T)
    zoom = (down * across) ** 0.5
    if "px_per_degree" in data.coords:
        like = like.assign_coords(px_per_degree=data["px_per_degree"].variable * zoom.variable)
    if isinstance(data, xr.DataArray):
        return resize_to(data, like)
    result = data.drop_dims(schema.PLANE, errors="ignore").assign_coords(like.coords)
    for name, array in data.items():
        if name in ("gaze_x", "fixation_x", "gaze_y", "fixation_y", "drift_x", "drift_y"):
            result[name] = array.variable * (across if name.endswith("x") else down).variable
        elif set(schema.PLANE) <= set(array.dims) and not (name == "heatmap" and "fixation_x" in data):
            result[name] = resize_to(array, like)
    kept = settings.given(data)
    for name in kept.keys() & {"sigma_px", "radius_px"}:
        length = kept.pop(name)
        if np.ptp(zoom.values) <= 0.01 * zoom.max():
            kept[name] = np.multiply(length, float(zoom.mean())).tolist()
    return with_heatmap(settings.replaced(result, kept))


def resize_to(images: xr.DataArray, like: xr.Dataset) -> xr.DataArray:
    """Scale each scene's planes to the size that the scene has in `like`."""
    table = schema.scenes(images)
    sizes = np.stack([table["height"], table["width"]], axis=1)
    source = images.drop_vars(["height", "width", *schema.PLANE], errors="ignore").rename(y="row", x="column")
    size = xr.DataArray(sizes, dims=("scene", "side"))
    inputs = {
        "images": blocks.Input(source, ("row", "column")),
        "size": blocks.Input(size if "scene" in images.dims else size[0], ("side",)),
    }
    dtype = np.promote_types(images.dtype, np.float32)
    result = blocks.per_scene(_resize, inputs, like, schema.canvas_of(like), dtype).rename(images.name)
    return result.assign_attrs({key: value for key, value in images.attrs.items() if key != "bit_depth"})


def _resize(scene: blocks.Scene, out: np.ndarray, images: np.ndarray, size: np.ndarray) -> None:
    height, width = size.reshape(2)
    for index in np.ndindex(out.shape[:-2]):
        out[index] = resized_map(images[index][:height, :width], scene.shape)
