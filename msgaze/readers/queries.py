"""Retrieval queries and their ground truth, from a table."""

from collections.abc import Mapping
from typing import NamedTuple

import xarray as xr

from msgaze.core import schema
from msgaze.core.errors import InputError
from msgaze.core.names import PathLike
from msgaze.readers.folders import Names
from msgaze.readers.tables import Table, Unrecognised, key, name_and_unit

BOX, _LABELS = ("left", "top", "right", "bottom"), ("query", "scene", "role")
_BOX_WORDS = {*BOX, "x", "y", "x1", "x2", "xmin", "width", "w", "box", "bbox"}
_ROLES = {"query": "query", "relevant": "relevant", "good": "relevant", "ok": "relevant"}
_ROLES |= {"ignored": "ignored", "ignore": "ignored", "junk": "ignored"}


class Query(NamedTuple):
    """What to look for: `box` (left, top, right, bottom) in `scene`, or all of it. The rest is ground truth.

    Parameters
    ----------
    scene
        The label of the scene that shows the object.
    box
        Where the object is, in pixels.
    relevant
        The other scenes that show it.
    ignored
        The scenes that count as neither right nor wrong.
    """

    scene: str
    box: tuple[float, float, float, float] | None = None
    relevant: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()


def kept_apart(queries: Mapping[str, Query]) -> list[str]:
    """The queries' scenes that are no part of the database, as in INSTRE: those that the ground truth never lists."""
    listed = {
        scene
        for query in queries.values()
        for scene in (*query.relevant, *query.ignored)
        if scene != query.scene
    }
    return sorted({query.scene for query in queries.values()} - listed) if listed else []


def read_queries(path: PathLike, *, like: xr.Dataset) -> dict[str, Query]:
    """Queries by name, from a table with the columns `query`, `scene` and `role`.

    Each query has one row with the role "query", which may give a box in left, top, right and bottom. Its other
    rows are "relevant" or "ignored". Without the column `role`, every row is a query.

    Parameters
    ----------
    path
        The table's file.
    like
        The dataset or index whose scenes the table names.

    Returns
    -------
    dict
        A `Query` for each name.
    """
    table = Table(path, _recognise)
    numbers, texts = (
        {name: table.found[name] for name in names if name in table.found} for names in (BOX, _LABELS)
    )
    names, found = Names(schema.scenes(like)["label"]), dict[str, dict[str, str]]()
    queries: dict[str, Query] = {}
    rows = table.read(numbers, texts)
    if len(empty := rows.index[rows[list(texts)].isna().any(axis=1)]):
        raise InputError(f"{path}, row {empty[0]}: a cell is empty. Fill it in, or remove the row.")
    for number, row in rows.to_dict("index").items():
        where, name = f"{path}, row {number}", row["query"]
        if (scene := names.find(row["scene"], where)) is None:
            raise InputError(
                f"{where}: the collection has no scene {row['scene']!r}. Add it, or remove the row."
            )
        if (role := _ROLES.get(key(row.get("role", "query")))) is None:
            raise InputError(f"{where}: the role {row['role']!r} is none of query, relevant and ignored.")
        if role != "query":
            if found.setdefault(name, {}).setdefault(scene, role) != role:
                raise InputError(
                    f"{where}: scene {scene} is both relevant to query {name} and ignored. Keep one row."
                )
            continue
        if name in queries:
            raise InputError(f"{where}: the query {name} has a second row with the role query. Rename one.")
        box = tuple(row[side] for side in numbers if row[side] == row[side])
        if box and (len(box) < 4 or box[0] >= box[2] or box[1] >= box[3]):
            raise InputError(f"{where}: a box needs left < right and top < bottom, or four empty cells.")
        queries[name] = Query(scene, box or None)
    for name, roles in found.items():
        if name not in queries:
            raise InputError(f"{path}: the query {name} has no row with the role query. Add one.")
        relevant, ignored = (tuple(s for s in roles if roles[s] == role) for role in ("relevant", "ignored"))
        queries[name] = queries[name]._replace(relevant=relevant, ignored=ignored)
    return queries


def _recognise(names: list[str]) -> dict[str, int]:
    aliases = {"image": "scene", "stimulus": "scene"}
    bases = [aliases.get(base, base) for base, _ in map(name_and_unit, names)]
    at = {base: i for i, base in enumerate(bases) if base in (*_LABELS, *BOX)}
    if not {"query", "scene"} <= set(at):
        raise Unrecognised("queries need the columns query and scene.", len(at))
    if twice := [name for name in at if bases.count(name) > 1]:
        raise InputError(f"two columns mean {twice[0]}. Remove or rename one.")
    # A box in other terms must not pass for no box.
    if not set(BOX) <= set(at) and set(bases) & _BOX_WORDS:
        raise InputError("a box needs all of the columns left, top, right and bottom.")
    return at
