"""Bags of words, weighted by saliency, and their similarity to queries."""

from collections.abc import Mapping

import numpy as np
import scipy.sparse
import xarray as xr

from msgaze.core import blocks, schema
from msgaze.core.errors import InputError, some
from msgaze.maps.values import is_absent, linear, may_be_absent
from msgaze.readers.queries import Query, kept_apart
from msgaze.retrieval.locations import word_edges

_GRID = ("row", "column")


def center_prior(like: xr.Dataset) -> xr.DataArray:
    """For collections without gaze: a Gaussian in each scene's middle, with a sigma of a quarter of each side.

    Parameters
    ----------
    like
        A dataset or an index, which gives the scenes and their sizes.

    Returns
    -------
    center (scene, y, x)
        Lazy maps that rise to about 1 in the middle.
    """
    any_input = {"_": blocks.Input(like["height"])}
    return blocks.per_scene(_gaussian, any_input, like, schema.canvas_of(like), np.float32, lazy=True).rename(
        "center"
    )


def _gaussian(scene: blocks.Scene, out: np.ndarray, _: np.ndarray) -> None:
    down, across = (np.exp(-8 * ((np.arange(n) + 0.5) / n - 0.5) ** 2) for n in scene.shape)
    np.outer(down, across, out=out)


def descriptors(index: xr.Dataset, maps: xr.DataArray | None = None) -> scipy.sparse.csr_array:
    """Each scene's summed weights for each word, of unit length: (scene, word). This computes them.

    Parameters
    ----------
    index
        The result of `build_index`.
    maps
        Saliency maps (scene, y, x). A location weighs the maximum of the map over its cell. Without a map, or
        under an empty one, all weigh 1.

    Returns
    -------
    csr_array (scene, word)
        A sparse row of length 1 for each scene, in the index's order.
    """
    words = _words(index)
    if maps is None:
        return _bags(words, np.ones(words.shape), index.sizes["word"])
    if extra := set(schema.check_planes(maps, "The maps").dims) - {"scene", *schema.PLANE}:
        raise InputError(f"The maps vary over {some(extra)}. Select one for each scene.")
    inputs = {"maps": blocks.planes(maps), "absent": blocks.Input(xr.DataArray(may_be_absent(maps)))}
    weights = blocks.per_scene(_cell_weights, inputs, index, {d: index.sizes[d] for d in _GRID}, np.float32)
    return _bags(words, weights.values, index.sizes["word"])


def search(
    index: xr.Dataset, queries: Mapping[str, Query], *, maps: xr.DataArray | None = None, expand: int = 0
) -> xr.DataArray:
    """The similarity, from 0 to 1, of each scene to each query: (query, scene). NaN for a query's own scene.

    So is the scene of a query that is kept apart from the database: one that the ground truth never lists.

    Parameters
    ----------
    index
        The result of `build_index`.
    queries
        Each `Query` by name, as `read_queries` gives them.
    maps
        They weight the scenes as in `descriptors`. A query is weighted by its box.
    expand
        Add this many of the best scenes to the query, and search again. SalBoW takes 10.

    Returns
    -------
    similarity (query, scene)
        The cosine of the two bags of words, computed at once.
    """
    return similarity(index, descriptors(index, maps), queries, expand)


def similarity(
    index: xr.Dataset, bags: scipy.sparse.csr_array, queries: Mapping[str, Query], expand: int
) -> xr.DataArray:
    if expand < 0 or not queries:
        raise InputError("Give one or more queries, and an `expand` of 0 or more.")
    table, own = schema.scenes(index), index.indexes["scene"].get_indexer([q.scene for q in queries.values()])
    if (own < 0).any():
        raise InputError(f"The index lacks the scene of the query {some(np.array(list(queries))[own < 0])}.")
    words = _words(index)[own]
    boxes = np.zeros(words.shape)
    for out, (name, query), record in zip(boxes, queries.items(), table[own].tolist(), strict=True):
        _box_weights(out, name, query, blocks.Scene(*record))
    wanted = _bags(words, boxes, index.sizes["word"])

    apart = index.indexes["scene"].isin(kept_apart(queries))

    def compared(wanted: scipy.sparse.csr_array) -> np.ndarray:
        scores = (wanted @ bags.T).toarray()
        scores[np.arange(len(own)), own] = scores[:, apart] = np.nan
        return scores

    scores = compared(wanted)
    if n := min(expand, int(np.isfinite(scores).sum(axis=1).min())):
        best = np.argsort(-scores, axis=1, kind="stable")[:, :n]
        chosen = scipy.sparse.csr_array(
            (np.ones(best.size), best.ravel(), n * np.arange(len(own) + 1)), scores.shape
        )
        scores = compared(_unit(wanted + chosen @ bags))
    coords = {"query": schema.labels(list(queries)), "scene": table["label"]}
    return xr.DataArray(scores, coords, name="similarity", attrs={"expand": expand})


def _words(index: xr.Dataset) -> np.ndarray:
    if not isinstance(index, xr.Dataset) or "words" not in index:
        raise InputError("This is not an index. Make one from the images with `msgaze index` (build_index).")
    return index["words"].transpose("scene", *_GRID).values


def _bags(words: np.ndarray, weights: np.ndarray, n_words: int) -> scipy.sparse.csr_array:
    used = (words >= 0) & (weights > 0)
    starts = np.append(0, used.sum(axis=(1, 2)).cumsum())
    bags = scipy.sparse.csr_array((weights[used].astype(float), words[used], starts), (len(words), n_words))
    bags.sum_duplicates()
    return _unit(bags)


def _unit(bags: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
    return scipy.sparse.diags_array(bags.power(2).sum(axis=1) ** -0.5) @ bags


def _cell_weights(scene: blocks.Scene, out: np.ndarray, maps: np.ndarray, absent: np.ndarray) -> None:
    if absent and is_absent(maps):
        out.fill(1)
        return
    maps = linear(maps, None, f"The map of scene {scene.label}")
    low = maps.min()
    if not np.isfinite([low, maps.max()]).all():
        raise InputError(
            f"The map of scene {scene.label} contains NaN or infinity. Every pixel needs a finite value."
        )
    cells = maps
    for edges in word_edges(scene.shape):
        first, last = edges[:-1].astype(int), np.ceil(edges[1:] - 1e-9).astype(int)
        cells = np.stack([cells[a:b].max(axis=0) for a, b in zip(first, last, strict=True)], axis=1)
    cells = cells.astype(float) - min(float(low), 0)
    out[: len(cells), : cells.shape[1]] = cells / cells.max() if cells.any() else 1


def _box_weights(out: np.ndarray, name: str, query: Query, scene: blocks.Scene) -> None:
    """The share of each cell that lies in the box."""
    left, top, right, bottom = query.box or (0, 0, scene.width, scene.height)
    down, across = (
        np.diff(np.clip(edges, *span)) / np.diff(edges)
        for edges, span in zip(word_edges(scene.shape), ((top, bottom), (left, right)), strict=True)
    )
    out[: len(down), : len(across)] = np.outer(down, across)
    if not (out > 0).any():
        raise InputError(
            f"The box of query {name}, {query.box}, is empty or covers no feature of scene {scene.label}, which is "
            f"{scene.height}x{scene.width} (height x width). Give left, top, right and bottom in pixels."
        )
