"""Operators from per-scene NumPy kernels: lazy on lazy input, with labels aligned and padding cropped."""

import math
import operator
import uuid
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr

from msgaze.core import batching, graphs, schema
from msgaze.core.aligning import Input as Input
from msgaze.core.aligning import aligned
from msgaze.core.batching import CHUNK_BYTES as CHUNK_BYTES
from msgaze.core.errors import InputError
from msgaze.core.graphs import Origin
from msgaze.core.graphs import split as split
from msgaze.core.sources import Constant, Index, Reading, Source, arranged, picked
from msgaze.core.tasks import Job, Layout
from msgaze.core.tasks import Scene as Scene

_EAGER_BYTES = 1 << 30  # A larger result stays lazy even where its inputs are in memory.
_MOSTLY_PADDING = 4  # Maps on a canvas of this many times their size are made anew, not passed between tasks.


def planes(array: xr.DataArray, *core: str) -> Input:
    return Input(array, (*core, *schema.PLANE))


def per_scene(
    kernel: Callable[..., None],
    inputs: Mapping[str, Input | None],
    like: xr.Dataset | xr.DataArray,
    out: Mapping[str, int],
    dtype: Any,
    *,
    maps_drawn: int = 0,
    most_scenes: int | None = None,
    lazy: bool = False,
    cheap: bool = False,
    in_order: bool = False,
) -> xr.DataArray:
    """Call `kernel(scene, out, **inputs)` for every scene of `like`, a batch of scenes to a task.

    The kernel sees NumPy arrays of shape (free..., core...). Free dims are those of all inputs, in one
    order, of size 1 where an input lacks them. Planes arrive cropped to the scene. It fills `out`, which
    has the free dims and then the dims given here, and starts as zeros; padding becomes NaN.

    `maps_drawn` per scene sizes the batches, and `most_scenes` caps them for a slow kernel. A `cheap` result is
    computed anew inside each task that uses it. `in_order` says that its first n fixations need only the
    first n of each input.
    """
    scenes = schema.scenes(like)
    given = aligned({name: value for name, value in inputs.items() if value is not None}, like, scenes)
    found = {d: n for array, core in given.values() for d, n in array.sizes.items() if d not in core}
    free = [dim for dim in schema.TRIAL[1:] if dim in found] + [
        dim for dim in found if dim not in schema.TRIAL
    ]
    if clash := set(free) & set(out):
        raise InputError(f"An input has the dim {clash.pop()!r}, which the result needs. Rename it.")
    sizes: dict[Hashable, int] = {"scene": len(scenes)}
    sizes |= {dim: max(array.sizes.get(dim, 0) for array, _ in given.values()) for dim in free}
    shape, dtype, pixels = (*sizes.values(), *out.values()), np.dtype(dtype), batching.mean_pixels(scenes)

    lazy |= math.prod(shape) * dtype.itemsize > _EAGER_BYTES or any(
        a.chunks is not None for a, _ in given.values()
    )
    origins = {name: _origin(value, lazy, pixels) for name, value in given.items()}
    layouts = {name: _layout(value, origins[name], list(sizes)) for name, value in given.items()}
    job = Job(kernel, scenes, layouts, dict(out), shape, dtype, in_order)
    data: Any
    if lazy:
        fetched = {name: origin for name, origin in origins.items() if origin}
        cell_bytes = math.prod(out.values()) * dtype.itemsize
        chunks = batching.batches(given, set(fetched), sizes, cell_bytes, maps_drawn, pixels)
        if most_scenes and max(chunks["scene"]) > most_scenes:
            chunks["scene"] = split(len(scenes), most_scenes)
        folds = graphs.folds_of(fetched.values())
        data = _graph(job, given, chunks, folds)
        if len(fetched) == len(given) and (cheap or ("y" in out and not most_scenes)):
            costly = not cheap or any(origin.costly for origin in fetched.values())
            data = graphs.sourced(data, Origin(job, folds, costly))
    else:
        data = job.run(tuple(map(range, sizes.values())), {}, Reading(), out)
    result = xr.Variable([*sizes, *out], data)
    return _labelled(result if "scene" in like.dims else result[0], like, given, list(sizes))


