"""Slow, obvious versions of what the kernels compute, written straight from the formulas."""

import functools

import numpy as np
from scipy import fft
from scipy.ndimage import correlate1d, gaussian_filter, zoom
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


def events(x, y, t, runs):
    """(x, y, onset, duration) of runs of samples, which begin and end midway between samples."""
    rows = []
    for a, b in runs:
        start = (t[a - 1] + t[a]) / 2 if a else t[a]
        stop = (t[b] + t[b + 1]) / 2 if b + 1 < len(t) else t[b] + (t[b] - t[a]) / max(2 * (b - a), 1)
        rows.append([x[a : b + 1].mean(), y[a : b + 1].mean(), start, stop - start])
    return np.reshape(rows, (-1, 4))


def idt(x, y, t, px, min_ms=100):
    runs, a = [], 0
    while a < len(t):
        b = a
        while b + 1 < len(t) and np.ptp(x[a : b + 2]) + np.ptp(y[a : b + 2]) <= px:
            b += 1
        long_enough = t[b] - t[a] >= min_ms - 1e-6
        runs += [(a, b)] * int(long_enough)
        a = b + 1 if long_enough else a + 1
    return events(x, y, t, runs)


def ivt(x, y, t, px_per_degree):
    """Tobii's filter, for a trial whose gaps are all short."""
    x, y = (np.interp(t, t[np.isfinite(v)], v[np.isfinite(v)]) for v in (x, y))
    slow = []
    for i in range(len(t)):
        near = np.flatnonzero(np.abs(t - t[i]) <= 10 + 1e-6)
        a = min(near[0], max(i - 1, 0))
        b = max(near[-1], a + 1)
        slow.append(np.hypot(x[b] - x[a], y[b] - y[a]) / px_per_degree / (t[b] - t[a]) * 1000 < 30)
    runs = np.flatnonzero(np.diff([0, *slow, 0])).reshape(-1, 2) - [0, 1]
    merged = []
    for row, n in zip(events(x, y, t, runs), runs[:, 1] - runs[:, 0] + 1, strict=True):
        last, count = merged[-1] if merged else (np.full(4, np.nan), 0)
        if row[2] - last[2] - last[3] < 75 and np.hypot(*(row - last)[:2]) < px_per_degree / 2:
            place = (last[:2] * count + row[:2] * n) / (count + n)
            merged[-1] = np.array([*place, last[2], row[2] + row[3] - last[2]]), count + n
        else:
            merged.append((row, n))
    return np.array([row for row, _ in merged if row[3] >= 60])


def granada(image):
    """Self-similarity, complexity and anisotropy of a (band, y, x) image on a scale of 0 to 255."""
    gy, gx = np.gradient(image.astype(float), axis=(1, 2))
    strongest = (gx**2 + gy**2).argmax(axis=0)[None]
    gx, gy = (np.take_along_axis(g, strongest, 0)[0] for g in (gx, gy))
    size, bins = (
        np.hypot(gx, gy),
        np.floor((np.degrees(np.arctan2(gy, gx)) + 180) / 22.5 + 0.5).astype(int) % 16,
    )
    rows, cols = (np.floor(np.arange(9) * n / 8 + 0.5).astype(int) for n in size.shape)
    cells = [np.s_[rows[i] : rows[i + 1], cols[j] : cols[j + 1]] for i, j in np.ndindex(8, 8)]
    sums = np.array([np.bincount(bins[cell].ravel(), size[cell].ravel(), 16) for cell in cells])
    shares = sums / np.maximum(sums.sum(axis=1, keepdims=True), 1e-300)
    return np.median(np.minimum(shares, sums.sum(axis=0) / sums.sum()).sum(axis=1)), size.mean(), shares.var()


def paper_heatmap(rows, shape):
    """Section 2.3 of Martínez-Domingo et al. (2021), step by step, on one trial's rows of a Tobii export."""
    rows = rows[rows["ValidityLeft"].notna()]
    times = rows["RecordingTimestamp"].to_numpy()
    durations = np.append(np.diff(times), np.median(np.diff(times)))
    raw = np.zeros(shape)
    for row, duration in zip(rows.to_dict("records"), durations, strict=True):
        if row["GazeEventType"] == "Fixation" and row["ValidityLeft"] < 2 and row["ValidityRight"] < 2:
            x, y = (
                (row[f"GazePointLeft{a} (ADCSpx)"] + row[f"GazePointRight{a} (ADCSpx)"]) / 2
                - row[f"MediaPos{a} (ADCSpx)"]
                for a in "XY"
            )
            if 0 <= x < shape[1] and 0 <= y < shape[0]:
                raw[int(y), int(x)] += duration
    return blur(raw, 20, 100, "zero")


def rare(image):
    """The RARE2012-style model in plain SciPy, for an image (band, y, x) that is at its working size."""

    def efficiency(m):
        return (m.max() - m.mean()) ** 2

    def fuse(maps):
        maps = sorted(maps, key=efficiency)
        return sum(
            rank / len(maps) * m
            for rank, m in enumerate(maps, 1)
            if efficiency(m) >= 0.3 * efficiency(maps[-1])
        )

    def rarity(m):
        level, total = stretch(m), 0
        for _ in range(4):
            bins = np.minimum((level * 8).astype(int), 7)
            information = -np.log(np.bincount(bins.ravel())[bins] / bins.size)
            total += zoom(
                information, np.divide(m.shape, bins.shape), order=1, mode="nearest", grid_mode=True
            )
            for axis in (0, 1):
                level = correlate1d(level, np.array([1, 4, 6, 4, 1]) / 16, axis, mode="mirror")
            level = level[::2, ::2]
        return stretch(total)

    def texture(m):
        spectrum = fft.fft2(np.pad(m - m.mean(), 32, "symmetric"))
        moduli = [
            [abs(fft.ifft2(spectrum * gain))[32:-32, 32:-32] for gain in row]
            for row in gabors(spectrum.shape)
        ]
        return fuse([fuse(scales) for scales in moduli])

    pixels = image.reshape(len(image), -1) - image.mean(axis=(1, 2), dtype=float)[:, None]
    variances, axes = np.linalg.eigh(pixels @ pixels.T)
    kept = [i for i in np.argsort(-variances)[:3] if variances[i] >= 1e-8 * variances.max()]
    components = [stretch(axes[:, i] @ pixels).reshape(image.shape[1:]) for i in kept]
    maps = [sum(r * efficiency(r) for r in (rarity(c), rarity(texture(c)))) for c in components]
    return stretch(blur(fuse(maps), 4))


@functools.cache
def gabors(shape):
    v, u = np.meshgrid(fft.fftfreq(shape[0]), fft.fftfreq(shape[1]), indexing="ij")
    turned = [
        (u * np.cos(t) + v * np.sin(t), v * np.cos(t) - u * np.sin(t)) for t in np.arange(8) * np.pi / 8
    ]
    scales = 0.3 / np.sqrt(2) ** np.arange(3)
    return [
        [np.exp(-((np.pi / f) ** 2) * (1.544594**2 * (a - f) ** 2 + 1.349687**2 * b**2)) for f in scales]
        for a, b in turned
    ]
