"""Does training on temporally weighted gaze, as in the thesis, or on further bands predict gaze better?"""

import logging
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from msgaze.core import schema
from msgaze.core.errors import InputError, StoreError, choose
from msgaze.core.names import PathLike, safe_name
from msgaze.imaging.bands import cube_of
from msgaze.imaging.views import ALL, RGB, VISIBLE, Bands, View
from msgaze.maps import weights as weighting
from msgaze.maps.points import WEIGHT
from msgaze.maps.values import ABSENT
from msgaze.metrics import preparing
from msgaze.metrics.definitions import Convention
from msgaze.metrics.score import score
from msgaze.models.learned.saved import READOUT, USUAL_EDGES, Architecture
from msgaze.models.learned.split import USUAL, split_scenes
from msgaze.models.learned.train import train
from msgaze.studies.temporal import consistency, fit_decay

PLAIN, FITTED, WINDOWS = "plain", "fitted", "windows"
_USUAL = {"mlnet": ("order_decay(p=40)", FITTED), READOUT: ("order_decay(p=40)", FITTED, WINDOWS)}
_METRICS = {"mlnet": ("auc_judd", "kl", "cc", "nss"), READOUT: ("ig", "auc", "nss")}
_log = logging.getLogger("msgaze")


def compare_training(
    ds: xr.Dataset,
    folder: PathLike,
    *,
    model: Architecture = "mlnet",
    weights: str | Sequence[str] | None = None,
    bands: Bands | Sequence[Bands] | None = None,
    truths: str | Sequence[str] = (),
    seeds: Sequence[int] = (0, 1, 2),
    metrics: preparing.Metrics = None,
    convention: Convention = "tuebingen",
    overwrite: bool = False,
    **options: Any,
) -> xr.Dataset:
    """Train with each weighting or set of bands, and each seed, and score all models on all kinds of ground truth.

    The same call continues an interrupted experiment.

    Parameters
    ----------
    ds
        A dataset with images and fixations.
    folder
        The models are saved as `folder`/TRAINING/seed-N.
    model
        The architecture.
    weights
        Weightings as text, to compare with plain training. "fitted" is `order_decay` with the p that `fit_decay` finds
        on the training scenes. A readout model learns one density, but under "windows" or a `window` weighting. By
        default p = 40, "fitted" and for the readout model "windows"; and none where sets of bands are compared.
    bands
        As in `train`, or a list of such sets to compare with the first, as in ``["visible", "all"]``.
    truths
        Further weightings to score under, such as "window(edges_index=[0, 3])" for early fixations. A model with
        windows mixes them in the shares that each ground truth gives them on the training scenes.
    seeds
        Each kind is trained once with each.
    metrics, convention
        As in `score`. By default auc_judd, kl, cc and nss, and for the readout model ig, auc and nss.
    overwrite
        Replace models in `folder` that were trained otherwise.
    **options
        They go to `train`.

    Returns
    -------
    Dataset (scene, truth, training, seed)
        A variable per metric, for the test scenes. `training` begins with the kind that the others are compared with,
        and `truth` with "plain". `training_effect` sums them up.
    """
    metrics = _METRICS[choose("architecture", model, _METRICS)] if metrics is None else metrics
    preparing.options(metrics, convention)
    parts, sets = split_scenes(ds, options.get("split", USUAL)), _sets(ds, bands)
    if not parts["test"] or not seeds or len(set(seeds)) < len(seeds):
        raise InputError("The experiment needs test scenes, and one or more different seeds.")
    kinds = {PLAIN: "none"}
    for text in _listed((_USUAL[model] if len(sets) == 1 else ()) if weights is None else weights):
        text = _fitted(ds, parts["train"]) if text == FITTED else text
        kinds[text] = f"window(edges_index={USUAL_EDGES})" if text == WINDOWS else text
    windowed = {name for name, text in kinds.items() if _windows(ds, text, model == READOUT) > 1}
    scored = {name: text for name, text in kinds.items() if name not in windowed} | {
        t: t for t in _listed(truths)
    }
    for text in scored.values():
        _windows(ds, text, False)
    if model == READOUT and weighting.ordered(ds):
        one = " * window(edges_index=[0, inf])"
        kinds = {name: text if _windows(ds, text, True) else text + one for name, text in kinds.items()}
    trainings = {
        ", ".join([label] * (len(sets) > 1) + [name] * (len(kinds) > 1 or len(sets) == 1)): (chosen, name)
        for label, chosen in sets.items()
        for name in kinds
    }
    own_cache, models = Path(folder).expanduser() / ".features", {}
    options["cache"] = options.get("cache") or own_cache
    for seed in seeds:
        for label, (chosen, name) in trainings.items():
            _log.info("%s, seed %d", label, seed)
            place = Path(folder, safe_name(label), f"seed-{seed}")
            run = partial(
                train, ds, place, model=model, weights=kinds[name], bands=chosen, seed=seed, **options
            )
            try:
                models[label, seed] = run()  # Even with `overwrite`, a model that is the same is kept.
            except StoreError:
                if not overwrite:
                    raise
                models[label, seed] = run(overwrite=True)
            if not models[label, seed].settings.split["test"]:
                raise InputError(
                    "No test scene is left: they have no gaze, or the model knows their images already."
                )
    shutil.rmtree(own_cache, ignore_errors=True)

    def scores(truth: str) -> xr.Dataset:
        maps = []
        for label, (_, name) in trainings.items():
            shares = _shares(ds.sel(scene=parts["train"]), kinds[name], truth) if name in windowed else None
            maps.append(
                _joined([models[label, seed].test_maps(ds, shares) for seed in seeds], "seed", list(seeds))
            )
        # The other scenes have no maps, but their fixations are sAUC's negatives, as they are in `score`.
        joined = _joined(maps, "training", schema.labels(list(trainings)))
        shared: dict[str, Any] = {
            "metrics": metrics,
            "convention": convention,
            "sigma_px": options.get("sigma_px"),
        }
        result = score(_on_all_scenes(joined, ds), ds, weights=truth, pool=("observer", "task"), **shared)
        result = result.isel(window=0, drop=True, missing_dims="ignore")
        return result.compute().sel(scene=joined["scene"].values)

    result = _joined(list(map(scores, scored.values())), "truth", schema.labels(list(scored)))
    del result.attrs["weight"]
    return result.transpose("scene", "truth", "training", "seed")


