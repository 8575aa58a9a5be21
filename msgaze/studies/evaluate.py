"""A fair benchmark: every model as a density, beside the centre bias and the gold standard."""

from functools import partial
from typing import Any

import dask
import numpy as np
import xarray as xr

from msgaze.core import blocks, schema
from msgaze.core.errors import InputError, some
from msgaze.maps import points as pt
from msgaze.maps.blur import Blur
from msgaze.maps.gold_standard import GOLD_STANDARD, fitted_settings, standard
from msgaze.maps.other_scenes import density
from msgaze.maps.weights import Weights, fixation_points
from msgaze.metrics import densities, preparing
from msgaze.metrics.definitions import Convention, select
from msgaze.metrics.missed import missed
from msgaze.models.model import CENTER_BIAS
from msgaze.models.resolve import Resolver, Source, Sources
from msgaze.stats.ranking import BASELINE, CALIBRATED, DENSITY, GOLD
from msgaze.studies.entrants import entrants

METRICS = ("ig", "auc", "sauc", "nss", "cc", "sim", "kl")


def evaluate(
    ds: xr.Dataset,
    models: Sources,
    *,
    metrics: preparing.Metrics = METRICS,
    convention: Convention = "tuebingen",
    weights: Weights = None,
    sigma_px: float | None = None,
    sigma_deg: float | None = None,
    folds: int = 5,
    calibrate_all: bool = False,
    gold: bool = True,
    resize: bool = False,
    variable: str | None = None,
    log_density: bool = False,
) -> xr.Dataset:
    """Score models fairly, all on the same scenes, beside the centre bias and the gold standard. This computes.

    Models that are not densities go through `calibrate`. Each metric then gets the map that it rewards: the density,
    the density over the centre bias (sauc), or the density blurred as the ground truth is (cc, sim, kl and emd; for
    sim and emd that is an approximation). `rank_models` turns the result into a table.

    Parameters
    ----------
    ds
        A dataset with fixations. Calibrating needs four scenes, and the gold standard two observers.
    models
        Any mix of names, folders, stores, functions and maps, as in `sweep`; as a dict to name them. Maps with a
        further dim, such as `band`, count as one model for each label.
    metrics, convention
        As in `score`. ig is always scored, and is the likelihood under either convention.
    weights
        How much each fixation counts, in every fit and score; as in `heatmap`.
    sigma_px, sigma_deg
        The blur of the ground-truth map, as in `heatmap`, with one value.
    folds
        As in `calibrate`.
    calibrate_all
        Calibrate densities too. A density is a log density, or is positive everywhere and sums to 1.
    gold
        Whether to fit and score the gold standard.
    resize, variable, log_density
        As in `sweep`.

    Returns
    -------
    Dataset (scene, task, model)
        A variable per metric, with ig in bits per fixation over a uniform map. `model` runs from "center-bias" to
        "gold-standard", which has no cc, sim, kl or emd. The coordinate `scored_as` says what each is. A
        scene that any model learnt from or has no map for, or that only one observer looked at, is NaN for all.

    Examples
    --------
    >>> import msgaze as mg
    >>> ds = mg.simulate.study(scenes=4, size=(60, 80))
    >>> mg.evaluate(ds, ["signature"], metrics="ig").model.values.tolist()
    ['center-bias', 'signature', 'gold-standard']
    """
    benchmark = Benchmark(
        Resolver(ds, resize, variable, log_density), models, weights, folds, calibrate_all, gold
    )
    return benchmark.run(metrics, convention, sigma_px, sigma_deg)[0]


def missed_gain(
    model: Source, ds: xr.Dataset, *, weights: Weights = None, folds: int = 5, calibrate_all: bool = False
) -> xr.DataArray:
    """Where a model falls short of the observers: g log2(g / p) at each pixel (Kümmerer, Wallis and Bethge 2015).

    g is the gold standard's mixture with all observers in it, and p is the model's density as `evaluate` takes it.
    `plot.overlay` draws one scene's map. This computes a few of the model's maps, to see whether they are densities.

    Parameters
    ----------
    model
        One model, as in `evaluate`, or its densities.
    ds
        The whole study, which the fits need. Select a scene from the result.
    weights, folds, calibrate_all
        As in `evaluate`.

    Returns
    -------
    missed_gain (scene, task, y, x)
        Lazy bits per fixation at each pixel: positive where people look more than the model expects, and negative
        where they look less. A map's sum is above the gap in `ig`, as here nobody's fixations are left out of g.
    """
    benchmark = Benchmark(Resolver(ds), [model], weights, folds, calibrate_all)
    if len(benchmark.models) > 1:
        raise InputError(f"The maps hold several models: {some(benchmark.models)}. Select one.")
    return benchmark.missed()[next(iter(benchmark.models), CENTER_BIAS)].rename("missed_gain")


