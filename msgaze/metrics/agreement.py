"""Gaze against gaze."""

from collections.abc import Iterator
from functools import partial
from typing import Literal, get_args

import numpy as np
import xarray as xr

from msgaze.core import blocks, schema
from msgaze.core.errors import InputError, choose
from msgaze.core.grouping import known, traits
from msgaze.core.parameters import Numbers
from msgaze.maps import points as pt
from msgaze.maps.blur import Blur, Edge
from msgaze.maps.other_observers import Trial, others_maps
from msgaze.maps.pooling import Pooling
from msgaze.maps.weights import Weights, fixation_points
from msgaze.metrics import preparing
from msgaze.metrics.definitions import Convention
from msgaze.metrics.engine import Options, Truths
from msgaze.metrics.surface import Surface
from msgaze.models.resolve import Resolver, Source

Design = Literal["pairs", "leave-one-out"]


def agreement(
    ds: xr.Dataset,
    *,
    between: str = "observer",
    design: Design = "pairs",
    metrics: preparing.Metrics = None,
    convention: Convention = "tuebingen",
    baseline: Source | None = None,
    weights: Weights = None,
    map_weights: Weights = None,
    pool: pt.Pool = None,
    sigma_px: Numbers | None = None,
    sigma_deg: Numbers | None = None,
    radius_px: int | None = None,
    edge: Edge | None = None,
    uniform_share: float = 0.03,
    emd_cell_px: int = 32,
) -> xr.Dataset:
    """How well the heat map of some gaze predicts other gaze on the same scene.

    The dim named by `between` is the one whose fixations are scored.

    Parameters
    ----------
    ds
        A dataset with fixations.
    between
        "observer", within each task; or "task", each observer with themselves. Or a coordinate of the observers,
        tasks or scenes, such as "condition" or "culture": each of its values has the pooled gaze of its members.
    design
        "pairs" adds the dim `predictor`, whose map is used; the diagonal is NaN. "leave-one-out" uses the
        map of all the others.
    metrics, convention, baseline, weights, emd_cell_px
        As in `score`.
    map_weights
        The weights of the predicting map, where they differ from `weights`.
    pool
        What else to pool, as in `heatmap`: ``between="task", pool="observer"`` compares the tasks' pooled maps.
    sigma_px, sigma_deg, radius_px, edge
        The blur of both the predicting map and the ground truth, as in `heatmap`.
    uniform_share
        These maps are mostly zeros, so ig and kl mix them with this much of a uniform map (msgaze's choice).

    Returns
    -------
    Dataset (scene, observer, task, predictor)
        A variable per metric, in the units of `score`, without the pooled dim. Only "pairs" has `predictor`. A
        score is NaN where either side has no fixation on the image.

    Examples
    --------
    >>> import msgaze as mg
    >>> ds = mg.simulate.study(scenes=2, size=(60, 80))
    >>> mg.agreement(ds, metrics="nss").nss.dims
    ('scene', 'observer', 'task', 'predictor')
    """
    pairs = choose("design", design, get_args(Design)) == "pairs"
    baseline = Resolver(ds).baseline(baseline)
    chosen = preparing.options(
        metrics, convention, baseline, uniform_share=uniform_share, emd_cell_px=emd_cell_px
    )
    points = fixation_points(ds, weights)
    known("dim or coordinate to compare", between, [*schema.TRIAL[1:], *traits(ds)])
    pooling = Pooling.of(ds, pool, *(() if between in schema.TRIAL else (between,)))
    points, pool = pooling.points(points, ds), pooling.whole
    if between not in points.dims or between in pool:
        raise InputError(
            f"Agreement between {between}s needs the dim `{between}`, neither selected nor pooled."
        )
    blur = Blur.of(ds, sigma_px, sigma_deg, radius_px, edge)
    like, baseline = pooling.like(ds, blur), baseline if baseline is None else pooling.beside(baseline)
    predictors = points if map_weights is None else pooling.points(fixation_points(ds, map_weights), ds)
    n = points.sizes[between]
    inputs = {
        "points": pt.as_input(points, pool),
        "predictors": pt.as_input(predictors.rename({between: "predictor"}), pool, "predictor"),
        "member": blocks.Input(xr.DataArray(np.arange(n), dims=between)),
    }
    more = preparing.truth_inputs(like, points, pool, blur, baseline, chosen, pooling.people)
    out = ({"predictor": n} if pairs else {}) | {"metric": len(chosen.metrics)}
    drawn = int(
        np.prod([size for dim, size in predictors.sizes.items() if dim not in ("scene", "fixation", "field")])
    )
    scores = blocks.per_scene(
        partial(_agree, chosen, pairs), inputs | more, like, out, np.float64, maps_drawn=drawn
    )
    if pairs:
        scores = scores.assign_coords(predictor=points[between].values)
    scores = preparing.with_trials(
        preparing.unlearnt(scores, baseline), ds, pooling, between if pairs else None
    )
    attrs = blur.attrs | points.attrs | {"between": between, "design": design, "uniform_share": uniform_share}
    if map_weights is not None:
        attrs["map_weight"] = predictors.attrs["weight"]
    return preparing.as_dataset(scores, chosen, baseline, **attrs)


def _agree(
    chosen: Options,
    pairs: bool,
    scene: blocks.Scene,
    out: np.ndarray,
    predictors: np.ndarray,
    member: np.ndarray,
    **truth: np.ndarray,
) -> None:
    n_free, gaussian = member.ndim, truth["gaussian"]
    truths = Truths(scene, chosen, n_free, **truth)
    rows, members = (np.broadcast_to(array, out.shape[:n_free]) for array in (truths.ids, member))
    free = np.broadcast_shapes(predictors.shape[:n_free], gaussian.shape[:n_free])
    out[...] = np.nan
    for index in np.ndindex(free):
        cells = preparing.across(index, free)
        trials = [pt.to_pixels(points, scene.width) for points in blocks.at(predictors, index)]
        drawn = (_each_map if pairs else others_maps)(scene, trials, blocks.at(gaussian, index))
        for who, plane in drawn:
            scored = (members[cells] != who) if pairs else (members[cells] == who)
            target = out[cells][..., who, :] if pairs else out[cells]
            again = pairs or rows.size > truths.ids.size
            target[scored] = preparing.score_map(
                Surface(plane, "A heat map"), truths, rows[cells][scored], again
            )


def _each_map(
    scene: blocks.Scene, trials: list[Trial], gaussian: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    plane = np.empty(scene.shape, np.float32)
    for who, (pixels, weights) in enumerate(trials):
        if len(pixels):
            plane.fill(0)
            yield who, pt.draw(plane, pixels, weights / pt.unit(weights), gaussian)