def _joined(parts: Sequence[Any], dim: str, labels: Any) -> Any:
    return xr.concat(parts, xr.Variable(dim, labels), join="inner", coords="minimal", compat="override")


def _listed(texts: str | Sequence[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def _sets(ds: xr.Dataset, bands: Any) -> dict[str, Bands]:
    """A list of band names is one set. A list that has a list in it, or a word such as "all", is several."""
    listed = [] if bands is None else _listed(bands)
    several = any(not isinstance(one, str) or one in (RGB, ALL, VISIBLE) for one in listed)
    sets: dict[str, Bands] = (
        {"+".join(map(str, _listed(one))): one for one in listed} if several else {"": bands}
    )
    for chosen in sets.values() if len(sets) > 1 else ():
        View.of(cube_of(ds), chosen)  # A wrong name is refused before any training.
    return sets


def _windows(ds: xr.Dataset, text: str, allowed: bool) -> int:
    """How many windows a weighting has, and 0 without that dim. It may vary over nothing else."""
    given = weighting.resolve(ds, text)[0]
    sizes = {} if given is None else {d: n for d, n in given.sizes.items() if d not in schema.FIXATION_X.dims}
    if ((n := sizes.pop("window", 0)) > 1 and not allowed) or sizes:
        raise InputError(f"{text} lists several values. Give each as a weighting or a truth of its own.")
    return n


def _shares(ds: xr.Dataset, windows: str, truth: str) -> list[float]:
    each, whole = (weighting.fixation_points(ds, text).isel(field=WEIGHT) for text in (windows, truth))
    masses = (
        (each * whole.isel(window=0, drop=True, missing_dims="ignore"))
        .sum(set(each.dims) - {"window"})
        .values
    )
    return (masses / masses.sum() if masses.any() else np.ones(len(masses))).tolist()


def _on_all_scenes(maps: xr.DataArray, ds: xr.Dataset) -> xr.DataArray:
    spread = maps.reset_coords(drop=True).reindex(scene=ds["scene"].values)
    return spread.assign_attrs(ABSENT)


def _fitted(ds: xr.Dataset, scenes: list[str]) -> str:
    p = fit_decay(consistency(ds.sel(scene=scenes), weights="none"), resamples=0)["p"].values
    if np.isnan(p).all():
        raise InputError(
            "Agreement does not fall over these trials, so no p can be fitted. Name other weights."
        )
    return f"order_decay(p={np.nanmean(p):.1f})"
