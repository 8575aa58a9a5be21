"""What `score`, `agreement` and `compare` share: options, ground-truth inputs, and labelled results."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import xarray as xr

from msgaze.core import blocks, schema
from msgaze.core.errors import InputError, choose
from msgaze.core.took_place import with_took_place
from msgaze.maps import crowd
from msgaze.maps import points as pt
from msgaze.maps.blur import Blur
from msgaze.maps.pooling import Pooling
from msgaze.maps.values import as_linear, is_absent, linear, may_be_absent
from msgaze.metrics.definitions import CONVENTIONS, METRICS, MetricName, select
from msgaze.metrics.engine import Match, Options, Truths
from msgaze.metrics.surface import Surface
from msgaze.models.resolve import Resolver, Source

Metrics = MetricName | Literal["all"] | Sequence[str] | None


def options(metrics: Metrics, convention: str, baseline: xr.DataArray | None = None, **more: Any) -> Options:
    mit = choose("convention", convention, CONVENTIONS) == "mit"
    absent = baseline is not None and may_be_absent(baseline)
    chosen = Options(select(metrics), mit, baseline_may_be_absent=absent, **more)
    if not 0 <= chosen.uniform_share <= 1:
        raise InputError(f"uniform_share must lie between 0 and 1, not {chosen.uniform_share}.")
    if chosen.emd_cell_px < 1:
        raise InputError(f"emd_cell_px must be 1 or more, not {chosen.emd_cell_px}.")
    return chosen


def resolved(
    maps: Source, baseline: Source | None, like: xr.Dataset, log_density: bool | None
) -> tuple[xr.DataArray, xr.DataArray | None, bool | None]:
    """The maps and the baseline as arrays, and what is left to declare of the maps."""
    resolver = Resolver(like)
    model = resolver.model(maps)
    array, logs = model.maps(like), log_density if model.undeclared else None
    return (
        array,
        as_linear(array, logs) if baseline is maps and logs is not None else resolver.baseline(baseline),
        logs,
    )


def baseline_input(baseline: xr.DataArray | None, chosen: Options) -> blocks.Input | None:
    if baseline is None or "ig" not in chosen.metrics:
        return None
    return blocks.planes(schema.check_planes(baseline, "The baseline"))


def truth_inputs(
    ds: xr.Dataset,
    points: xr.DataArray,
    pool: pt.Pool,
    blur: Blur,
    baseline: xr.DataArray | None,
    chosen: Options,
    people: str = "observer",
) -> dict[str, blocks.Input | None]:
    """The inputs of `Truths` other than the points, which have observers or groups of them along `people`."""
    schema.check_apart(points, blur.gaussian.array, "The weights")
    if baseline is not None:
        schema.check_apart(baseline, blur.gaussian.array, "The baseline")
    together = sorted({people, *pt.pooled(points, pool)})  # Negatives always come from all observers.
    shuffled = crowd.of_fixations(points, ds, together, count=chosen.mit) if "sauc" in chosen.metrics else {}
    return {"gaussian": blur.gaussian, "baseline": baseline_input(baseline, chosen), **shuffled}


def score_map(
    surface: Surface, truths: Truths, rows: np.ndarray, again: bool, metrics: Sequence[str] = ()
) -> np.ndarray:
    """These metrics, or all that were chosen, of one map against the truths `rows`: (*rows.shape, metric)."""
    metrics = metrics or truths.options.metrics
    scores = np.full((*rows.shape, len(metrics)), np.nan)
    for located, has in ((True, truths.located), (False, truths.mapped)):
        wanted = [i for i, name in enumerate(metrics) if METRICS[name].located == located]
        if wanted and (defined := has[rows]).any():
            match = Match(surface, truths, rows[defined], again)
            for i in wanted:
                scores[..., i][defined] = METRICS[metrics[i]].function(match)
    return scores


def across(index: tuple[int, ...], shape: tuple[int, ...]) -> Any:
    """The cells of the free dims that the map at `index`, of maps with this `shape`, is scored in."""
    return (*(slice(i, i + 1) if n > 1 else slice(None) for i, n in zip(index, shape, strict=True)), ...)


def score_maps(
    out: np.ndarray,
    maps: np.ndarray,
    truths: Truths,
    absent_is_nan: bool,
    logs: bool | None,
    again: bool = False,
) -> None:
    """Score given maps (free..., y, x), each once against all the truths that it meets."""
    what, free = f"The map of scene {truths.scene.label}", maps.shape[:-2]
    rows = np.broadcast_to(truths.ids, out.shape[:-1])
    for index in np.ndindex(free):
        plane, cells = maps[index], across(index, free)
        if absent_is_nan and is_absent(plane):
            out[cells] = np.nan
            continue
        surface = Surface(linear(plane, logs, what), what)
        out[cells] = score_map(surface, truths, rows[cells], again or rows.size > truths.ids.size)


def unlearnt(scores: xr.DataArray, *maps: xr.DataArray | None) -> xr.DataArray:
    """The scores, with NaN for each scene that any of these maps' models has learnt from."""
    scores = scores.drop_vars(schema.learnt_names(scores))
    for array in maps:
        if array is not None and (learnt := schema.learnt(array)) is not None:
            if "scene" in learnt.indexes and "scene" in scores.coords:
                learnt = learnt.sel(scene=scores["scene"].values)
            scores = scores.where(~learnt.variable)
    return scores


def with_trials(
    scores: xr.DataArray, ds: xr.Dataset, pool: pt.Pool | Pooling, pairs_of: str | None = None
) -> xr.DataArray:
    """The scores with the coordinate `took_place`, which tells a trial without a score from no trial."""
    if (recorded := schema.recorded(ds)) is None:
        return scores
    flags = (pool if isinstance(pool, Pooling) else Pooling.of(ds, pool)).flags(blocks.at_hand(recorded))
    return with_took_place(scores, flags, pairs_of)


def as_dataset(
    scores: xr.DataArray, chosen: Options, baseline: xr.DataArray | None, **attrs: Any
) -> xr.Dataset:
    """A variable per metric, with the settings as attrs."""
    variables = {name: scores.variable.isel(metric=i) for i, name in enumerate(chosen.metrics)}
    for name, variable in variables.items():
        variable.attrs = {"long_name": METRICS[name].title}
    attrs["convention"] = CONVENTIONS[chosen.mit]
    if "ig" in chosen.metrics:
        attrs["baseline"] = "uniform" if baseline is None else str(baseline.name or "custom")
    if "emd" in chosen.metrics:
        attrs["emd_cell_px"] = chosen.emd_cell_px
    return xr.Dataset(variables, scores.coords, attrs)
