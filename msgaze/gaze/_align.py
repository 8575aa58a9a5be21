"""Compiled alignment of scanpaths. Each kernel fills (path, path, measure) for the paths of one scene.

A path is the first `counts[i]` entries of its row. Both measures are symmetric, so each pair is aligned once.
"""

import math

import numpy as np

from msgaze.core.compiling import inline, kernel

_BOTH, _FIRST, _SECOND = range(3)  # Which of two paths advanced into a cell.


@inline
def _median(values: np.ndarray, n: int) -> float:
    """Of the first n values, which it sorts. Insertion is the fastest way for the dozen that a path has."""
    for i in range(n):
        value, j = values[i], i
        if value != value:
            return np.nan
        while j > 0 and values[j - 1] > value:
            values[j] = values[j - 1]
            j -= 1
        values[j] = value
    return (values[(n - 1) // 2] + values[n // 2]) / 2


@inline
def _norm(a: float, b: float) -> float:
    return math.sqrt(a * a + b * b)


@kernel
def multimatch(
    x: np.ndarray, y: np.ndarray, duration: np.ndarray, counts: np.ndarray, diagonal: float, out: np.ndarray
) -> None:
    """Shape, direction, length, position and duration.

    The published method runs Dijkstra's search over the table of differences between saccades. That graph only
    leads right and down, so one sweep over the table finds the same path.
    """
    room = 1
    for count in counts:
        room = max(room, count)
    size = (len(counts), room)
    dx, dy, angle, length = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    for a in range(len(counts)):
        for i in range(counts[a] - 1):
            dx[a, i], dy[a, i] = x[a, i + 1] - x[a, i], y[a, i + 1] - y[a, i]
            angle[a, i], length[a, i] = math.atan2(dy[a, i], dx[a, i]), _norm(dx[a, i], dy[a, i])
    cost, came, apart = np.empty(room), np.empty((room, room), np.int8), np.empty((5, 2 * room))
    worst = (2 * diagonal, math.pi, diagonal, diagonal, 1.0)
    for a in range(len(counts)):
        for b in range(a + 1, len(counts)):
            n, m = counts[a] - 1, counts[b] - 1
            if n < 2 or m < 2:
                continue
            for j in range(m):
                cost[j] = np.inf
            for i in range(n):
                corner, left = 0.0 if i == 0 else np.inf, np.inf
                for j in range(m):
                    best, step, above = corner, _BOTH, cost[j]
                    if above < best:
                        best, step = above, _FIRST
                    if left < best:
                        best, step = left, _SECOND
                    corner, left = above, best + _norm(dx[a, i] - dx[b, j], dy[a, i] - dy[b, j])
                    cost[j], came[i, j] = left, step
            i, j, k = n - 1, m - 1, 0
            while i >= 0 and j >= 0:
                turn = abs(angle[a, i] - angle[b, j])
                apart[0, k] = _norm(dx[a, i] - dx[b, j], dy[a, i] - dy[b, j])
                apart[1, k] = min(turn, 2 * math.pi - turn)
                apart[2, k] = abs(length[a, i] - length[b, j])
                apart[3, k] = _norm(x[a, i] - x[b, j], y[a, i] - y[b, j])
                apart[4, k] = abs(duration[a, i] - duration[b, j]) / max(duration[a, i], duration[b, j])
                step = came[i, j]
                i, j, k = i - (step != _SECOND), j - (step != _FIRST), k + 1
            for measure in range(out.shape[2]):
                out[a, b, measure] = out[b, a, measure] = 1 - _median(apart[measure], k) / worst[measure]


@kernel
def scanmatch(
    row: np.ndarray,
    column: np.ndarray,
    repeats: np.ndarray,
    counts: np.ndarray,
    threshold: float,
    gap: float,
    out: np.ndarray,
) -> None:
    """The Needleman-Wunsch score of two strings of cells, as a share of the longer one's score against itself.

    A fixation is `repeats` equal letters, so its scores against the other string are worked out once for all of them.
    """
    letters, room = np.empty(len(counts), np.int64), 0
    for a in range(len(counts)):
        letters[a] = 0
        for i in range(counts[a]):
            letters[a] += repeats[a, i]
        room = max(room, letters[a])
    score, gain = np.empty(room + 1), np.empty(room)
    for a in range(len(counts)):
        for b in range(a + 1, len(counts)):
            m = letters[b]
            if letters[a] == 0 or m == 0:
                continue
            for j in range(m + 1):
                score[j] = j * gap
            for i in range(counts[a]):
                j = 0
                for k in range(counts[b]):
                    near = threshold - _norm(row[a, i] - row[b, k], column[a, i] - column[b, k])
                    for _ in range(repeats[b, k]):
                        gain[j] = near
                        j += 1
                for _ in range(repeats[a, i]):
                    corner, left = score[0], score[0] + gap
                    score[0] = left
                    for j in range(m):
                        above = score[j + 1]
                        left = max(corner + gain[j], above + gap, left + gap)
                        corner, score[j + 1] = above, left
            out[a, b, 0] = out[b, a, 0] = score[m] / (threshold * max(letters[a], m))
