"""One comparison of groups as a folder of tables and figures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from msgaze.core import schema, settings
from msgaze.core.names import PathLike
from msgaze.core.progress import tracked
from msgaze.gaze.areas import aoi
from msgaze.maps.blur import Blur
from msgaze.plots import group_maps
from msgaze.stats.groups import compare_groups, per_person
from msgaze.store.staging import staged
from msgaze.studies import differences
from msgaze.studies.describe import settings_text
from msgaze.writers.maps import ALL_SCENES, file_names
from msgaze.writers.tables import as_text, to_table

_BYTES_AT_ONCE = 1 << 29


@dataclass
class Findings:
    """The tests of measures, by the name of their file; and of maps, how many were tested, and their clusters."""

    measures: dict[str, xr.Dataset]
    maps: int = 0
    clusters: pd.DataFrame | None = None
    settings: str = ""


def with_settings(
    ds: xr.Dataset, sigma_px: float | None, sigma_deg: float | None, weight: str | None
) -> xr.Dataset:
    """The study with these settings in place of its own."""
    own = settings.given(ds) | ({"weight": weight} if weight else {})
    if sigma_px is not None or sigma_deg is not None:
        radius = Blur.of(ds, sigma_px, sigma_deg).attrs.get("radius_px") if "radius_px" in own else None
        own |= {"sigma_px": sigma_px, "sigma_deg": sigma_deg, "radius_px": radius}
    return settings.replaced(ds, {name: value for name, value in own.items() if value is not None})


def write_groups(
    ds: xr.Dataset,
    by: str,
    folder: PathLike,
    *,
    areas: Mapping[str, Any] | None = None,
    maps: bool = True,
    groups: Sequence[str] | None = None,
    over: Sequence[str] = (),
    **options: Any,
) -> Findings:
    """Compare each trial's measures, those of any areas, and the heat maps. `options` go to `compare_groups`."""
    options |= {"groups": groups, "over": over}
    measures = {"measures": differences.trial_measures(ds)} if "fixation_x" in ds or not maps else {}
    measures |= {"areas": _of_areas(ds, areas)} if areas else {}
    with staged(folder) as root:
        root.mkdir()
        lazy = compare_groups(ds, by, **options) if maps else None  # Its refusals come before any work.
        found = Findings({})
        for name, values in measures.items():
            values = values.compute().assign_attrs(schema.marks(ds))
            found.measures[name] = compare_groups(values, by, **options)
            _save(to_table(found.measures[name]), root / f"{name}.csv")
            _save(to_table(per_person(values, by, groups, over)), root / f"{name}-per-person.csv")
        if lazy is not None:
            tables = _figures(ds, lazy, root / "maps")
            found.maps, found.settings = len(tables), settings_text(lazy.attrs)
            if tables:
                found.clusters = pd.concat(tables, ignore_index=True)
                corrected = (found.clusters["p"] * len(tables)).clip(upper=1)
                found.clusters.insert(found.clusters.columns.get_loc("p") + 1, "p_bonferroni", corrected)
                _save(found.clusters, root / "clusters.csv")
        told = {name: settings_text(result.attrs) for name, result in found.measures.items()}
        told |= {"maps": found.settings} if maps else {}
        told |= {"data": " and ".join(marks)} if (marks := schema.marks(ds)) else {}
        (root / "settings.txt").write_text(
            "".join(f"{name}: {text}\n" for name, text in told.items()), "utf-8"
        )
    return found


def _of_areas(ds: xr.Dataset, areas: Mapping[str, Any]) -> xr.Dataset:
    """The measures that have one value for a trial and area."""
    found = aoi(ds, areas)
    return found[[name for name, array in found.items() if set(array.dims) <= {*schema.TRIAL, "area"}]]


def _save(table: pd.DataFrame, file: Path) -> None:
    file.write_bytes(as_text(table).encode())


def _figures(ds: xr.Dataset, result: xr.Dataset, folder: Path) -> list[pd.DataFrame]:
    """Draw each map's test, and give its clusters. A few scenes are computed at a time."""
    pooled = "scene" not in result.dims
    result = result.expand_dims(scene=[ALL_SCENES]) if pooled else result
    result = result.assign(file=file_names(result["n"], ".png"))
    n, tables = result.sizes["scene"], []
    step = min(max(1, _BYTES_AT_ONCE * n // result.nbytes), 16)
    for start in tracked(range(0, n, step), "maps"):
        for test in differences.each_test(result.isel(scene=slice(start, start + step)).compute()):
            tables.append(differences.clusters_of(test))
            scene = (
                ds.isel(scene=0, drop=True).drop_vars("cube", errors="ignore")
                if pooled
                else ds.sel(scene=test["scene"].item())
            )
            _, height, width = schema.scenes(scene)[0].item()
            figure = Figure(group_maps.size_in(height / width))
            group_maps.difference(scene, test, ax=figure.add_axes((0.01, 0, 0.99, 0.94)))
            where = [str(test[dim].item()) for dim in ("scene", "task") if dim in test.coords]
            figure.suptitle(
                ", ".join([*where, *(f"{m} data" for m in schema.marks(ds))]), y=0.99, parse_math=False
            )
            (file := folder / test["file"].item()).parent.mkdir(parents=True, exist_ok=True)
            figure.savefig(file, dpi=150, pil_kwargs={"compress_level": 3})
    return tables
