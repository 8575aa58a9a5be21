"""The report: every analysis that a store supports, as one self-contained HTML file."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import jinja2
import numpy as np
import xarray as xr

from msgaze.core import grouping, schema
from msgaze.core.errors import InputError, StoreError, choose
from msgaze.core.names import PathLike
from msgaze.maps.heatmap import with_heatmap
from msgaze.metrics.definitions import CONVENTIONS, Convention
from msgaze.models.resolve import Resolver, Sources
from msgaze.report import groups_section, models_section, sections, time_section
from msgaze.report.analyses import Analyses
from msgaze.report.content import Section, Unsupported
from msgaze.report.privacy import numbered
from msgaze.store.staging import staged

_POLICY = b"default-src 'none'; img-src data:; style-src 'unsafe-inline'"  # Every report begins with it.
SECTIONS: dict[str, Callable[[Section, Analyses], None]] = {
    "Data": sections.data,
    "Quality": sections.quality,
    "Overlays": sections.overlays,
    "Agreement": sections.agreement,
    "Groups": groups_section.groups,
    "Complexity": sections.complexity,
    "Bands": sections.bands,
    "Band combination": sections.band_combination,
    "Models": models_section.models,
    "Time": time_section.time,
    "Settings": sections.settings,
}
_OF_BANDS = ("Bands", "Band combination")


def write_report(
    ds: xr.Dataset,
    path: PathLike,
    *,
    maps: Sources | None = None,
    title: str | None = None,
    convention: Convention = "tuebingen",
    by: str | Sequence[str] = (),
    observer_names: bool = False,
    overwrite: bool = False,
) -> None:
    """Write the analyses of Martínez-Domingo et al. (2021) and Coll Pol (2018) as one HTML page.

    Heat maps and weights follow the dataset's settings, and a condition's repeats count together. A section that the
    dataset cannot support says why.

    Parameters
    ----------
    ds
        The study.
    path
        The HTML file to write.
    maps
        Your own models, as `sweep` takes them, to add to the model table.
    title
        The page's title; by default the study's.
    convention
        As in `score`.
    by
        Coordinates of the observers or scenes to compare groups by. Only the groups' results are shown.
    observer_names
        Show the observers' labels and coordinates. Reports get shared, so by default observers are numbered.
    overwrite
        Replace an earlier report. No other kind of file is replaced.
    """
    if lost := [dim for dim in schema.LABELLED if dim in ds.coords and dim not in ds.dims]:
        raise InputError(
            f"The report needs the dim {lost[0]}. Select with a list, as in sel({lost[0]}=[...])."
        )
    own = {
        name: model.maps(ds) for name, model in Resolver(ds).models({} if maps is None else maps)[0].items()
    }
    about = grouping.traits(ds)
    names = [
        grouping.known("coordinate to compare by", name, ["task", *about])
        for name in np.atleast_1d(by).tolist()
    ]
    chosen = {name: about[name] for name in names if name != "task" and about[name].dims != ("task",)}
    if not observer_names:
        ds, own = numbered(ds, own)
    choose("convention", convention, CONVENTIONS)
    study = Analyses(
        with_heatmap(ds), own, convention, chosen, withheld=bool(about.keys() - grouping.traits(ds).keys())
    )
    if "heatmap" in study.ds and (extra := set(study.ds["heatmap"].dims) - set(schema.HEATMAP.dims)):
        raise InputError(
            f"The report takes one weighting and one sigma, but there are several of {extra.pop()}."
        )
    with staged(path, overwrite, guard=partial(_check_is_report, path)) as file:
        filled = [Section(name) for name in SECTIONS if not (name in _OF_BANDS and study.photographs)]
        for section in filled:
            try:
                SECTIONS[section.title](section, study)
            except Unsupported as reason:
                section.items.append({"kind": "absent", "text": str(reason)})
        pages = jinja2.Environment(
            loader=jinja2.PackageLoader("msgaze.report", "."), autoescape=True, trim_blocks=True
        )
        title = title or ds.attrs.get("title", "Gaze study")
        page = pages.get_template("page.html").render(
            title=title, simulated=ds.attrs.get("simulated"), sections=filled
        )
        file.write_text(page, "utf-8")


def _check_is_report(path: PathLike) -> None:
    if (old := Path(path).expanduser()).is_file():
        with old.open("rb") as file:
            if _POLICY not in file.read(1000):
                raise StoreError(
                    f"{path} is not a msgaze report, so it is not overwritten. Choose another name."
                )
