"""Scoring densities, with the map that each metric rewards (Kümmerer, Wallis and Bethge 2018)."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from msgaze.core import blocks
from msgaze.core.compiling import kernel
from msgaze.core.errors import InputError
from msgaze.core.resizing import resized
from msgaze.maps import grid
from msgaze.maps import points as pt
from msgaze.maps.gold_standard import Gold, Viewers
from msgaze.maps.other_observers import others_maps
from msgaze.maps.values import check_finite, is_absent, is_density, is_log_density, linear
from msgaze.metrics import preparing
from msgaze.metrics.definitions import METRICS
from msgaze.metrics.engine import Options, Truths
from msgaze.metrics.surface import Surface

_CELLS_PER_SIGMA = 6


def as_density(plane: np.ndarray, declared: bool, what: str) -> np.ndarray | None:
    """The plane with a sum of 1, or None where it is no density. A `declared` one may have any sum."""
    declared |= is_log_density(plane)
    plane = linear(plane, None, what)
    plane = plane.astype(np.promote_types(plane.dtype, np.float32), copy=False)
    total = check_finite(plane, what)
    if not (declared or is_density(float(plane.min()), total)):
        return None
    return plane if abs(total - 1) < 1e-5 else plane / total


def score_scene(
    chosen: Options,
    models: Sequence[tuple[str, bool]],
    scene: blocks.Scene,
    out: np.ndarray,
    points: np.ndarray,
    baseline: np.ndarray,
    gaussian: np.ndarray,
    scale: np.ndarray | None = None,
    gold: np.ndarray | None = None,
    **inputs: np.ndarray,
) -> None:
    """Fill (free..., model, metric) for the baseline, the `models` and the gold standard.

    Each model has its name, and whether it is declared a density. `points` are (free..., observer, fixation, field).
    """
    given, n_free = [inputs.pop(f"maps{i}") for i in range(len(models))], out.ndim - 2
    truths = Truths(scene, chosen, n_free, points=points, gaussian=gaussian, **inputs)
    # The MIT code's ig stretches a map to 0..1, after which it is no longer the model's likelihood.
    exact = (
        Truths(scene, replace(chosen, mit=False), n_free, points=points, gaussian=gaussian)
        if chosen.mit
        else truths
    )
    rows, out[...] = np.broadcast_to(truths.ids, out.shape[:n_free]), np.nan
    for m, (planes, (name, declared)) in enumerate(
        zip([baseline, *given], [("", True), *models], strict=True)
    ):
        free = np.broadcast_shapes(planes.shape[:-2], baseline.shape[:-2])
        for index in np.ndindex(free):
            if is_absent(plane := blocks.at(planes, index)):
                continue
            what, cells = f"{name}'s map of scene {scene.label}", preparing.across(index, free)
            if (density := plane if m == 0 else as_density(plane, declared, what)) is None:
                raise InputError(
                    f"{what} is no density, though its first maps are. To calibrate it, pass --calibrate-all "
                    "(calibrate_all=True)."
                )
            each = _Maps(density, blocks.at(baseline, index), blocks.at(gaussian, index), chosen.mit)
            out[cells][..., m, :] = each.scores(chosen.metrics, truths, exact, rows[cells])
    if gold is not None and scale is not None:
        for index in np.ndindex(out.shape[:n_free]):
            crowd = {name: blocks.at(array[..., None], index) for name, array in inputs.items()}
            own = (blocks.at(array, index) for array in (points, baseline, scale, gold))
            out[index][-1] = _gold(chosen, scene, *own, **crowd)
    lacking = np.isnan(out[..., chosen.metrics.index("ig")]).any(axis=-1)
    out[lacking] = np.nan  # All models are compared on the same scenes.


class _Maps:
    """The maps of one density."""

    def __init__(
        self, density: np.ndarray, baseline: np.ndarray, gaussian: np.ndarray | None, mit: bool
    ) -> None:
        self.density, self.baseline, self.gaussian, self.mit = density, baseline, gaussian, mit

    def scores(self, metrics: Sequence[str], truths: Truths, exact: Truths, rows: np.ndarray) -> np.ndarray:
        groups = defaultdict(list)
        for i, name in enumerate(metrics):
            groups[self._recipe(name), exact if name == "ig" else truths].append(i)
        scores = np.empty((*rows.shape, len(metrics)))
        for (recipe, truth), wanted in groups.items():
            surface = Surface(self._drawn(*recipe), "A density")
            scores[..., wanted] = preparing.score_map(
                surface, truth, rows, True, [metrics[i] for i in wanted]
            )
        return scores

    def _recipe(self, metric: str) -> tuple[bool, bool, bool]:
        levels = metric == "auc_borji" or (metric == "sauc" and self.mit)
        return metric == "sauc", not METRICS[metric].located, levels

    def _drawn(self, over_baseline: bool, blurred: bool, equalised: bool) -> np.ndarray:
        plane = self.density / self.baseline if over_baseline else self.density
        if blurred and self.gaussian is not None:
            plane = _blurred(plane, *self.gaussian.tolist())
        if equalised:  # These metrics see a map at eleven levels only, so its deciles are all that they need.
            flat = plane.reshape(-1)
            deciles = np.quantile(
                flat[:: 2 * (len(flat) // 100_000) + 1], np.arange(1, 10) / 10, method="lower"
            )
            plane = sum(((plane > level).view(np.uint8) for level in deciles), plane == plane.max())
        return plane


def _blurred(plane: np.ndarray, sigma: float, radius: float, reflect: float) -> np.ndarray:
    """A wide Gaussian is applied to a smaller copy, less the blur that shrinking and enlarging add."""
    step = max(1, int(sigma / _CELLS_PER_SIGMA))
    small = resized(plane, (-(-plane.shape[0] // step), -(-plane.shape[1] // step)))
    scales = np.divide(small.shape, plane.shape)
    down, across = np.sqrt((sigma * scales) ** 2 - (1 - scales**2) / 4).tolist()
    return resized(grid.smoothed(np.ascontiguousarray(small), (down, across), bool(reflect)), plane.shape)


def _gold(
    chosen: Options,
    scene: blocks.Scene,
    points: np.ndarray,
    baseline: np.ndarray,
    scale: float,
    gold: Gold | None,
    **crowd: np.ndarray,
) -> np.ndarray:
    """Each observer is scored under a density of their own, so there is none to compare with all observers' map."""
    scores = np.full(len(chosen.metrics), np.nan)
    if gold is None or (viewers := Viewers.of(points, baseline, float(scale))) is None:
        return scores
    scores[chosen.metrics.index("ig")] = viewers.bits(gold)
    if wanted := [i for i, name in enumerate(chosen.metrics) if METRICS[name].located and name != "ig"]:
        truths = Truths(scene, chosen, 1, points=points, **crowd)
        trials, names = (
            [pt.to_pixels(trial, scene.width) for trial in points],
            [chosen.metrics[i] for i in wanted],
        )
        masses, total = np.array([weights.sum() for _, weights in trials]), np.zeros(len(wanted))
        density = np.empty(scene.shape, np.float32)
        for who, others in others_maps(scene, trials, gold.gaussian(scale)):
            maps = _Maps(mixed(others, baseline, gold.shares, density), baseline, None, chosen.mit)
            total += masses[who] * maps.scores(names, truths, truths, truths.ids[who : who + 1])[0]
        scores[wanted] = total / masses.sum()
    return scores


@kernel
def mixed(others: np.ndarray, baseline: np.ndarray, shares: np.ndarray, out: np.ndarray) -> np.ndarray:
    """The gold standard's density, from a heat map of any sum."""
    mass = np.float64(0)
    for y in range(len(others)):
        row, line = others[y], np.float32(0)
        for x in range(len(row)):
            line += row[x]
        mass += line
    a, b, c = np.float32(shares[0] / mass), np.float32(shares[1]), np.float32(shares[2] / out.size)
    for y in range(len(out)):
        for x in range(out.shape[1]):
            out[y, x] = a * others[y, x] + b * baseline[y, x] + c
    return out