class Benchmark:
    """The lazy fits that the scores and the maps of missed gain share."""

    def __init__(
        self,
        resolver: Resolver,
        models: Sources,
        weights: Weights = None,
        folds: int = 5,
        calibrate_all: bool = False,
        gold: bool = True,
    ) -> None:
        self.ds = ds = resolver.like
        self.points, self.folds = fixation_points(ds, weights), folds
        if len(schema.scenes(ds)) < 2:
            raise InputError(
                "The centre bias comes from the other scenes, so this needs 2 scenes; there is 1."
            )
        self.standard = standard(ds, weights) if gold else None
        self.models = dict(entrants(resolver.models(models)[0], ds, weights, folds, calibrate_all))

    def missed(self) -> dict[str, xr.DataArray]:
        if self.standard is None:
            return {}
        maps = {CENTER_BIAS: self.standard.baseline} | {
            name: model.maps for name, model in self.models.items()
        }
        return {name: missed(one, self.standard, self.ds) for name, one in maps.items()}

    def run(
        self,
        metrics: preparing.Metrics = METRICS,
        convention: Convention = "tuebingen",
        sigma_px: float | None = None,
        sigma_deg: float | None = None,
    ) -> tuple[xr.Dataset, dict[str, xr.DataArray]]:
        """The computed scores, and each model's lazy missed gain, which needs no further fit."""
        fits = xr.Dataset() if self.standard is None else fitted_settings(self.standard, self.ds)
        lazy, maps = self._scores(metrics, convention, Blur.of(self.ds, sigma_px, sigma_deg)), self.missed()
        lazy, fits, *settled = blocks.settled(lazy, fits, *(one.to_dataset() for one in maps.values()))
        scores, fits = dask.compute(lazy, fits.drop_vars("zoom", errors="ignore"))
        if scores["ig"].isnull().all():
            raise InputError(
                "No scene is left on which to compare the models: each is one that some model learnt from or has no "
                "map for, or has too little gaze."
            )
        for name, value in fits.items():
            of_bias = name in ("bias_sigma_px", "bias_uniform_share")
            shown = value.round(4) if value.ndim else value
            scores.attrs[name if of_bias else f"gold_{name}"] = shown.values.tolist()
        return scores, {name: one["missed_gain"] for name, one in zip(maps, settled, strict=True)}

    def _scores(self, metrics: preparing.Metrics, convention: Convention, blur: Blur) -> xr.Dataset:
        ds, points, models, gold = self.ds, self.points, self.models, self.standard is not None
        chosen = preparing.options(["ig", *select(metrics)], convention)
        if set(blur.gaussian.array.dims) - {"scene", "gaussian"}:
            raise InputError(
                "evaluate takes one sigma. Call it once for each, or use `sweep` on calibrated maps."
            )
        inputs = preparing.truth_inputs(ds, points, "observer", blur, None, chosen)
        if self.standard is None:
            baseline = blocks.unshared(density(ds, points, None, per_task=False, uniform_share=None)[0])
            inputs |= {"points": pt.as_input(points, "observer"), "baseline": blocks.planes(baseline)}
        else:
            inputs |= self.standard.inputs()
        inputs |= {
            f"maps{i}": blocks.planes(blocks.unshared(one.maps)) for i, one in enumerate(models.values())
        }
        names = [CENTER_BIAS, *models, *[GOLD_STANDARD] * gold]
        kernel = partial(
            densities.score_scene, chosen, [(name, one.declared) for name, one in models.items()]
        )
        shape = {"model": len(names), "metric": len(chosen.metrics)}
        drawn = 4 * len(names) + 2 * points.sizes.get("observer", 1) * gold
        scores = blocks.per_scene(kernel, inputs, ds, shape, np.float64, maps_drawn=drawn)
        scores = scores.drop_vars(
            [
                name
                for name, c in scores.coords.items()
                if not c.dims and (name not in ds.coords or ds[name].dims)
            ]
        )
        scores = preparing.unlearnt(scores, *(one.maps for one in models.values()))
        kinds = [
            BASELINE,
            *(CALIBRATED if one.calibrated else DENSITY for one in models.values()),
            *[GOLD] * gold,
        ]
        scores = scores.assign_coords(model=schema.labels(names), scored_as=("model", schema.labels(kinds)))
        attrs: dict[str, Any] = blur.attrs | points.attrs | {"folds": self.folds} | schema.marks(ds)
        return preparing.as_dataset(preparing.with_trials(scores, ds, "observer"), chosen, None, **attrs)
