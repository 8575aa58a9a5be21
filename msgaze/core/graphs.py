"""All that msgaze needs of Dask's graphs, through Dask's public interfaces. Layers are found only by our own names."""

import math
import operator
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
import xarray as xr
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias, DataNode, Task, TaskRef
from dask.tokenize import tokenize as tokenize

from msgaze.core.sources import (
    Constant,
    Elementwise,
    Folded,
    Index,
    Joined,
    Reading,
    Source,
    arranged,
    padded,
    picked,
)

Chunks = tuple[tuple[int, ...], ...]
SHARED_BYTES = 4 << 20  # A smaller array in memory goes whole to every worker.
_FOLD, _SHARED = "msgaze_fold-", "msgaze_shared-"


class Origin(NamedTuple):
    """Where an array's values come from. `folds` are what the source needs of other tasks."""

    source: Source
    folds: Mapping[str, da.Array] = {}
    costly: bool = False  # Whether tasks that need the same values had better share them.


class _AsDaskArray(type):
    """xarray refuses to combine arrays of different types, even of a class and its subclass. These count as one."""

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is da.Array

    def __hash__(cls) -> int:
        return hash(da.Array)


class Sourced(da.Array, metaclass=_AsDaskArray):
    """A Dask array that knows its origin, and still knows it after selection, transposition, joining and arithmetic.

    Any other operation gives a plain Dask array, whose chunks then pass from task to task as usual.
    """

    _origin: tuple[str, Origin] | None = None

    def __getitem__(self, key: Any) -> da.Array:
        origin = origin_of(self)
        if origin is None or (view := picked(origin.source, key)) is None or 0 in view.shape:
            return super().__getitem__(key)
        if view.shape == self.shape and all(
            isinstance(part, range) and part.step == 1 for part in view.picks
        ):
            return self
        if origin.costly or origin.folds:
            return sourced(super().__getitem__(key), origin._replace(source=view))
        steps = [1 if axis is None else max(self.chunks[axis]) for axis in view.axes]
        if view.axes[:1] == (0,):  # Where planes are cut, more scenes fit into a chunk.
            steps[0] *= max(1, math.prod(self.shape[1:][-2:]) // math.prod(map(len, view.picks[1:][-2:])))
        return from_source(view, tuple(steps), f"selected-{tokenize(self.name, view.picks, view.axes)}")

    def transpose(self, *axes: Any) -> da.Array:
        result, origin = super().transpose(*axes), origin_of(self)
        order = tuple(np.ravel(axes).tolist()) if axes and axes != (None,) else range(self.ndim)[::-1]
        if origin is None:
            return result
        view = arranged(origin.source, tuple(axis % self.ndim for axis in order))
        return sourced(result, origin._replace(source=view))

    def copy(self) -> da.Array:
        return sourced(super().copy(), origin_of(self))

    def __array_ufunc__(self, numpy_ufunc: Any, method: Any, *inputs: Any, **kwargs: Any) -> Any:
        result = super().__array_ufunc__(numpy_ufunc, method, *inputs, **kwargs)
        plain = method == "__call__" and not kwargs and numpy_ufunc.signature is None
        return _elementwise(result, numpy_ufunc, inputs) if plain else result

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        result = super().__array_function__(func, types, args, kwargs)
        axis = (*args[1:], kwargs.get("axis", 0))[0]
        if (
            func is np.concatenate
            and axis is not None
            and all(origins := [origin_of(part) for part in args[0]])
        ):
            known = [origin for origin in origins if origin]
            source = Joined([origin.source for origin in known], axis % self.ndim)
            return sourced(result, Origin(source, folds_of(known), any(origin.costly for origin in known)))
        if (
            func is np.pad
            and (origin := origin_of(self))
            and np.isscalar(fill := kwargs.get("constant_values"))
        ):
            widths = np.broadcast_to((*args[1:], kwargs.get("pad_width"))[0], (self.ndim, 2))
            return sourced(result, origin._replace(source=padded(origin.source, widths, fill)))
        return result


def _elementwise(result: Any, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    origins = [origin_of(operand) for operand in operands if not np.isscalar(operand)]
    known = [origin for origin in origins if origin is not None]
    if not isinstance(result, da.Array) or len(known) < len(origins):
        return result
    sources = iter(origin.source for origin in known)
    parts = tuple(operand if np.isscalar(operand) else next(sources) for operand in operands)
    source = Elementwise(function, parts, result.shape, result.dtype)
    return sourced(result, Origin(source, folds_of(known), any(origin.costly for origin in known)))


def _operator(name: str, reflected: bool) -> Callable[..., Any]:
    inherited, function = getattr(da.Array, f"__{'r' * reflected}{name}__"), getattr(operator, f"__{name}__")

    def method(self: da.Array, *other: Any) -> Any:
        return _elementwise(
            inherited(self, *other), function, (*other, self) if reflected else (self, *other)
        )

    return method


for _name in ("add", "sub", "mul", "truediv", "pow", "and", "or"):
    setattr(Sourced, f"__r{_name}__", _operator(_name, True))
for _name in ("add", "sub", "mul", "truediv", "pow", "and", "or", "lt", "le", "gt", "ge", "neg", "invert"):
    setattr(Sourced, f"__{_name}__", _operator(_name, False))


def sourced(array: da.Array, origin: Origin | None) -> da.Array:
    if origin is None:
        return array
    result = Sourced(array.dask, array.name, array.chunks, meta=_meta(array.ndim, array.dtype))
    result._origin = result.name, origin
    return result


def origin_of(data: Any) -> Origin | None:
    """None for an array whose chunks must come from other tasks."""
    if isinstance(data, np.ndarray):
        return Origin(Constant(data.copy())) if data.nbytes < SHARED_BYTES else None
    known = data._origin if isinstance(data, Sourced) else None
    return known[1] if known and known[0] == data.name else None  # Assigning to an array renames it.


def folds_of(origins: Iterable[Origin]) -> dict[str, da.Array]:
    return {name: fold for origin in origins for name, fold in origin.folds.items()}


def is_loaded(variable: xr.Variable) -> bool:
    """False also for what xarray opened without Dask and has not read yet, which it has no public word for."""
    return variable.chunks is None and getattr(variable, "_in_memory", True)


def _meta(ndim: int, dtype: Any) -> np.ndarray:
    return np.empty((0,) * ndim, dtype)


@dataclass(frozen=True)
class _Regions:
    """An array-like whose every block is that block's own positions."""

    shape: tuple[int, ...]
    ndim: int
    dtype = np.dtype(object)

    def __getitem__(self, key: tuple[slice, ...]) -> Index:
        return tuple(range(n)[part] for n, part in zip(self.shape, key, strict=True))


def per_block(
    function: Callable[..., np.ndarray],
    shared: Any,
    chunks: Mapping[Any, tuple[int, ...]],
    arguments: Sequence[tuple[da.Array, tuple[Any, ...]]],
    new_axes: Mapping[Any, int],
    dtype: Any,
    name: str,
) -> da.Array:
    """`function(shared, region, *blocks)` for each block of these chunks. `shared` goes to each worker once.

    Each argument names its dims. It must have the same `chunks` along those, and one chunk along its others.
    """
    sizes, meta = tuple(chunks.values()), _meta(len(chunks), object)
    like = _Regions(tuple(map(sum, sizes)), len(sizes))
    regions = da.from_array(like, sizes, f"regions-{name}", asarray=False, meta=meta, inline_array=True)
    return da.blockwise(
        partial(_call, function),
        (*chunks, *new_axes),
        *(item for argument in [(regions, tuple(chunks)), *arguments] for item in argument),
        shared=dask.delayed(shared, name=_SHARED + name, traverse=False),
        new_axes=dict(new_axes),
        align_arrays=False,
        name=name,
        meta=_meta(len(chunks) + len(new_axes), dtype),
    )


def _call(function: Callable[..., np.ndarray], region: Index, *blocks: Any, shared: Any) -> np.ndarray:
    def unwrapped(block: Any) -> Any:  # Dask wraps the single chunk of each dim that the result lacks.
        return unwrapped(block[0]) if isinstance(block, list) else block

    return function(shared, region, *map(unwrapped, blocks))


def from_source(source: Source, steps: Sequence[int], name: str) -> da.Array:
    """A source as an array with chunks of these sizes."""
    chunks = {axis: split(n, step) for axis, (n, step) in enumerate(zip(source.shape, steps, strict=True))}
    if not chunks:
        value = dask.delayed(_taken, traverse=False)(source, (), dask_key_name=f"value-{name}")
        return sourced(da.from_delayed(value, (), source.dtype, name=name), Origin(source))
    return sourced(per_block(_taken, source, chunks, [], {}, source.dtype, name), Origin(source))


def _taken(source: Source, region: Index) -> np.ndarray:
    return source.take(region, Reading())


def split(size: int, step: int) -> tuple[int, ...]:
    """Chunks of `step`, and the remainder."""
    step = max(1, min(step, size))
    return (step,) * (size // step) + ((size % step,) if size % step else ()) or (0,)


def sources_in(collection: Any) -> Iterator[Source]:
    """Every source that computing a collection would take from."""
    for name, layer in getattr(collection.__dask_graph__(), "layers", {}).items():
        for value in layer.values() if name.startswith(_SHARED) else ():
            shared = value.value if isinstance(value, DataNode) else value
            yield from shared.lineage() if isinstance(shared, Source) else ()


def fold(objects: da.Array, step: Callable[..., np.ndarray]) -> da.Array:
    """Reduce an array of objects to one, as a tree.

    The objects are computed anew for this. Otherwise Dask would hold all that they derive from until the
    fold is done and the second pass can start.
    """
    merged = da.reduction(
        _recomputed(objects), step, step, dtype=object, split_every=8, meta=_meta(0, object)
    )
    return _as_fold(merged, np.asarray)


def fold_columns(
    objects: da.Array, step: Callable[..., Any], finish: Callable[..., Any], box: Callable[..., Any]
) -> da.Array:
    """`fold` along the first axis alone. Each block of that is finished in a task of its own, and all are boxed."""
    options: dict[str, Any] = {"dtype": object, "meta": _meta(objects.ndim, object)}
    merged = da.reduction(_recomputed(objects), step, step, axis=0, keepdims=True, split_every=4, **options)
    return _as_fold(merged.map_blocks(finish, **options), box)


def _as_fold(array: da.Array, box: Callable[..., np.ndarray]) -> da.Array:
    name, axes = _FOLD + tokenize(array.name), tuple(range(array.ndim))
    one = da.blockwise(box, (), array, axes, concatenate=True, name=name, meta=_meta(0, object))
    return sourced(one, Origin(Folded(one.name), {one.name: one}))


def _recomputed(array: da.Array) -> da.Array:
    """The same array under new task names. (`dask.graph_manipulation.clone` misses most kinds of task.)"""
    name, (optimized,) = f"again-{array.name}", dask.optimize(array)
    graph = dict(optimized.__dask_graph__())
    names = {
        key: (f"again-{key[0]}", *key[1:]) if isinstance(key, tuple) else f"again-{key}"
        for key, node in graph.items()
        if isinstance(node, Task | Alias)
    }
    graph |= {new: graph[key].substitute(names, key=new) for key, new in names.items()}
    for block in np.ndindex(array.numblocks):
        if (optimized.name, *block) not in names or optimized.name != array.name:
            own = (optimized.name, *block)
            graph[(name, *block)] = Alias((name, *block), names.get(own, own))
    return da.Array(graph, name, array.chunks, meta=_meta(array.ndim, array.dtype))


def with_folds_done(arrays: list[da.Array]) -> list[da.Array]:
    """The arrays with every `fold` that they depend on already computed."""
    graph, meta = HighLevelGraph.merge(*(array.dask for array in arrays)), _meta(0, object)
    folds = [da.Array(graph, name, (), meta=meta) for name in graph.layers if name.startswith(_FOLD)]
    if not folds:
        return arrays
    folds = list(dask.persist(*folds))
    dask.compute(*(one.map_blocks(id, meta=meta) for one in folds))  # On a cluster, `persist` does not wait.
    done = {one.name: dict(one.dask) for one in folds}
    graph = HighLevelGraph(
        dict(graph.layers) | done, dict(graph.dependencies) | {name: set() for name in done}
    )
    return [
        da.Array(graph.cull_layers([a.name]), a.name, a.chunks, meta=_meta(a.ndim, a.dtype)) for a in arrays
    ]


def derives_from(array: Any, name: str) -> bool:
    """Whether a lazy array is computed from one whose name begins so."""
    return isinstance(array, da.Array) and any(layer.startswith(name) for layer in array.dask.layers)


def rechunked(array: da.Array, chunks: Chunks) -> da.Array:
    """`rechunk`, with a short cut for what nearly every operator does: cutting a table into batches.

    Dask's general planning takes half a second for the batches of 20,000 scenes.
    """
    if array.chunks == chunks or array.chunks[1:] != chunks[1:] or max(array.numblocks[1:], default=1) > 1:
        return array.rechunk(chunks)
    name, rest = f"batch-{tokenize(array, chunks)}", (0,) * (array.ndim - 1)
    old, new = ([0, *accumulate(sizes)] for sizes in (array.chunks[0], chunks[0]))
    parts = [TaskRef((array.name, i, *rest)) for i in range(array.numblocks[0])]
    tasks = []
    for i, (start, stop) in enumerate(pairwise(new)):
        first, last = bisect_right(old, start) - 1, bisect_left(old, stop)
        tasks.append(Task((name, i, *rest), _rows, start - old[first], stop - start, *parts[first:last]))
    return _on_top(array, name, tasks, chunks)


def _rows(start: int, count: int, *parts: np.ndarray) -> np.ndarray:
    head = parts[0][start : start + count]
    return np.concatenate([head, *(part[:count] for part in parts[1:])])[:count] if parts[1:] else head


def some_blocks(array: da.Array, indices: list[tuple[int, ...]]) -> da.Array:
    """Chosen blocks of an array whose blocks hold one item each, in a row. The others are never computed."""
    name, rest = f"some-{tokenize(array, indices)}", (0,) * (array.ndim - 1)
    aliases = [Alias((name, i, *rest), (array.name, *block)) for i, block in enumerate(indices)]
    return _on_top(array, name, aliases, ((1,) * len(indices), *((1,),) * len(rest)))


def _on_top(array: da.Array, name: str, nodes: Sequence[Any], chunks: Chunks) -> da.Array:
    graph = HighLevelGraph.from_collections(name, {node.key: node for node in nodes}, [array])  # type: ignore[list-item]
    return da.Array(graph, name, chunks, meta=_meta(array.ndim, array.dtype))
