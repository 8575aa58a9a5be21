"""Which fixations follow the other observers, and which only the centre bias.

A plain mixture of the others' map and the centre bias cannot find the share of random fixations: the others'
map has just as many, so it explains them all. The mixture is therefore fitted to ranks. A fixation's rank is
the share of the centre bias that lies where the others' map is lower, relative to the centre bias. Random
fixations have uniform ranks whatever that map holds, and guided ones crowd near 1.
"""

from typing import Literal

import numpy as np
import xarray as xr

from msgaze.core import blocks
from msgaze.core.compiling import kernel
from msgaze.core.errors import InputError
from msgaze.core.parameters import Numbers
from msgaze.maps import points as pt
from msgaze.maps.blur import Blur
from msgaze.maps.other_observers import others_maps
from msgaze.maps.other_scenes import density

_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")
_LEAST_POWER = 4.0  # Any flatter, and guided fixations could not be told from random ones.


def posterior(ds: xr.Dataset, sigma_px: Numbers | None) -> xr.DataArray:
    if ds.sizes.get("observer", 1) < 2:
        raise InputError("consensus compares observers, and the dataset has only one.")
    points, blur = pt.weighted_points(ds), Blur.of(ds, sigma_px)
    inputs = {
        "points": pt.as_input(points, "observer"),
        "bias": blocks.planes(density(ds, points, blur, per_task=True, uniform_share=0.01)[0]),
        "gaussian": blur.gaussian,
    }
    out = {dim: points.sizes[dim] for dim in ("observer", "fixation")}
    weights = blocks.per_scene(_posterior, inputs, ds, out, np.float64)
    return weights.assign_coords({n: c.variable for n, c in points.coords.items() if "observer" in c.dims})


def _posterior(
    scene: blocks.Scene, out: np.ndarray, points: np.ndarray, bias: np.ndarray, gaussian: np.ndarray
) -> None:
    for index in np.ndindex(out.shape[:-2]):
        observers, blur, chance = (blocks.at(array, index) for array in (points, gaussian, bias))
        trials = [pt.to_pixels(trial, scene.width) for trial in observers]
        step = max(1, int(blur[0] / 2))  # The maps are smooth at this scale, so a grid stands for all pixels.
        grid = np.s_[min(step // 2, scene.height - 1) :: step, min(step // 2, scene.width - 1) :: step]
        mass, ranks = chance[grid].ravel() / chance[grid].sum(dtype=np.float64), []
        for who, others in others_maps(scene, trials, blur):
            ratios, at = (others[grid] / chance[grid]).ravel(), np.divmod(trials[who][0], scene.width)
            order, own = ratios.argsort(), others[at] / chance[at]
            below = np.append(0, mass[order].cumsum())
            ranks.append(sum(below[np.searchsorted(ratios[order], own, side)] for side in _SIDES) / 2)
        # With nobody to compare with, fixations keep the weight 1.
        out[index][observers[..., pt.WEIGHT] > 0] = _em(np.concatenate(ranks)) if ranks else 1


@kernel
def _em(ranks: np.ndarray) -> np.ndarray:
    """Each rank's posterior for the part b r^(b - 1) of a mixture with the uniform density on 0..1."""
    share, power, posteriors = 0.5, 10.0, np.zeros(len(ranks))
    for _ in range(300):
        total = spread = 0.0
        for i in range(len(ranks)):
            logarithm = np.log(min(max(ranks[i], 1e-9), 1 - 1e-4))
            guided = share * power * np.exp((power - 1) * logarithm)
            posteriors[i] = guided / (guided + (1 - share))
            total, spread = total + posteriors[i], spread - posteriors[i] * logarithm
        previous = share
        share, power = min(max(total / len(ranks), 1e-6), 1 - 1e-6), max(total / spread, _LEAST_POWER)
        if abs(share - previous) < 1e-7:
            break
    return posteriors
