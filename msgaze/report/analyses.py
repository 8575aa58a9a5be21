"""Everything that a report computes. Work that shares predictions is computed together, and once."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import dask
import numpy as np
import xarray as xr

from msgaze.core import blocks, repeats, schema
from msgaze.core.errors import InputError
from msgaze.core.grouping import Grouping
from msgaze.imaging.bands import rgb
from msgaze.imaging.complexity import complexity
from msgaze.maps import weights
from msgaze.maps.center_bias import center_bias
from msgaze.maps.conditions import as_one_trial, pool_of
from msgaze.maps.gold_standard import GOLD_STANDARD
from msgaze.metrics.compare import compare
from msgaze.metrics.definitions import Convention
from msgaze.models.model import CENTER_BIAS, CLASSIC
from msgaze.models.predict import predict
from msgaze.models.resolve import Resolver
from msgaze.report.content import Unsupported
from msgaze.studies import combination, granada, temporal
from msgaze.studies.comparison import score_models
from msgaze.studies.evaluate import Benchmark

LOCATED, MAPPED = ("auc", "sauc", "nss"), ("cc", "sim", "kl")
MOST_BANDS, MOST_SCENES, MOST_TASKS = 16, 12, 6


@dataclass
class Analyses:
    ds: xr.Dataset
    own_maps: Mapping[str, xr.DataArray] = field(default_factory=dict)
    convention: Convention = "tuebingen"
    by: Mapping[str, xr.Variable] = field(default_factory=dict)
    """The coordinates to compare groups by. They stay out of `ds`, so that no table pairs them with an observer."""
    withheld: bool = False
    """Whether coordinates of the observers were taken out of `ds`."""

    def need(self, *names: str) -> None:
        lacks = {"cube": "images", "fixation_x": "fixations", "gaze_x": "gaze samples", "heatmap": "gaze"}
        if missing := [name for name in names if name not in self.ds]:
            raise Unsupported(f"the store has no {lacks[missing[0]]}.")

    @property
    def photographs(self) -> bool:
        """Whether the images are plain colour, whose three bands say nothing about spectra."""
        return "cube" in self.ds and set(self.ds["cube"]["band"].values) == set(schema.RGB)

    @cached_property
    def tasks(self) -> np.ndarray:
        """The conditions, under which a task's repeats count together."""
        return Grouping.of_conditions(self.ds).labels

    @cached_property
    def colour(self) -> xr.DataArray | None:
        """The RGB images; None where the wavelengths are unknown."""
        try:
            return rgb(self.ds)
        except InputError:
            return None

    @property
    def images(self) -> xr.DataArray:
        """What models and complexity see."""
        return self.ds["cube"] if self.colour is None else self.colour

    @cached_property
    def bands(self) -> xr.DataArray:
        cube = self.ds["cube"]
        n = cube.sizes["band"]
        return (
            cube if n <= MOST_BANDS else cube.isel(band=np.linspace(0, n - 1, MOST_BANDS).round().astype(int))
        )

    @cached_property
    def examples(self) -> xr.Dataset:
        """Up to twelve scenes, spread evenly over those with gaze."""
        places = np.arange(self.ds.sizes["scene"])
        if "recorded" in self.ds and (seen := self.ds["recorded"].any(["observer", "task"]).values).any():
            places = places[seen]
        return self.ds.isel(scene=np.unique(places[np.linspace(0, len(places) - 1, MOST_SCENES).astype(int)]))

    @cached_property
    def conditions(self) -> xr.Dataset:
        self.need("fixation_x")
        if self.ds.sizes["observer"] < 2 and len(self.tasks) < 2:
            raise Unsupported("agreement needs two observers or two tasks, and the store has one of each.")
        return granada.agreement_conditions(self.ds, convention=self.convention).compute()

    @cached_property
    def models(self) -> dict[str, xr.DataArray]:
        models = {CENTER_BIAS: center_bias(self.ds)} if "fixation_x" in self.ds else {}
        if "cube" in self.ds:
            models |= {name: predict(self.images, f"msgaze:{name}") for name in CLASSIC}
        taken = {*models, GOLD_STANDARD}
        return models | {
            f"{name} (given)" if name in taken else name: maps for name, maps in self.own_maps.items()
        }

    def evaluation(self) -> tuple[xr.Dataset, dict[str, xr.DataArray]]:
        models = {name: maps for name, maps in self.models.items() if name != CENTER_BIAS}
        ds, weight = as_one_trial(self.ds)
        benchmark = Benchmark(Resolver(ds), models, weight, gold=self.ds.sizes["observer"] > 1)
        return benchmark.run(convention=self.convention)

    def raw_scores(self) -> xr.Dataset:
        metrics = LOCATED * ("fixation_x" in self.ds) + MAPPED
        pool = pool_of(self.ds, "observer")
        scores = score_models(self.models, self.ds, metrics=metrics, convention=self.convention, pool=pool)
        return repeats.as_tasks(scores).compute()

    @cached_property
    def curves(self) -> dict[str, xr.Dataset]:
        """The consistency curve by index, and by time where every fixation has an onset."""
        self.need("fixation_x")
        ds = self.ds
        if not weights.ordered(ds):
            raise Unsupported("the order of the fixations is unknown.")
        if ds.sizes["observer"] < 2:
            raise Unsupported("consistency needs two observers.")
        timed = "fixation_onset" in ds and bool(
            (ds["fixation_onset"].notnull() >= ds["fixation_x"].notnull()).all()
        )
        kinds: list[temporal.By] = ["index", "time"] if timed else ["index"]
        options: dict[str, Any] = {"weights": "none", "convention": self.convention, "pool": pool_of(ds)}
        return {by: repeats.as_tasks(temporal.consistency(ds, by, **options)).compute() for by in kinds}

    @property
    def decay(self) -> str | None:
        """Weights with the p that is fitted to all tasks together, or else the thesis's."""
        try:
            curve = self.curves["index"]["nss"]
        except Unsupported:
            return None
        p = temporal.fit_pooled(curve, ("observer", "task"))["p"].item()
        return f"order_decay(p={p if np.isfinite(p) else 40:.3g})"

    @cached_property
    def of_images(self) -> dict[str, Any]:
        """The results that read the images: complexity, bands against RGB, their combination, and the contrast."""
        ds, lazy, located = self.ds, dict[str, Any](), "fixation_x" in self.ds
        models = self.models
        if "cube" in ds:
            lazy["complexity"] = complexity(self.images)
            if self.bands.sizes["band"] > 1 and not self.photographs:
                per_band = predict(self.bands, "rare", per_band=True)
                lazy["band_complexity"] = complexity(self.bands, per_band=True)
                lazy["bands"] = compare(
                    per_band, models["rare"], metrics=granada.BAND_METRICS, convention=self.convention
                )
                if located:
                    lazy["evidence"] = combination.evidence(per_band, ds)
        if decay := self.decay:
            name = list(models)[-1] if self.own_maps else "rare" if "rare" in models else CENTER_BIAS
            maps = models[name] if set(models[name].dims) == {"scene", *schema.PLANE} else models[CENTER_BIAS]
            pool = pool_of(ds, "observer", *["task"] * (len(self.tasks) > MOST_TASKS))
            contrasted = temporal.contrast(maps, ds, decay, convention=self.convention, pool=pool)
            contrasted = repeats.as_tasks(contrasted)
            lazy["contrast"] = contrasted.assign_attrs(model=name if maps is models[name] else CENTER_BIAS)
        return dict(zip(lazy, dask.compute(*blocks.settled(*lazy.values())), strict=True))
