"""The gold standard: how well the other observers predict each one (Kümmerer, Wallis and Bethge 2015)."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import xarray as xr

from msgaze.core import blocks, fitting, graphs, schema, settings
from msgaze.core.errors import InputError
from msgaze.core.parameters import Numbers
from msgaze.maps import _draw
from msgaze.maps import points as pt
from msgaze.maps.bandwidth import all_but_each
from msgaze.maps.blur import Blur
from msgaze.maps.mixture import fit_mixture
from msgaze.maps.other_scenes import density
from msgaze.maps.weights import Weights, fixation_points

GOLD_STANDARD = "gold-standard"
_WIDTHS = (0.002, 0.25)  # Shares of a scene's longer side.
_MOST_POINTS, _MOST_TESTED = 1 << 17, 256
_FITTED = ("sigma_px", "others_share", "bias_share", "uniform_share", "bias_sigma_px", "bias_uniform_share")
_TOO_FEW = (
    "The gold standard predicts each observer from the others, so it needs 2 observers with gaze on one scene"
)
_WITHOUT = "`evaluate` does without it under --no-gold (gold=False)."


class Gold(NamedTuple):
    """A scene's sigma is its scale times `factor`. `shares` are of the others, the centre bias and a uniform map."""

    factor: float
    shares: np.ndarray

    def gaussian(self, scale: float) -> np.ndarray:
        """As `points.draw` takes it."""
        return np.array([sigma := self.factor * scale, int(4 * sigma + 0.5), True])


class Standard(NamedTuple):
    """What the gold standard is made of, lazily. `gold` and `bias` hold the fits."""

    points: xr.DataArray
    baseline: xr.DataArray
    scale: xr.DataArray
    gold: xr.DataArray
    bias: xr.DataArray

    def inputs(self) -> dict[str, blocks.Input]:
        inputs = {"points": pt.as_input(self.points, "observer"), "baseline": blocks.planes(self.baseline)}
        return inputs | {"scale": blocks.Input(self.scale), "gold": blocks.Input(self.gold)}


class Viewers(NamedTuple):
    """The fixations of one scene and task, as `_draw.at_points` takes them."""

    shape: tuple[int, int]
    scale: float
    places: np.ndarray
    weights: np.ndarray
    others: np.ndarray  # For each, the weight of all other observers.
    bias: np.ndarray  # The centre bias at each, as a multiple of the uniform density.

    @classmethod
    def of(cls, points: np.ndarray, baseline: np.ndarray, scale: float) -> "Viewers | None":
        """From points (observer, fixation, field). None where fewer than two observers have any."""
        owner, place = np.nonzero(points[..., pt.WEIGHT] > 0)
        if len(owner) == 0 or owner[0] == owner[-1]:
            return None
        used = points[owner, place]
        order = used[:, pt.Y].argsort(kind="stable")
        places = np.column_stack([used[order, pt.Y], used[order, pt.X], owner[order]]).astype(np.int32)
        weights = used[order, pt.WEIGHT]
        others = all_but_each(np.bincount(places[:, 2], weights))[places[:, 2]]
        bias = baseline[places[:, 0], places[:, 1]].astype(np.float64) * baseline.size
        return cls(baseline.shape, scale, places, weights, others, bias)

    def densities(self, factor: float, step: int = 1) -> np.ndarray:
        """(2, fixation): the others' and the centre bias's, as multiples of the uniform density."""
        sigma = factor * self.scale
        down, across = (_draw.folded_taps(sigma, side) for side in self.shape)
        mass = _draw.at_points(self.places, self.weights, step, down, across, int(4 * sigma + 0.5))
        return np.array([mass / self.others[::step] * (self.shape[0] * self.shape[1]), self.bias[::step]])

    def bits(self, gold: Gold) -> float:
        others, bias = self.densities(gold.factor)
        mixed = gold.shares[0] * others + gold.shares[1] * bias + gold.shares[2]
        return float(np.average(np.log2(mixed + 2.0**-52), weights=self.weights))


