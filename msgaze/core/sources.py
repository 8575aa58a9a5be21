"""Values that a task fetches for itself: just the part that it needs, and never through the scheduler.

Stores are sources, and so is what is selected or cheaply computed from them. Nothing here knows of Dask.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

Part = range | np.ndarray
Index = tuple[Part, ...]
"""The positions along each axis. Every combination of them is taken."""


class Reading(NamedTuple):
    """`folds` are the collection-wide values, by name. With `trim`, padding after the last fixation may be cut."""

    folds: Mapping[str, Any] = {}
    trim: bool = False
    checked: set[str] | None = None  # The stored arrays that this task has found unchanged.


class Source(ABC):
    shape: tuple[int, ...]
    dtype: np.dtype

    @abstractmethod
    def take(self, index: Index, reading: Reading) -> np.ndarray: ...

    def parents(self) -> Iterable["Source"]:
        return ()

    def lineage(self) -> Iterator["Source"]:
        """This source, and all that it takes from."""
        yield self
        for parent in self.parents():
            yield from parent.lineage()

    def whole(self) -> Index:
        return tuple(map(range, self.shape))


def as_key(part: Part) -> Any:
    """What NumPy indexes with; a slice where it can be, as that copies nothing."""
    if isinstance(part, range):
        return slice(part.start, None if part.stop < 0 else part.stop, part.step) if part else slice(0)
    return part


def outer(array: np.ndarray, index: Index) -> np.ndarray:
    array = array[(*(as_key(part) if isinstance(part, range) else slice(None) for part in index), ...)]
    for axis, part in enumerate(index):
        array = array if isinstance(part, range) else array.take(part, axis)
    return array


def within(part: Part, inner: Part) -> Part:
    """The positions `inner` of `part`."""
    if isinstance(part, range) and not isinstance(inner, range):
        return part.start + part.step * inner
    return part[as_key(inner)]


@dataclass(eq=False)
class Constant(Source):
    values: np.ndarray

    def __post_init__(self) -> None:
        self.shape, self.dtype = self.values.shape, self.values.dtype

    def take(self, index: Index, reading: Reading) -> np.ndarray:
        return outer(self.values, index)


@dataclass(eq=False)
class Folded(Source):
    """One object for the whole collection, which the task is handed."""

    name: str
    shape = ()
    dtype = np.dtype(object)

    def take(self, index: Index, reading: Reading) -> np.ndarray:
        return reading.folds[self.name]


@dataclass(eq=False)
class Picked(Source):
    """`picks` of a source, with its axes in the order `axes`. None adds an axis; one that is left out has one pick."""

    source: Source
    picks: Index
    axes: tuple[int | None, ...]

    def __post_init__(self) -> None:
        self.shape = tuple(1 if axis is None else len(self.picks[axis]) for axis in self.axes)
        self.dtype = self.source.dtype
        kept = [axis for axis in self.axes if axis is not None]
        dropped = [axis for axis in range(len(self.picks)) if axis not in kept]
        self._order = kept + dropped
        self._whole = [isinstance(part, range) and part == range(len(part)) for part in self.picks]
        self._added = [i for i, axis in enumerate(self.axes) if axis is None]
        self._key = (*(None if axis is None else slice(None) for axis in self.axes), *[0] * len(dropped), ...)

    def parents(self) -> Iterable[Source]:
        return [self.source]

    def take(self, index: Index, reading: Reading) -> np.ndarray:
        picks = list(self.picks)
        for axis, part in zip(self.axes, index, strict=True):
            if axis is not None:
                picks[axis] = part if self._whole[axis] else within(picks[axis], part)
        block = self.source.take(tuple(picks), reading).transpose(self._order)[self._key]
        for i in self._added:
            block = block if len(index[i]) == 1 else block.repeat(len(index[i]), i)
        return block


def arranged(source: Source, axes: tuple[int | None, ...]) -> Picked:
    """A source with all its axes in another order. A selection takes that in, so that a read passes one step less."""
    if isinstance(source, Picked):
        return Picked(source.source, source.picks, tuple(a if a is None else source.axes[a] for a in axes))
    return Picked(source, source.whole(), axes)


def picked(source: Source, key: Any) -> Picked | None:
    """`source[key]` for integers, slices, None and one list of positions or flags; None for any other key."""
    key = list(key) if isinstance(key, tuple) else [key]
    gap = [slice(None)] * (len(source.shape) - sum(part is not None and part is not ... for part in key))
    at = next((i for i, part in enumerate(key) if part is ...), len(key))
    picks: list[Part] = []
    axes: list[int | None] = []
    for part in key[:at] + gap + key[at + 1 :]:
        if part is None:
            axes.append(None)
            continue
        if len(picks) == len(source.shape):
            return None
        every = range(source.shape[len(picks)])
        if isinstance(part, int | np.integer) and not isinstance(part, bool):
            picks.append(range(every[part], every[part] + 1))
            continue
        listed = isinstance(part, list | np.ndarray) and np.ndim(part) == 1 and len(part) > 0
        if not (isinstance(part, slice) or listed):
            return None
        axes.append(len(picks))
        picks.append(np.arange(len(every))[part] if listed else every[part])
    several = sum(isinstance(part, np.ndarray) for part in picks) > 1
    return None if several else Picked(source, tuple(picks), tuple(axes))


@dataclass(eq=False)
class Joined(Source):
    """Sources end to end along an axis."""

    parts: Sequence[Source]
    axis: int

    def __post_init__(self) -> None:
        self._starts = np.cumsum([0, *(part.shape[self.axis] for part in self.parts)])
        self.shape = tuple(
            int(self._starts[-1]) if i == self.axis else n for i, n in enumerate(self.parts[0].shape)
        )
        self.dtype = np.result_type(*(part.dtype for part in self.parts))

    def parents(self) -> Iterable[Source]:
        return self.parts

    def take(self, index: Index, reading: Reading) -> np.ndarray:
        wanted, out = np.asarray(index[self.axis], int), np.empty([*map(len, index)], self.dtype)
        owners = np.searchsorted(self._starts, wanted, "right") - 1
        for owner in np.unique(owners).tolist():
            at = np.flatnonzero(owners == owner)
            own = (*index[: self.axis], _as_run(wanted[at] - self._starts[owner]), *index[self.axis + 1 :])
            block = self.parts[owner].take(own, reading._replace(trim=False))
            if len(at) == len(wanted):
                return block.astype(self.dtype, copy=False)
            out[(*[slice(None)] * self.axis, as_key(_as_run(at)))] = block
        return out


def _as_run(positions: np.ndarray) -> Part:
    return range(positions[0], positions[-1] + 1) if (np.diff(positions) == 1).all() else positions


@dataclass(eq=False)
class Filled(Source):
    value: Any
    shape: tuple[int, ...]
    dtype: np.dtype

    def take(self, index: Index, reading: Reading) -> np.ndarray:
        return np.full([*map(len, index)], self.value, self.dtype)


def padded(source: Source, widths: np.ndarray, value: Any) -> Source:
    for axis in np.flatnonzero(widths.any(axis=1)).tolist():
        shapes = [(*source.shape[:axis], n, *source.shape[axis + 1 :]) for n in widths[axis].tolist()]
        before, after = (Filled(value, shape, source.dtype) for shape in shapes)
        source = Joined([before, source, after], axis)
    return source


@dataclass(eq=False)
class Elementwise(Source):
    """A function of sources and numbers that broadcast."""

    function: Callable[..., np.ndarray]
    operands: tuple[Any, ...]
    shape: tuple[int, ...]
    dtype: np.dtype

    def parents(self) -> Iterable[Source]:
        return [operand for operand in self.operands if isinstance(operand, Source)]

    def take(self, index: Index, reading: Reading) -> np.ndarray:
        def values(operand: Source) -> np.ndarray:
            own = zip(operand.shape, index[len(index) - len(operand.shape) :], strict=True)
            return operand.take(
                tuple(range(1) if n == 1 else part for n, part in own), reading._replace(trim=False)
            )

        result = np.asarray(
            self.function(*(values(o) if isinstance(o, Source) else o for o in self.operands))
        )
        shape = tuple(map(len, index))
        return result if result.shape == shape else np.broadcast_to(result, shape).copy()
