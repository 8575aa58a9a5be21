"""What a section of the report is made of: paragraphs, figures and tables."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from msgaze.metrics.definitions import METRICS
from msgaze.stats.summary import summarize
from msgaze.writers.tables import as_text, to_table

_WIDTH_IN = 10
_ROWS_IN_VIEW = 24  # A longer table scrolls.
_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 10,
    "svg.hashsalt": "msgaze",
    "svg.fonttype": "none",
    "font.family": "sans-serif",
}


class Unsupported(Exception):
    """The store cannot support a section. The message says why, in a line."""


@dataclass
class Section:
    title: str
    items: list[dict[str, Any]] = field(default_factory=list)

    def say(self, text: str) -> None:
        self.items.append({"kind": "text", "text": text})

    @contextmanager
    def figure(
        self,
        caption: str,
        height: float,
        columns: int = 1,
        rows: int = 1,
        photo: bool = False,
        tallest: float = 14,
        **options: Any,
    ) -> Iterator[list[Any]]:
        """Axes to draw into. `height` is in inches, of a figure that is ten wide."""
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure = Figure((_WIDTH_IN, min(max(height, 1.2), tallest)), layout="constrained")
            yield list(figure.subplots(rows, columns, squeeze=False, subplot_kw=options).flat)
            file = io.BytesIO()
            how: dict[str, Any] = (
                {"pil_kwargs": {"quality": 88}}
                if photo
                else {"metadata": dict.fromkeys(("Date", "Creator", "Type", "Format"))}
            )
            figure.savefig(file, format="jpeg" if photo else "svg", dpi=130, **how)
        self.items.append(
            {
                "kind": "figure",
                "caption": caption,
                "uri": _uri("image/jpeg" if photo else "image/svg+xml", file.getvalue()),
            }
        )

    def table(self, caption: str, shown: pd.DataFrame, **downloads: xr.Dataset | pd.DataFrame) -> None:
        """A table of text, with the numbers behind it as CSV files of these names."""
        frames = {name: to_table(d) if isinstance(d, xr.Dataset) else d for name, d in downloads.items()}
        files = {
            f"{name.replace('_', '-')}.csv": _uri("text/csv", as_text(frame).encode("utf-8-sig"))
            for name, frame in frames.items()
        }
        rows = [[str(cell) for cell in row] for row in shown.to_numpy()]
        self.items.append(
            {
                "kind": "table",
                "caption": caption,
                "head": [heading(name) for name in shown],
                "rows": rows,
                "long": len(rows) > _ROWS_IN_VIEW,
                "files": files,
            }
        )

    def means(self, caption: str, name: str, scores: xr.Dataset) -> None:
        """A table of each metric's mean and interval, with the per-scene scores to download."""
        summary = summarize(scores)
        shown = grid(summary, lambda row: interval(row["mean"], row["low"], row["high"]))
        counts = summary["n"].max("metric").values.ravel()
        self.table(
            caption,
            shown.assign(scenes=[f"{n:,}" for n in counts])[(counts > 0) | (not counts.any())],
            **{name: summary, f"{name}_per_scene": scores},
        )


def _uri(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def heading(name: object) -> str:
    return METRICS[str(name)].title if name in METRICS else str(name)


def number(value: float, spec: str = ".3f") -> str:
    return format(value, spec).replace("-", "\N{MINUS SIGN}") if np.isfinite(value) else "\N{EN DASH}"


def p_value(value: float) -> str:
    return "< 0.0001" if value < 1e-4 else number(value, ".4f")


def interval(mean: float, low: float, high: float, spec: str = ".3f") -> str:
    """The page sets what follows the line break in small type."""
    return number(mean, spec) + (f"\n{number(low, spec)} to {number(high, spec)}" if np.isfinite(low) else "")


def grid(results: xr.Dataset, cell: Callable[[pd.Series], str], across: str = "metric") -> pd.DataFrame:
    """A column for each label of `across`, and a row for each cell of the other dims."""
    results = results.transpose(..., across)
    long = results.reset_coords(drop=True).to_dataframe(list(next(iter(results.values())).dims)).reset_index()
    n = results.sizes[across]
    cells = pd.DataFrame(
        np.reshape([cell(row) for _, row in long.iterrows()], (-1, n)), columns=results[across].values
    )
    labels = long.iloc[::n][[dim for dim in long if dim in results.dims and dim != across]].reset_index(
        drop=True
    )
    return pd.concat([labels, cells], axis=1)
