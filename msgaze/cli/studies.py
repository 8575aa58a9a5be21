"""Commands that build, describe and export a study."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import msgaze as mg
from msgaze.cli import options as o
from msgaze.cli.scores import Pool
from msgaze.core.errors import InputError, choose

if TYPE_CHECKING:
    import xarray as xr

_OF_GAZE = ("fixations", "bids")


def ingest(
    store: Annotated[str, Argument(metavar="STORE", help="The store to make, such as study.zarr.")],
    recipe: Annotated[
        Path | None, Option(metavar="FILE", help="A TOML file that describes the study.")
    ] = None,
    images: Annotated[Path | None, Option(metavar="DIR", help="A folder with an image per scene.")] = None,
    fixations: Annotated[
        Path | None, Option(metavar="FILE", help="A table with scene, observer, x and y.")
    ] = None,
    gaze: Annotated[Path | None, Option(metavar="FILE", help="A tracker's export, or a BIDS folder.")] = None,
    layout: Annotated[
        o.Choice | None,
        Option(help="A known collection: osie, salicon, isun, mit1003, cat2000, maps or blurred-maps."),
    ] = None,
    source: Annotated[
        Path | None, Option(metavar="DIR", help="The collection's folder, or where a recipe's paths start.")
    ] = None,
    size: Annotated[
        str | None, Option(metavar="HxW", help="The scenes' height and width, for a study without images.")
    ] = None,
    observer_table: Annotated[
        Path | None,
        Option(metavar="FILE", help="A row for each observer, with columns such as group or age."),
    ] = None,
    scene_table: Annotated[
        Path | None, Option(metavar="FILE", help="A row for each scene, with columns such as category.")
    ] = None,
    px_per_degree: Annotated[float | None, Option(help="Image pixels per degree of visual angle.")] = None,
    sigma_px: Annotated[float | None, Option(min=0, help="The study's heat-map sigma.")] = None,
    weights: o.Weights = None,
    overwrite: o.Overwrite = False,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Build a store from images and gaze."""
    from msgaze.cli import running, show

    with running.computing(workers, scheduler):
        notes = mg.ingest(
            store,
            recipe=recipe,
            gaze=gaze,
            px_per_degree=px_per_degree,
            images=images,
            fixations=fixations,
            layout=layout,
            source=source,
            size=o.size(size) if size else None,
            observer_table=observer_table,
            scene_table=scene_table,
            sigma_px=sigma_px,
            weight=weights,
            overwrite=overwrite,
        )
    show.lines({"store": store} | mg.describe(mg.open_dataset(store)))
    for note in notes:
        show.lines({"note": note})


def fetch(
    name: Annotated[o.Choice, Argument(metavar="NAME", help="A public collection: osie.")],
    folder: Annotated[Path | None, Argument(metavar="[DIR]", help="A new folder. Default: NAME.")] = None,
    url: Annotated[str | None, Option(help="A mirror with the same files.")] = None,
) -> None:
    """Download a public collection, and check its files."""
    import pooch

    from msgaze.cli import show
    from msgaze.studies.fetch import SOURCES

    pooch.get_logger().setLevel("WARNING")
    place = str(mg.fetch(name, folder, url=url))
    command = shlex.join(["msgaze", "ingest", f"{name}.zarr", "--layout", name, "--source", place])
    show.lines({"files": place, "by": SOURCES[name].credit, "next": command})