def gold_standard(
    ds: xr.Dataset,
    *,
    sigma_px: Numbers | None = None,
    sigma_deg: Numbers | None = None,
    shares: Sequence[float] | None = None,
    weights: Weights = None,
) -> xr.Dataset:
    """The likelihood of each observer's fixations under a mixture of the others', `center_bias` and a uniform map.

    It is a yardstick for models, and no upper bound: with few observers, a good model beats it. Unless they are given,
    one sigma and one set of shares are fitted to all scenes and tasks by likelihood.

    Parameters
    ----------
    ds
        A dataset with the fixations of two or more observers.
    sigma_px, sigma_deg
        The width of the others' kernels, as in `heatmap`. A fitted one scales from scene to scene as the study's does.
    shares
        Of the others, the centre bias and the uniform map. They sum to 1.
    weights
        As in `heatmap`, for the predicted and the predicting fixations. Each label of a further dim gets its own fit.

    Returns
    -------
    ig (scene, task)
        Bits per fixation over a uniform map. NaN where fewer than two observers have gaze on the image.
    sigma_px, others_share, bias_share, uniform_share
        The settings. Where scenes differ in scale, sigma is that of the median one, and `zoom` (scene) gives
        each scene's multiple of it.
    bias_sigma_px, bias_uniform_share
        What `center_bias` fitted. Its sigma is a share of each scene's longer side, and is given for that median scene.

    Examples
    --------
    >>> import msgaze as mg
    >>> mg.gold_standard(mg.simulate.study(scenes=3, size=(60, 80))).ig.dims
    ('scene', 'task')
    """
    parts = standard(ds, weights, sigma_px, sigma_deg, shares)
    bits = blocks.per_scene(_bits, parts.inputs(), ds, {}, np.float64, maps_drawn=1)
    result = fitted_settings(parts, ds).assign(ig=bits.assign_attrs(long_name="IG"))
    return result[["ig", *(name for name in result if name != "ig")]].assign_attrs(
        parts.points.attrs, baseline="uniform"
    )


def standard(
    ds: xr.Dataset,
    weights: Weights,
    sigma_px: Numbers | None = None,
    sigma_deg: Numbers | None = None,
    shares: Sequence[float] | None = None,
) -> Standard:
    points, given = fixation_points(ds, weights), sigma_px is not None or sigma_deg is not None
    if points.sizes.get("observer", 1) < 2:
        raise InputError(f"{_TOO_FEW}, and the dataset has 1. {_WITHOUT}")
    if "consensus" in points.attrs["weight"] or graphs.derives_from(points.data, "posterior"):
        raise InputError(
            "consensus weights favour the fixations that the other observers predict, so a gold standard under them "
            f"would find agreement even in random gaze. {_WITHOUT}"
        )
    fixed = None if shares is None else np.asarray(shares, float)
    if fixed is not None and (fixed.shape != (3,) or fixed.min() < 0 or not abs(fixed.sum() - 1) < 0.005):
        raise InputError(
            f"shares must be three numbers that sum to 1 (others, centre bias, uniform), not {shares}."
        )
    baseline, bias = density(ds, points, None, per_task=False, uniform_share=None)
    baseline = blocks.unshared(baseline)
    scale = Blur.of(ds, sigma_px, sigma_deg).gaussian.array.isel(gaussian=0) if given else _scale(ds)
    schema.check_apart(points, scale, "The weights")
    inputs = {"points": pt.as_input(points, "task", "observer"), "baseline": blocks.planes(baseline)}
    entries = blocks.per_scene(
        partial(_entries, "task" in points.dims), inputs | {"scale": blocks.Input(scale)}, ds, {}, object
    )
    fit = partial(_fit, given, None if fixed is None else fixed / fixed.sum())
    return Standard(points, baseline, scale, fitting.fitted(entries, ds, fit), bias)


