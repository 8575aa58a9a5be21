"""Tables with a row for each observer or scene, whose other columns become coordinates."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from msgaze.core import schema
from msgaze.core.errors import InputError, some
from msgaze.readers.folders import without_extension
from msgaze.readers.tables import Table, Unrecognised, key

_STEMS = {
    "observer": "observer|participant|subject|person|subj|sub|pp|vp",
    "scene": "scene|image|stimulus|picture|media|file",
}
_MISSING = {"", ".", "-", "na", "n/a", "#n/a", "nan", "null"}  # Not "none", which may well be a group.
_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?(\d[\d.,]*|[.,]\d+|\d{1,3}( \d{3})+([.,]\d+)?)([eE][-+]?\d+)?")
_CODE = re.compile(r"0\d+|\d{16,}")  # As a number, it would lose digits.


@dataclass(frozen=True)
class Traits:
    """A table of `dim`, indexed by its labels."""

    path: Path
    dim: str
    table: pd.DataFrame

    @classmethod
    def read(cls, path: Path, dim: str, label: str | None = None, **options: Any) -> "Traits":
        """`label` names the column of labels where its name is an unusual one. `options` go to `Table`."""
        source = Table(path, partial(_label_column, dim, label), **options)
        named = {str(i): i for i, name in enumerate(source.names) if key(name) and i != source.found}
        texts = source.read({}, named | {"label": source.found}).astype(object).fillna("")
        texts = texts[(texts != "").any(axis=1)]
        if len(nameless := texts.index[texts["label"] == ""]):
            raise InputError(
                f"{path}, row {nameless[0]}: the {dim} is missing. Fill it in, or remove the row."
            )
        empty = texts[list(named)].map(lambda text: text.casefold() in _MISSING)
        numeric = {at: i for at, i in named.items() if _holds_numbers(texts[at][~empty[at]])}
        for at in () if options.get("decimal") else numeric:
            marked = texts[at][texts[at].str.contains(",")]
            if len(marked) and marked.str.fullmatch(r"-?[1-9]\d{0,2},\d{3}").all():
                raise InputError(
                    f"{path}, column {source.names[named[at]]}: the comma in {marked.iloc[0]} may mark thousands or "
                    f"decimals. Remove it, or set `decimal` under [{dim}_table] in a recipe."
                )
        table = texts[list(named)].mask(empty, "")
        if numeric:
            table[list(numeric)] = source.read(numeric, {"label": source.found})[list(numeric)]
        table = table.loc[:, ~empty.all()]
        if not len(table.columns):
            raise InputError(f"{path} says nothing about the {dim}s. Add a column, such as `group`.")
        table.columns = pd.Index([_name(source.names[named[at]]) for at in table])
        if len(twice := table.columns[table.columns.duplicated()]):
            raise InputError(f"{path} has the column {twice[0]} twice. Rename one.")
        differs = ~table.assign(**{" ": texts["label"]}).duplicated()
        table, labels = table[differs], texts["label"][differs]
        if len(again := labels[labels.duplicated()]):
            raise InputError(
                f"{path}, row {again.index[0]}: the {dim} {again.iloc[0]} has a second row with other values. "
                f"Keep one row for each {dim}."
            )
        return cls(path, dim, table.set_axis(pd.Index(labels, dtype=object)))

    def added_to(self, ds: xr.Dataset, reserved: Collection[str]) -> tuple[xr.Dataset, list[str]]:
        """The dataset with a coordinate for each column, and notes. A `reserved` name gets the dim's before it."""
        if self.dim not in ds.dims:
            raise InputError(f"{self.path} describes observers, but the study has no gaze. Leave it out.")
        who = ds["person" if self.dim == "observer" and "person" in ds.coords else self.dim].variable
        places, names = pd.factorize(who.values.ravel())
        parents = schema.captures(ds) if self.dim == "scene" else names
        rows = self._rows(names, parents)
        notes, coords = list[str](), {}
        if len(unused := self.table.index.delete(rows[rows >= 0])):
            notes.append(f"{self.path}: left out {some(unused)}, which the study does not have")
        for column, values in self.table.items():
            name = str(column)
            while name in reserved or name in ds.variables or name in ds.dims or name in coords:
                name = f"{self.dim}_{name}"
            if name != column:
                notes.append(f"{self.path}: the column {column} is called {name}, as its name is taken")
            numbers = values.dtype.kind == "f"
            taken = np.append(values.to_numpy(float if numbers else object), np.nan if numbers else "")[rows]
            if blank := list(names[(rows >= 0) & (pd.isna(taken) if numbers else taken == "")]):
                notes.append(f"{self.path}: {name} is empty for {some(blank)}, who are in no group")
            notes += [] if numbers else [f"{self.path}: {name} {doubt}" for doubt in _doubts(taken)]
            if numbers and (np.abs(taken) < 2**53).all() and (taken % 1 == 0).all():
                taken = taken.astype(np.int64)
            coords[name] = xr.Variable(who.dims, taken[places].reshape(who.shape))
        return ds.assign_coords(coords), notes

    def _rows(self, names: np.ndarray, parents: np.ndarray) -> np.ndarray:
        """Each name's row; -1 for an empty slot. A tile without a row of its own has that of its capture."""
        listed = self.table.index
        rows = listed.get_indexer(names)
        rows = np.where(rows < 0, listed.get_indexer(parents), rows)
        spelt = pd.Series(np.arange(len(listed)), [_loose(label) for label in listed])
        spelt = spelt[~spelt.index.duplicated(keep=False)]
        for own in (names, parents):
            loose = pd.Series([_loose(label) for label in own])
            clear = pd.Series(own).groupby(loose).transform("nunique") == 1
            rows = np.where((rows < 0) & clear, loose.map(spelt).fillna(-1), rows).astype(int)
        if len(lacking := names[(rows < 0) & (names != "")]):
            raise InputError(
                f"{self.path} has no row for the {self.dim} {some(lacking)}; it lists {some(map(repr, listed), 3)}. "
                "Add the rows, with empty cells for what is unknown."
            )
        return rows


