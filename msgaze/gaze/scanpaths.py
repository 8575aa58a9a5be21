"""How alike two scanpaths are."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, get_args

import numpy as np
import xarray as xr

from msgaze.core import blocks, schema
from msgaze.core.errors import InputError, choose
from msgaze.core.took_place import with_took_place
from msgaze.gaze import _align
from msgaze.gaze.saccades import path_inputs

Method = Literal["multimatch", "scanmatch"]
Between = Literal["observer", "task"]
_MULTIMATCH = ("shape", "direction", "length", "position", "duration")
_MOST_LETTERS = 100_000
_PAIRS_PER_TASK = 20_000


def scanpath_similarity(
    ds: xr.Dataset,
    method: Method = "multimatch",
    *,
    between: Between = "observer",
    grid: tuple[int, int] = (8, 12),
    bin_ms: float | None = 50,
    threshold: float = 3.5,
    gap: float = 0,
) -> xr.Dataset:
    """Compare the scanpaths on each scene, in all pairs. 1 means the same path.

    A path is a trial's fixations on the image, in their order.

    Parameters
    ----------
    ds
        A dataset with fixations in a known order.
    method
        "multimatch" (Jarodzka et al. 2010) aligns the saccades as vectors, without grouping them first. "scanmatch"
        (Cristino et al. 2010) aligns the strings of grid cells that were looked at.
    between
        "observer", within each task; or "task", each observer with themselves.
    grid
        ScanMatch's cells: how many down and across.
    bin_ms
        ScanMatch repeats a fixation's cell for each such time that it lasts, rounded. With None, each counts once.
    threshold, gap
        ScanMatch scores two aligned cells as `threshold` less their distance in cells, and an unaligned one as `gap`,
        which is 0 or less.

    Returns
    -------
    shape, direction, length, position, duration (scene, observer, task, predictor)
        For MultiMatch: 1 less the median difference of the aligned saccades, as a share of twice the image's diagonal,
        of 180 degrees, of the diagonal, again of the diagonal, and of the longer fixation. `duration` needs durations.
        NaN where a path has under three fixations.
    scanmatch (scene, observer, task, predictor)
        For ScanMatch: the alignment's score, as a share of the longer string's against itself. NaN where a string is
        empty.

    Notes
    -----
    `predictor` is the other path, as in `agreement`. Both measures are symmetric, and the diagonal is NaN.

    Examples
    --------
    >>> import msgaze as mg
    >>> mg.scanpath_similarity(mg.simulate.study(scenes=2)).position.dims
    ('scene', 'observer', 'task', 'predictor')
    """
    choose("dim to compare", between, get_args(Between))
    if between not in schema.FIXATION_X.of(ds).dims:
        raise InputError(
            f"Comparing the scanpaths of {between}s needs the dim `{between}`. Do not select one."
        )
    attrs: dict[str, Any] = {
        "method": choose("scanpath method", method, get_args(Method)),
        "between": between,
    }
    compare: Callable[..., None]
    if method == "multimatch":
        timed = "fixation_duration" in ds
        names, compare = list(_MULTIMATCH[: 4 + timed]), _multimatch
    else:
        _check_scanmatch(ds, grid, bin_ms, threshold, gap)
        timed = bin_ms is not None
        names, compare = ["scanmatch"], partial(_scanmatch, tuple(grid), bin_ms, float(threshold), float(gap))
        attrs |= {
            "grid": "{}x{}".format(*grid),
            "bin_ms": bin_ms or "none",
            "threshold": threshold,
            "gap": gap,
        }
    inputs = path_inputs(ds, *["duration"] * timed, whole=(between,))
    n, dims = ds.sizes[between], inputs["x"].array.dims
    pairs = n * n * math.prod(ds.sizes[dim] for dim in dims if dim not in ("scene", between, "fixation"))
    out = {between: n, "predictor": n, "measure": len(names)}
    most = max(1, _PAIRS_PER_TASK // pairs)
    scores = blocks.per_scene(partial(_all_pairs, compare), inputs, ds, out, np.float64, most_scenes=most)
    scores = _labelled(scores.transpose(*(dim for dim in schema.TRIAL if dim in dims), ...), ds, between)
    return xr.Dataset(
        {name: scores.isel(measure=i) for i, name in enumerate(names)}, attrs=attrs | schema.marks(ds)
    )


def _check_scanmatch(ds: xr.Dataset, grid: Any, bin_ms: float | None, threshold: float, gap: float) -> None:
    if np.shape(grid) != (2,) or not all(n >= 1 and n % 1 == 0 for n in grid):
        raise InputError(f"grid must be two whole numbers, the cells down and across, not {grid!r}.")
    if not (0 < threshold < np.inf and -np.inf < gap <= 0):
        raise InputError(f"threshold must be above 0 and gap 0 or less, not {threshold} and {gap}.")
    if bin_ms is not None and not 0 < bin_ms < np.inf:
        raise InputError(f"bin_ms must be above 0, or None, not {bin_ms}.")
    if bin_ms is not None and "fixation_duration" not in ds:
        raise InputError("These fixations have no durations to bin. Pass bin_ms=None to count each one once.")


def _labelled(scores: xr.DataArray, ds: xr.Dataset, between: str) -> xr.DataArray:
    """The scores with the coordinates of the compared dim, and with `took_place` for the pairs of real trials."""
    coords = {
        name: blocks.chunked_like(coord, scores) if name != between else coord
        for name, coord in ds.coords.variables.items()
        if between in coord.dims and set(coord.dims) <= set(scores.dims)
    }
    scores = scores.assign_coords(coords).assign_coords(predictor=ds[between].values)
    if (recorded := schema.recorded(ds)) is None:
        return scores
    return with_took_place(scores, blocks.at_hand(recorded), between)


def _all_pairs(
    compare: Callable[..., None],
    scene: blocks.Scene,
    out: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    duration: Any = np.nan,
    recorded: np.ndarray | None = None,
) -> None:
    out[...] = np.nan
    used = (x >= 0) & (x < scene.width) & (y >= 0) & (y < scene.height)
    used = used if recorded is None else used & recorded[..., None]
    paths = np.empty((3, *out.shape[:-2], x.shape[-1]))
    paths[0], paths[1], paths[2] = x, y, duration
    used = np.broadcast_to(used, paths.shape[1:])
    if (used[..., 1:] > used[..., :-1]).any():  # Close the gaps that fixations off the image leave.
        paths = np.take_along_axis(paths, np.argsort(~used, axis=-1, kind="stable")[None], axis=-1)
    counts = used.sum(axis=-1)
    for index in np.ndindex(out.shape[:-3]):
        compare(scene, *(np.ascontiguousarray(values[index]) for values in (*paths, counts)), out[index])


def _multimatch(
    scene: blocks.Scene,
    x: np.ndarray,
    y: np.ndarray,
    duration: np.ndarray,
    counts: np.ndarray,
    out: np.ndarray,
) -> None:
    _align.multimatch(x, y, duration, counts, math.hypot(*scene.shape), out)


def _scanmatch(
    grid: tuple[int, ...],
    bin_ms: float | None,
    threshold: float,
    gap: float,
    scene: blocks.Scene,
    x: np.ndarray,
    y: np.ndarray,
    duration: np.ndarray,
    counts: np.ndarray,
    out: np.ndarray,
) -> None:
    used = np.arange(x.shape[-1]) < counts[:, None]
    repeats = np.where(used, 1 if bin_ms is None else np.floor(duration / bin_ms + 0.5), 0)
    if not (repeats >= 0).all():
        raise InputError(
            f"A fixation in scene {scene.label} has no duration, or a negative one. Pass bin_ms=None to count each "
            "fixation once."
        )
    if (longest := repeats.sum(axis=-1).max()) > _MOST_LETTERS:
        raise InputError(
            f"A path in scene {scene.label} is {longest:,.0f} bins long, past the limit of {_MOST_LETTERS:,}. "
            "Raise bin_ms."
        )
    row, column = np.floor(y * grid[0] / scene.height), np.floor(x * grid[1] / scene.width)
    _align.scanmatch(row, column, repeats.astype(np.int64), counts, threshold, gap, out)
