"""Rankings, their average precision, and the thesis's second experiment."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from msgaze.core import schema
from msgaze.core.errors import InputError, some
from msgaze.readers.queries import Query, kept_apart
from msgaze.retrieval.search import center_prior, descriptors, similarity

NONE, CENTER = "none", "center"


def ranking(similarities: xr.DataArray, top: int = 10) -> xr.Dataset:
    """The `scene` and its `similarity` at each `rank`, from 1, of each query.

    Parameters
    ----------
    similarities
        (query, scene), from `search`.
    top
        How many scenes to list for each query. Those without a similarity are never listed.

    Returns
    -------
    scene, similarity (query, rank)
        The scenes' labels and similarities, the most similar first.

    Examples
    --------
    >>> import msgaze as mg
    >>> import xarray as xr
    >>> scores = xr.DataArray([[0.2, 0.9, 0.7]], {"query": ["q"], "scene": ["a", "b", "c"]})
    >>> mg.retrieval.ranking(scores, top=2).scene.values.tolist()
    [['b', 'c']]
    """
    scores = similarities.transpose("query", "scene").values
    order = np.argsort(-scores, axis=1, kind="stable")[:, : min(top, np.isfinite(scores).sum(axis=1).min())]
    found = {"scene": similarities["scene"].values[order], "similarity": np.take_along_axis(scores, order, 1)}
    coords = {"query": similarities["query"].values, "rank": 1 + np.arange(order.shape[1])}
    return xr.Dataset({name: (("query", "rank"), values) for name, values in found.items()}, coords)


def average_precision(similarities: xr.DataArray, queries: Mapping[str, Query]) -> xr.DataArray:
    """Each query's area under precision over recall, by trapezoids as in the Oxford and INSTRE benchmarks.

    A query's own scene and its ignored ones take no rank, nor do other queries that the ground truth never lists.
    Among equal similarities, relevant scenes rank last.

    Parameters
    ----------
    similarities
        (query, scene), from `search`.
    queries
        Each `Query` by name, with its ground truth.

    Returns
    -------
    ap (query)
        From 0 to 1; NaN for a query without relevant scenes. Queries of one object share the coordinate `object`,
        and count as one in intervals.

    Examples
    --------
    >>> scores = xr.DataArray([[0.9, 0.8, 0.7]], {"query": ["q"], "scene": ["a", "b", "c"]})
    >>> round(average_precision(scores, {"q": Query("own", relevant=("a", "c"))}).item(), 6)
    0.791667
    """
    scenes, areas, apart = similarities.indexes["scene"], [], kept_apart(queries)
    rows = schema.match(similarities, {"query": pd.Index(list(queries))}, "The similarities").transpose(
        "query", "scene"
    )
    for (name, query), scores in zip(queries.items(), rows.values, strict=True):
        if missing := [scene for scene in query.relevant if scene not in scenes]:
            raise InputError(f"The scene {some(missing)}, relevant to query {name}, was not searched.")
        ranked = ~scenes.isin([query.scene, *query.ignored, *apart])
        relevant = scenes.isin(query.relevant)[ranked]
        ranks = np.flatnonzero(relevant[np.lexsort((relevant, -scores[ranked]))])
        hits = np.arange(len(ranks))
        before, after = np.where(ranks > 0, hits / np.maximum(ranks, 1), 1), (hits + 1) / (ranks + 1)
        areas.append(((before + after) / 2).mean() if len(ranks) else np.nan)
    return xr.DataArray(areas, {"query": rows["query"].values}, name="ap").assign_coords(_objects(queries))


def _objects(queries: Mapping[str, Query]) -> dict[str, tuple[str, np.ndarray]]:
    """Where several queries show one object, as they share most of their scenes: the first such query for each."""
    firsts: dict[str, set[str]] = {}
    objects = []
    for name, query in queries.items():
        own = {query.scene, *query.relevant}
        alike = (first for first, theirs in firsts.items() if 2 * len(own & theirs) > len(own | theirs))
        objects.append(next(alike, name))
        firsts.setdefault(objects[-1], own)
    return {"object": ("query", schema.labels(objects))} if len(firsts) < len(queries) else {}


def compare_weightings(
    index: xr.Dataset,
    queries: Mapping[str, Query],
    maps: Mapping[str, xr.DataArray] | None = None,
    *,
    expand: Sequence[int] = (0, 10),
) -> xr.Dataset:
    """Average precision with no weights, with `center_prior`, and with each of `maps`: (query, weighting, expand).

    `summarize` gives the mAP with an interval over queries, and ``paired(scores, "weighting")`` the differences.

    Parameters
    ----------
    index, queries
        As in `search`. Some queries need relevant scenes.
    maps
        Saliency maps (scene, y, x) by name.
    expand
        The values of `search`'s `expand` to try.

    Returns
    -------
    ap (query, weighting, expand)
        A dataset with the `average_precision`. The weightings are "none", "center" and the names of `maps`.
    """
    if not any(query.relevant for query in queries.values()):
        raise InputError(
            "No query has a relevant scene, so there is nothing to measure. Add those rows, or search."
        )
    if taken := {NONE, CENTER} & set(maps or {}):
        raise InputError(f"The name {some(taken)} is that of a built-in weighting. Rename those maps.")
    index = index.assign(words=index["words"].compute()) if "words" in index else index
    weightings = {NONE: None, CENTER: center_prior(index), **(maps or {})}
    areas = [
        [average_precision(similarity(index, bags, queries, n), queries).values for n in expand]
        for bags in (descriptors(index, given) for given in weightings.values())
    ]
    coords = {
        "weighting": schema.labels(list(weightings)),
        "expand": list(expand),
        "query": schema.labels(list(queries)),
    }
    ap = xr.DataArray(areas, coords).transpose("query", ...)
    return xr.Dataset({"ap": ap}, _objects(queries), {"words": index.sizes["word"]})
