"""Maps against gaze."""

from functools import partial

import numpy as np
import xarray as xr

from msgaze.core import blocks, schema
from msgaze.core.errors import InputError, some
from msgaze.core.parameters import Numbers
from msgaze.maps import points as pt
from msgaze.maps.blur import Blur, Edge
from msgaze.maps.pooling import Pooling
from msgaze.maps.values import ABSENT, may_be_absent
from msgaze.maps.weights import Weights, fixation_points
from msgaze.metrics import preparing
from msgaze.metrics.compare import compare
from msgaze.metrics.definitions import METRICS, Convention, select
from msgaze.metrics.engine import Options, Truths
from msgaze.models.resolve import Source


def score(
    maps: Source,
    ds: xr.Dataset,
    *,
    metrics: preparing.Metrics = None,
    convention: Convention = "tuebingen",
    baseline: Source | None = None,
    weights: Weights = None,
    pool: pt.Pool = "observer",
    sigma_px: Numbers | None = None,
    sigma_deg: Numbers | None = None,
    radius_px: int | None = None,
    edge: Edge | None = None,
    log_density: bool | None = None,
    emd_cell_px: int = 32,
) -> xr.Dataset:
    """Score maps against the gaze of a dataset.

    Parameters
    ----------
    maps
        (scene, ..., y, x), matched to `ds` by label and of the scenes' sizes. Or any model: a name, a folder,
        a store or a function. Scenes that a trained model has learnt from get NaN.
    ds
        A dataset with fixations. One with only finished heat maps allows cc, sim, kl and emd.
    metrics
        From auc, auc_judd, auc_borji, sauc, nss, ig, cc, sim, kl and emd, or "all". By default all but emd.
    convention
        "tuebingen" gives pysaliency's numbers, "mit" those of the MIT benchmark's MATLAB code.
    baseline
        What `ig` is measured over, such as "center-bias" or any other model; uniform by default.
    weights
        How much each fixation counts, as in `heatmap`.
    pool
        Whose fixations count together, as in `heatmap`: dims, or coordinates of the observers and tasks. None scores
        each observer.
    sigma_px, sigma_deg, radius_px, edge
        The ground-truth map of cc, sim, kl and emd, as in `heatmap`.
    log_density
        Whether the maps are logarithms, to be exponentiated first. By default those whose exponentials sum to 1 are,
        and other maps that are nowhere positive are refused.
    emd_cell_px
        The side of the cells that emd shrinks the maps to.

    Returns
    -------
    Dataset (scene, task, ...)
        A variable per metric, over the dims that are not pooled and any further dims of the maps and weights. nss
        is in standard deviations, ig in bits per fixation, kl in nats and emd in cells; the others have no unit.
        Lower is better for kl and emd. A score without fixations on the image is NaN.

    Examples
    --------
    >>> import msgaze as mg
    >>> ds = mg.simulate.study(scenes=4, size=(60, 80))
    >>> mg.score(ds.cube, ds, metrics=["auc", "nss"]).nss.dims
    ('scene', 'task', 'band')
    """
    maps, baseline, log_density = preparing.resolved(maps, baseline, ds, log_density)
    pooling = Pooling.of(ds, pool)
    if pooling.along("scene"):
        raise InputError(
            "A map is scored against its own scene's gaze, so scenes cannot be pooled. The scores keep the scenes' "
            'coordinates: use scores.groupby("name").mean(), or compare_groups.'
        )
    maps, baseline = pooling.beside(maps), baseline if baseline is None else pooling.beside(baseline)
    if isinstance(ds, xr.Dataset) and "fixation_x" not in ds and "heatmap" in ds:
        names = select(metrics, located=False)
        if located := [name for name in names if METRICS[name].located]:
            raise InputError(
                f"{some(located)} need fixations, and the dataset has only heat maps. Use cc, sim, kl or emd."
            )
        if any(option is not None for option in (weights, sigma_px, sigma_deg, radius_px, edge)):
            raise InputError(
                "The dataset has only finished heat maps, so they cannot be weighted or blurred anew."
            )
        truth = pooling.maps(ds["heatmap"]).assign_attrs(ABSENT)
        return compare(
            maps,
            truth,
            metrics=names,
            convention=convention,
            log_density=log_density,
            emd_cell_px=emd_cell_px,
        )
    chosen = preparing.options(
        metrics, convention, baseline, log_density=log_density, emd_cell_px=emd_cell_px
    )
    points = pooling.points(fixation_points(ds, weights), ds)
    blur = Blur.of(ds, sigma_px, sigma_deg, radius_px, edge)
    for truth in (points, blur.gaussian.array):
        schema.check_apart(maps, truth, "The maps")
    inputs = {"maps": blocks.planes(maps), "points": pt.as_input(points, pooling.whole)}
    more = preparing.truth_inputs(ds, points, pooling.whole, blur, baseline, chosen, pooling.people)
    scores = blocks.per_scene(
        partial(_score, chosen, may_be_absent(maps)),
        inputs | more,
        ds,
        {"metric": len(chosen.metrics)},
        np.float64,
        maps_drawn=1,
    )
    scores = preparing.with_trials(preparing.unlearnt(scores, maps, baseline), ds, pooling)
    return preparing.as_dataset(scores, chosen, baseline, **blur.attrs, **points.attrs)


def _score(
    chosen: Options,
    absent_is_nan: bool,
    scene: blocks.Scene,
    out: np.ndarray,
    maps: np.ndarray,
    **truth: np.ndarray,
) -> None:
    preparing.score_maps(
        out, maps, Truths(scene, chosen, out.ndim - 1, **truth), absent_is_nan, chosen.log_density
    )