def _origin(given: Input, lazy: bool, pixels: int) -> Origin | None:
    """Where a task can fetch this input itself; None where it is to arrive from other tasks."""
    array = given.array
    if not lazy:
        return Origin(Constant(array.values))
    origin = graphs.origin_of(array.data)
    padded = given.planes and array.sizes["y"] * array.sizes["x"] >= _MOSTLY_PADDING * pixels
    return origin if origin and (padded or not origin.costly) else None


def _layout(given: Input, origin: Origin | None, order: list[Hashable]) -> Layout:
    dims, core = given.array.dims, given.core
    present = tuple(dim in dims and dim not in core for dim in order)
    axes = [dims.index(dim) if has else None for dim, has in zip(order, present, strict=True)]
    source = origin and arranged(origin.source, (*axes, *map(dims.index, core)))
    return Layout(present, core, source or None)


def _graph(
    job: Job,
    inputs: Mapping[str, Input],
    chunks: dict[Hashable, tuple[int, ...]],
    folds: Mapping[str, da.Array],
) -> da.Array:
    arriving, names = {}, []
    for name, (array, core) in inputs.items():
        if job.inputs[name].source is None:
            ordered = array.variable.transpose(
                *(d for d in chunks if d in array.dims and d not in core), *core
            )
            target = tuple((n,) if d in core or n == 1 else chunks[d] for d, n in ordered.sizes.items())
            if array.chunks is not None:
                data = graphs.rechunked(ordered.data, target)
            else:  # Hashing pixels to name them would take longer than scoring them.
                data = da.from_array(
                    ordered.values, target, name=None if array.nbytes < CHUNK_BYTES else False
                )
            arriving[name] = data, tuple(f"{name} {d}" if d in core else d for d in ordered.dims)
        names.append((name, arriving[name][0].name if name in arriving else array.data, array.dims, core))
    token = graphs.tokenize(job.kernel, schema.fingerprint(job.scenes), job.out, job.dtype, names, chunks)
    kind = getattr(job.kernel, "func", job.kernel).__name__.strip("_")
    arguments = [*arriving.values(), *((fold, ()) for fold in folds.values())]
    new_axes = {f"out {dim}": size for dim, size in job.out.items()}
    run = partial(_run, tuple(arriving), tuple(folds))
    return graphs.per_block(run, job, chunks, arguments, new_axes, job.dtype, f"{kind}-{token}")


def _run(
    arriving: tuple[str, ...], folds: tuple[str, ...], job: Job, region: Index, *blocks: Any
) -> np.ndarray:
    reading = Reading(dict(zip(folds, blocks[len(arriving) :], strict=True)))
    return job.run(region, dict(zip(arriving, blocks, strict=False)), reading, job.out)


def _labelled(
    result: xr.Variable, like: xr.Dataset | xr.DataArray, inputs: Mapping[str, Input], order: list[Hashable]
) -> xr.DataArray:
    """The result with every coordinate of `like` and of the inputs that still fits."""
    coords: dict[Hashable, xr.Variable] = {}
    indexes, sizes = dict[Hashable, Any](), result.sizes
    sources: list[tuple[Any, Any]] = [(like, ("scene", *schema.PLANE))]
    sources += [(array, order) for array, _ in inputs.values()]
    if isinstance(like, xr.Dataset) and schema.CAPTURE.name in like.data_vars:
        coords[schema.CAPTURE.name] = like.variables[schema.CAPTURE.name]
    for source, allowed in sources:
        own = source.xindexes
        for name, coord in source.coords.variables.items():
            fits = all(d in allowed and sizes.get(d) == n for d, n in coord.sizes.items())
            wanted = name != schema.STUDY_SETTINGS.name or "y" in sizes
            if fits and wanted and (coord.dims or name not in sizes) and name not in coords:
                coords[name] = chunked_like(coord, result)
                indexes |= {name: own[name]} if name in own else {}
    array = xr.DataArray(result, xr.Coordinates(coords, indexes))
    counted = {
        d: np.arange(sizes[d]) for d in schema.PLANE if d in sizes and d in like.indexes and d not in coords
    }
    return array.assign_coords(counted) if counted else array


