"""Maps against maps."""

from functools import partial

import numpy as np
import xarray as xr

from msgaze.core import blocks, schema
from msgaze.core.errors import InputError
from msgaze.maps import crowd
from msgaze.maps.values import each_linear, is_absent, is_log_density, linear, may_be_absent
from msgaze.metrics import preparing
from msgaze.metrics.definitions import METRICS, Convention
from msgaze.metrics.engine import Options, Truths
from msgaze.metrics.surface import Surface
from msgaze.models.resolve import Source


def compare(
    maps: Source,
    reference: xr.DataArray,
    *,
    metrics: preparing.Metrics = None,
    convention: Convention = "tuebingen",
    baseline: Source | None = None,
    top: float = 0.05,
    log_density: bool | None = None,
    emd_cell_px: int = 32,
) -> xr.Dataset:
    """Score maps against reference maps, as `score` does against gaze.

    Parameters
    ----------
    maps
        (scene, ..., y, x), matched to `reference` by label and of the same sizes; or a folder or store of such maps.
    reference
        (scene, ..., y, x): the ground-truth maps of cc, sim, kl and emd.
    metrics, convention, baseline, log_density, emd_cell_px
        As in `score`.
    top
        For the other metrics, this share of the reference's highest pixels stands in for fixations (msgaze's
        choice). Pixels tied with the last of them count too, but never those at the reference's minimum, so a
        constant reference gives NaN there.

    Returns
    -------
    Dataset (scene, ...)
        A variable per metric, in the units of `score`, over the further dims of both sides.

    Examples
    --------
    >>> import msgaze as mg
    >>> cube = mg.simulate.study(scenes=2, size=(60, 80)).cube
    >>> mg.compare(cube, cube.sel(band="570", drop=True), metrics="cc").cc.dims
    ('scene', 'band')
    """
    schema.check_planes(reference, "The reference")
    if not 0 < top < 1:
        raise InputError(f"top is a share of the pixels, between 0 and 1, not {top}.")
    like = reference
    if isinstance(maps, xr.DataArray) and "scene" in maps.dims and "scene" not in reference.dims:
        like = schema.check_planes(maps, "The maps")
    maps, baseline, log_density = preparing.resolved(
        maps, baseline, like.to_dataset(name="like"), log_density
    )
    schema.check_planes(maps, "The maps")
    chosen = preparing.options(
        metrics, convention, baseline, log_density=log_density, emd_cell_px=emd_cell_px
    )
    inputs = {"maps": blocks.planes(maps), "reference": blocks.planes(reference)}
    stand_ins = partial(_stand_ins, top, may_be_absent(reference))
    if "sauc" in chosen.metrics:
        columns = [str(dim) for dim in reference.dims if dim not in ("scene", *schema.PLANE)]
        whole = {"reference": blocks.planes(reference, *columns)}
        own = blocks.per_scene(partial(_own_crowd, stand_ins), whole, like, {}, object)
        inputs |= crowd.gather(own, like, {dim: reference.sizes[dim] for dim in columns})
        if not columns:  # The scoring finds these points anyway.
            del inputs["own"]
    more = {"baseline": preparing.baseline_input(baseline, chosen)}
    kernel = partial(_compare, chosen, stand_ins, may_be_absent(maps), may_be_absent(reference))
    scores = blocks.per_scene(kernel, inputs | more, like, {"metric": len(chosen.metrics)}, np.float64)
    return preparing.as_dataset(preparing.unlearnt(scores, maps, baseline), chosen, baseline, top=top)


def _stand_ins(top: float, absent_is_nan: bool, scene: blocks.Scene, reference: np.ndarray) -> np.ndarray:
    """The top pixels of each reference, as points (free..., point, field)."""
    found = []
    for index in np.ndindex(reference.shape[:-2]):
        if absent_is_nan and is_absent(reference[index]):
            found.append(np.empty(0, np.intp))
            continue
        what = f"The reference map of scene {scene.label}"
        surface = Surface(linear(reference[index], is_log_density(reference[index]), what), what)
        rank = surface.size - max(1, round(top * surface.size))
        cut = np.partition(surface.flat, rank)[rank]
        found.append(np.flatnonzero(surface.flat >= cut if cut > surface.low else surface.flat > cut))
    points = np.zeros((len(found), max(map(len, found)), 3))
    for row, pixels in zip(points, found, strict=True):
        row[: len(pixels), 1], row[: len(pixels), 0] = np.divmod(pixels, scene.width)
        row[: len(pixels), 2] = 1
    return points.reshape(*reference.shape[:-2], *points.shape[1:])


def _own_crowd(
    stand_ins: partial[np.ndarray], scene: blocks.Scene, out: np.ndarray, reference: np.ndarray
) -> None:
    crowd.own_crowd(reference.ndim - 2, True, scene, out, stand_ins(scene, reference))


def _compare(
    chosen: Options,
    stand_ins: partial[np.ndarray],
    absent_maps: bool,
    absent_references: bool,
    scene: blocks.Scene,
    out: np.ndarray,
    maps: np.ndarray,
    reference: np.ndarray,
    **truth: np.ndarray,
) -> None:
    # As for a baseline, what is said of the maps holds for a reference that can be logarithms.
    logs = True if chosen.log_density and np.nanmin(reference, initial=0) < 0 else None
    reference = each_linear(reference, logs, f"The reference map of scene {scene.label}")
    if any(METRICS[name].located for name in chosen.metrics):
        truth["points"] = stand_ins(scene, reference)
    if "everyone" in truth and "own" not in truth:
        crowd.own_crowd(0, True, scene, truth.setdefault("own", np.empty((), object)), truth["points"])
    truths = Truths(scene, chosen, out.ndim - 1, reference=reference, **truth)
    if absent_references:
        free = reference.shape[:-2]
        absent = np.reshape([is_absent(reference[index]) for index in np.ndindex(free)], free)
        truths.mapped = ~np.broadcast_to(absent, truths.shape).reshape(-1)
    preparing.score_maps(out, maps, truths, absent_maps, chosen.log_density)