def _scale(ds: xr.Dataset) -> xr.DataArray:
    """Sigma is the same on all scenes where the study gives its own in pixels, and else follows degrees or size."""
    if settings.of(ds)["sigma_px"] is not None:
        return xr.DataArray(1.0)
    return Blur.of(settings.replaced(ds, {})).gaussian.array.isel(gaussian=0)


def fitted_settings(parts: Standard, ds: xr.Dataset) -> xr.Dataset:
    inputs = {name: blocks.Input(getattr(parts, name)) for name in ("scale", "gold", "bias")}
    table = blocks.per_scene(_settings, inputs, ds, {"setting": len(_FITTED)}, np.float64, cheap=True)
    result = xr.Dataset()
    if "scene" in table.dims:
        scenes, scale = schema.scenes(ds), parts.scale.max([d for d in parts.scale.dims if d != "scene"])
        scales = np.broadcast_to(scale, len(scenes))
        middle = np.lexsort((np.maximum(scenes["height"], scenes["width"]), scales))[len(scenes) // 2]
        table = table.isel(scene=middle, drop=True)
        result = xr.Dataset({"zoom": ("scene", scales / scales[middle])} if np.ptp(scales) else {})
    table = table.drop_vars([name for name, coord in table.coords.items() if not coord.dims])
    return result.assign(
        {name: table.isel(setting=i) for i, name in enumerate(_FITTED) if name not in table.dims}
    )


def _settings(
    scene: blocks.Scene, out: np.ndarray, scale: np.ndarray, gold: np.ndarray, bias: np.ndarray
) -> None:
    for index in np.ndindex(out.shape[:-1]):
        fit, (bandwidth, uniform_share) = blocks.at(gold, index), blocks.at(bias, index)
        own = [np.nan] * 4 if fit is None else [fit.factor * blocks.at(scale, index), *fit.shares]
        out[index] = [*own, bandwidth * max(scene.shape), uniform_share]


def _entries(
    has_tasks: bool,
    scene: blocks.Scene,
    out: np.ndarray,
    points: np.ndarray,
    baseline: np.ndarray,
    scale: np.ndarray,
) -> None:
    for index in np.ndindex(out.shape):
        tasks = blocks.at(points, index).swapaxes(0, 1) if has_tasks else [blocks.at(points, index)]
        found = (
            Viewers.of(task, blocks.at(baseline, index), float(blocks.at(scale, index))) for task in tasks
        )
        viewers = [one for one in found if one is not None]
        cost = max(sum(len(one.weights) for one in viewers), 128) / _MOST_POINTS
        out[index] = fitting.Entry.of(viewers, cost, scene.label) if viewers else []


def _fit(given: bool, shares: np.ndarray | None, scenes: list[list[Viewers]]) -> Gold:
    if not (trials := [viewers for tasks in scenes for viewers in tasks]):
        raise InputError(f"{_TOO_FEW} and task, and no scene has more than 1. {_WITHOUT}")
    steps = [-(-len(viewers.weights) // _MOST_TESTED) for viewers in trials]
    weights = np.concatenate([v.weights[::step] * step for v, step in zip(trials, steps, strict=True)])
    side = 1.0 if given else float(np.median([max(viewers.shape) / viewers.scale for viewers in trials]))

    def densities(factor: float) -> np.ndarray:
        return np.hstack([v.densities(factor, step) for v, step in zip(trials, steps, strict=True)])

    widths = (1, 1) if given else (_WIDTHS[0] * side, _WIDTHS[1] * side)
    return Gold(*fit_mixture(densities, weights, widths, shares))


def _bits(
    _: blocks.Scene,
    out: np.ndarray,
    points: np.ndarray,
    baseline: np.ndarray,
    scale: np.ndarray,
    gold: np.ndarray,
) -> None:
    for index in np.ndindex(out.shape):
        viewers = Viewers.of(
            blocks.at(points, index), blocks.at(baseline, index), float(blocks.at(scale, index))
        )
        fit = blocks.at(gold, index)
        out[index] = np.nan if viewers is None or fit is None else viewers.bits(fit)
