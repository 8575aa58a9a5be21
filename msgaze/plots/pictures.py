"""Plots of one scene."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from msgaze.core import schema
from msgaze.core.errors import InputError
from msgaze.imaging.bands import shown
from msgaze.maps.values import is_log_density
from msgaze.plots import style


def _background(ax: Axes, scene: xr.Dataset, grey: bool = False) -> None:
    if "cube" in scene:
        image = style.pixels(shown(scene), "band")
        style.show(ax, np.dstack([0.25 + 0.6 * image.mean(axis=2)] * 3) if grey else image)
    else:
        style.show(ax, np.full((*schema.scenes(scene)[0].item()[1:], 3), 0.35))


def overlay(
    scene: xr.Dataset,
    heat: xr.DataArray,
    *,
    opacity: float = 0.8,
    limit: float | None = None,
    colorbar: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """A heat map or prediction over its scene's image, as in Figure 4 of Martínez-Domingo et al. (2021).

    A map with values of both signs is drawn around zero, red above and blue below, over a grey image.

    Parameters
    ----------
    scene
        A dataset with one scene selected. Without a `cube`, the background is grey.
    heat
        That scene's map (y, x).
    opacity
        The map's greatest opacity, from 0 to 1.
    limit
        The value that gets the strongest colour, counted from 0, so that several plots can share one scale. By
        default the map's own range is used.
    colorbar
        Add a scale beside the plot.
    ax
        Where to draw; by default in a new figure.

    Returns
    -------
    Axes
        The axes that hold the plot.
    """
    schema.check_same(heat.squeeze(), scene.squeeze(), "scene", "The map")
    ax, values = style.axis(ax), style.pixels(heat)
    if limit is not None and not limit > 0:
        raise InputError(f"limit must be above 0, not {limit}.")
    values = np.nan_to_num(np.exp(values) if is_log_density(values) else values)
    low, high = float(values.min()), float(values.max())
    signed = low < 0 and (high >= 0 or limit is not None)
    reach = limit or max(-low, high)
    scale = Normalize(-reach, reach) if signed else Normalize(0, limit) if limit else Normalize(low, high)
    _background(ax, scene, grey=signed)
    colours = style.translucent(opacity, signed)
    style.show(ax, colours(scale(style.small(values))), shape=values.shape)
    if colorbar:
        unit = f" ({heat.attrs['units']})" if heat.attrs.get("units") else ""
        label = style.title(heat.name or "") + style.text(unit)
        ax.figure.colorbar(ScalarMappable(scale, colours), ax.inset_axes((1.02, 0, 0.035, 1)), label=label)
    return ax


def scanpath(trial: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """One trial's fixations, numbered in order, with areas that follow their durations.

    Parameters
    ----------
    trial
        A dataset with one scene, observer and task selected. Past 40 fixations, the numbers are left out.
    ax
        Where to draw; by default in a new figure.

    Returns
    -------
    Axes
        The axes that hold the plot.
    """
    x, y = (
        variable.of(trial).squeeze(drop=True).values for variable in (schema.FIXATION_X, schema.FIXATION_Y)
    )
    if x.ndim > 1:
        raise InputError("A scanpath shows one trial. Select a scene, an observer and a task.")
    x, y, ax = np.atleast_1d(x), np.atleast_1d(y), style.axis(ax)
    _background(ax, trial)
    ax.autoscale(False)
    duration = trial["fixation_duration"].values.ravel() if "fixation_duration" in trial else x * np.nan
    real = np.flatnonzero(np.isfinite(x))
    ax.plot(x[real], y[real], color="white", linewidth=1, alpha=0.9)
    area = np.clip(np.nan_to_num(duration[real], nan=250) * 0.6, 8, 900)
    ax.scatter(x[real], y[real], area, real, cmap="viridis", edgecolors="white", linewidths=0.8, zorder=3)
    for rank, k in enumerate(real if len(real) <= 40 else []):
        colour = "white" if rank < 0.6 * len(real) else "black"
        ax.text(
            x[k], y[k], str(k + 1), color=colour, fontsize=7, ha="center", va="center", clip_on=True, zorder=4
        )
    return ax


def band_gallery(
    planes: xr.DataArray, *, heat: bool = False, columns: int = 4, ax: Axes | None = None
) -> Axes:
    """One scene's bands side by side, each stretched; with `heat`, their maps (the paper's Figure 8).

    Parameters
    ----------
    planes
        One scene's cube or maps (band, y, x).
    heat
        Colour the planes as heat maps, not in grey.
    columns
        The most panels in a row.
    ax
        Where to draw; by default in a new figure.

    Returns
    -------
    Axes
        The axes that hold the plot.
    """
    ax, values = style.axis(ax), style.pixels(planes, "band")
    columns = min(columns, values.shape[2])
    for i, panel in enumerate(style.panels(ax, -(-values.shape[2] // columns), columns)):
        if i >= values.shape[2]:
            panel.set_axis_off()
            continue
        style.show(panel, values[..., i], heat)
        known = "wavelength_nm" in planes.coords
        panel.set_title(
            f"{float(planes['wavelength_nm'][i]):.0f} nm" if known else style.text(planes["band"].values[i]),
            fontsize=9,
            pad=3,
        )
    return ax


def surface(
    heat: xr.DataArray, *, around: tuple[float, float] | None = None, size: int = 150, ax: Axes | None = None
) -> Axes:
    """A window of a raw or filtered map as a surface (the paper's Figure 3). `ax` must be a 3-D axis.

    Parameters
    ----------
    heat
        One scene's map (y, x).
    around
        The window's centre, (x, y) in pixels; by default the map's peak.
    size
        The window's side in pixels.
    ax
        Where to draw; by default in a new figure.

    Returns
    -------
    Axes
        The axes that hold the plot.
    """
    axes, values = style.axis(ax, projection="3d"), style.pixels(heat)
    centre: Any = np.unravel_index(np.argmax(values), values.shape) if around is None else around[::-1]
    rows, cols = (
        np.arange(min(size, n)) + int(np.clip(c - size // 2, 0, max(n - size, 0)))
        for c, n in zip(centre, values.shape, strict=True)
    )
    axes.plot_surface(
        *np.meshgrid(cols + 0.5, rows + 0.5),
        values[np.ix_(rows, cols)],
        rstride=1,
        cstride=1,
        cmap="viridis",
        linewidth=0,
        antialiased=False,
    )
    axes.set(xlabel="x (px)", ylabel="y (px)", ylim=(rows[-1] + 1, rows[0]))
    axes.set_box_aspect(None, zoom=0.88)
    axes.tick_params(labelsize=7)
    axes.locator_params(nbins=4)
    return axes
