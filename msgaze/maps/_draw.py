"""Draw weighted points as Gaussian stamps, at a cost that follows the points and not the image."""

from functools import lru_cache

import numpy as np

from msgaze.core.compiling import inline, kernel


@lru_cache(maxsize=256)
def gaussian_taps(sigma: float, radius: int, dtype: np.dtype) -> np.ndarray:
    """A Gaussian of 2 radius + 1 taps that sums to 1; a single tap for sigma 0."""
    if sigma == 0:
        return np.ones(1, dtype)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return (taps / taps.sum()).astype(dtype)


@kernel
def drop_outside(points: np.ndarray, width: int, height: int) -> float:
    """Zero the rows (x, y, weight) that are off the image. Returns a weight that is not allowed, or 0."""
    for i in range(len(points)):
        if not (0 <= points[i, 0] < width and 0 <= points[i, 1] < height):
            points[i, 0] = points[i, 1] = points[i, 2] = 0
        elif not 0 <= points[i, 2] < np.inf:
            return points[i, 2]
    return 0.0


@kernel
def to_pixels(points: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    pixels, weights, n = np.empty(len(points), np.int64), np.empty(len(points), np.float64), 0
    for i in range(len(points)):
        if points[i, 2] > 0:
            pixels[n], weights[n] = int(points[i, 1]) * width + int(points[i, 0]), points[i, 2]
            n += 1
    return pixels[:n], weights[:n]


@inline
def _profile(
    scratch: np.ndarray, taps: np.ndarray, centre: int, size: int, reflect: bool
) -> tuple[int, np.ndarray]:
    """One axis of a stamp, as its first index and its values. Taps past an edge fold back in or drop."""
    radius = len(taps) // 2
    start, stop = max(centre - radius, 0), min(centre + radius + 1, size)
    inside = taps[start - centre + radius : stop - centre + radius]
    if not reflect or len(inside) == len(taps):
        return start, inside
    for i in range(len(inside)):
        scratch[i] = inside[i]
    for at in range(centre - radius, centre + radius + 1):
        if at < 0 or at >= size:
            folded = at % (2 * size)
            scratch[min(folded, 2 * size - 1 - folded) - start] += taps[at - centre + radius]
    return start, scratch[: len(inside)]


@inline
def _add(target: np.ndarray, source: np.ndarray, factor: float) -> None:
    for i in range(len(source)):
        target[i] += factor * source[i]


@kernel
def draw_sorted(
    out: np.ndarray, pixels: np.ndarray, weights: np.ndarray, taps: np.ndarray, reflect: bool
) -> None:
    """Add a stamp per point to the C-contiguous plane `out`. `pixels` are ascending flat indices."""
    # Points that share a row and overlap are blurred along x into one line, which is then spread
    # along y. A lone point thus costs one stamp, and thousands cost no more than a separable filter.
    height, width = out.shape
    line = np.zeros(width, out.dtype)
    scratch = np.zeros(len(taps), out.dtype)
    left, weight = width, 0.0
    for i in range(len(pixels)):
        weight += weights[i]
        if i + 1 < len(pixels) and pixels[i + 1] == pixels[i]:
            continue  # One stamp for a pixel, so that repeats and integer weights round alike.
        row = pixels[i] // width
        start, across = _profile(scratch, taps, pixels[i] - row * width, width, reflect)
        _add(line[start:], across, out.dtype.type(weight))
        left, right, weight = min(left, start), start + len(across), 0.0
        if i + 1 < len(pixels) and pixels[i + 1] // width == row and pixels[i + 1] - pixels[i] < len(taps):
            continue
        top, down = _profile(scratch, taps, row, height, reflect)
        span = line[left:right]
        for j in range(len(down)):
            _add(out[top + j, left:], span, down[j])
        for j in range(len(span)):
            span[j] = 0
        left = width


@lru_cache(maxsize=256)
def folded_taps(sigma: float, size: int) -> np.ndarray:
    """A stamp at s, reflected at both edges of an axis, has table[|q - s|] + table[q + s + 1] at q."""
    radius = int(4 * sigma + 0.5)
    taps = gaussian_taps(sigma, radius, np.dtype(np.float64))
    return np.bincount(np.arange(-radius, radius + 1) % (2 * size), taps, 2 * size)


@kernel
def at_points(
    places: np.ndarray, weights: np.ndarray, step: int, down: np.ndarray, across: np.ndarray, radius: int
) -> np.ndarray:
    """At every `step`-th point, the stamps of other owners' points, without drawing them.

    `places` are rows of (row, column, owner), in rising order of row. A point of owner -1 belongs to nobody.
    """
    # No reflection is nearer than the point itself, so only a run of neighbours in that order can reach it.
    out, first = np.zeros(-(-len(places) // step)), 0
    for k in range(len(out)):
        y, x, owner, total = places[k * step, 0], places[k * step, 1], places[k * step, 2], 0.0
        while places[first, 0] < y - radius:
            first += 1
        for j in range(first, len(places)):
            v, u = places[j, 0], places[j, 1]
            if v > y + radius:
                break
            height = down[np.uint32(abs(y - v))] + down[np.uint32(y + v + 1)]
            width = across[np.uint32(abs(x - u))] + across[np.uint32(x + u + 1)]
            total += weights[j] * height * width * (owner < 0 or places[j, 2] != owner)
        out[k] = total
    return out
