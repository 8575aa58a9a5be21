"""Printing results. Labels are printed as plain text, never as markup."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr

from msgaze.stats.summary import summarize
from msgaze.studies.describe import settings_text
from msgaze.writers.tables import to_table
from msgaze.writers.typeset import cells, printable

_MOST_ROWS = 120


def lines(topics: Mapping[str, str]) -> None:
    width = max(map(len, topics))
    for topic, text in topics.items():
        print(f"{topic:<{width}}  {printable(text)}")


def heading(results: xr.Dataset, study: xr.Dataset) -> None:
    if study.attrs.get("synthetic"):
        print("Synthetic images, with pasted objects: no evidence about real collections.")
    elif study.attrs.get("simulated"):
        print("Simulated data: no evidence about people.")
    if settings := settings_text(results.attrs):
        print(printable(settings))


def means(results: xr.Dataset, study: xr.Dataset) -> None:
    """Each mean with its interval, under a line that gives the settings."""
    table = _rows(summarize(results).transpose("model", ..., "metric", missing_dims="ignore"))
    if "model" in table:  # A model has no rows for the labels of a dim that only others have.
        table = table[(table["n"] > 0) | (table.groupby(["model", "metric"])["n"].transform("max") == 0)]
    table["95% interval"] = [
        f"{a:.4f} to {b:.4f}" if np.isfinite(a) else ""
        for a, b in zip(table["low"], table["high"], strict=True)
    ]
    table["mean"] = table["mean"].map("{:.4f}".format)
    table["queries" if "query" in results.dims else "scenes"] = table.pop("n")
    table = table.drop(columns=["low", "high"]).map(printable)
    heading(results, study)
    print(table.head(_MOST_ROWS).to_string(index=False))
    if len(table) > _MOST_ROWS:
        print(f"... and {len(table) - _MOST_ROWS:,} more rows; --out writes all results.")
    left_out(results)


def ranking(table: xr.Dataset) -> None:
    """Each interval stands under its mean, so that the table fits a terminal."""
    rows = cells(to_table(table), "\n{}")
    rows = rows.drop(columns="task") if table.sizes.get("task") == 1 else rows
    two = [[[*cell.split("\n"), ""][line] for cell in row] for row in rows.to_numpy() for line in (0, 1)]
    print(pd.DataFrame([line for line in two if any(line)], columns=rows.columns).to_string(index=False))


def left_out(results: xr.Dataset) -> None:
    if (n := _left_out(results)) > 0:
        print(
            f"{n:,} viewed scenes are left out: a model learnt from them or has no map, or they have too little gaze."
        )


def _left_out(results: xr.Dataset) -> int:
    if "took_place" not in results.coords or "scene" not in results.dims or "observer" in results.dims:
        return 0
    scored, seen = (
        flags.any([dim for dim in flags.dims if dim != "scene"])
        for flags in (results.to_dataarray().notnull(), results["took_place"])
    )
    return int((seen & ~scored).sum())


def _rows(results: xr.Dataset) -> pd.DataFrame:
    return to_table(results.reset_coords(drop=True))


def table(heading: str, results: xr.Dataset) -> None:
    rows = _rows(results).map(lambda cell: f"{cell:.4g}" if isinstance(cell, float) else printable(cell))
    print(f"\n{heading}\n{rows.head(_MOST_ROWS).to_string(index=False)}")