def _label_column(dim: str, label: str | None, names: list[str]) -> int:
    stems = _STEMS[dim].split("|")
    spellings = [key(label)] if label else [*(f"{stem}(id|name|code|number|nr|no)?" for stem in stems), "id"]
    for spelling in spellings:
        found = [i for i, name in enumerate(names) if re.fullmatch(spelling, key(name))]
        if found and len(names) > 1:
            return found[0]
    raise Unrecognised(
        f"it needs a column {label or dim!r} and at least one more. Rename the column of labels, or give its name "
        f"as `label` under [{dim}_table] in a recipe."
    )


def _holds_numbers(texts: Iterable[str]) -> bool:
    plain = [unicodedata.normalize("NFKC", text) for text in texts]
    dated = any(
        text.count(".") > 1 and not re.fullmatch(r"-?\d{1,3}(\.\d{3})+(,\d+)?", text) for text in plain
    )
    return bool(plain) and not dated and all(_NUMBER.fullmatch(t) and not _CODE.fullmatch(t) for t in plain)


def _name(column: str) -> str:
    """A column's name as a coordinate's, which must be one word: 'Age (years)' becomes Age_years."""
    return re.sub(r"\W+", "_", unicodedata.normalize("NFC", column)).strip("_")


def _loose(label: str) -> str:
    """A label as it may be typed in another file. Spreadsheets drop the zero of 01."""
    label = without_extension(label.replace("\\", "/")).casefold().removeprefix("sub-")
    return str(int(label.partition(".")[0])) if re.fullmatch(r"[0-9]{1,18}(\.0+)?", label) else label


def _doubts(texts: np.ndarray) -> list[str]:
    """What looks like a slip of the keyboard."""
    values = pd.Series(pd.unique(texts[texts != ""]), dtype=object)
    doubts = []
    if len(alike := values[values.map(key).duplicated(keep=False)]):
        doubts.append(f"has {some(map(repr, alike))}, which count as different groups")
    words = [value for value in values if not _NUMBER.fullmatch(value)]
    if 0 < 2 * len(words) < len(values):
        doubts.append(f"is read as text, because of {some(map(repr, words), 3)}")
    return doubts