def info(
    store: o.Store,
    scenes: o.Scenes = None,
    out: Annotated[
        Path | None, Option(help="Write each trial's quality to this CSV, TSV or Parquet file.")
    ] = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Describe a store."""
    from msgaze.cli import show

    ds = o.study(store, scenes)
    if out is not None:
        mg.write_table(mg.quality(ds), out, overwrite=overwrite)
    show.lines(mg.describe(ds))


def export(
    store: Annotated[
        str, Argument(metavar="STORE", help="A study, or the maps that `msgaze predict` wrote.")
    ],
    folder: Annotated[Path, Argument(metavar="DIR", help="A new folder for the files.")],
    scenes: o.Scenes = None,
    model: Annotated[
        str | None, Option(help=f"Write this model's maps, not heat maps. It is {o.MODELS}")
    ] = None,
    format: Annotated[
        o.Choice,
        Option(help="For maps png8, png16, npy or overlay; for the gaze, fixations or bids."),
    ] = "png8",
    per_observer: Annotated[
        bool, Option("--per-observer", help="A folder of maps for each observer.")
    ] = False,
    per_repeat: Annotated[
        bool, Option("--per-repeat", help="Keep a condition's repeated trials apart.")
    ] = False,
    pool: Pool = None,
    without: Annotated[
        str | None,
        Option(metavar="A,B", help="Leave out these columns of the observer table, or cube for the images."),
    ] = None,
    size: Annotated[
        str | None, Option(metavar="HxW", help="Scale every map to this size, as a network's target.")
    ] = None,
    normalize: Annotated[
        o.Choice | None, Option(help="Scale each map to a max or sum of 1; minmax or zscore.")
    ] = None,
    weights: o.Weightings = None,
    sigma_px: o.SigmaPx = None,
    sigma_deg: o.SigmaDeg = None,
    resize: o.Resize = False,
    log_density: o.LogDensity = False,
    variable: o.Variable = None,
    device: o.Device = "cpu",
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Write heat maps, predicted maps, overlays, a table of fixations, or BIDS."""
    from msgaze.cli import running
    from msgaze.maps.conditions import heat_maps
    from msgaze.maps.values import as_linear
    from msgaze.writers.maps import MAP_FORMATS

    ds, pooled = o.study(store, scenes), o.names(pool) or []
    optional = [name for name in ds.variables if name == "cube" or name in _about_people(ds)]
    ds = ds.drop_vars([choose("column to leave out", name, optional) for name in o.names(without) or []])
    shaping = per_observer or per_repeat or pool or weights or sigma_px or sigma_deg
    if choose("format", format, [*MAP_FORMATS, "overlay", *_OF_GAZE]) in _OF_GAZE:
        if shaping or model or variable or size or normalize:
            raise InputError(
                f"--format {format} writes the gaze as it is. Leave out the options that shape maps."
            )
        with running.computing(workers, scheduler):
            print(_export_gaze(ds, folder, format))
        if about := _about_people(ds):
            print(f"It holds each observer's {', '.join(about)}. Before you share it, see --without.")
        return
    if format == "overlay" and size:
        raise InputError("An overlay has the size of its image. Leave --size out.")
    if model is None and variable is None and ("heatmap" in ds or "maps" not in ds):
        maps = heat_maps(
            ds,
            pooled if per_observer else ["observer", *pooled],
            together=not per_repeat,
            sigma_px=o.numbers(sigma_px),
            sigma_deg=o.numbers(sigma_deg),
            weights=o.weightings(ds, weights),
        )
    elif shaping:
        raise InputError(
            "--per-observer, --per-repeat, --pool, --weights and the sigmas shape heat maps. Leave them out for a "
            "model's maps."
        )
    else:
        source = model or ds[choose("variable", variable or "maps", list(ds))]
        maps = o.resolver(ds, resize, variable, log_density, device=device).predicted(source)
        maps = as_linear(maps, None) if normalize or format == "overlay" else maps
    maps = mg.resize(maps, o.size(size)) if size else maps
    maps = mg.normalize(maps, normalize) if normalize else maps
    with running.computing(workers, scheduler):
        if format == "overlay":
            from msgaze.plots.overlay_files import export_overlays

            n = export_overlays(maps, ds, folder)
        else:
            n = mg.export_maps(maps, folder, format=format)
    print(f"Wrote {n:,} maps to {folder}")
    if (absent := maps.sizes.get("scene", 1) - n) > 0:
        print(f"{absent:,} scenes have no map, and so no file.")


def _about_people(ds: "xr.Dataset") -> list[str]:
    return [
        str(name)
        for name, c in ds.coords.items()
        if "observer" in c.dims and name not in ("observer", "person")
    ]


def _export_gaze(ds: "xr.Dataset", folder: Path, format: str) -> str:
    made_up = "simulated " if ds.attrs.get("simulated") else ""
    if format == "bids":
        from msgaze.writers.bids import export_bids

        export_bids(ds, folder)
        return f"Wrote the {made_up}study as BIDS to {folder}"
    from msgaze.writers.fixation_table import FILE, export_fixations

    return f"Wrote {export_fixations(ds, folder):,} {made_up}fixations to {folder / FILE}"


def demo(
    folder: Annotated[
        Path, Argument(metavar="[DIR]", help="A new folder for the study and its results.")
    ] = Path("demo"),
    overwrite: o.Overwrite = False,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Ingest a small simulated study, score it, and write its report."""
    from msgaze.cli import running, show
    from msgaze.simulate.demo import REPORT, run_demo

    with running.computing(workers, scheduler):
        ds, scores = run_demo(folder, overwrite=overwrite)
    show.lines(mg.describe(ds))
    print()
    show.means(scores, ds)
    print(f"\nThe files, the store and the scores are in {folder}. The report is {folder / REPORT}")
