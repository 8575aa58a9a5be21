"""The grid that scenes of all sizes share, for densities that are smooth enough to need no more."""

import numpy as np

from msgaze.core import blocks
from msgaze.core.resizing import resized
from msgaze.maps import _draw
from msgaze.maps import points as pt
from msgaze.maps.crowd import sum_by

CELLS = 128
SHAPE = (CELLS, CELLS)
Sigmas = tuple[float, float]  # Down and across, in cells.


def placed(scene: blocks.Scene, points: np.ndarray, cells: int = CELLS) -> np.ndarray:
    """Points with their positions in cells. Each stands in the middle of its pixel."""
    scale = np.array([cells / scene.width, cells / scene.height])
    return np.concatenate([(np.floor(points[..., :2]) + 0.5) * scale, points[..., 2:]], axis=-1)


def occupied(scene: blocks.Scene, points: np.ndarray, cells: int = CELLS) -> tuple[np.ndarray, np.ndarray]:
    """The rising flat indices of the cells that hold points, and the weight in each."""
    return sum_by(*pt.to_pixels(placed(scene, points, cells), cells))


def raster(places: np.ndarray, weights: np.ndarray, cells: int = CELLS) -> np.ndarray:
    return np.bincount(places, weights, cells * cells).astype(np.float64, copy=False).reshape(cells, cells)


def sigmas(shape: tuple[int, int], share: float, cells: int = CELLS) -> Sigmas:
    """Of a Gaussian that is round in a scene of this shape, with a sigma of this share of its longer side."""
    down, across = (min(share * max(shape) / side, 1.0) * cells for side in shape)
    return down, across


def smoothed(plane: np.ndarray, widths: Sigmas, reflect: bool = True) -> np.ndarray:
    from msgaze.core.opencv import cv2

    down, across = (_draw.gaussian_taps(sigma, int(4 * sigma + 0.5), plane.dtype) for sigma in widths)
    return cv2.sepFilter2D(
        plane, -1, across, down, borderType=cv2.BORDER_REFLECT if reflect else cv2.BORDER_CONSTANT
    )


def enlarge(density: np.ndarray, uniform_share: float, out: np.ndarray) -> None:
    """Fill a scene's plane with a density on the grid, mixed with a uniform one."""
    small = density * ((1 - uniform_share) / density.sum(dtype=np.float64)) + uniform_share / density.size
    plane = resized(small.astype(np.float32), out.shape)
    np.multiply(plane, np.float32(1 / plane.sum(axis=1).sum(dtype=np.float64)), out=out)
