"""Resizing, which happens only where it is asked for."""

import numpy as np
import xarray as xr

from msgaze import blocks, schema
from msgaze.maps.heatmap import canvas_of


def resized(plane: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Area means where a side shrinks and bilinear where it grows, so values stay within their range."""
    if plane.shape[:2] == shape:
        return plane
    from msgaze.opencv import cv2

    plane = plane.astype(np.promote_types(plane.dtype, np.float32), copy=False)
    smaller = (min(shape[0], plane.shape[0]), min(shape[1], plane.shape[1]))
    if smaller != plane.shape[:2]:
        plane = cv2.resize(plane, smaller[::-1], interpolation=cv2.INTER_AREA)
    return plane if smaller == shape else cv2.resize(plane, shape[::-1], interpolation=cv2.INTER_LINEAR)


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
    result = blocks.per_scene(_resize, inputs, like, canvas_of(like), dtype).rename(images.name)
    return result.assign_attrs({key: value for key, value in images.attrs.items() if key != "bit_depth"})


def _resize(scene: blocks.Scene, out: np.ndarray, images: np.ndarray, size: np.ndarray) -> None:
    height, width = size.reshape(2)
    for index in np.ndindex(out.shape[:-2]):
        out[index] = resized(images[index][:height, :width], scene.shape)
