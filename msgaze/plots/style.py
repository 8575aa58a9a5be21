"""What the plots share."""

from typing import Any

import matplotlib
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, ListedColormap

from msgaze.core import schema
from msgaze.core.errors import InputError
from msgaze.core.resizing import resized
from msgaze.imaging.bands import stretch
from msgaze.metrics.definitions import METRICS

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # Okabe and Ito's.
_MOST_PIXELS = 1200


def axis(ax: Axes | None, **options: Any) -> Any:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.figure(layout="constrained").add_subplot(**options)


def text(label: object) -> str:
    """A label that Matplotlib will not read as a formula."""
    return str(label).replace("$", r"\$")


def title(name: object) -> str:
    return METRICS[str(name)].title if name in METRICS else text(name).replace("_", " ")


def tidy(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
    ax.grid(axis="y", color="0.92")


def pixels(array: xr.DataArray, *dims: str) -> np.ndarray:
    """One scene's values as (y, x, *dims), without padding."""
    array = array.squeeze(
        [dim for dim, n in array.sizes.items() if n == 1 and dim not in (*schema.PLANE, *dims)]
    )
    if extra := [dim for dim in array.dims if dim not in (*schema.PLANE, *dims)]:
        raise InputError(f"A plot shows one {extra[0]}, but there are {array.sizes[extra[0]]}. Select one.")
    _, height, width = schema.scenes(array)[0].item()
    return array.transpose(*schema.PLANE, *dims).values[:height, :width]


def small(values: np.ndarray) -> np.ndarray:
    factor = min(1, _MOST_PIXELS / max(values.shape[:2]))
    height, width = (max(round(side * factor), 1) for side in values.shape[:2])
    return resized(np.nan_to_num(np.ascontiguousarray(values)), (height, width))


def translucent(opacity: float, signed: bool) -> Colormap:
    """Colours that fade out towards the lowest value, or if `signed` towards the middle one."""
    level = np.linspace(-1 if signed else 0, 1, 511)
    if signed:
        colours = matplotlib.colormaps["RdBu_r"](0.5 + np.sign(level) * (0.25 + 0.22 * abs(level)))
    else:
        colours = matplotlib.colormaps["inferno"](0.35 + 0.65 * level)
    colours[:, 3] = opacity * np.minimum(1, (5 if signed else 2.5) * abs(level))
    return ListedColormap(colours)


def show(ax: Axes, values: np.ndarray, heat: bool = False, shape: tuple[int, ...] | None = None) -> None:
    """Draw an image or a plane, over a scene of this `shape` or its own, so that a position is its data coordinate."""
    (height, width), values = shape or values.shape[:2], small(values)
    if values.ndim == 2:
        values = (
            matplotlib.colormaps["inferno"](stretch(values)) if heat else np.dstack([stretch(values)] * 3)
        )
    ax.imshow(np.clip(values, 0, 1), extent=(0, width, height, 0))
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_visible(False)


def panels(ax: Axes, rows: int, columns: int) -> list[Axes]:
    """Split an axis into a grid, with room for a title over each panel."""
    ax.set_axis_off()
    size = 0.97 / columns, 0.86 / rows
    return [ax.inset_axes((c / columns, 1 - (r + 1) / rows, *size)) for r, c in np.ndindex(rows, columns)]
