"""Maps over their images, as files of the scenes' own sizes."""

import numpy as np
import xarray as xr

from msgaze.core import blocks
from msgaze.core.names import PathLike
from msgaze.imaging.bands import shown
from msgaze.maps.values import check_finite, is_log_density, linear
from msgaze.plots import style
from msgaze.writers import maps as files

_OPACITY, _NO_IMAGE = 0.8, 0.35


def export_overlays(maps: xr.DataArray, ds: xr.Dataset, folder: PathLike) -> int:
    """As `export_maps`, but each PNG shows its map over the scene's image, in the colours of `plot.overlay`."""
    image = None
    if "cube" in ds and "scene" in maps.coords:  # Scenes that were pooled have no one image.
        image = blocks.planes(shown(ds).rename(band="colour"), "colour")
    return files.write_each(maps, folder, ".png", _picture, image=image)


def _picture(scene: blocks.Scene, plane: np.ndarray, image: np.ndarray | None = None) -> bytes:
    check_finite(plane := linear(plane, is_log_density(plane), ""), f"The map of scene {scene.label}")
    low, high = float(plane.min()), float(plane.max())
    below = (
        np.full((*plane.shape, 3), _NO_IMAGE) if image is None else np.nan_to_num(np.moveaxis(image, 0, -1))
    )
    if signed := low < 0 <= high:
        level = 0.5 + plane / (2 * max(-low, high))
        below = below if image is None else 0.25 + 0.6 * below.mean(axis=2, keepdims=True)
    else:
        level = (plane - low) / (high - low or 1)
    above = style.translucent(_OPACITY, signed)(level.astype(np.float32))
    mixed = below.clip(0, 1) * (1 - above[..., 3:]) + above[..., :3] * above[..., 3:]
    return files.as_png(np.rint(mixed[..., ::-1] * 255).astype(np.uint8))