def chunked_like(coord: xr.Variable, array: xr.DataArray | xr.Variable) -> xr.Variable:
    """xarray wants the chunks of a lazy coordinate to be those of its array."""
    chunks = dict(zip(array.dims, array.chunks, strict=True)) if coord.chunks and array.chunks else None
    return coord.chunk({dim: chunks[dim] for dim in coord.dims}) if chunks else coord


def per_plane(
    kernel: Callable[[np.ndarray], Any], image: Input, out: Mapping[str, int], dtype: Any, cheap: bool = False
) -> xr.DataArray:
    """Apply a function of one image (core...) that returns one result (out...)."""
    return per_scene(
        partial(_each, kernel, len(image.core)), {"image": image}, image.array, out, dtype, cheap=cheap
    )


def _each(
    kernel: Callable[[np.ndarray], Any], n_core: int, _: Scene, out: np.ndarray, image: np.ndarray
) -> None:
    for index in np.ndindex(image.shape[:-n_core]):
        out[index] = kernel(image[index])


def at(array: np.ndarray, index: tuple[int, ...]) -> Any:
    """Index a kernel's input by an index over the free dims, some of which it may lack."""
    return array[tuple(map(operator.mod, index, array.shape))]


def fold(objects: xr.DataArray, merge: Callable[[list[Any]], Any]) -> xr.DataArray:
    """Merge one object per scene into one for the collection."""
    step = partial(_merged, merge)
    return xr.DataArray(
        step(objects.values, keepdims=False) if objects.chunks is None else graphs.fold(objects.data, step)
    )


def _merged(
    merge: Callable[[list[Any]], Any], block: np.ndarray, axis: Any = None, keepdims: bool = True
) -> Any:
    boxed = np.empty((1,) * block.ndim if keepdims else (), object)
    boxed.fill(merge(list(block.flat)))
    return boxed


def settled(*results: xr.Dataset) -> list[xr.Dataset]:
    """The same lazy results, with their passes over the whole collection done. This computes those.

    Results that share predictions are best computed together, but Dask would then make the predictions for
    one result while another still waits for a `fold`, and hold them all.
    """
    copies = [result.copy() for result in results]
    lazy = [copy.variables[name] for copy in copies for name in copy if copy[name].chunks is not None]
    for variable, data in zip(
        lazy, graphs.with_folds_done([variable.data for variable in lazy]), strict=True
    ):
        variable.data = data
    return copies


def source_of(array: xr.DataArray) -> Source | None:
    """What gives a lazy array's values at little cost, without any task."""
    origin = None if array.chunks is None else graphs.origin_of(array.data)
    return None if origin is None or origin.costly or origin.folds else origin.source


def slicer(array: xr.DataArray) -> Callable[[tuple[int | slice, ...]], np.ndarray]:
    """For loops outside Dask: a function from integers and slices to those values."""
    return partial(_sliced, source_of(array) or array.data)


def _sliced(data: Any, key: tuple[int | slice, ...]) -> np.ndarray:
    if isinstance(data, Source) and (view := picked(data, key)):
        return view.take(view.whole(), Reading())
    return np.asarray(dask.compute(data[key], scheduler="synchronous")[0])


def at_hand(array: xr.DataArray) -> xr.Variable:
    """A small array in memory, where that takes no more than reading it from its store. Else it stays lazy."""
    return array.variable if source_of(array) is None else xr.Variable(array.dims, slicer(array)(()))


def unshared(array: xr.DataArray) -> xr.DataArray:
    """The same lazy values, made anew inside each task that uses them, where that is possible."""
    origin = None if array.chunks is None else graphs.origin_of(array.data)
    return (
        array
        if origin is None
        else array.copy(data=graphs.sourced(array.data, origin._replace(costly=False)))
    )


def as_source(array: xr.DataArray) -> xr.DataArray:
    """An array in memory as a lazy one, so that what is derived from it exists only a batch at a time."""
    return array.copy(
        data=graphs.from_source(Constant(array.values), array.shape, f"held-{uuid.uuid4().hex}")
    )
