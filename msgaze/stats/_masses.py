"""The largest cluster mass under each of many contrasts, in one pass over the rows of the maps.

A row of all people's maps stays in the cache while every contrast is applied to it. No map of t is ever held: each
contrast remembers only the last row's runs of pixels beyond the threshold, and the masses of their clusters so far.
"""

import numpy as np

from msgaze.core.compiling import inline, kernel

LANES = 4
"""People and contrasts are taken this many at a time, so both must come in multiples of it."""
_START, _STOP, _SIGN, _ROOT = range(4)
_WORD = 8


@kernel
def largest_masses(unit: np.ndarray, contrasts: np.ndarray, threshold: float, df: float) -> np.ndarray:
    """`unit` is (y, person, x), in float32 like `contrasts` (contrast, person). `threshold` is a correlation."""
    height, people, width = unit.shape
    n, limit = len(contrasts), np.float32(threshold)
    largest, counts = np.zeros(n), np.zeros(n, np.int64)
    runs, masses = np.empty((n, width, 4), np.int32), np.empty((n, width))
    new, parent, mass = np.empty((width, 4), np.int32), np.empty(2 * width, np.int32), np.empty(2 * width)
    r, signs = np.empty((LANES, width), np.float32), np.zeros((width // _WORD + 1) * _WORD, np.int8)
    words = signs.view(np.int64)
    for y in range(height):
        left, right = _used(unit[y])
        if left >= right:
            counts[:] = 0
            continue
        signs[:] = 0
        for first in range(0, n, LANES):
            r[:, : right - left] = 0
            for person in range(0, people, LANES):
                _add_products(r, unit[y], contrasts, first, person, left, right)
            for k in range(first, first + LANES):
                row, before = r[k - first, : right - left], counts[k]
                if not _mark(signs, row, limit):
                    counts[k] = 0
                    continue
                counts[k] = _find_runs(new, mass[before:], row, signs, words, left)
                heaviest = _link(runs[k], masses[k], before, new, counts[k], parent, mass)
                largest[k] = max(largest[k], heaviest)
    return largest * np.sqrt(df)


@inline
def _used(rows: np.ndarray) -> tuple[int, int]:
    left, right = rows.shape[1], 0
    for person in range(len(rows)):
        for x in range(left):
            if rows[person, x] != 0:
                left = x
                break
        for x in range(rows.shape[1], right, -1):
            if rows[person, x - 1] != 0:
                right = x
                break
    return left, right


@inline
def _four(c: np.ndarray, k: int, p: int) -> tuple[float, float, float, float]:
    return c[k, p], c[k, p + 1], c[k, p + 2], c[k, p + 3]


@inline
def _add_products(
    r: np.ndarray, rows: np.ndarray, c: np.ndarray, k: int, p: int, left: int, right: int
) -> None:
    # A tile of four by four keeps its sixteen factors in registers, and loads each value once for four contrasts.
    u0, u1, u2, u3 = rows[p, left:right], rows[p + 1, left:], rows[p + 2, left:], rows[p + 3, left:]
    r0, r1, r2, r3 = r[0], r[1], r[2], r[3]
    c0, c1, c2, c3 = _four(c, k, p), _four(c, k + 1, p), _four(c, k + 2, p), _four(c, k + 3, p)
    for x in range(len(u0)):
        v0, v1, v2, v3 = u0[x], u1[x], u2[x], u3[x]
        r0[x] += c0[0] * v0 + c0[1] * v1 + c0[2] * v2 + c0[3] * v3
        r1[x] += c1[0] * v0 + c1[1] * v1 + c1[2] * v2 + c1[3] * v3
        r2[x] += c2[0] * v0 + c2[1] * v1 + c2[2] * v2 + c2[3] * v3
        r3[x] += c3[0] * v0 + c3[1] * v1 + c3[2] * v2 + c3[3] * v3


@inline
def _mark(signs: np.ndarray, row: np.ndarray, limit: float) -> bool:
    """Set 1 or -1 where the row is beyond the limit, and say whether it is anywhere."""
    seen = np.int8(0)
    for x in range(len(row)):
        sign = np.int8(np.int8(row[x] > limit) - np.int8(row[x] < -limit))
        signs[x] = sign
        seen = np.int8(seen | sign)
    return seen != 0


@inline
def _find_runs(
    runs: np.ndarray, mass: np.ndarray, row: np.ndarray, signs: np.ndarray, words: np.ndarray, left: int
) -> int:
    """Note each run of one sign with its sum of |t| / sqrt(df), and count them. Eight equal signs are one step."""
    n, x, one, least = 0, 0, np.float32(1), np.float32(1e-7)
    while x < len(row):
        start, sign = x, signs[x]
        filled = np.int64(-1) if sign < 0 else np.int64(sign) * 0x0101010101010101
        while x < len(row) and signs[x] == sign:
            x += 1
            if x % _WORD == 0:
                while x + _WORD <= len(row) and words[x // _WORD] == filled:
                    x += _WORD
        if sign:
            total, part = np.float32(0), row[start:x]
            for i in range(len(part)):
                total += part[i] / np.sqrt(max(one - part[i] * part[i], least))
            runs[n, _START], runs[n, _STOP], runs[n, _SIGN], mass[n] = (
                left + start,
                left + x,
                sign,
                abs(total),
            )
            n += 1
    return n


@inline
def _root(parent: np.ndarray, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@inline
def _link(
    runs: np.ndarray,
    masses: np.ndarray,
    before: int,
    new: np.ndarray,
    n: int,
    parent: np.ndarray,
    mass: np.ndarray,
) -> float:
    """Join the `n` new runs to those above that they touch, put them in their place, and give the largest mass.

    The old runs are the nodes up to `before`, and the new ones follow. A later node is always the root, so every
    cluster that goes on ends up under a new run.
    """
    for i in range(before):
        parent[i], mass[i] = runs[i, _ROOT], masses[i]
    first = 0
    for j in range(n):
        node = before + j
        parent[node] = node
        while first < before and runs[first, _STOP] <= new[j, _START]:
            first += 1
        for i in range(first, before):
            if runs[i, _START] >= new[j, _STOP]:
                break
            other = _root(parent, i)
            if runs[i, _SIGN] == new[j, _SIGN] and other != node:
                parent[other] = node
                mass[node] += mass[other]
    largest = 0.0
    for j in range(n):
        runs[j, _START], runs[j, _STOP], runs[j, _SIGN] = new[j, _START], new[j, _STOP], new[j, _SIGN]
        runs[j, _ROOT], masses[j] = _root(parent, before + j) - before, mass[before + j]
        largest = max(largest, masses[j])
    return largest
