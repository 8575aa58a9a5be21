"""Where two groups differ."""

import numpy as np
import xarray as xr
from matplotlib import patheffects
from matplotlib.axes import Axes

from msgaze.core import schema
from msgaze.core.errors import InputError
from msgaze.imaging.bands import shown
from msgaze.plots import pictures, style
from msgaze.studies.differences import ALPHA


def difference(scene: xr.Dataset, test: xr.Dataset, *, alpha: float = ALPHA, ax: Axes | None = None) -> Axes:
    """Both groups' mean maps on one scale, and their difference with the clusters that reach `alpha` outlined.

    Values are multiples of an even spread of gaze over the image. A slope is shown beside everybody's mean map.

    Parameters
    ----------
    scene
        A dataset with the test's scene selected. Without a `cube`, the background is grey.
    test
        The result of `compare_groups` on maps, with one scene, task and pair selected.
    alpha
        The largest corrected p of a cluster that is outlined.
    ax
        Where to draw; by default in a new, wide figure.

    Returns
    -------
    Axes
        The axes that hold the panels.
    """
    if "cluster" not in test:
        raise InputError("Give the result of compare_groups on heat maps.")
    test = test.squeeze([dim for dim, n in test.sizes.items() if n == 1 and dim not in schema.PLANE])
    if extra := [dim for dim in test.dims if dim not in schema.PLANE]:
        raise InputError(f"A plot shows one {extra[0]}, but there are {test.sizes[extra[0]]}. Select one.")
    test, (_, height, width) = test.compute(), schema.scenes(test)[0].item()
    if ax is None:
        ax = style.axis(None)
        ax.figure.set_size_inches(size_in(height / width))
    sides = {f"mean_{s}": f"{test[s].item()} (n = {int(test[f'n_{s}'])})" for s in "ab" if s in test.coords}
    titles = sides or {"mean_a": f"everybody (n = {int(test['n'])})"}
    maps = {
        name: (test[name] * height * width).drop_attrs(deep=False).rename("")
        for name in (*titles, "difference")
    }
    top = max(float(maps[name].fillna(0).max()) for name in titles) or 1
    reach = float(abs(maps["difference"]).fillna(0).max()) or 1
    ax.set_axis_off()
    grey = _in_grey(scene)
    for i, (name, heat) in enumerate(maps.items()):
        panel = ax.inset_axes((((0.0, 0.285, 0.65) if sides else (0.0, 0.365))[i], 0.08, 0.275, 0.82))
        last = i == len(titles)
        heat = heat.rename("times an even spread")
        pictures.overlay(
            scene if last else grey,
            heat,
            limit=reach if last else top,
            colorbar=i >= len(titles) - 1,
            ax=panel,
        )
        for (
            bar
        ) in panel.child_axes:  # Weak colours are translucent, so they need the grey of the map behind them.
            bar.set_facecolor("0.5" if "cube" in scene else "0.35")
        panel.set_title(style.text(titles.get(name, test["pair"].item())), fontsize=10)
    _outline(panel, style.pixels(test["p"]), style.pixels(test["cluster"]), alpha)
    return ax


def _in_grey(scene: xr.Dataset) -> xr.Dataset:
    """A red car must not pass for gaze. `overlay` greys the image by itself only under a signed map."""
    if "cube" not in scene:
        return scene
    levels = 0.25 + 0.6 * shown(scene).mean("band").compute()
    return levels.expand_dims(band=list(schema.RGB)).to_dataset(name="cube")


def size_in(aspect: float) -> tuple[float, float]:
    """The size of a figure in which scenes of this height over width fill their panels."""
    return 11, min(11 * 0.275 * aspect / 0.82, 7) + 0.3


def _outline(ax: Axes, p: np.ndarray, cluster: np.ndarray, alpha: float) -> None:
    found, least = len(np.unique(cluster[p <= alpha])), float(p.min())
    if found:
        inside = np.pad(p <= alpha, 1).astype(float)  # So that an outline closes along the image's edge.
        ax.autoscale(False)
        x, y = (np.arange(n) - 0.5 for n in inside.shape[::-1])
        lines = ax.contour(x, y, inside, [0.5], colors="black", linewidths=1)
        lines.set_path_effects([patheffects.withStroke(linewidth=2.4, foreground="white")])
    told = f"{found or 'no'} cluster{'s' * (found != 1)} with p ≤ {alpha:g}"
    told += f"; least p = {least:.2g}" if cluster.any() else ""
    ax.set_xlabel("too few people to test" if np.isnan(least) else told, fontsize=9)
