"""Timing, peak memory and the table of results."""

import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import dask
import numpy as np

WORKLOADS = {}


def workload(function):
    """Register a generator of `Row`s. It takes the command line's options."""
    WORKLOADS[function.__name__.replace("_", "-")] = function
    return function


@dataclass
class Row:
    """Seconds per `unit` for msgaze and for the peer, and the ratios that are aimed at."""

    name: str
    ours: float
    peer: float | None = None
    unit: str = "scene"
    must: float | None = None
    goal: float | None = None
    note: str = ""
    holds: bool = True

    HEADER = (
        "| Workload | msgaze | Peer | Per | Ratio | Must | Goal | Notes |\n|---|--:|--:|---|--:|--:|--:|---|"
    )

    @property
    def passed(self):
        return self.holds and (self.must is None or self.peer / self.ours >= self.must)

    def __str__(self):
        ratio = None if self.peer is None else self.peer / self.ours
        ratios = ["" if r is None else f"{r:.3g}x" for r in (ratio, self.must, self.goal)]
        note = self.note + ("" if self.passed else " **missed**")
        return (
            "| "
            + " | ".join([self.name, _time(self.ours), _time(self.peer), self.unit, *ratios, note])
            + " |"
        )


class Cells:
    """A row, or the head, of a table that has no peer and no target."""

    passed = True

    def __init__(self, *cells, head=False):
        self.cells, self.head = cells, head

    def __str__(self):
        line = "| " + " | ".join(cell if isinstance(cell, str) else _time(cell) for cell in self.cells) + " |"
        return f"\n{line}\n|---|{'--:|' * (len(self.cells) - 1)}" if self.head else line


def _time(seconds):
    if seconds is None:
        return ""
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def timed(function, repeats=3, scheduler="synchronous"):
    """The best wall time of `repeats` calls, on one thread by default, and the result."""
    best = np.inf
    with dask.config.set(scheduler=scheduler):
        for _ in range(repeats):
            start = time.perf_counter()
            result = function()
            best = min(best, time.perf_counter() - start)
    return best, result


def peak_gb(pid="self"):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e9


def _measured(function, args):
    return function(*args), peak_gb()


def isolated(function, *args):
    """Call in a new process. Returns the result, and that process's peak memory in GB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measured, function, args).result()


def agree(name, ours, theirs, tolerance):
    """Stop where the two sides did not compute the same thing."""
    np.testing.assert_allclose(ours, theirs, atol=tolerance, rtol=tolerance, equal_nan=False, err_msg=name)


def sample(n, most, options):
    """The scenes that a slow peer is timed and checked on, evenly spread."""
    return range(n) if options.full else np.linspace(0, n - 1, min(n, most)).astype(int).tolist()
