"""The centre bias: where people look, whatever the image."""

import xarray as xr

from msgaze.core.errors import InputError
from msgaze.core.parameters import Numbers
from msgaze.maps.blur import Blur
from msgaze.maps.other_scenes import density
from msgaze.maps.weights import Weights, fixation_points


def center_bias(
    ds: xr.Dataset,
    *,
    sigma_px: Numbers | None = None,
    sigma_deg: Numbers | None = None,
    weights: Weights = None,
    uniform_share: float | None = None,
    per_task: bool = False,
) -> xr.DataArray:
    """For each scene, the density of the fixations on all *other* scenes, scaled to its size.

    Unless they are given, the bandwidth and the uniform share are those under which each scene's fixations are
    likeliest. With a single scene the density is uniform.

    Parameters
    ----------
    ds
        A dataset with fixations.
    sigma_px, sigma_deg
        The bandwidth, as in `heatmap`. A fitted one is 1% to 50% of each scene's longer side.
    weights
        As in `heatmap`. Each label of a further dim gets its own fit.
    uniform_share
        How much of a uniform map is mixed in, so that the density is nowhere zero. A fitted one is 0.001 or more.
    per_task
        Give each task its own density, along `task`. By default tasks are pooled.

    Returns
    -------
    DataArray (scene, y, x)
        The probability of each pixel. Each map sums to 1. `gold_standard` and `evaluate` give the fitted values.

    Examples
    --------
    >>> import msgaze as mg
    >>> mg.center_bias(mg.simulate.study(scenes=2, size=(60, 80)), per_task=True).dims
    ('scene', 'task', 'y', 'x')
    """
    if uniform_share is not None and not 0 <= uniform_share <= 1:
        raise InputError(f"uniform_share must lie between 0 and 1, not {uniform_share}.")
    blur = None if sigma_px is None and sigma_deg is None else Blur.of(ds, sigma_px, sigma_deg)
    return density(ds, fixation_points(ds, weights), blur, per_task, uniform_share)[0]
