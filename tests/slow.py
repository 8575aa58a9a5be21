"""Slow, obvious versions of what the kernels compute, written straight from the formulas."""

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.optimize import linprog

EPS = 2.0**-52


def raw_map(x, y, shape, weights=1.0):
    raw = np.zeros(shape)
    for xi, yi, wi in zip(*map(np.ravel, np.broadcast_arrays(x, y, weights)), strict=True):
        if 0 <= xi < shape[1] and 0 <= yi < shape[0]:
            raw[int(yi), int(xi)] += wi
    return raw


def blur(raw, sigma, radius=None, edge="reflect"):
    radius = int(4 * sigma + 0.5) if radius is None else radius
    return gaussian_filter(raw, sigma, radius=radius, mode={"reflect": "reflect", "zero": "constant"}[edge])


def shape_of(ds, scene):
    return int(ds.height[scene]), int(ds.width[scene])


def scene_raw(ds, scene, weights=1.0, shape=None):
    """The raw map of one scene of a dataset, its positions scaled to `shape`."""
    own = shape_of(ds, scene)
    shape = shape or own
    x, y = ds.fixation_x.values[scene], ds.fixation_y.values[scene]
    weights = np.broadcast_to(weights, ds.fixation_x.shape)[scene]
    return raw_map(x * shape[1] / own[1], y * shape[0] / own[0], shape, weights)


def others_raw(ds, scene, weights=1.0):
    others = [i for i in range(ds.sizes["scene"]) if i != scene]
    return sum(scene_raw(ds, i, weights, shape_of(ds, scene)) for i in others)


def stretch(a):
    return (a - a.min()) / np.ptp(a) if np.ptp(a) else np.zeros_like(a)


def density(a):
    a = a - min(a.min(), 0)
    return a / a.sum() if a.sum() else np.full(a.shape, 1 / a.size)


def area(s, positive, negative):
    wins = [((v > s) + (v == s) / 2)[negative > 0] @ negative[negative > 0] for v in s[positive > 0]]
    return np.average(wins, weights=positive[positive > 0]) / negative.sum()


def coarse_area(s, positive, negative):
    above = [stretch(s) >= level / 10 - 1e-9 for level in range(10, -1, -1)]
    hits, false = ([0, *(w[mask].sum() / w.sum() for mask in above), 1] for w in (positive, negative))
    return np.trapezoid(hits, false)


def judd(s, w):
    negatives, points = s[w == 0], [(0.0, 0.0)]
    for value in np.unique(s[w > 0])[::-1]:
        group = w[(w > 0) & (s == value)]
        above, tied = (negatives > value).sum(), (negatives == value).sum()
        for j in range(1, len(group) + 1):
            false = (above + tied * j / (len(group) + 1)) / negatives.size
            points.append((false, points[-1][1] + group.mean() / w.sum()))
    false, hits = np.array([*points, (1.0, 1.0)]).T
    return np.trapezoid(hits, false)


def emd(a, b):
    cells = np.indices(a.shape).reshape(2, -1).T
    n = len(cells)
    cost = np.linalg.norm(cells[:, None] - cells, axis=-1)
    margins = np.vstack([np.kron(np.eye(n), np.ones(n)), np.kron(np.ones(n), np.eye(n))])
    return linprog(cost.ravel(), A_eq=margins, b_eq=np.r_[density(a).ravel(), density(b).ravel()]).fun


def metrics(s, w, g, others, baseline=None, mit=False, uniform_share=0.0):
    """The nine cheap metrics of map `s`, for the raw maps `w` and `others` and the filtered map `g`."""
    s, everywhere = s.astype(float), np.ones(s.shape)
    if mit:
        w, others = 1.0 * (w > 0), 1.0 * (others > 0)
    form = stretch if mit else np.asarray

    def mixed(a):
        return (1 - uniform_share) * density(a) + uniform_share / a.size

    expected = density(everywhere if baseline is None else form(baseline.astype(float)))
    return {
        "auc": area(s, w, everywhere),
        "auc_judd": judd(s, w),
        "auc_borji": coarse_area(s, w, everywhere),
        "sauc": (coarse_area if mit else area)(s, w, others),
        "nss": np.average(s - s.mean(), weights=w) / s.std(ddof=int(mit)) if np.ptp(s) else 0,
        "ig": np.average(np.log2(EPS + mixed(form(s))) - np.log2(EPS + expected), weights=w),
        "cc": np.corrcoef(s.ravel(), g.ravel())[0, 1] if np.ptp(s) else 0,
        "sim": np.minimum(density(form(s)), density(form(g))).sum(),
        "kl": (density(g) * np.log(EPS + density(g) / (mixed(s) + EPS))).sum(),
    }
